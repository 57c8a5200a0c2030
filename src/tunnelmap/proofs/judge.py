"""Gives a network its one outcome."""

import numpy as np

from tunnelmap.checks import InputError
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.models.domain import Domain
from tunnelmap.models.network import Floats, Network, domain_of, is_finite
from tunnelmap.proofs.budgets import TOLERANCE
from tunnelmap.proofs.goals import check_smooth, goal_named
from tunnelmap.proofs.outcome import DIVERGED, Verdict
from tunnelmap.proofs.provers import PROVERS
from tunnelmap.proofs.theorems.conditions import Certificates


@exact_subnormals()
def judge(
    network: Network, certificates: Certificates, level: float = 0.0, tolerance: float = TOLERANCE
) -> Verdict:
    """The verdict on the network's own domain, given what `certify` says of it."""
    if not is_finite(network):
        return DIVERGED
    prover = next(each for each in PROVERS if each.can_take(network))
    return prover.verdict(network, certificates, level, tolerance)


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
