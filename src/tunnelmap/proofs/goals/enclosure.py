"""The goal `enclosure`: the regions around the anchors stay off the boundary."""

from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.budgets import barrier_budget, boxes_at, search_budget
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.goals.goal import Goal, Question
from tunnelmap.proofs.outcome import SAMPLED, Outcome, Verdict
from tunnelmap.proofs.regions.raster import Raster
from tunnelmap.proofs.regions.search import Regions

_SAMPLES = 2**21


class Enclosure(Goal):
    meaning = "the predicted inner region around each anchor does not reach the boundary of the domain"
    has_anchors = True

    def proved(self, question: Question, bounds: LogitBounds, certificate: Certificate | None) -> Verdict:
        boxes, dim = boxes_at(bounds.cost), question.network.dim
        for_barrier = barrier_budget(boxes, dim, question.tolerance)
        return _regions(question, bounds, search_budget(boxes, dim), for_barrier).verdict(
            question.is_inner, certificate
        )

    def sampled(self, question: Question) -> Verdict:
        network = question.network
        raster, boxes = Raster(network.logit, network.domain), _SAMPLES >> network.dim
        return _regions(question, raster, boxes, boxes // 16).verdict(question.is_inner, None)

    def without_critical_points(self, question: Question) -> Verdict:
        if not all(map(question.is_inner, question.network.anchors)):
            return Verdict(outcome=Outcome.UNFITTED, method=SAMPLED)
        least = float(question.network.logit(question.network.anchors).min())
        return Verdict(outcome=Outcome.TUNNEL, method=SAMPLED, barrier=(least, least))


def _regions(question: Question, bounds: LogitBounds | Raster, boxes: int, for_barrier: int) -> Regions:
    return Regions(
        bounds=bounds,
        domain=question.network.domain,
        anchors=question.network.anchors,
        level=question.level,
        budget=boxes,
        barrier_budget=for_barrier,
        tolerance=question.tolerance,
    )


GOAL = Enclosure()
