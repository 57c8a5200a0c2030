"""Measures how often narrow ResNets fail through a tunnel. The names here are the public API.

Each loads on first use, so that a command can handle Ctrl-C from its start, and imports only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tunnelmap.edits import watch as _watch

if TYPE_CHECKING:
    from tunnelmap.analysis.figures.network.plots import animate, plot, plot_layers
    from tunnelmap.analysis.figures.study.plots import plot_phases, plot_rates, plot_scaling
    from tunnelmap.analysis.report.tables import latex
    from tunnelmap.analysis.stats.estimates import compare, rates
    from tunnelmap.analysis.stats.transitions import crossovers, scaling
    from tunnelmap.errors import InputError
    from tunnelmap.networks.adjoint import adjoint_gradients
    from tunnelmap.networks.flow import NeuralODE
    from tunnelmap.networks.network import Network
    from tunnelmap.networks.patches import Patch
    from tunnelmap.proofs.folds import folds
    from tunnelmap.proofs.outcome import Outcome, Verdict
    from tunnelmap.proofs.queries import certificates, critical_points, separation, verdict
    from tunnelmap.proofs.shape import Shape, shape
    from tunnelmap.proofs.theorems.distances import Distance, mlp_distance, ode_distance
    from tunnelmap.proofs.theorems.level_sets import level_sets
    from tunnelmap.proofs.theorems.mlp import MLP, unrolled
    from tunnelmap.proofs.theorems.witness import witness
    from tunnelmap.store.study import Study, load
    from tunnelmap.sweeps.api import sweep
    from tunnelmap.sweeps.one_network import DataModule, NetworkModule, VerdictCallback

__all__ = [
    "MLP",
    "DataModule",
    "Distance",
    "InputError",
    "Network",
    "NetworkModule",
    "NeuralODE",
    "Outcome",
    "Patch",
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
    "folds",
    "latex",
    "level_sets",
    "load",
    "mlp_distance",
    "ode_distance",
    "plot",
    "plot_layers",
    "plot_phases",
    "plot_rates",
    "plot_scaling",
    "rates",
    "scaling",
    "separation",
    "shape",
    "sweep",
    "unrolled",
    "verdict",
    "witness",
]


_HOMES = {
    "analysis.figures.network.plots": ("animate", "plot", "plot_layers"),
    "analysis.figures.study.plots": ("plot_phases", "plot_rates", "plot_scaling"),
    "analysis.report.tables": ("latex",),
    "analysis.stats.estimates": ("compare", "rates"),
    "analysis.stats.transitions": ("crossovers", "scaling"),
    "errors": ("InputError",),
    "networks.adjoint": ("adjoint_gradients",),
    "networks.flow": ("NeuralODE",),
    "networks.network": ("Network",),
    "networks.patches": ("Patch",),
    "proofs.folds": ("folds",),
    "proofs.outcome": ("Outcome", "Verdict"),
    "proofs.queries": ("certificates", "critical_points", "separation", "verdict"),
    "proofs.shape": ("Shape", "shape"),
    "proofs.theorems.distances": ("Distance", "mlp_distance", "ode_distance"),
    "proofs.theorems.level_sets": ("level_sets",),
    "proofs.theorems.mlp": ("MLP", "unrolled"),
    "proofs.theorems.witness": ("witness",),
    "store.study": ("Study", "load"),
    "sweeps.api": ("sweep",),
    "sweeps.one_network": ("DataModule", "NetworkModule", "VerdictCallback"),
}

_watch()


def __getattr__(name: str) -> Any:
    home = next((module for module, names in _HOMES.items() if name in names), None)
    if home is None:
        raise AttributeError(f"module 'tunnelmap' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
