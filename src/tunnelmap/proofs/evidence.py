"""Draws a path, or walls and loops, from the boxes of a finished search."""

import heapq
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


def _walk(boxes: Boxes, members: Flags, home: int) -> Iterator[tuple[int, int]]:
    """The members joined to `home`, nearest first, each with the one before it."""
    own, faces = np.nonzero(members[:, None] & (boxes.neighbours >= 0) & members[boxes.neighbours.clip(0)])
    links = defaultdict(list)
    for one, other in zip(own.tolist(), boxes.neighbours[own, faces].tolist(), strict=True):
        links[one].append(other)
        links[other].append(one)
    radii, seen, queue = boxes.radii.tolist(), set(), [(0.0, home, home)]
    while queue:
        distance, box, before = heapq.heappop(queue)
        if box not in seen:
            seen.add(box)
            yield box, before
            for other in links[box]:
                heapq.heappush(queue, (distance + radii[box] + radii[other], other, box))


def _face_centre(boxes: Boxes, box: int, across: int) -> Floats:
    axis, side = divmod(boxes.neighbours[box].tolist().index(across), 2)
    point: Floats = boxes.centres[box].copy()
    point[axis] += (2 * side - 1) * boxes.radii[box]
    return point


def escape_path(boxes: Boxes, home: int, domain: Domain, anchor: Floats) -> Floats:
    """From face to face, so that each segment lies in one inner box."""
    previous = {}
    for box, before in _walk(boxes, boxes.inner, home):
        previous[box] = before
        if BOUNDARY in boxes.neighbours[box]:
            break
    points = [_face_centre(boxes, box, BOUNDARY)]
    while box != home:
        # The later box is never the larger.
        points.append(_face_centre(boxes, max(box, previous[box]), min(box, previous[box])))
        box = previous[box]
    return np.vstack([anchor, domain.points(np.array(points[::-1]))])


def walls(boxes: Boxes, domain: Domain) -> Floats:
    """The lower and upper corners (boxes, 2, dim) of the surely outer boxes."""
    return domain.points(_corners(boxes, boxes.outer))


def _corners(boxes: Boxes, chosen: Flags | list[int]) -> Floats:
    corners: Floats = boxes.centres[chosen, None] + boxes.radii[chosen, None, None] * [[-1], [1]]
    return corners


def enclosing_loop(boxes: Boxes, home: int, domain: Domain, anchor: Floats) -> Floats:
    """The outline, around the anchor, of the passable boxes joined to it. It runs along outer boxes."""
    region = _corners(boxes, [box for box, _ in _walk(boxes, boxes.passable, home)])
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
