"""The goal `minimum`, which the parabola calls for."""

from typing import ClassVar

from tunnelmap.proofs.goals.stationary import Stationary
from tunnelmap.proofs.outcome import Verdict


def _count(verdict: Verdict) -> int | None:
    """The number of critical points, if it is proved that there are no more."""
    points = verdict.evidence.critical_points
    return len(points) if points is not None and points.complete else None


class Minimum(Stationary):
    kind = "minimum"
    is_regression = True
    meaning = "it has an interior minimum"
    columns: ClassVar = {"critical_points": _count}


GOAL = Minimum()
