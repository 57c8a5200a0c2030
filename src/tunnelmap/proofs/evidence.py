"""Draws a path, or walls and loops, from the boxes of a finished search."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tunnelmap.models.domain import Domain
from tunnelmap.models.network import Floats
from tunnelmap.proofs.quadtree import BOUNDARY, Flags, Generation, Ids

Point = tuple[float, float]


class Boxes(NamedTuple):
    """Every box of a search, by number, in the cube ±1. `passable` ones are unsplit and not surely outer."""

    centres: Floats
    radii: Floats
    neighbours: Ids
    inner: Flags
    outer: Flags
    passable: Flags


def boxes_of(record: list[Generation], level: float) -> Boxes:
    centres, neighbours, low, high = (
        np.concatenate([getattr(each, name) for each in record])
        for name in ("centres", "neighbours", "low", "high")
    )
    radii = np.concatenate([np.full(len(each.low), each.radius) for each in record])
    inner, outer = high < level, low >= level
    return Boxes(centres, radii, neighbours, inner, outer, inner | (~outer & (radii == record[-1].radius)))


def _shortest_paths(boxes: Boxes, members: Flags, home: int) -> tuple[Floats, Ids]:
    """Each box's distance from `home` through the members, infinite if there is none, and the box before."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    own, faces = np.nonzero(members[:, None] & (boxes.neighbours >= 0) & members[boxes.neighbours.clip(0)])
    other = boxes.neighbours[own, faces]
    ends = own.astype(np.int32), other.astype(np.int32)
    links = csr_array((boxes.radii[own] + boxes.radii[other], ends), shape=(len(members),) * 2)
    distances, previous = dijkstra(links, directed=False, indices=home, return_predecessors=True)
    return distances, previous


def _face_centre(boxes: Boxes, box: int, across: int) -> Floats:
    axis, side = divmod(boxes.neighbours[box].tolist().index(across), 2)
    point: Floats = boxes.centres[box].copy()
    point[axis] += (2 * side - 1) * boxes.radii[box]
    return point


def escape_path(boxes: Boxes, home: int, domain: Domain, anchor: Floats) -> Floats:
    """From face to face, so that each segment lies in one inner box."""
    distances, previous = _shortest_paths(boxes, boxes.inner, home)
    box = int(np.where((boxes.neighbours == BOUNDARY).any(axis=1), distances, np.inf).argmin())
    points = [_face_centre(boxes, box, BOUNDARY)]
    while box != home:
        # The later box is never the larger.
        points.append(_face_centre(boxes, max(box, previous[box]), min(box, previous[box])))
        box = previous[box]
    return np.vstack([anchor, domain.points(np.array(points[::-1]))])


def walls(boxes: Boxes, domain: Domain) -> Floats:
    """The lower and upper corners (boxes, 2, dim) of the surely outer boxes."""
    return domain.points(_corners(boxes, boxes.outer))


def _corners(boxes: Boxes, chosen: Flags) -> Floats:
    corners: Floats = boxes.centres[chosen, None] + boxes.radii[chosen, None, None] * [[-1], [1]]
    return corners


def enclosing_loop(boxes: Boxes, home: int, domain: Domain, anchor: Floats) -> Floats:
    """The outline, around the anchor, of the passable boxes joined to it. It runs along outer boxes."""
    region = _corners(boxes, np.isfinite(_shortest_paths(boxes, boxes.passable, home)[0]))
    # Counted with these signs, corners cancel wherever the outline does not turn.
    turns: dict[Point, int] = defaultdict(int)
    for (left, bottom), (right, top) in region.tolist():
        for corner, sign in (
            ((left, bottom), 1),
            ((right, bottom), -1),
            ((right, top), 1),
            ((left, top), -1),
        ):
            turns[corner] += sign
    edges = defaultdict(list)
    for along, forward in ((0, 1), (1, -1)):
        ordered = sorted((p for p, sign in turns.items() if sign), key=lambda p: (p[1 - along], p[along]))
        running = np.cumsum([turns[p] for p in ordered])
        for one, other, direction in zip(ordered, ordered[1:], running * forward, strict=False):
            if direction:
                edges[one if direction > 0 else other].append(other if direction > 0 else one)
    loops = (domain.points(np.array(cycle)) for cycle in _cycles(edges))
    return max(loops, key=lambda loop: np.ptp(np.unwrap(np.arctan2(*(loop - anchor).T))[[0, -1]]))


def _cycles(edges: dict[Point, list[Point]]) -> Iterator[list[Point]]:
    for start in list(edges):
        while edges[start]:
            cycle = [start, edges[start].pop()]
            while cycle[-1] != start:
                cycle.append(edges[cycle[-1]].pop())
            yield cycle
