"""What a verdict can say."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from tunnelmap.arrays import Floats
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.proofs.certificates.certificate import Certificate

SAMPLED = "sampled"


class Outcome(StrEnum):
    """An outcome is the answer of a verdict. Each member equals its name in lower case, as a string.

    Attributes:
        CLOSED: No anchor's region reaches the boundary, or the saddle or minimum that is sought exists, or
            the patches are separated.
        TUNNEL: An anchor's region reaches the boundary, or that saddle or minimum does not exist, or a
            point of a patch is in the wrong class.
        UNFITTED: An anchor, or one of XOR's four test points, is misclassified.
        DIVERGED: A weight, a batch-norm statistic, a loss or a sampled value is not finite.
        UNDECIDED: Nothing could be proved within the budget.
    """

    CLOSED = "closed"
    TUNNEL = "tunnel"
    UNFITTED = "unfitted"
    DIVERGED = "diverged"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True)
class CriticalPoint:
    """A critical point is an input at which the logit's gradient is zero.

    Attributes:
        position: The point's coordinates.
        kind: "minimum", "maximum" or "saddle".
        logit: The logit at `position`.
        method: "krawczyk" where the point is proved, and "sampled" where nothing is.
        error: The point is proved to lie within this distance of `position`, along each axis. It is NaN for
            a sampled point.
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
    """This sequence holds the critical points that a search has found.

    Attributes:
        points: The critical points, which indexing and iterating give too.
        complete: Whether it is proved that the domain holds no other.
    """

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
    """Evidence shows what a verdict rests on, in the network's own coordinates.

    Parts that play no role are None or empty.

    Attributes:
        path: Points of shape (points, dim) that lead from an anchor to the boundary, below the level all
            the way. A certified tunnel may be too thin to have one.
        loops: In two dimensions, a closed polygon around each anchor, on which the logit is at least the
            level.
        boxes: The lower and upper corners, of shape (boxes, 2, dim), of boxes on which the logit is at
            least the level. They cut every anchor off from the boundary.
        certificate: The certificate that rules out critical points, if the verdict rests on one.
        critical_points: The points that were found in the search for a saddle or a minimum.
        point: Where a separation fails, a point of a patch that is in the wrong class.
        patch: The side of that patch, "inner" or "outer", and its place among those of that side.
        parameters: The parameters of that point. The proof is about these, and `point` is rounded.
    """

    path: Floats | None = None
    loops: tuple[Floats, ...] = ()
    boxes: Floats | None = None
    certificate: Certificate | None = None
    critical_points: CriticalPoints | None = None
    point: Floats | None = None
    patch: tuple[str, int] | None = None
    parameters: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A verdict says whether a network closes its region, and how that was found. `verdict` returns one.

    Attributes:
        outcome: The answer, such as closed or tunnel.
        method: "quadtree", "certificate", "theorem_3_9", "krawczyk", "patches", "anchor" (the sign
            there), "finiteness" or, where nothing is proved, "sampled".
        boxes: The number of boxes that were bounded for the outcome.
        barrier: A lower and an upper bound on the level at which the region opens, or None where there is
            no region. For a separation they bound the margin.
        reason: Why a verdict is sampled, or is undecided at an anchor. It is empty for a proved one.
        box: The half-width of the domain that was judged, or the sides of a rectangle that was given.
        level: The region is where the model is below this.
        units: What the level and the barrier measure: the "logit", or the model's own "output".
    """

    outcome: Outcome
    method: str
    boxes: int = 0
    barrier: tuple[float, float] | None = field(default=None, compare=False)
    reason: str = field(default="", compare=False)
    box: float | tuple[tuple[float, ...], ...] | None = field(default=None, compare=False)
    level: float = field(default=0.0, compare=False)
    units: str = field(default="logit", compare=False)
    explain: InitVar[Callable[[], Evidence]] = Evidence

    def __post_init__(self, explain: Callable[[], Evidence]) -> None:
        vars(self)["explain"] = explain

    @cached_property
    def evidence(self) -> Evidence:
        """The evidence for the verdict is drawn up on first use, as that takes longer than the verdict."""
        with exact_subnormals():
            evidence: Evidence = vars(self)["explain"]()
        return evidence


DIVERGED = Verdict(outcome=Outcome.DIVERGED, method="finiteness")
