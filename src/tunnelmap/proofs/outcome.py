"""What a verdict can say."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.models.network import Floats
from tunnelmap.proofs.theorems.certificate import Certificate

SAMPLED = "sampled"


class Outcome(StrEnum):
    CLOSED = "closed"
    TUNNEL = "tunnel"
    UNFITTED = "unfitted"
    DIVERGED = "diverged"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True)
class CriticalPoint:
    """A "minimum", "maximum" or "saddle", and the logit at its position.

    With the method "krawczyk" it is proved to lie within `error` of the position, along each axis.
    With "sampled" nothing is proved, and the error is NaN.
    """

    position: tuple[float, ...]
    kind: str
    logit: float
    method: str
    error: tuple[float, ...]


def kind_of(negative_eigenvalues: int, dim: int) -> str:
    return {0: "minimum", dim: "maximum"}.get(negative_eigenvalues, "saddle")


@dataclass(frozen=True, kw_only=True)
class CriticalPoints(Sequence[CriticalPoint]):
    """A sequence of critical points. It is `complete` when it is proved that the domain holds no other."""

    points: tuple[CriticalPoint, ...] = ()
    complete: bool = False

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return self.points[index]

    def __iter__(self) -> Iterator[CriticalPoint]:
        return iter(self.points)


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """What a verdict rests on, in the network's own coordinates. Parts that play no role are empty.

    `path` (points, dim) leads from an anchor to the boundary, below the level all the way. On each of
    the `boxes` (boxes, 2, dim: lower and upper corner) the logit is at least the level, and they cut
    every anchor off from the boundary. In two dimensions `loops` has a closed polygon around each
    anchor, on which the same holds.
    """

    path: Floats | None = None
    loops: tuple[Floats, ...] = ()
    boxes: Floats | None = None
    certificate: Certificate | None = None
    critical_points: CriticalPoints | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """An outcome, the `method` that gave it, and the number of `boxes` that were bounded for it.

    The method is "quadtree", "certificate", "krawczyk", "anchor" (its sign), "finiteness" or, where
    nothing is proved, "sampled". `barrier` is a lower and an upper bound, where there is a region.
    A sampled verdict has the `reason` why it could not be proved.
    """

    outcome: Outcome
    method: str
    boxes: int = 0
    barrier: tuple[float, float] | None = field(default=None, compare=False)
    reason: str = field(default="", compare=False)
    explain: InitVar[Callable[[], Evidence]] = Evidence

    def __post_init__(self, explain: Callable[[], Evidence]) -> None:
        vars(self)["explain"] = explain

    @cached_property
    def evidence(self) -> Evidence:
        """Drawn up on first use, as that takes longer than the verdict."""
        with exact_subnormals():
            evidence: Evidence = vars(self)["explain"]()
        return evidence


DIVERGED = Verdict(outcome=Outcome.DIVERGED, method="finiteness")
