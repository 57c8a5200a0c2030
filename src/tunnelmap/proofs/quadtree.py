"""A tree of boxes that narrows down on the border of an anchor's region.

Boxes are surely inner, surely outer or unknown. If inner boxes join the anchor to the boundary,
there is a tunnel. If inner and unknown boxes together do not, the region is closed. Otherwise the
unknown boxes joined to the anchor are halved along every axis.

So all unknown boxes have the same size, and only that newest generation is kept: what remains of
earlier ones is a union-find forest of their inner boxes. Coordinates are those of the cube ±1, where
they are exact. Faces are numbered 2 · axis, plus 1 on the upper side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.models.domain import Domain
from tunnelmap.models.network import Floats
from tunnelmap.proofs.bounds.network import LogitBounds
from tunnelmap.proofs.outcome import Outcome

Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]

BOUNDARY, _NOTHING = -1, -2
_LEAST_RADIUS = 2.0**-43


class _Forest(NamedTuple):
    """Sets of boxes, by number. `exits` says of a root whether its set touches the boundary."""

    parents: Ids
    exits: Flags


class Generation(NamedTuple):
    """Boxes of one size, numbered from `first`. Across each face lies a box that is no smaller."""

    first: int
    radius: float
    centres: Floats
    neighbours: Ids
    low: Floats
    high: Floats


class Quadtree:
    """`home` is the number of the smallest box that holds the anchor. `budget` limits the boxes."""

    def __init__(self, bounds: LogitBounds, domain: Domain, anchor: Floats, budget: int) -> None:
        self._bounds, self._domain, self._budget = bounds, domain, budget
        self._anchor = domain.in_cube(anchor)
        self._inner = _Forest(np.empty(budget, np.int64), np.empty(budget, np.bool_))
        self._unknown = np.empty(0, np.int64)
        self.home = self.boxes = 0
        self._add(np.zeros((1, len(anchor))), np.full((1, 2 * len(anchor)), BOUNDARY), 1.0)

    def connect(self, inner_below: float, outer_from: float) -> Outcome:
        """Sort the newest boxes. From one call to the next, the two levels may only close in."""
        new = self.newest
        is_tunnel, is_closed, self._unknown = _connect(
            self._inner,
            new.first,
            new.neighbours,
            new.high < inner_below,
            ~(new.low >= outer_from),
            self.home,
        )
        return Outcome.TUNNEL if is_tunnel else Outcome.CLOSED if is_closed else Outcome.UNDECIDED

    def split(self) -> bool:
        """Halve the boxes that `connect` left unknown, if the budget allows."""
        old = self.newest
        if (
            self.boxes + (len(self._unknown) << len(self._anchor)) > self._budget
            or old.radius <= _LEAST_RADIUS
        ):
            return False
        centres, neighbours, self.home = _split(
            old.first, old.centres, old.neighbours, self._unknown, old.radius, self._anchor, self.home
        )
        self._add(centres, neighbours, old.radius / 2)
        return True

    def least_peak(self, heights: Floats, floor: float, ceiling: float) -> float:
        """The least, over chains of boxes from the anchor to the boundary, of their greatest height.

        `heights` are those of the newest boxes, and older inner boxes are free. The result is clipped.
        """
        between = np.flatnonzero((heights >= floor) & (heights < ceiling))
        rising = between[heights[between].argsort()]
        new = self.newest
        last = _flood(self._inner, new.first, new.neighbours, heights < floor, rising, self.home)
        return floor if last < 0 else ceiling if last == len(rising) else float(heights[rising[last]])

    def _add(self, centres: Floats, neighbours: Ids, radius: float) -> None:
        low, high = self._bounds.logits(self._domain.points(centres), self._domain.radii(radius))
        self.newest = Generation(self.boxes, radius, centres, neighbours, low, high)
        self.boxes += len(centres)


def search(tree: Quadtree, level: float, record: list[Generation] | None = None) -> Outcome:
    """The outcome for an anchor whose logit is below the level."""
    while True:
        outcome = tree.connect(level, level)
        if record is not None:
            record.append(tree.newest)
        if outcome is not Outcome.UNDECIDED or not tree.split():
            return outcome


def halved(first: int, centres: Floats, neighbours: Ids, chosen: Ids, radius: float) -> tuple[Floats, Ids]:
    """The centres and neighbours of the chosen boxes' children, in a generation that starts at `first`."""
    return _split(first, centres, neighbours, chosen, radius, centres[0].copy(), -1)[:2]


@inline
def _root(forest: _Forest, node: int) -> int:
    while forest.parents[node] != node:
        forest.parents[node] = forest.parents[forest.parents[node]]
        node = forest.parents[node]
    return node


@inline
def _join(forest: _Forest, first: int, neighbours: Ids, members: Flags, index: int) -> None:
    """Join a box of the newest generation to the members, and the older inner boxes, beside it."""
    for face in range(neighbours.shape[1]):
        other = neighbours[index, face]
        if other == BOUNDARY:
            forest.exits[_root(forest, first + index)] = True
        elif other >= 0 and (other < first or members[other - first]):
            mine, theirs = _root(forest, first + index), _root(forest, other)
            older, newer = min(mine, theirs), max(mine, theirs)
            forest.parents[newer] = older
            forest.exits[older] |= forest.exits[newer]


@inline
def _grow(forest: _Forest, first: int, neighbours: Ids, wanted: Flags) -> Flags:
    """Add the newest generation, and join its wanted boxes. Returns a copy of `wanted`."""
    members = np.zeros(len(wanted), np.bool_)
    for index in range(len(wanted)):
        forest.parents[first + index], forest.exits[first + index] = first + index, False
        if wanted[index]:
            members[index] = True
            _join(forest, first, neighbours, members, index)
    return members


@inline
def _copy(forest: _Forest, size: int) -> _Forest:
    return _Forest(forest.parents[:size].copy(), forest.exits[:size].copy())


@kernel
def _flood(inner: _Forest, first: int, neighbours: Ids, under: Flags, rising: Ids, home: int) -> int:
    """Where in `rising` is the box that joins `home` to the boundary; −1 if those `under` do."""
    forest = _copy(inner, first + len(under))
    members = _grow(forest, first, neighbours, under)
    for rank in range(len(rising) + 1):
        if forest.exits[_root(forest, home)]:
            return rank - 1
        if rank < len(rising):
            members[rising[rank]] = True
            _join(forest, first, neighbours, members, rising[rank])
    return len(rising)


@kernel
def _connect(
    inner: _Forest, first: int, neighbours: Ids, is_inner: Flags, is_possible: Flags, home: int
) -> tuple[bool, bool, Ids]:
    """Add the generation numbered from `first`, and cut the links to its outer boxes.

    Returns whether a tunnel is proved, whether closure is, and the unknown boxes joined to `home`.
    """
    count = len(neighbours)
    members = _grow(inner, first, neighbours, is_inner)
    possible = _copy(inner, first + count)
    for index in range(count):
        if is_possible[index] and not is_inner[index]:
            members[index] = True
            _join(possible, first, neighbours, members, index)
    region = _root(possible, home)
    unknown, found = np.empty(count, np.int64), 0
    for index in range(count):
        if is_possible[index] and not is_inner[index] and _root(possible, first + index) == region:
            unknown[found] = index
            found += 1
            for face, other in enumerate(neighbours[index]):
                if other >= first and not members[other - first]:
                    neighbours[index, face] = _NOTHING
    return inner.exits[_root(inner, home)], not possible.exits[region], unknown[:found]


@kernel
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
