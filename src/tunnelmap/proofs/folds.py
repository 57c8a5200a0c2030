"""Which blocks of a network fold the states that reach them, and which are invertible on those.

A block folds if the determinant of its Jacobian has both signs there. Two inputs prove that.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tunnelmap import progress
from tunnelmap.arrays import Flags, Floats, Ids
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, ZERO, Scalar
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.waists import Stretch, layer_stretches, minors_of
from tunnelmap.networks.domain import Domain
from tunnelmap.networks.network import Network, confirmed
from tunnelmap.networks.place import Box
from tunnelmap.proofs.bounds.estimates import estimates
from tunnelmap.proofs.bounds.program import bounds_of_each, program_of
from tunnelmap.proofs.certificates.certify import block_margins
from tunnelmap.proofs.intake import Model, as_network
from tunnelmap.schema import MAX_DIM

_PROBES, _PROBES_NEARBY = 256, 16
# The search goes on in a block whose least |determinant| so far is under this share of its greatest.
_PROMISING = 0.4
_VALUES_AT_ONCE = 2**17
_SIGNS = np.array([1, -1])


@exact_subnormals()
@progress.shown("searching for folds")
def folds(
    network: Model, *, box: Box | None = None, anchors: ArrayLike | None = None, dim: int | None = None
) -> pd.DataFrame:
    """Prove of each block that it folds the states that reach it from the domain, or is invertible on them.

    A model that is not made of the paper's blocks is cut into layers where the fewest numbers pass from one
    function to the next. Each counts as a block, from 0 on, and may span more or less than one of yours.

    Args:
        network: A `Network`, or a PyTorch module or a method of one that traces.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        dim: The input dimension, for a module that does not tell it.

    Returns:
        A row for each `block`. Its `status` is "invertible", with the corner certificate's `margin`, or
        "folds", with two inputs at which the determinant of its Jacobian is `positive` and `negative`.
        It is "unknown" if neither is proved, as in a layer that changes the width or is over 8 wide. For
        a model that was cut into layers, `functions` names the nonlinear steps in each.

    Raises:
        InputError: The model does not run or does not trace, or a weight is not finite.

    Example:
        >>> tm.folds(tm.witness(alpha=1, depth=2))["status"].tolist()
        ['invertible', 'folds']
    """
    network = confirmed(as_network(network, dim, box, anchors))
    if not network.computation.is_finite:
        raise InputError("the network has diverged: a weight is not finite")
    if network.is_flow:
        # The solutions of a differential equation never cross.
        margins = dict.fromkeys(range(1, network.depth + 1), np.inf)
    else:
        network.computation.graph_for("folds")
        margins = block_margins(network)
    (found,) = folded_blocks([network])
    rows = [
        (block, "folds", np.nan, *(tuple(point.tolist()) for point in found[block]))
        if block in found
        else (block, "invertible", margin, None, None)
        if margin > 0
        else (block, "unknown", np.nan, None, None)
        for block, margin in margins.items()
    ]
    table = pd.DataFrame(rows, columns=["block", "status", "margin", "positive", "negative"])
    if network.blocks or network.is_flow:
        return table
    layers = layer_stretches(*network.computation.graph_for("folds").scalars())
    return table.assign(functions=list(map(_functions_in, layers)))


def _functions_in(layer: Stretch) -> str:
    """As in "2 product, 2 tanh", by which a user can tell which part of their model the layer is."""
    varying = {*layer.before, *layer.steps}
    counts = Counter[str]()
    for step in layer.steps:
        if step.op != "dot":
            counts[step.op] += 1
        elif any(a in varying and b in varying for a, b in step.terms()):
            counts["product"] += 1
    return ", ".join(f"{count} {name}" for name, count in counts.items())


@exact_subnormals()
def folded_blocks(networks: Sequence[Network]) -> list[dict[int, Floats]]:
    """Each network's blocks that are proved to fold, with an input for either sign of the determinant."""
    found, alike = [dict[int, Floats]() for _ in networks], defaultdict(list)
    vectors = [network.weights for network in networks]
    for index, network in enumerate(networks):
        if determinants := _determinants(network):
            alike[determinants, len(vectors[index]), network.domain.key].append(index)
    for (graph, *_), indices in alike.items():
        size = 1 + _VALUES_AT_ONCE // (len(graph.outputs) * max(_PROBES, _PROBES_NEARBY * len(graph.outputs)))
        for chosen in (indices[start : start + size] for start in range(0, len(indices), size)):
            weights = np.array([vectors[index] for index in chosen])
            extremes = _most_extreme(graph, weights, _inside(networks[chosen[0]].domain))
            for rank, block in np.argwhere(_have_both_signs(graph, weights, extremes)).tolist():
                first = int(bool(networks[chosen[rank]].blocks))
                found[chosen[rank]][first + block] = extremes.points[rank, block]
    return found


