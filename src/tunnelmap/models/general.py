"""A network of any form: a graph with its weights or, where there is no graph, a function to sample."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.checks import InputError
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph, only
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.tracing.doubts import Doubt, doubts_about, last_sum
from tunnelmap.graph.tracing.heads import LOGIT as NO_PROBABILITY
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models import exchange
from tunnelmap.models.network import Floats, Network, domain_of, is_finite
from tunnelmap.models.original import Original

if TYPE_CHECKING:
    import torch

LOGIT, OWN_OUTPUT, LAST_COLUMN = 0, 1, 2
_RECORDED_POINTS = 32
_OF_THE_PAPER = ("eps", "delta", "w_in", "b_in", "w", "b", "w_out", "b_out")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralNetwork(Network):
    """The `graph`, or else `function(points)`, gives the logit, the model's own output and its last column.

    A graph has that third output only where the model `has_two_columns`. `reads` says which is judged.
    Without a graph, `reason` says why there is none. With one, proofs are confirmed on the `original`, if
    it is at hand. `doubts` has what the output may be, where its `head` does not tell.
    """

    name: str
    inputs: int
    graph: Graph | None = None
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    function: Callable[[Floats], Floats] | None = None
    reason: str = ""
    reads: int = LOGIT
    head: Head = Head("output")  # noqa: RUF009
    has_two_columns: bool = False
    doubts: tuple[Doubt, ...] = ()
    original: Original | None = None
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

    def __getstate__(self) -> dict[str, Any]:
        """A graph travels without the user's code."""
        return vars(self) | {"original": None}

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

    def readings(self, points: Floats) -> Floats:
        """All the outputs, at points of shape (N, dim)."""
        if self.graph:
            return self.graph.values(points, self.weights)
        assert self.function is not None
        return self.function(points)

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


def traced_network(
    name: str, graph: Graph, head: Head, obstacle: str, original: Original, **place: Any
) -> GeneralNetwork:
    """The network of a trace. It keeps the graph unless there is an obstacle, or the model disagrees."""
    network = GeneralNetwork(
        name=name,
        inputs=graph.dim,
        graph=graph,
        weights=original.weights,
        head=head,
        has_two_columns=len(graph.outputs) > LAST_COLUMN,
        doubts=doubts_about(last_sum(graph, original.weights)) if head.kind == NO_PROBABILITY else (),
        original=original,
        **place,
    )
    if obstacle:
        return sampled_instead(network, obstacle)
    points = probes(network, original.count_for(graph))
    constants = [node.value for node in graph.nodes if node.op == "constant"]
    if not (is_finite(network) and np.isfinite(constants).all()):
        # An infinite mask may leave the model's values finite. Otherwise it has diverged.
        is_masking = np.isfinite(original.function(points)[OWN_OUTPUT]).any()
        return (
            sampled_instead(network, "it computes with a number that is not finite")
            if is_masking
            else network
        )
    # The domain that will be asked about is not known yet, and the model need not be defined beyond it.
    if objection := original.objection(graph, points, needs_numbers=False):
        return sampled_instead(network, objection)
    return replace(network, original=original.recorded(points[:_RECORDED_POINTS]))


def probes(network: Network, count: int) -> Floats:
    """Points spread over the domain."""
    return domain_of(network).points(np.random.default_rng(0).uniform(-1, 1, (count, network.dim)))


def confirmed(network: Network, points: Callable[[GeneralNetwork, int], Floats] = probes) -> Network:
    """The network itself if the user's model agrees with its graph, and otherwise that model, to be sampled.

    `points` gives about so many points at which to compare them.
    """
    if not (
        isinstance(network, GeneralNetwork) and network.graph and network.original and is_finite(network)
    ):
        return network
    if not network.original.stands_for(network.weights):
        return network
    chosen = points(network, network.original.count_for(network.graph))
    objection = network.original.objection(network.graph, chosen)
    return sampled_instead(network, objection) if objection else network


def sampled_instead(network: GeneralNetwork, reason: str) -> GeneralNetwork:
    assert network.original is not None
    return replace(network, graph=None, function=network.original.function, original=None, reason=reason)
