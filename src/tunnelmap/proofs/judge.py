"""Gives a network its one outcome."""

from dataclasses import replace
from functools import partial

import numpy as np

from tunnelmap.checks import FaultError, InputError
from tunnelmap.graph.activations import BUILT_IN
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.models.domain import Domain
from tunnelmap.models.graphs import logit_of, why_sampled
from tunnelmap.models.network import Floats, Network, domain_of, is_finite
from tunnelmap.proofs import flows, sampling
from tunnelmap.proofs.bounds.high_precision import is_inner
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.bounds.program import program_of
from tunnelmap.proofs.certify import proof_among
from tunnelmap.proofs.goals import stationary
from tunnelmap.proofs.goals.enclosure import CROSS_CHECK_BOXES, Regions
from tunnelmap.proofs.outcome import DIVERGED, Outcome, Verdict
from tunnelmap.proofs.theorems.certificate import CERTIFIED
from tunnelmap.proofs.theorems.conditions import Certificates

MAX_BOXES = 1_000_000
TOLERANCE = 0.1
_MAX_OPERATIONS = 5e10
# The barrier gets this share of the budget in the plane at the default tolerance.
_BARRIER_SHARE = 1 / 125
# Bounding a box's derivatives costs about this many times as much as bounding its logit.
_DERIVATIVE_COST = 8


class ContradictionError(FaultError):
    """Two proofs disagree, so one of them has a bug."""


@exact_subnormals()
def judge(
    network: Network, certificates: Certificates, level: float = 0.0, tolerance: float = TOLERANCE
) -> Verdict:
    """The verdict on the network's own domain, given what `certify` says of it."""
    if not is_finite(network):
        return DIVERGED
    domain = domain_of(network)
    if reason := why_sampled(network):
        if network.is_flow:
            result = flows.verdict(network, level, tolerance)
        else:
            result = sampling.verdict(network.logit, network.goal, domain, network.anchors, level, tolerance)
        return replace(result, reason=reason)
    bounds, certificate = NetworkBounds(network), proof_among(certificates)
    boxes = _boxes_at(bounds.cost)
    side = partial(is_inner, network, bounds, level=level)
    if network.goal == "enclosure":
        result = Regions(
            bounds=bounds,
            domain=domain,
            anchors=network.anchors,
            level=level,
            budget=boxes,
            barrier_budget=_barrier_budget(boxes, network.dim, tolerance),
            tolerance=tolerance,
        ).verdict(side, certificate)
    else:
        boxes = CROSS_CHECK_BOXES if certificate else derivative_budget(network)
        result = stationary.misfit(network.goal, domain, side) or stationary.proved(
            network, domain, boxes, certificate
        )
    if result.outcome is Outcome.CLOSED:
        for name in (name for name, each in certificates.items() if each.status == CERTIFIED):
            described = repr(network) if network.is_general else network.to_dict()
            raise ContradictionError(f"{name} rules out critical points, yet one was proved: {described}")
    return result


def check_judgeable(network: Network) -> None:
    if network.goal == "enclosure":
        check_anchors(network.anchors, domain_of(network))
    else:
        check_smooth(network.activation, f"proving a {network.goal}")


def check_anchors(anchors: Floats, domain: Domain) -> None:
    for anchor in anchors[(abs(anchors - domain.centre) >= domain.half).any(axis=1)]:
        sides = " × ".join(f"[{low:g}, {high:g}]" for low, high in domain.points(np.array([[-1], [1]])).T)
        raise InputError(f"every anchor must lie inside the box {sides}, got {anchor.tolist()}")


def check_smooth(activation: str, purpose: str) -> None:
    if activation in BUILT_IN and not BUILT_IN[activation].smooth:
        smooth = ", ".join(name for name, each in BUILT_IN.items() if each.smooth)
        raise InputError(f"{purpose} needs a smooth activation ({smooth}), got {activation}")


def budget(network: Network) -> int:
    """Boxes, not seconds, so that a verdict does not depend on the machine. Large networks get fewer."""
    return _boxes_at(program_of(logit_of(network).graph).cost)


def _boxes_at(cost: int) -> int:
    return int(min(max(_MAX_OPERATIONS / cost, CROSS_CHECK_BOXES), MAX_BOXES))


def _barrier_budget(boxes: int, dim: int, tolerance: float) -> int:
    share = _BARRIER_SHARE * 8 ** max(0, dim - 2) * (TOLERANCE / tolerance) ** 2
    return int(min(max(boxes * share, CROSS_CHECK_BOXES), boxes))


def derivative_budget(network: Network) -> int:
    return max(CROSS_CHECK_BOXES, budget(network) // _DERIVATIVE_COST)
