"""The questions that users ask of one network."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from tunnelmap.checks import InputError, number, numbers_in
from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.models import exchange
from tunnelmap.models.domain import Domain
from tunnelmap.models.network import Network, domain_of, is_finite
from tunnelmap.proofs import flows, from_torch, sampling
from tunnelmap.proofs.certify import certify
from tunnelmap.proofs.critical import CriticalSearch
from tunnelmap.proofs.judge import (
    TOLERANCE,
    check_anchors,
    check_judgeable,
    check_smooth,
    derivative_budget,
    judge,
)
from tunnelmap.proofs.outcome import CriticalPoints, Verdict
from tunnelmap.proofs.theorems.certificate import CERTIFIED, Certificate


def verdict(
    network: Network | Callable[[Any], Any],
    *,
    box: float | None = None,
    level: float = 0.0,
    anchors: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> Verdict:
    """Prove whether the region {logit < level} around each anchor stays off the domain's boundary.

    `box` and `anchors` default to the network's own. A network for XOR or the parabola is asked for
    its saddle or minimum instead. The barrier's bounds aim to be `tolerance` apart, or that share of it.

    A module or callable maps points (N, dim) to N logits; its box is 2.5 and its anchor the origin by
    default. Unless it came from `to_torch` or is a plain MLP it is sampled, and `method` says so.
    """
    level, tolerance = checked_level("level", level), number("tolerance", tolerance, 1e-12, 1e12)
    place = {name: value for name, value in (("box", box), ("anchors", anchors)) if value is not None}
    if known := from_torch.recognised(network):
        known = replace(known, **place) if place else known  # type: ignore[arg-type]
        check_judgeable(known)
        return judge(known, certify([known])[0], level, tolerance)
    given = numbers_in(anchors)
    dim = given.shape[-1] if given is not None and given.ndim else from_torch.input_dimension(network)
    fields = exchange.checked_place(place, dim)
    domain = Domain(fields["centre"], fields["box"] * fields["scale"])
    check_anchors(fields["anchors"], domain)
    function = from_torch.as_function(network, fields["anchors"][0])
    result = sampling.verdict(function, "enclosure", domain, fields["anchors"], level, tolerance)
    # Drawn up now, as the model may have trained on by the time that it is asked for.
    return replace(result, explain=partial(replace, result.evidence))


def certificates(network: Network, *, box: float | None = None) -> dict[str, Certificate]:
    """What each condition for having no critical point says of the network on its domain.

    The keys are "theorem_3_10" and "theorem_4_17", both also with "_general", and "corners".
    """
    return certify([with_half_width(network, box)])[0]


def critical_points(network: Network, *, box: float | None = None) -> CriticalPoints:
    """The critical points in the domain, each with its position, kind and proof.

    The result is `complete` when no other can exist. A degenerate point leaves it incomplete.
    """
    network = with_half_width(network, box)
    if not is_finite(network):
        raise InputError("the network has diverged: a weight is not finite")
    if certificates(network)["corners"].status == CERTIFIED or (
        network.is_flow and flows.has_no_critical_point(network)
    ):
        return CriticalPoints(complete=True)
    check_smooth(network.activation, "finding critical points")
    if network.activation not in BUILT_IN or network.is_flow:
        return sampling.critical_points(network.logit, domain_of(network))
    search = CriticalSearch(network, domain_of(network))
    search.run(derivative_budget(network))
    if not search.is_complete:
        search.guess(sampling.newton_starts(network.dim))
    return CriticalPoints(points=tuple(search.found), complete=search.is_complete)


def checked_level(name: str, level: object) -> float:
    return number(name, level, -1e300, 1e300)


def with_half_width(network: object, box: float | None) -> Network:
    if not isinstance(network, Network):
        raise InputError(f"this takes a Network, got {type(network).__name__}; see Network.from_dict")
    return network if box is None else replace(network, box=box)
