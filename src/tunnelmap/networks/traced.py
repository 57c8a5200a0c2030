"""What a user's own model computes: the graph of its trace or, where there is none, a function to sample."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph, only, without_zeros
from tunnelmap.graph.tracing import heads
from tunnelmap.graph.tracing.doubts import Doubt, doubts_about, last_sum
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.domain import Domain
from tunnelmap.networks.original import Original
from tunnelmap.networks.place import DEFAULT_HALF_WIDTH

# A model's readings: its logit, its own output and, where it has two columns, the last of them.
LOGIT, OWN_OUTPUT, LAST_COLUMN = 0, 1, 2
# Of a model with a score for each class, they end in all its columns.
COLUMNS = slice(2, None)
_RECORDED_POINTS = 32


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Traced(Computation):
    """A model of any form.

    Attributes:
        name: What messages and figures call the model.
        inputs: The input dimension.
        trace: The graph whose outputs are the readings, or None because of the `obstacle`.
        numbers: The weights of that graph.
        function: Gives the readings at points (N, dim), where there is no graph.
        reads: Which of the readings is judged.
        head: The model's last step, such as a sigmoid.
        doubts: What the output may be, where the `head` does not tell.
        class_name: What the class that is asked about is called, if it has several scores.
        original: The user's own model, on which proofs are confirmed if it is at hand.
    """

    name: str
    inputs: int
    trace: Graph | None = None
    numbers: Floats = field(default_factory=lambda: np.zeros(0))
    function: Callable[[Floats], Floats] | None = None
    obstacle: str = ""
    reads: int = LOGIT
    head: Head = Head("output")  # noqa: RUF009
    has_two_columns: bool = False
    doubts: tuple[Doubt, ...] = ()
    class_name: str = ""
    original: Original | None = None

    def __post_init__(self) -> None:
        vars(self)["numbers"] = np.array(self.numbers, float)
        self.numbers.flags.writeable = False
        if self.trace and max(self.trace.used_weights, default=-1) >= len(self.numbers):
            raise InputError(f"the graph of {self.name} needs more than {len(self.numbers)} weights")

    def __getstate__(self) -> dict[str, Any]:
        """A graph travels without the user's code."""
        return vars(self) | {"original": None}

    def __str__(self) -> str:
        return f"{self.name}, dim={self.inputs}" + f", inner={self.head.inner}" * bool(self.head.scores)

    @property
    def dim(self) -> int:
        return self.inputs

    @cached_property
    def graph(self) -> Graph | None:
        return self.trace and only(without_zeros(self.trace, self.numbers), self.reads)

    @property
    def reason(self) -> str:
        return self.obstacle

    @property
    def weights(self) -> Floats:
        return self.numbers

    @property
    def caption(self) -> str:
        return self.name

    @property
    def question(self) -> str:
        return f"class {self.class_name or self.head.inner} of {self.head.scores}" * bool(self.head.scores)

    @property
    def units(self) -> str:
        return "logit" if self.reads == LOGIT else "output"

    @property
    def is_finite(self) -> bool:
        """A module may hold an infinite number that plays no part, such as the best loss so far."""
        return self.trace is None or bool(np.isfinite(self.numbers[self.trace.used_weights]).all())

    def values(self, points: Floats) -> Floats:
        if graph := self.graph:
            return np.asarray(graph.values(points, self.numbers)[0])
        return np.asarray(self.readings(points)[self.reads] if len(points) else [])

    def readings(self, points: Floats) -> Floats:
        if self.trace:
            return self.trace.values(points, self.numbers)
        assert self.function is not None
        return self.function(points)

    def confirmed(self, points: Callable[[int], Floats]) -> "Traced":
        if not (self.trace and self.original and self.is_finite and self.original.stands_for(self.numbers)):
            return self
        objection = self.original.objection(self.trace, points(self.original.count_for(self.trace)))
        return self.sampled_instead(objection) if objection else self

    def sampled_instead(self, reason: str) -> "Traced":
        assert self.original is not None
        return replace(self, trace=None, function=self.original.function, original=None, obstacle=reason)


def checked_trace(
    name: str, graph: Graph, head: Head, obstacle: str, original: Original, domain: Domain | None = None
) -> Traced:
    """A fresh trace. It keeps its graph unless there is an obstacle, or the model disagrees on the domain."""
    graph = heads.asked(graph, head.inner) if head.scores else graph
    may_be_in_doubt = head.kind == heads.LOGIT and not head.scores
    traced = Traced(
        name=name,
        inputs=graph.dim,
        trace=graph,
        numbers=original.weights,
        head=head,
        has_two_columns=len(graph.outputs) > LAST_COLUMN and not head.scores,
        doubts=doubts_about(last_sum(graph, original.weights)) if may_be_in_doubt else (),
        original=original,
    )
    if obstacle:
        return traced.sampled_instead(obstacle)
    domain = domain or Domain(np.zeros(graph.dim), np.full(graph.dim, DEFAULT_HALF_WIDTH))
    points = domain.probes(original.count_for(graph))
    constants = [node.value for node in graph.nodes if node.op == "constant"]
    if not (traced.is_finite and np.isfinite(constants).all()):
        # An infinite mask may leave the model's values finite. Otherwise it has diverged.
        is_masking = np.isfinite(original.function(points)[OWN_OUTPUT]).any()
        return (
            traced.sampled_instead("it computes with a number that is not finite") if is_masking else traced
        )
    # The domain that will be asked about is not known yet, and the model need not be defined beyond it.
    if objection := original.objection(graph, points, needs_numbers=False):
        return traced.sampled_instead(objection)
    return replace(traced, original=original.recorded(points[:_RECORDED_POINTS]))
