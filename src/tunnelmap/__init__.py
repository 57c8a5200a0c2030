"""Measures how often narrow ResNets fail through a tunnel. The names here are the public API."""

from typing import TYPE_CHECKING, Any

from tunnelmap.analysis.stats.estimates import compare, rates
from tunnelmap.analysis.stats.transitions import crossovers, scaling
from tunnelmap.checks import InputError
from tunnelmap.models.adjoint import adjoint_gradients
from tunnelmap.models.flow import NeuralODE
from tunnelmap.models.network import Network
from tunnelmap.proofs.level_sets import level_sets
from tunnelmap.proofs.outcome import Outcome, Verdict
from tunnelmap.proofs.queries import certificates, critical_points, verdict
from tunnelmap.proofs.theorems.distances import Distance, mlp_distance, ode_distance
from tunnelmap.proofs.theorems.mlp import MLP, unrolled
from tunnelmap.store.study import Study, load

if TYPE_CHECKING:
    from tunnelmap.analysis.figures.plotting import animate, plot, plot_layers
    from tunnelmap.analysis.figures.study_plots import plot_phases, plot_scaling

__all__ = [
    "MLP",
    "Distance",
    "InputError",
    "Network",
    "NeuralODE",
    "Outcome",
    "Study",
    "Verdict",
    "adjoint_gradients",
    "animate",
    "certificates",
    "compare",
    "critical_points",
    "crossovers",
    "level_sets",
    "load",
    "mlp_distance",
    "ode_distance",
    "plot",
    "plot_layers",
    "plot_phases",
    "plot_scaling",
    "rates",
    "scaling",
    "unrolled",
    "verdict",
]


def __getattr__(name: str) -> Any:
    """The figures load on first use, since workers and most commands can do without Matplotlib."""
    if name not in __all__:
        raise AttributeError(f"module 'tunnelmap' has no attribute {name!r}")
    from tunnelmap.analysis.figures import plotting, study_plots

    return getattr(plotting if hasattr(plotting, name) else study_plots, name)
