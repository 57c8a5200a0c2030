"""What a verdict can say."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    CLOSED = "closed"
    TUNNEL = "tunnel"
    UNFITTED = "unfitted"
    DIVERGED = "diverged"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """An outcome, the `method` that gave it, and the number of `boxes` that the quadtree bounded.

    The method is "quadtree", "certificate", "anchor" (its sign) or "finiteness".
    """

    outcome: Outcome
    method: str
    boxes: int = 0
