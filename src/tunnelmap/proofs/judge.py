"""Gives a network its one outcome."""

from collections.abc import Iterator, Sequence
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
    network: Network,
    certificates: Certificates,
    level: float = 0.0,
    tolerance: float = TOLERANCE,
    ready: NetworkBounds | None = None,
) -> Verdict:
    """The verdict on the network's own domain, given what `certify` says of it, and any `ready` bounds.

    A proof on a graph stands only if the user's own model, where it is at hand, agrees along the evidence.
    """
    result = _on_its_own(network, certificates, level, tolerance, ready)
    with progress.stage(lambda: "confirming the evidence on the model"):
        own = confirmed(network, lambda count: points_along(result.evidence, network, count))
    if own is not network:
        result = _on_its_own(own, certify([own])[0], level, tolerance, None)
    return result


def judge_all(networks: Sequence[Network], certificates: Sequence[Certificates]) -> Iterator[Verdict]:
    """The `judge` of each, sooner, for use in one thread. They come one by one, as evidence may be large."""
    with exact_subnormals():
        ready = NetworkBounds.of_each(networks)
    for network, own, bounds in zip(networks, certificates, ready, strict=True):
        yield judge(network, own, ready=bounds)


def _on_its_own(
    network: Network, certificates: Certificates, level: float, tolerance: float, ready: NetworkBounds | None
) -> Verdict:
    result = DIVERGED
    if ready:
        result = by_bounds(network, certificates, level, tolerance, ready)
    elif network.computation.is_finite:
        prover = next(each for each in PROVERS if each.can_take(network))
        result = prover.verdict(network, certificates, level, tolerance)
    return replace(result, box=network.box, level=level, units=network.computation.units)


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