def _determinants(network: Network) -> Graph | None:
    """The graph whose outputs are the determinants of the blocks' Jacobians."""
    blocks = network.blocks
    if network.reason or (blocks and blocks.width > MAX_DIM):
        return None
    if blocks:
        return _of_blocks(blocks.traced_jacobians(), blocks.width)
    return _of_layers(network.computation.graph_for("folds"))


class _Extremes(NamedTuple):
    """Where each determinant was greatest, and then least, among some points.

    `values` and `ranks`, the numbers of those points, are (networks, blocks, 2). `points` has one axis more.
    """

    values: Floats
    ranks: Ids
    points: Floats


@np.errstate(all="ignore")
def _most_extreme(determinants: Graph, weights: Floats, domain: Domain) -> _Extremes:
    """The search starts all over the domain, and then looks around each block's least |determinant|."""
    places, offsets = _probes(determinants.dim)
    found = _extremes_among(determinants, weights, domain.points(places))
    greatest, least = np.moveaxis(found.values, -1, 0)
    is_positive = least > 0
    nearest, farthest = np.where(is_positive, (least, greatest), (-greatest, -least))
    is_open = (nearest >= 0) & (nearest < _PROMISING * farthest)
    if not (count := is_open.sum(axis=1).max()):
        return found
    # A network with fewer open blocks than another repeats its first probe, so that it finds no more.
    blocks = np.argsort(~is_open, axis=1, kind="stable")[:, :count]
    starts = np.take_along_axis(np.where(is_positive, found.ranks[..., 1], found.ranks[..., 0]), blocks, 1)
    nearby = (places[starts][:, :, None] + offsets).clip(-1, 1)
    nearby[~np.take_along_axis(is_open, blocks, 1)] = places[0]
    points = domain.points(nearby.reshape(len(weights), -1, determinants.dim))
    more = _extremes_among(determinants, weights, points)
    is_better = more.values * _SIGNS > found.values * _SIGNS
    found.values[is_better], found.points[is_better] = more.values[is_better], more.points[is_better]
    return found


def _extremes_among(determinants: Graph, weights: Floats, points: Floats) -> _Extremes:
    """The points are ([networks,] N, dim). An undefined determinant counts as 0, which has neither sign."""
    values = estimates(determinants, weights, points)
    values[np.isnan(values)] = 0
    ranks = np.stack([values.argmax(axis=2), values.argmin(axis=2)], axis=2)
    own = points[np.arange(len(weights))[:, None, None], ranks] if points.ndim > 2 else points[ranks]
    return _Extremes(np.take_along_axis(values, ranks, 2), ranks, own)


def _have_both_signs(determinants: Graph, weights: Floats, extremes: _Extremes) -> Flags:
    """Whether each determinant is proved positive at its first point, and negative at its second."""
    is_likely: Flags = np.asarray((extremes.values * _SIGNS > 0).all(axis=2))
    is_proved, (chosen,) = np.zeros_like(is_likely), np.nonzero(is_likely.any(axis=1))
    if len(chosen):
        # Only the likely blocks are bounded, which come first in this order.
        blocks = np.argsort(~is_likely[chosen], axis=1, kind="stable")[:, : is_likely.sum(axis=1).max()]
        points = extremes.points[chosen[:, None], blocks].reshape(len(chosen), -1, determinants.dim)
        low, high = bounds_of_each(program_of(determinants, with_forms=0), weights[chosen], points, 0.0)
        rows, firsts = np.arange(len(chosen))[:, None], 2 * np.arange(blocks.shape[1])
        is_positive, is_negative = low[rows, blocks, firsts] > 0, high[rows, blocks, firsts + 1] < 0
        is_proved[chosen[:, None], blocks] = is_positive & is_negative
    return is_proved


def _inside(domain: Domain) -> Domain:
    """So much smaller that rounding takes no point of it out of the domain."""
    return Domain(domain.centre, domain.half - domain.radii(0.0))


@functools.cache
def _probes(dim: int) -> tuple[Floats, Floats]:
    """Places in the cube ±1, half of them near the centre, and offsets that reach as far as a neighbour."""
    random = np.random.default_rng(0)
    places = random.uniform(-1, 1, (_PROBES, dim))
    places[::2] /= 2
    return places, random.uniform(-2, 2, (_PROBES_NEARBY, dim)) / _PROBES ** (1 / dim)


@functools.lru_cache(maxsize=16)
def _of_blocks(jacobians: Graph, width: int) -> Graph:
    matrices = np.array(jacobians.scalars(), object).reshape(-1, width, width)
    return Graph.of(jacobians.dim, [_determinant(matrix.tolist()) for matrix in matrices] or [ONE])


@functools.lru_cache(maxsize=16)
def _of_layers(graph: Graph) -> Graph:
    """A layer that has no determinant gets 0, which proves nothing."""
    determinants = [
        _determinant(each.jacobian()) if len(each.before) == len(each.after) <= MAX_DIM else ZERO
        for each in layer_stretches(*graph.scalars())
    ]
    return Graph.of(graph.dim, determinants or [ONE])


def _determinant(rows: list[list[Scalar]]) -> Scalar:
    (determinant,) = minors_of(rows)
    return determinant
