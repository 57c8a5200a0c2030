"""A network of any form: a graph with its weights or, where there is no graph, a function to sample."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.checks import InputError
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph, only
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.tracing.heads import PROBABILITY
from tunnelmap.models import exchange
from tunnelmap.models.domain import cube_grid
from tunnelmap.models.network import Floats, Network, domain_of, is_finite

if TYPE_CHECKING:
    import torch

LOGIT, OWN_OUTPUT = 0, 1
_PROBES = 257
_GRID_POINTS_LOG2 = 10
_OF_THE_PAPER = ("eps", "delta", "w_in", "b_in", "w", "b", "w_out", "b_out")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralNetwork(Network):
    """The `graph`, or else `function(points)`, gives the logit and the model's own output.

    `reads` says which of the two is judged. Without a graph, `reason` says why there is none. Where the
    model's last step is unknown to us, its output `may_be` a kind of probability.
    """

    name: str
    inputs: int
    graph: Graph | None = None
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    function: Callable[[Floats], Floats] | None = None
    reason: str = ""
    reads: int = LOGIT
    may_be: str = ""
    box: float = exchange.DEFAULT_HALF_WIDTH
    anchors: Floats = None  # type: ignore[assignment]
    is_general: ClassVar[bool] = True

    eps: float = field(
        init=False,
    )
    delta: float = field(
        init=False,
    )
    w_in: Floats = field(
        init=False,
    )
    b_in: Floats = field(
        init=False,
    )
    w: Floats = field(
        init=False,
    )
    b: Floats = field(
        init=False,
    )
    w_out: Floats = field(
        init=False,
    )
    b_out: float = field(
        init=False,
    )
    block: str = field(init=False, default="")
    activation: str = field(init=False, default="")

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        vars(self).update(exchange.checked_place(given, self.inputs), weights=np.array(self.weights, float))
        self.weights.flags.writeable = False
        if self.graph and max(self.graph.used_weights, default=-1) >= len(self.weights):
            raise InputError(f"the graph of {self.name} needs more than {len(self.weights)} weights")

    def __getattr__(self, name: str) -> Any:
        if name in (*_OF_THE_PAPER, "width", "depth"):
            raise AttributeError(f"{name} belongs to a network of the paper's blocks, and this is {self!r}")
        raise AttributeError(f"a Network has no attribute {name!r}")

    @property
    def dim(self) -> int:
        return self.inputs

    def logit(self, points: ArrayLike) -> Floats:
        x = self._points(points)
        flat = x.reshape(-1, self.dim)
        if self.graph:
            return only(self.graph, self.reads).values(flat, self.weights).reshape(x.shape[:-1])
        assert self.function is not None
        return np.reshape(self.function(flat)[self.reads] if len(flat) else [], x.shape[:-1])

    def gradient(self, points: ArrayLike) -> Floats:
        x = self._points(points)
        graph = _with_gradient(self._graph("gradient"))
        return graph.values(x.reshape(-1, self.dim), self.weights)[1:].T.reshape(x.shape)

    def jacobians(self, points: ArrayLike) -> Floats:
        raise InputError(f"jacobians takes a network of the paper's blocks, got {self!r}")

    def to_dict(self) -> dict[str, Any]:
        raise InputError(f"the exchange format holds only networks of the paper's blocks, got {self!r}")

    def to_torch(self) -> torch.nn.Module:
        from tunnelmap.models.module import GraphModule

        return GraphModule(self, self._graph("to_torch")).eval()

    def _graph(self, purpose: str) -> Graph:
        if self.graph is None:
            raise InputError(f"{purpose} needs a graph, and {self.name} has none, as {self.reason}")
        return only(self.graph, self.reads)

    def __repr__(self) -> str:
        return f"Network({self.name}, dim={self.inputs})"


@functools.lru_cache(maxsize=16)
def _with_gradient(graph: Graph) -> Graph:
    """The graph's one output, and then its gradient."""
    inputs = leaves("input", graph.dim)
    (result,) = graph.scalars(inputs)
    return Graph.of(graph.dim, [result, *gradient(result, inputs, with_masks=True)])


def likely_threshold(network: GeneralNetwork) -> float | None:
    """That of the kind of probability which the output may be, if all of its values could be such."""
    if not network.may_be:
        return None
    grid = domain_of(network).points(cube_grid(network.dim, 2 ** (_GRID_POINTS_LOG2 // network.dim)))
    values = network.logit(np.vstack([grid, network.anchors]))
    least, most, threshold = (0, 1, 0.5) if network.may_be == PROBABILITY else (-np.inf, 1e-3, math.log(0.5))
    return threshold if ((values >= least) & (values <= most)).all() else None


def checked_against(network: GeneralNetwork, precision: float) -> GeneralNetwork:
    """Keeps the graph if it gives what `function` does in floats of that precision, and else the function.

    Rounding can grow large at some points of a deep network, so a quarter of them may stray.
    """
    assert network.graph is not None
    assert network.function is not None
    points = domain_of(network).points(np.random.default_rng(0).uniform(-1, 1, (_PROBES, network.dim)))
    ours, theirs = (
        network.graph.values(points, network.weights)[OWN_OUTPUT],
        network.function(points)[OWN_OUTPUT],
    )
    scale = max(abs(ours[np.isfinite(ours)]).max(initial=0), 1e-3)
    agree = np.isclose(ours, theirs, rtol=0, atol=4 * max(precision, 2.0**-23) ** 0.5 * scale, equal_nan=True)
    constants = [node.value for node in network.graph.nodes if node.op == "constant"]
    if not (is_finite(network) and np.isfinite(constants).all()) and np.isfinite(theirs).any():
        return replace(network, graph=None, reason="it computes with a number that is not finite")
    if agree.mean() >= 0.75 and not (np.isnan(ours) & np.isfinite(theirs)).any():
        return replace(network, function=None)
    reason = "its own values differ from those of its trace in exact arithmetic"
    return replace(network, graph=None, reason=reason)
