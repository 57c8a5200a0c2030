"""Theorems 2.17 and 2.18: near a network without critical points, level sets reach the boundary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.networks.domain import Domain, cube_grid
from tunnelmap.networks.network import Network, resnet
from tunnelmap.networks.place import Box
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.budgets import budget
from tunnelmap.proofs.certificates.certify import certify, proof_among
from tunnelmap.proofs.intake import Model, as_network

# Takes centres and radii in the cube ±1, and gives a lower and an upper bound for each box.
Bounding = Callable[[Floats, Floats], tuple[Floats, Floats]]

_GRID_POINTS_LOG2 = 12
_BUDGET_SHARE = 4
_DISTANCE_TOLERANCE = 0.02
_BOUNDARY_TOLERANCE = 1e-9
# The levels are drawn in by this share, so that the search of the boundary can reach them.
_LEVEL_TOLERANCE = 1e-7
_MAX_HALVINGS = 40
_HALVINGS_OF_DELTA = 30


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelSets:
    """This result of `level_sets` says which level sets of a network reach the domain's boundary.

    Attributes:
        theorem: The theorem that applies, "2.17" for one input and "2.18" for more.
        reference: The network without critical points that was used.
        distance: A proved bound μ on the difference between the logits of the network and the reference.
        levels: The open interval of levels that must reach the boundary by the theorem. It is None where μ
            is too large to leave any.
        reached: The interval of levels that are proved to reach the boundary without the theorem.
        holds: Whether `reached` covers `levels`. It is true where `levels` is None.
    """

    theorem: str
    reference: Network
    distance: float
    levels: tuple[float, float] | None
    reached: tuple[float, float]
    holds: bool


@exact_subnormals()
def level_sets(
    network: Model,
    reference: Model | None = None,
    *,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
    dim: int | None = None,
) -> LevelSets:
    """Check that level sets reach the boundary, as Theorem 2.17 (one input) or 2.18 (more) predicts.

    The theorems need a reference that is near the network and has no critical point. By default it is the
    network itself, if that is certified. Otherwise it is the better of its MLP (ε = 0) and the network with
    δ halved until it is certified, each with its output layer as it is or fitted anew. For a model of
    another form than the paper's, the fallback is the affine function that fits best.

    Args:
        network: A `Network`, or a PyTorch module or a method of one that traces.
        reference: A model of the same input dimension that has the certificate of the corners or the waists
            on the network's domain.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        dim: The input dimension, for a module that does not tell it.

    Returns:
        The levels that the theorem predicts, those that are proved to reach the boundary, and whether the
        latter cover the former.

    Raises:
        InputError: Either model does not run, does not trace, is a neural ODE or has a weight that is not
            finite. It is also raised if their input dimensions differ, if `box` or `dim` is invalid, or if
            there is no certified reference.

    Example:
        >>> tm.level_sets(torch.nn.Linear(2, 1)).holds
        True
    """
    network = as_network(network, dim, box, anchors)
    reference = (
        None
        if reference is None
        else as_network(reference, None if isinstance(reference, Network) else network.dim)
    )
    place = {name: getattr(network, name) for name in ("box", "centre", "scale")}
    for each in (network, reference or network):
        if each.computation.view:
            resnet(each, "level_sets")
        if reason := each.reason:
            raise InputError(f"level_sets needs bounds, and this model has none, as {reason}")
        if not each.computation.is_finite or each.dim != network.dim:
            raise InputError("level_sets needs finite weights and one input dimension")
    references = list(_certified([replace(reference, **place)]) if reference else _own_references(network))
    if not references:
        raise InputError(
            "the reference is not certified to have no critical point on this domain"
            if reference
            else "no simple variant of this network is certified to have no critical point; give a reference"
        )
    domain = network.domain
    distance, (low, high), best = max(
        ((_distance(network, each, domain), _span(each, domain), each) for each in references),
        key=lambda found: found[1][1] - found[1][0] - 2 * found[0],
    )
    margin = distance + _LEVEL_TOLERANCE * max(abs(low), abs(high), distance)
    levels = low + margin, high - margin
    reached = _boundary_span(network, domain)
    return LevelSets(
        theorem="2.17" if network.dim == 1 else "2.18",
        reference=best,
        distance=distance,
        levels=levels if levels[0] < levels[1] else None,
        reached=reached,
        holds=levels[0] >= levels[1] or (reached[0] <= levels[0] and levels[1] <= reached[1]),
    )


def _certified(networks: list[Network]) -> Iterator[Network]:
    return (x for x, found in zip(networks, certify(networks), strict=True) if proof_among(found))


def _own_references(network: Network) -> list[Network]:
    if network.blocks is None:
        return [*_certified([network])] or [*_certified([_affine(network)])]
    halved = [replace(network, delta=network.delta / 2**k) for k in range(1, _HALVINGS_OF_DELTA)]
    variants = [*_certified([replace(network, eps=0.0)]), *islice(_certified(halved), 1)]
    return [*_certified([network])] or [*variants, *_certified([_refitted(x, network) for x in variants])]


def _affine(network: Network) -> Network:
    dim, place = network.dim, {name: getattr(network, name) for name in ("box", "centre", "scale", "anchors")}
    layers = {"w_in": np.eye(dim), "b_in": np.zeros(dim), "w": [], "b": [], "w_out": np.ones(dim), "b_out": 0}
    identity = Network.from_dict({"input_layer": False, "eps": 1, "delta": 0} | layers)
    return _refitted(replace(identity, **place), network)


def _refitted(variant: Network, network: Network) -> Network:
    """With the output layer that brings it nearest to the network, in least squares."""
    points = network.domain.points(_grid(network.dim))
    *_, (_, states) = resnet(variant, "level_sets").layers(points)
    features, logits = np.column_stack([states.T, np.ones(len(points))]), network.logit(points)
    if not (np.isfinite(features).all() and np.isfinite(logits).all()):
        return variant
    weights = np.linalg.lstsq(features, logits)[0]
    return replace(variant, w_out=weights[:-1], b_out=weights[-1])


def _grid(dim: int) -> Floats:
    return cube_grid(dim, 2 ** (_GRID_POINTS_LOG2 // dim))


def _bounding(network: Network, domain: Domain) -> Bounding:
    bounds = NetworkBounds(network)
    return lambda centres, radii: bounds.logits(domain.points(centres), domain.radii(radii))


def _span(network: Network, domain: Domain) -> tuple[float, float]:
    """Values [a, b] that the network takes: at the ends of an interval, else on a grid inside the domain."""
    dim = network.dim
    points = np.array([[-1.0], [1.0]]) if dim == 1 else _grid(dim)
    low, high = _bounding(network, domain)(points, 0 * points)
    return float(high.min()), float(low.max())


def _distance(network: Network, reference: Network, domain: Domain) -> float:
    if reference is network:
        return 0.0
    one, other = _bounding(network, domain), _bounding(reference, domain)

    def apart(centres: Floats, radii: Floats) -> tuple[Floats, Floats]:
        (low, high), (other_low, other_high) = one(centres, radii), other(centres, radii)
        return np.maximum(low - other_high, other_low - high), np.maximum(high - other_low, other_high - low)

    whole = np.zeros((1, network.dim)), np.ones((1, network.dim))
    _, most = _greatest(apart, *whole, _DISTANCE_TOLERANCE, budget(network) // _BUDGET_SHARE)
    return float(np.nextafter(most, np.inf))


def _boundary_span(network: Network, domain: Domain) -> tuple[float, float]:
    """The least and the greatest value that the network is proved to get to on the boundary."""
    logits = _bounding(network, domain)

    def negated(centres: Floats, radii: Floats) -> tuple[Floats, Floats]:
        low, high = logits(centres, radii)
        return -high, -low

    faces = np.vstack([np.eye(network.dim), -np.eye(network.dim)])
    least, greatest = (
        _greatest(each, faces, 1 - abs(faces), _BOUNDARY_TOLERANCE, budget(network) // _BUDGET_SHARE)[0]
        for each in (negated, logits)
    )
    return -least, greatest


def _greatest(
    bound: Bounding, centres: Floats, radii: Floats, tolerance: float, boxes: int
) -> tuple[float, float]:
    """By branch and bound, a value that is attained and one that is never passed. `tolerance` is relative."""
    attained = ceiling = -np.inf
    for _ in range(_MAX_HALVINGS * centres.shape[1]):
        attained = max(attained, float(bound(centres, 0 * radii)[0].max()))
        _, highs = bound(centres, radii)
        is_open = (highs > attained + tolerance * abs(attained)) & radii.any(axis=1)
        ceiling = max(ceiling, float(highs[~is_open].max(initial=-np.inf)))
        boxes -= len(centres)
        if not 0 < 2 * is_open.sum() <= boxes:
            break
        centres, radii = centres[is_open], radii[is_open]
        halves = np.eye(centres.shape[1])[radii.argmax(axis=1)] * radii / 2
        centres, radii = np.vstack([centres - halves, centres + halves]), np.tile(radii - halves, (2, 1))
    return attained, max(ceiling, float(highs.max()))
