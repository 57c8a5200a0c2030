"""Decides whether the anchor's region reaches the boundary, by splitting boxes.

Boxes are surely inner (logit < 0), surely outer (logit ≥ 0) or unknown. If inner boxes join the
anchor to the boundary, there is a tunnel. If inner and unknown boxes together do not, the region is
closed. Otherwise the unknown boxes joined to the anchor are halved along every axis.

So all unknown boxes have the same size, and only that newest level is kept: what remains of earlier
levels is a union-find forest of their inner boxes. Coordinates are those of the cube ±1, where they
are exact. Faces are numbered 2 · axis, plus 1 on the upper side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.networks.network import Floats
from tunnelmap.topology.bounds import Enclosure
from tunnelmap.topology.outcome import Outcome

Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]

_BOUNDARY, _NOTHING = -1, -2
_MAX_LEVELS = 44
# Scaling to the domain rounds centres and the anchor; boxes grow by this share of it to cover that.
_OVERLAP = 2.0**-50


class _Forest(NamedTuple):
    """Sets of boxes, by number. `exits` says of a root whether its set touches the boundary."""

    parents: Ids
    exits: Flags


def grid(dim: int, box: float, level: int) -> tuple[Floats, float]:
    """The centres and the radius of equal cubes that cover the domain, 2^level along each axis."""
    radius = 2.0**-level
    centres = (2 * np.indices((2**level,) * dim).reshape(dim, -1).T + 1) * radius - 1
    return centres * box, (radius + _OVERLAP) * box


def search(enclosure: Enclosure, anchor: Floats, box: float, budget: int) -> tuple[Outcome, int]:
    """The outcome for an anchor whose logit is negative, and how many boxes were bounded."""
    dim = len(anchor)
    centres, neighbours = np.zeros((1, dim)), np.full((1, 2 * dim), _BOUNDARY)
    inner = _Forest(np.empty(budget, np.int64), np.empty(budget, np.bool_))
    home = boxes = 0
    for level in range(_MAX_LEVELS):
        radius = 2.0**-level
        low, high = enclosure.logits(centres * box, (radius + _OVERLAP) * box)
        is_tunnel, is_closed, unknown = _connect(inner, boxes, neighbours, low, high, home)
        first, boxes = boxes, boxes + len(centres)
        if is_tunnel or is_closed:
            return Outcome.TUNNEL if is_tunnel else Outcome.CLOSED, boxes
        if boxes + len(unknown) * 2**dim > budget:
            break
        centres, neighbours, home = _split(first, centres, neighbours, unknown, radius, anchor / box, home)
    return Outcome.UNDECIDED, boxes


@inline
def _root(forest: _Forest, node: int) -> int:
    while forest.parents[node] != node:
        forest.parents[node] = forest.parents[forest.parents[node]]
        node = forest.parents[node]
    return node


@inline
def _join(forest: _Forest, first: int, neighbours: Ids, members: Flags) -> None:
    """Join each member of the newest level to the members, and the older inner boxes, beside it."""
    for index in range(len(neighbours)):
        if not members[index]:
            continue
        for other in neighbours[index]:
            if other == _BOUNDARY:
                forest.exits[_root(forest, first + index)] = True
            elif 0 <= other < first + index and (other < first or members[other - first]):
                mine, theirs = _root(forest, first + index), _root(forest, other)
                older, newer = min(mine, theirs), max(mine, theirs)
                forest.parents[newer] = older
                forest.exits[older] |= forest.exits[newer]


@kernel()
def _connect(
    inner: _Forest, first: int, neighbours: Ids, low: Floats, high: Floats, home: int
) -> tuple[bool, bool, Ids]:
    """Add the level numbered from `first`, and cut the links to its outer boxes.

    Returns whether a tunnel is proved, whether closure is, and the unknown boxes joined to `home`.
    """
    count = len(neighbours)
    is_inner, is_possible = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for index in range(count):
        inner.parents[first + index], inner.exits[first + index] = first + index, False
        is_inner[index], is_possible[index] = high[index] < 0, not low[index] >= 0
    _join(inner, first, neighbours, is_inner)
    possible = _Forest(inner.parents[: first + count].copy(), inner.exits[: first + count].copy())
    _join(possible, first, neighbours, is_possible)
    region = _root(possible, home)
    unknown, found = np.empty(count, np.int64), 0
    for index in range(count):
        if is_possible[index] and not is_inner[index] and _root(possible, first + index) == region:
            unknown[found] = index
            found += 1
            for face, other in enumerate(neighbours[index]):
                if other >= first and not is_possible[other - first]:
                    neighbours[index, face] = _NOTHING
    return inner.exits[_root(inner, home)], not possible.exits[region], unknown[:found]


@kernel()
def _split(
    first: int, centres: Floats, neighbours: Ids, unknown: Ids, radius: float, anchor: Floats, home: int
) -> tuple[Floats, Ids, int]:
    """The next level's centres and neighbours, and the box that then holds the anchor."""
    count, dim = centres.shape
    children, following = 1 << dim, first + count
    eldest = np.full(count, _NOTHING)
    for rank, index in enumerate(unknown):
        eldest[index] = following + rank * children
    new_centres = np.empty((len(unknown) * children, dim))
    new_neighbours = np.empty((len(unknown) * children, 2 * dim), np.int64)
    for index in unknown:
        for child in range(children):
            row = eldest[index] - following + child
            for axis in range(dim):
                side, mirrored = (child >> axis) & 1, child ^ (1 << axis)
                new_centres[row, axis] = centres[index, axis] + (side - 0.5) * radius
                across = neighbours[index, 2 * axis + side]
                if across >= first and eldest[across - first] != _NOTHING:
                    across = eldest[across - first] + mirrored
                new_neighbours[row, 2 * axis + side] = across
                new_neighbours[row, 2 * axis + 1 - side] = eldest[index] + mirrored
    if home >= first and eldest[home - first] != _NOTHING:
        parent, home = home - first, eldest[home - first]
        for axis in range(dim):
            home += (anchor[axis] >= centres[parent, axis]) << axis
    return new_centres, new_neighbours, home
