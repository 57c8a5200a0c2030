"""Draws a path, or walls and loops, from the boxes of a finished search."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tunnelmap.arrays import Flags, Floats, Ids
from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.regions.subdivision import Boxes

Point = tuple[float, float]


def _links(boxes: Boxes) -> tuple[Ids, Ids]:
    """The pairs of leaves that share a face. The first of a pair is never the larger."""
    own, faces = np.nonzero(boxes.is_leaf[:, None] & (boxes.neighbours >= 0))
    other = boxes.neighbours[own, faces]
    return own[boxes.is_leaf[other]], other[boxes.is_leaf[other]]


def _shortest_paths(boxes: Boxes, members: Flags, start: Floats) -> tuple[Floats, Ids]:
    """Each box's distance from the point through the members, which may be infinite, and the box before."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    own, other = _links(boxes)
    joined = members[own] & members[other]
    ends = own[joined].astype(np.int32), other[joined].astype(np.int32)
    links = csr_array((boxes.radii[ends[0]] + boxes.radii[ends[1]], ends), shape=(len(members),) * 2)
    homes = members & boxes.is_leaf & (abs(boxes.centres - start) <= boxes.radii[:, None]).all(axis=1)
    distances, previous, _ = dijkstra(links, False, np.flatnonzero(homes), True, min_only=True)
    return distances, previous


def _face_centre(boxes: Boxes, box: int, across: int) -> Floats:
    axis, side = divmod(boxes.neighbours[box].tolist().index(across), 2)
    point: Floats = boxes.centres[box].copy()
    point[axis] += (2 * side - 1) * boxes.radii[box]
    return point


def escape_path(boxes: Boxes, level: float, domain: Domain, anchor: Floats) -> Floats:
    """From face to face, so that each segment lies in one inner box."""
    distances, previous = _shortest_paths(boxes, boxes.high < level, domain.in_cube(anchor))
    box = int(np.where((boxes.neighbours < 0).any(axis=1), distances, np.inf).argmin())
    points = [_face_centre(boxes, box, boxes.neighbours[box].min())]
    while previous[box] >= 0:
        points.append(_face_centre(boxes, *sorted((box, previous[box]), key=boxes.radii.__getitem__)))
        box = previous[box]
    return np.vstack([anchor, domain.points(np.array(points[::-1]))])


def region_of(boxes: Boxes, level: float, domain: Domain, anchor: Floats) -> Flags:
    """The leaves that are not surely outer, and are joined to the anchor."""
    return np.isfinite(_shortest_paths(boxes, ~(boxes.low >= level), domain.in_cube(anchor))[0])


def walls(boxes: Boxes, region: Flags, domain: Domain) -> Floats:
    """The lower and upper corners (boxes, 2, dim) of the leaves around the region."""
    (own, other), is_beside = _links(boxes), np.zeros_like(region)
    is_beside[own[region[other]]] = is_beside[other[region[own]]] = True
    return domain.points(_corners(boxes, is_beside & ~region))


def _corners(boxes: Boxes, chosen: Flags) -> Floats:
    corners: Floats = boxes.centres[chosen, None] + boxes.radii[chosen, None, None] * [[-1], [1]]
    return corners


def enclosing_loop(boxes: Boxes, region: Flags, domain: Domain, anchor: Floats) -> Floats:
    """The region's outline around the anchor. It runs along outer boxes."""
    # Counted with these signs, corners cancel wherever the outline does not turn.
    turns: dict[Point, int] = defaultdict(int)
    for (left, bottom), (right, top) in _corners(boxes, region).tolist():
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
