"""`tm.shape`: the proved topology of a prediction in the plane.

The domain is cut into boxes until each is *simple*: the logit has one sign on it, or else it has no critical
point there, changes sign at most once along each edge, and twice at most around the box. A closed curve of
zeros would hold a critical point, so a simple box has one arc of zeros or none. It then has at most one inner
and one outer part, and the parts of two boxes join exactly where an end of their shared edge has that sign.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap import progress
from tunnelmap.arrays import Flags, Floats, Ids
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.networks.domain import Domain
from tunnelmap.networks.meaning import at_level
from tunnelmap.networks.network import Network, confirmed
from tunnelmap.networks.place import Box
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.budgets import derivative_budget
from tunnelmap.proofs.intake import Model, as_network
from tunnelmap.proofs.regions.subdivision import Subdivision

_CORNERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
# The corners at the ends of each face. Faces are numbered 2 · axis, plus 1 on the upper side.
_ENDS = np.array([[0, 2], [1, 3], [0, 1], [2, 3]])
# Moves the cuts off round numbers, where the zeros of a symmetric function would meet their corners.
_WARP = np.array([math.pi, math.e]) / 100
_LEAST_RADIUS = 2.0**-40
# Boxes of a larger radius are rarely simple, and bounding their gradients would be wasted.
_FIRST_TRIED = 2.0**-3


@dataclass(frozen=True, kw_only=True)
class Shape:
    """A shape says into which parts a network's prediction divides its domain.

    Attributes:
        pieces: The number of connected parts that are predicted to be inner.
        holes: The number of parts that are predicted to be outer, and stay off the boundary.
        leaking: The number of the pieces that reach the boundary.
        proved: Whether those numbers are proved. If not, they are estimates.
        enclosed_share: The share of the inner class's training points that lie in a piece that does not
            leak. It is NaN for a network that has no data.
    """

    pieces: int
    holes: int
    leaking: int
    proved: bool
    enclosed_share: float = math.nan


class _Boxes(NamedTuple):
    """In the cube ±1. Those that are `final` are not split."""

    centres: Floats
    radii: Floats
    neighbours: Ids
    inner_corners: Flags
    final: Flags


@exact_subnormals()
@progress.shown("proving the shape")
def shape(
    network: Model,
    *,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
    level: float | None = None,
    dim: int | None = None,
    inner: int | None = None,
) -> Shape:
    """Count the pieces and the holes of a prediction in the plane, with proof.

    The proof does not end where the level is a critical value, or too near one.

    Args:
        network: A `Network` with two inputs, or such a PyTorch module that traces.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        level: The inner class is where the model's own output is below this. By default it is where the
            logit is below 0.
        dim: The input dimension, for a module that does not tell it.
        inner: The class that is asked about, as for `verdict`.

    Returns:
        The numbers of pieces, holes and leaking pieces, and whether they are proved.

    Raises:
        InputError: The model has not two inputs, has diverged, has no bounds, or may jump at the level.

    Example:
        >>> net = tm.witness(alpha=1, depth=2)
        >>> tm.shape(net).leaking
        0
    """
    network, level = at_level(as_network(network, dim, box, anchors, inner), level)
    if network.dim != 2 or not network.computation.is_finite:
        raise InputError("shape needs a network with two inputs and finite weights")
    graph = _graph_of(network)
    boxes, proved = _subdivision(network, level)
    # No box that a jump crosses is simple, so only a jump on the outline of a part stands in the way.
    if not proved and any(node.op == "step" for node in graph.nodes):
        raise InputError("shape needs a network that is continuous at the level, and this one may jump there")
    _graph_of(confirmed(network, lambda count: _points_in(boxes, network.domain, count)))
    (parts, pieces, leaking), (_, outer, exposed) = (_parts(boxes, side) for side in (True, False))
    return Shape(
        pieces=len(pieces),
        holes=len(outer) - len(exposed),
        leaking=len(leaking),
        proved=proved,
        enclosed_share=_enclosed_share(network, level, boxes, ~np.isin(parts, leaking)),
    )


def _graph_of(network: Network) -> Graph:
    graph = network.graph
    if graph is None:
        raise InputError(f"shape needs bounds on the network, and there are none, as {network.reason}")
    return graph


def _points_in(boxes: _Boxes, domain: Domain, count: int) -> Floats:
    """Every box is as likely to get one, so most lie near the outlines."""
    random = np.random.default_rng(0)
    chosen = random.choice(np.flatnonzero(boxes.final), count)
    offsets = boxes.radii[chosen, None] * random.uniform(-1, 1, (count, 2))
    return domain.points(_warped(boxes.centres[chosen] + offsets))


def _warped(points: Floats) -> Floats:
    return np.asarray(points + _WARP * (1 - points * points))


def _between(domain: Domain, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The centres and radii of the boxes with these corners. They may be flat, or points."""
    low, high = _warped(low.reshape(-1, 2)), _warped(high.reshape(-1, 2))
    return domain.points((low + high) / 2), domain.radii((high - low) / 2)


