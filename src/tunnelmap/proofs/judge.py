"""Gives a network its one outcome."""

from collections.abc import Sequence
from dataclasses import replace

from tunnelmap import progress
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.networks.domain import Domain
from tunnelmap.networks.network import Network, confirmed, patches_of
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.budgets import TOLERANCE
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.confirming import points_along
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.goals.goal import check_smooth
from tunnelmap.proofs.outcome import DIVERGED, Verdict
from tunnelmap.proofs.provers import PROVERS, by_bounds


@exact_subnormals()
def judge(
    network: Network, certificates: Certificates, level: float = 0.0, tolerance: float = TOLERANCE
) -> Verdict:
    """The verdict on the network's own domain, given what `certify` says of it."""
    return _confirmed(_on_its_own(network, certificates, level, tolerance), network, tolerance)


@exact_subnormals()
def judge_all(networks: Sequence[Network], certificates: Sequence[Certificates]) -> list[Verdict]:
    """The `judge` of each, sooner. Their evidence may be asked for in one thread only."""
    return [
        _confirmed(_on_its_own(network, own, 0.0, TOLERANCE, bounds), network, TOLERANCE)
        for network, own, bounds in zip(networks, certificates, NetworkBounds.of_each(networks), strict=True)
    ]


def _on_its_own(
    network: Network,
    certificates: Certificates,
    level: float,
    tolerance: float,
    ready: NetworkBounds | None = None,
) -> Verdict:
    result = DIVERGED
    if ready:
        result = by_bounds(network, certificates, level, tolerance, ready)
    elif network.computation.is_finite:
        prover = next(each for each in PROVERS if each.can_take(network))
        result = prover.verdict(network, certificates, level, tolerance)
    return replace(result, box=network.box, level=level, units=network.computation.units)


def _confirmed(result: Verdict, network: Network, tolerance: float) -> Verdict:
    """A proof on a graph stands only if the user's model, where it is at hand, agrees along the evidence."""
    with progress.stage(lambda: "confirming the evidence on the model"):
        own = confirmed(network, lambda count: points_along(result.evidence, network, count))
    return result if own is network else _on_its_own(own, certify([own])[0], result.level, tolerance)


def check_judgeable(network: Network) -> None:
    goal = goal_named(network.goal)
    if goal.has_anchors:
        check_anchors(network.anchors, network.domain)
    if goal.has_patches:
        patches_of(network)
    if goal.needs_second_derivatives:
        check_smooth(network.activation, f"proving a {network.goal}")


def check_anchors(anchors: Floats, domain: Domain) -> None:
    outside = anchors[(abs(anchors - domain.centre) >= domain.half).any(axis=1)]
    if len(outside):
        sides = " × ".join(f"[{low:g}, {high:g}]" for low, high in domain.ends.T)
        raise InputError(f"every anchor must lie inside the box {sides}, got {outside[0].tolist()}")
