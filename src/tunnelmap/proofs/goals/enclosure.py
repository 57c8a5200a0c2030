"""The goal `enclosure`: the regions around the anchors stay off the boundary."""

from tunnelmap.models.network import domain_of
from tunnelmap.proofs import sampling
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.budgets import barrier_budget, boxes_at, search_budget
from tunnelmap.proofs.goals import Goal, Question
from tunnelmap.proofs.outcome import SAMPLED, Outcome, Verdict
from tunnelmap.proofs.regions import Regions
from tunnelmap.proofs.theorems.certificate import Certificate

_SAMPLES = 2**21


class Enclosure(Goal):
    meaning = "the predicted inner region around each anchor does not reach the boundary of the domain"
    has_anchors = True

    def proved(self, question: Question, bounds: NetworkBounds, certificate: Certificate | None) -> Verdict:
        boxes, dim = boxes_at(bounds.cost), question.network.dim
        for_barrier = barrier_budget(boxes, dim, question.tolerance)
        return _regions(question, bounds, search_budget(boxes, dim), for_barrier).verdict(
            question.is_inner, certificate
        )

    def sampled(self, question: Question) -> Verdict:
        network = question.network
        raster, boxes = sampling.Raster(network.logit, domain_of(network)), _SAMPLES >> network.dim
        return _regions(question, raster, boxes, boxes // 16).verdict(question.is_inner, None)

    def without_critical_points(self, question: Question) -> Verdict:
        if not all(map(question.is_inner, question.network.anchors)):
            return Verdict(outcome=Outcome.UNFITTED, method=SAMPLED)
        least = float(question.network.logit(question.network.anchors).min())
        return Verdict(outcome=Outcome.TUNNEL, method=SAMPLED, barrier=(least, least))


def _regions(
    question: Question, bounds: NetworkBounds | sampling.Raster, boxes: int, for_barrier: int
) -> Regions:
    return Regions(
        bounds=bounds,
        domain=domain_of(question.network),
        anchors=question.network.anchors,
        level=question.level,
        budget=boxes,
        barrier_budget=for_barrier,
        tolerance=question.tolerance,
    )


GOAL = Enclosure()