def _subdivision(network: Network, level: float) -> tuple[_Boxes, bool]:
    bounds, domain, left = NetworkBounds(network), network.domain, derivative_budget(network)
    tree, centres, radius, generations = Subdivision((0.0, 0.0)), np.zeros((1, 2)), 1.0, []
    while True:
        low, high = bounds.logits(*_between(domain, centres - radius, centres + radius))
        final, inner = (high < level) | (low > level), np.repeat((high < level)[:, None], 4, axis=1)
        is_stuck = False
        if radius <= _FIRST_TRIED and not final.all():
            mixed = np.flatnonzero(~final)
            inner[mixed], final[mixed], is_stuck = _tried(bounds, domain, centres[mixed], radius, level)
        unknown = np.flatnonzero(~final)
        left -= 4 * len(unknown)
        is_last = not len(unknown) or is_stuck or left < 0 or radius <= _LEAST_RADIUS
        generations.append(inner)
        if is_last:
            all_ = tree.boxes()
            found = _Boxes(
                all_.centres, all_.radii, all_.neighbours, np.concatenate(generations), all_.is_leaf
            )
            return found, not len(unknown)
        centres = tree.split(len(tree) - len(centres) + unknown)
        radius /= 2


def _tried(
    bounds: NetworkBounds, domain: Domain, centres: Floats, radius: float, level: float
) -> tuple[Flags, Flags, bool]:
    """Which corners are inner, which boxes are simple, and whether a corner is too near the level to tell."""
    corners = centres[:, None] + radius * _CORNERS
    low, high = (x.reshape(-1, 4) for x in bounds.logits(*_between(domain, corners, corners)))
    inner, is_signed = high < level, ((high < level) | (low > level)).all(axis=1)
    changes = inner[:, _ENDS[:, 0]] != inner[:, _ENDS[:, 1]]
    low, high = bounds.gradients(*_between(domain, centres - radius, centres + radius))
    is_monotone = (low > 0) | (high < 0)
    is_simple = is_signed & is_monotone.any(axis=1) & (changes.sum(axis=1) <= 2)
    # The faces across one axis run along the other.
    boxes, faces = np.nonzero(is_simple[:, None] & ~is_monotone[:, [1, 1, 0, 0]])
    if len(boxes):
        edges = _between(domain, corners[boxes, _ENDS[faces, 0]], corners[boxes, _ENDS[faces, 1]])
        (low, high), (least, most) = bounds.logits(*edges), bounds.gradients(*edges)
        is_steady = ((least > 0) | (most < 0))[np.arange(len(faces)), 1 - faces // 2]
        is_simple[boxes[~((high < level) | (low > level) | is_steady)]] = False
    return inner, is_simple, not is_signed.all()


def _parts(boxes: _Boxes, inner: bool) -> tuple[Ids, Ids, Ids]:
    """For one side of the level: the part of each box, all the parts, and those that reach the boundary."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    on_side = (boxes.inner_corners == inner) & boxes.final[:, None]
    own, faces = np.nonzero(on_side[:, _ENDS].any(axis=2))
    other = boxes.neighbours[own, faces]
    # A neighbour that was split has smaller boxes at this face, and those link back.
    is_link = (other >= 0) & boxes.final[other.clip(0)]
    links = coo_array((np.ones(is_link.sum()), (own[is_link], other[is_link])), shape=(len(on_side),) * 2)
    _, parts = connected_components(links, directed=False)
    return parts, np.unique(parts[own]), np.unique(parts[own[other < 0]])


def _enclosed_share(network: Network, level: float, boxes: _Boxes, is_enclosed: Flags) -> float:
    if network.data is None or network.goal != "enclosure" or not (network.data.targets == 0).any():
        return math.nan
    points = network.data.points[network.data.targets == 0]
    warped = network.domain.in_cube(points)
    counts = (network.logit(points) < level) & (abs(warped) < 1).all(axis=1)
    shifted = warped[counts] - _WARP
    places, enclosed = 2 * shifted / (1 + np.sqrt(1 - 4 * _WARP * shifted)), 0
    chosen = boxes.final & is_enclosed
    for radius in np.unique(boxes.radii[chosen]):
        centres = (2 * np.floor((places + 1) / (2 * radius)) + 1) * radius - 1
        enclosed += np.isin(
            centres @ [1, 1j], boxes.centres[chosen & (boxes.radii == radius)] @ [1, 1j]
        ).sum()
    return float(enclosed / len(points))
