"""The goal `minimum`, which the parabola calls for."""

from tunnelmap.proofs.goals.stationary import Stationary
from tunnelmap.proofs.outcome import Verdict


class Minimum(Stationary):
    kind = "minimum"
    dim = 1
    is_regression = True
    meaning = "it has an interior minimum"

    def columns(self, verdict: Verdict) -> dict[str, float | None]:
        points = verdict.evidence.critical_points
        return {"critical_points": len(points) if points is not None and points.complete else None}


GOAL = Minimum()
