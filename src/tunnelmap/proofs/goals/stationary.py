"""The goals `saddle` and `minimum`: whether the network has the critical point that its data calls for."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tunnelmap.models.domain import Domain, cube_grid
from tunnelmap.models.network import Floats, Network
from tunnelmap.proofs.critical import CriticalSearch
from tunnelmap.proofs.outcome import CriticalPoints, Evidence, Outcome, Verdict
from tunnelmap.proofs.theorems.certificate import Certificate

SADDLE_REACH = 0.25
# One point of each quadrant of XOR, and whether it is of the inner class.
_PROBES = (((0.7, 0.0), True), ((-0.7, 0.0), True), ((0.0, 0.7), False), ((0.0, -0.7), False))
_NEWTON_STARTS = 4


def misfit(goal: str, domain: Domain, is_inner: Callable[[Floats], bool | None]) -> Verdict | None:
    """The verdict of an XOR network that does not surely put all four quadrants in their classes."""
    sides = [(is_inner(domain.centre + probe), wanted) for probe, wanted in _PROBES if goal == "saddle"]
    if any(side is (not wanted) for side, wanted in sides):
        return Verdict(outcome=Outcome.UNFITTED, method="anchor")
    return (
        Verdict(outcome=Outcome.UNDECIDED, method="anchor")
        if any(side is None for side, _ in sides)
        else None
    )


def sought_in(goal: str, domain: Domain) -> tuple[Domain, float]:
    """Where the point must lie: in this box, and within this distance of its centre."""
    reach = SADDLE_REACH if goal == "saddle" else np.inf
    # A little wider than the disc, so that the disc alone decides.
    return Domain(domain.centre, np.minimum(domain.half, reach * 1.01)), reach


def proved(network: Network, domain: Domain, budget: int, certificate: Certificate | None) -> Verdict:
    """With a certificate, the search is only a cross-check, and any point that it finds a contradiction.

    One saddle settles that goal. For a minimum the search goes on, to list all critical points.
    """
    goal = network.goal
    search = CriticalSearch(network, *sought_in(goal, domain))
    if goal == "saddle":
        search.guess(cube_grid(2, _NEWTON_STARTS))
    search.run(budget, until="saddle" if goal == "saddle" else None, salvage=not certificate)
    points = CriticalPoints(points=tuple(search.found), complete=search.is_complete or bool(certificate))
    is_met = any(certificate or point.kind == goal for point in points)
    return Verdict(
        outcome=Outcome.CLOSED if is_met else Outcome.TUNNEL if points.complete else Outcome.UNDECIDED,
        method="certificate" if certificate else "krawczyk",
        boxes=search.boxes,
        explain=partial(Evidence, critical_points=points, certificate=certificate),
    )
