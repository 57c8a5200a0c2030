"""What the goals share that call for a critical point of some kind."""

import math
from functools import partial

import numpy as np

from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.budgets import CROSS_CHECK_BOXES, derivative_budget
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.critical import sampled
from tunnelmap.proofs.critical.search import CriticalSearch
from tunnelmap.proofs.goals.goal import Goal, Question
from tunnelmap.proofs.outcome import SAMPLED, CriticalPoint, CriticalPoints, Evidence, Outcome, Verdict


class Stationary(Goal):
    """It asks for a critical point of this `kind`, within `reach` of the domain's centre.

    The network must first be right on the `probes`: offsets from that centre, each with whether it is inner.
    """

    kind: str
    probes: tuple[tuple[tuple[float, ...], bool], ...] = ()
    needs_second_derivatives = True

    def search(self, search: CriticalSearch, budget: int, salvage: bool) -> None:
        """By default it goes on until it has listed every critical point."""
        search.run(budget, salvage=salvage)

    def decisive(self, verdict: Verdict) -> CriticalPoint | None:
        """Of those of its kind, the nearest to the origin."""
        found = [point for point in verdict.evidence.critical_points or () if point.kind == self.kind]
        return min(found, key=lambda point: math.hypot(*point.position), default=None)

    def proved(self, question: Question, bounds: LogitBounds, certificate: Certificate | None) -> Verdict:
        """With a certificate, the search is only a cross-check, and any point found a contradiction."""
        if misfit := self._misfit(question):
            return misfit
        if certificate and question.network.is_flow:
            # A flow has no bounds on its derivatives.
            return Verdict(
                outcome=Outcome.TUNNEL,
                method="certificate",
                explain=partial(Evidence, certificate=certificate),
            )
        search = CriticalSearch(question.network, self._near(question), self.reach)
        budget = CROSS_CHECK_BOXES if certificate else derivative_budget(question.network)
        self.search(search, budget, salvage=not certificate)
        points = CriticalPoints(points=tuple(search.found), complete=search.is_complete or bool(certificate))
        is_met = any(certificate or point.kind == self.kind for point in points)
        return Verdict(
            outcome=Outcome.CLOSED if is_met else Outcome.TUNNEL if points.complete else Outcome.UNDECIDED,
            method="certificate" if certificate else "krawczyk",
            boxes=search.boxes,
            explain=partial(Evidence, critical_points=points, certificate=certificate),
        )

    def sampled(self, question: Question) -> Verdict:
        if misfit := self._misfit(question):
            return misfit
        near = self._near(question)
        found = sampled.critical_points(question.network.logit, near)
        points = tuple(point for point in found if np.linalg.norm(point.position - near.centre) <= self.reach)
        return Verdict(
            outcome=Outcome.CLOSED if any(point.kind == self.kind for point in points) else Outcome.TUNNEL,
            method=SAMPLED,
            explain=partial(Evidence, critical_points=CriticalPoints(points=points)),
        )

    def without_critical_points(self, question: Question) -> Verdict:
        return self._misfit(question) or Verdict(outcome=Outcome.TUNNEL, method=SAMPLED)

    def _misfit(self, question: Question) -> Verdict | None:
        centre = question.network.domain.centre
        sides = [(question.is_inner(centre + probe), wanted) for probe, wanted in self.probes]
        if any(side is (not wanted) for side, wanted in sides):
            return Verdict(outcome=Outcome.UNFITTED, method="anchor")
        is_unsure = any(side is None for side, _ in sides)
        return Verdict(outcome=Outcome.UNDECIDED, method="anchor") if is_unsure else None

    def _near(self, question: Question) -> Domain:
        """A little wider than the disc, so that the disc alone decides."""
        domain = question.network.domain
        return Domain(domain.centre, np.minimum(domain.half, self.reach * 1.01))
