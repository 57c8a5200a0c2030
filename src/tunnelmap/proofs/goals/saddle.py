"""The goal `saddle`, which XOR calls for."""

from typing import ClassVar

from tunnelmap.networks.domain import cube_grid
from tunnelmap.proofs.critical.search import CriticalSearch
from tunnelmap.proofs.goals.stationary import Stationary
from tunnelmap.proofs.outcome import Verdict

_NEWTON_STARTS = 4


def _logit_at_the_nearest(verdict: Verdict) -> float | None:
    saddle = GOAL.decisive(verdict)
    return saddle.logit if saddle else None


class Saddle(Stationary):
    kind = "saddle"
    reach = 0.25
    meaning = f"it has a saddle within {reach} of the origin"
    columns: ClassVar = {"saddle_logit": _logit_at_the_nearest}
    # One point of each quadrant of XOR.
    probes = (((0.7, 0.0), True), ((-0.7, 0.0), True), ((0.0, 0.7), False), ((0.0, -0.7), False))

    def search(self, search: CriticalSearch, budget: int, salvage: bool) -> None:
        """One saddle settles it."""
        search.guess(cube_grid(2, _NEWTON_STARTS))
        search.run(budget, until=self.kind, salvage=salvage)


GOAL = Saddle()
