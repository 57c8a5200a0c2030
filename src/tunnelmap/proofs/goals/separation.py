"""The goal `separation`: every point of some patches is put in its own class."""

from functools import partial

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.networks.network import Network, patches_of
from tunnelmap.networks.patches import TracedPatch
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.budgets import barrier_budget, boxes_at, search_budget
from tunnelmap.proofs.certificates.certificate import CONDITIONS, NOT_APPLICABLE, Certificate
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.goals.goal import Goal, Question, Words
from tunnelmap.proofs.margins import Cover, narrow
from tunnelmap.proofs.outcome import SAMPLED, Evidence, Outcome, Verdict
from tunnelmap.proofs.sampling import finite

_SAMPLES = 2**15
# How far the linked spheres reach from the origin along any axis.
_LINK_REACH = 1.5


class Separation(Goal):
    meaning = (
        "its logit is negative on all of the inner class's curves or surfaces, and on none of the outer's"
    )
    has_patches = True
    words = Words(
        {
            "closed": "separated",
            "tunnel": "unseparated",
            "tunnels": "unseparated networks",
            "has a tunnel": "is unseparated",
            "closing rate": "separation rate",
            "tunnel rate": "failure rate",
            "barrier": "margin",
            "no critical point": "no fold",
        }
    )

    def telling(self, network: Network, certificates: Certificates) -> Certificates:
        """Blocks that are injective keep linked sets linked, and no plane lies between such sets.

        The conditions on the paper's blocks show that, but having no critical point does not.
        """
        domain = network.domain
        if network.patches:
            reason, kept = "it is not known that the patches are linked", set[str]()
        elif (abs(domain.centre) + _LINK_REACH > domain.half).any():
            reason, kept = "the domain does not hold the linked spheres", set()
        else:
            reason, kept = "a network without a critical point may still separate", {*CONDITIONS}
        useless = Certificate(status=NOT_APPLICABLE, reason=reason)
        return {name: each if name in kept else useless for name, each in certificates.items()}

    def proved(self, question: Question, bounds: LogitBounds, certificate: Certificate | None) -> Verdict:
        """With a certificate the search still looks for a wrong point, and `closed` is a contradiction."""
        patches, tolerance = patches_of(question.network).each(), question.tolerance
        runners, costs = zip(*(bounds.after(patch.graph) for *_, patch in patches), strict=True)
        covers = [
            Cover(patch, side == "inner", runner, question.level)
            for (side, _, patch), runner in zip(patches, runners, strict=True)
        ]
        boxes, dim = boxes_at(max(costs)), max(len(patch.ranges) for *_, patch in patches)
        narrow(covers, tolerance, search_budget(boxes, dim + 1), barrier_budget(boxes, dim + 1, tolerance))
        cover, place = min(
            zip(covers, patches, strict=True), key=lambda x: (not x[0].worst.is_wrong, x[0].worst.margin)
        )
        outcome, evidence = (
            Outcome.TUNNEL if certificate else Outcome.UNDECIDED,
            Evidence(certificate=certificate),
        )
        if cover.worst.is_wrong:
            outcome, evidence = Outcome.TUNNEL, _wrong_point(*place, cover.worst.parameters, certificate)
        elif all(each.is_right(each.low) for each in covers):
            outcome = Outcome.CLOSED
        high = min(each.worst.margin for each in covers)
        return Verdict(
            outcome=outcome,
            method="certificate" if certificate else "patches",
            boxes=sum(each.boxes for each in covers),
            barrier=(min(each.low for each in covers), min(high, 0.0) if certificate else high),
            explain=partial(_given, evidence),
        )

    def sampled(self, question: Question) -> Verdict:
        found = []
        for side, index, patch in patches_of(question.network).each():
            parameters = patch.domain.probes(_SAMPLES // (16 if question.network.is_flow else 1))
            margins = finite(question.network.logit, patch.points(parameters)) - question.level
            margins *= -1 if side == "inner" else 1
            at = margins.argmin()
            is_right = margins[at] > 0 or (margins[at] == 0 and side == "outer")
            found.append(
                (is_right, float(margins[at]), _wrong_point(side, index, patch, parameters[at], None))
            )
        is_right, margin, evidence = min(found, key=lambda each: each[:2])
        return Verdict(
            outcome=Outcome.CLOSED if is_right else Outcome.TUNNEL,
            method=SAMPLED,
            barrier=(margin, margin),
            explain=Evidence if is_right else partial(_given, evidence),
        )


def _wrong_point(
    side: str, index: int, patch: TracedPatch, parameters: Floats, certificate: Certificate | None
) -> Evidence:
    (point,) = patch.points(parameters[None])
    return Evidence(
        point=point, patch=(side, index), parameters=np.array(parameters), certificate=certificate
    )


def _given(evidence: Evidence) -> Evidence:
    return evidence


GOAL = Separation()
