"""Measures how often narrow ResNets fail through a tunnel. The names here are the public API.

Each loads on first use, so that a command can handle Ctrl-C from its start, and imports only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tunnelmap.edits import watch as _watch

if TYPE_CHECKING:
    from tunnelmap.analysis.figures.plotting import animate, plot, plot_layers
    from tunnelmap.analysis.figures.study_plots import plot_phases, plot_scaling
    from tunnelmap.analysis.stats.estimates import compare, rates
    from tunnelmap.analysis.stats.transitions import crossovers, scaling
    from tunnelmap.checks import InputError
    from tunnelmap.models.adjoint import adjoint_gradients
    from tunnelmap.models.flow import NeuralODE
    from tunnelmap.models.network import Network
    from tunnelmap.proofs.level_sets import level_sets
    from tunnelmap.proofs.outcome import Outcome, Verdict
    from tunnelmap.proofs.queries import certificates, critical_points, verdict
    from tunnelmap.proofs.shape import Shape, shape
    from tunnelmap.proofs.theorems.distances import Distance, mlp_distance, ode_distance
    from tunnelmap.proofs.theorems.mlp import MLP, unrolled
    from tunnelmap.proofs.witness import witness
    from tunnelmap.running.api import sweep
    from tunnelmap.running.one_network import DataModule, NetworkModule, VerdictCallback
    from tunnelmap.store.study import Study, load

__all__ = [
    "MLP",
    "DataModule",
    "Distance",
    "InputError",
    "Network",
    "NetworkModule",
    "NeuralODE",
    "Outcome",
    "Shape",
    "Study",
    "Verdict",
    "VerdictCallback",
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
    "shape",
    "sweep",
    "unrolled",
    "verdict",
    "witness",
]


_HOMES = {
    "analysis.figures.plotting": ("animate", "plot", "plot_layers"),
    "analysis.figures.study_plots": ("plot_phases", "plot_scaling"),
    "analysis.stats.estimates": ("compare", "rates"),
    "analysis.stats.transitions": ("crossovers", "scaling"),
    "checks": ("InputError",),
    "models.adjoint": ("adjoint_gradients",),
    "models.flow": ("NeuralODE",),
    "models.network": ("Network",),
    "proofs.level_sets": ("level_sets",),
    "proofs.outcome": ("Outcome", "Verdict"),
    "proofs.queries": ("certificates", "critical_points", "verdict"),
    "proofs.shape": ("Shape", "shape"),
    "proofs.witness": ("witness",),
    "proofs.theorems.distances": ("Distance", "mlp_distance", "ode_distance"),
    "proofs.theorems.mlp": ("MLP", "unrolled"),
    "running.api": ("sweep",),
    "running.one_network": ("DataModule", "NetworkModule", "VerdictCallback"),
    "store.study": ("Study", "load"),
}

_watch()


def __getattr__(name: str) -> Any:
    for module in (module for module, names in _HOMES.items() if name in names):
        globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
        return globals()[name]
    raise AttributeError(f"module 'tunnelmap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
