"""Gives a network its one outcome."""

from dataclasses import replace

import numpy as np

from tunnelmap import progress
from tunnelmap.checks import InputError
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.models.domain import Domain
from tunnelmap.models.general import LOGIT, confirmed
from tunnelmap.models.network import Floats, Network, domain_of, is_finite
from tunnelmap.proofs.budgets import TOLERANCE
from tunnelmap.proofs.certify import certify
from tunnelmap.proofs.confirming import points_along
from tunnelmap.proofs.goals import check_smooth, goal_named
from tunnelmap.proofs.outcome import DIVERGED, Verdict
from tunnelmap.proofs.provers import PROVERS
from tunnelmap.proofs.theorems.conditions import Certificates


@exact_subnormals()
def judge(
    network: Network, certificates: Certificates, level: float = 0.0, tolerance: float = TOLERANCE
) -> Verdict:
    """The verdict on the network's own domain, given what `certify` says of it.

    A proof on a graph stands only if the user's own model, where it is at hand, agrees along the evidence.
    """
    result = _on_its_own(network, certificates, level, tolerance)
    with progress.stage(lambda: "confirming the evidence on the model"):
        own = confirmed(network, lambda _, count: points_along(result.evidence, network, count))
    if own is not network:
        result = _on_its_own(own, certify([own])[0], level, tolerance)
    return result


def _on_its_own(network: Network, certificates: Certificates, level: float, tolerance: float) -> Verdict:
    result = DIVERGED
    if is_finite(network):
        prover = next(each for each in PROVERS if each.can_take(network))
        result = prover.verdict(network, certificates, level, tolerance)
    units = "logit" if getattr(network, "reads", LOGIT) == LOGIT else "output"
    return replace(result, box=network.box, level=level, units=units)


def check_judgeable(network: Network) -> None:
    goal = goal_named(network.goal)
    if goal.has_anchors:
        check_anchors(network.anchors, domain_of(network))
    if goal.needs_second_derivatives:
        check_smooth(network.activation, f"proving a {network.goal}")


def check_anchors(anchors: Floats, domain: Domain) -> None:
    for anchor in anchors[(abs(anchors - domain.centre) >= domain.half).any(axis=1)]:
        sides = " × ".join(f"[{low:g}, {high:g}]" for low, high in domain.points(np.array([[-1], [1]])).T)
        raise InputError(f"every anchor must lie inside the box {sides}, got {anchor.tolist()}")
