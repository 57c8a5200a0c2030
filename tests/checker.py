"""Confirms a verdict's evidence with plain intervals. It shares no code with the package."""

import numpy as np

SLACK = 1e-12
MONOTONE = {
    "tanh": np.tanh,
    "sigmoid": lambda z: (1 + np.tanh(z / 2)) / 2,
    "softplus": lambda z: np.logaddexp(0, z),
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.01 * z),
}


def widened(low, high):
    return low - SLACK * (1 + abs(low)), high + SLACK * (1 + abs(high))


def affine(w, b, low, high):
    centre, radius = (low + high) / 2 @ w.T + b, (high - low) / 2 @ abs(w.T)
    return widened(centre - radius, centre + radius)


def activated(name, low, high):
    if name == "abs":
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
    return widened(MONOTONE[name](low), MONOTONE[name](high))


def logit_range(net, low, high):
    h = affine(net.w_in, net.b_in, low, high)
    h = activated(net.activation, *h) if net.input_layer else h
    for block in range(net.depth):
        f = activated(net.activation, *affine(net.w[block], net.b[block], *h))
        f = affine(net.w_tilde[block], net.b_tilde[block], *f) if net.block == "canonical" else f
        h = widened(*(net.eps * x + net.delta * y for x, y in zip(h, f, strict=True)))
    return [side[:, 0] for side in affine(net.w_out[None], net.b_out, *h)]


def assert_on_side(net, starts, ends, level, below, solid=False):
    """On each segment, or each `solid` box between the two corners, halving until the bounds tell."""
    while len(starts):
        assert len(starts) < 2_000_000, "cannot confirm the evidence"
        middles = (starts + ends) / 2
        low, high = logit_range(net, middles, middles)
        assert not (low >= level if below else high < level).any(), "a point is on the wrong side"
        low, high = logit_range(net, np.minimum(starts, ends), np.maximum(starts, ends))
        is_open = ~(high < level if below else low >= level)
        starts, middles, ends = starts[is_open], middles[is_open], ends[is_open]
        cut = np.eye(net.dim, dtype=bool)[abs(ends - starts).argmax(axis=1)] if solid else True
        starts, ends = (
            np.vstack([starts, np.where(cut, middles, starts)]),
            np.vstack([np.where(cut, middles, ends), ends]),
        )


def in_cube(net, points, box):
    return (points - net.centre) / ((box or net.box) * net.scale)


def confirm_path(net, path, level=0.0, box=None):
    reach = abs(in_cube(net, path, box)).max(axis=1)
    assert (path[0] == net.anchors).all(axis=1).any(), "the path starts at no anchor"
    assert reach.max() <= 1 + SLACK, "the path leaves the domain"
    assert reach[-1] >= 1 - SLACK, "the path stops short"
    assert_on_side(net, path[:-1], path[1:], level, below=True)


def confirm_loops(net, loops, level=0.0, box=None):
    for anchor, loop in zip(net.anchors, loops, strict=True):
        turns = np.diff(np.unwrap(np.angle((loop - anchor) @ [1, 1j]))).sum() / (2 * np.pi)
        assert (loop[0] == loop[-1]).all(), "the loop is open"
        assert round(turns), "the loop is not around the anchor"
        assert abs(in_cube(net, loop, box)).max() <= 1 + SLACK, "the loop leaves the domain"
        assert_on_side(net, loop[:-1], loop[1:], level, below=False)


def confirm_walls(net, walls, level=0.0, box=None):
    """Floods the grid that the walls' faces cut the domain into."""
    corners, anchors = in_cube(net, walls, box).round(12), in_cube(net, net.anchors, box)
    cuts = [np.unique([-1, 1, *corners[..., axis].ravel()]) for axis in range(net.dim)]
    free = np.ones([len(each) - 1 for each in cuts], bool)
    for wall in corners:
        free[tuple(slice(*np.searchsorted(each, ends)) for each, ends in zip(cuts, wall.T, strict=True))] = (
            False
        )
    wet = np.zeros_like(free)
    wet[tuple(np.searchsorted(each, x) - 1 for each, x in zip(cuts, anchors.T, strict=True))] = True
    while True:
        assert wet.sum() == wet[(slice(1, -1),) * net.dim].sum(), "the walls leak"
        grown = wet | free & np.any(
            [np.roll(wet, k, axis) for axis in range(net.dim) for k in (1, -1)], axis=0
        )
        if (grown == wet).all():
            return assert_on_side(net, walls[:, 0], walls[:, 1], level, below=False, solid=True)
        wet = grown


def confirm_no_fold(net, box=None):
    """The corner certificate anew, for an outer tanh network of width 2, on a grid of its own."""
    axis = np.linspace(-1, 1, 257)[:-1] * (box or net.box)
    low = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    h = activated("tanh", *affine(net.w_in, net.b_in, low, low + axis[1] - axis[0]))
    assert net.w_out.any()
    assert abs(np.linalg.det(net.w_in)) > SLACK
    for w, b in zip(net.w, net.b, strict=True):
        least, greatest = activated("tanh", *affine(w, b, *h))
        slopes = 1 - np.maximum(-least, greatest) ** 2, 1 - np.clip(0, least, greatest) ** 2
        corners = np.array(
            [[slopes[first][:, 0], slopes[second][:, 1]] for first, second in np.ndindex(2, 2)]
        ).mT
        jacobians = net.eps * np.eye(2) + net.delta * corners[..., None] * w if net.eps else w[None]
        assert abs(np.sign(np.linalg.det(jacobians)).mean()) == 1, "a block may fold"
        h = widened(net.eps * h[0] + net.delta * least, net.eps * h[1] + net.delta * greatest)


def confirm(net, result, level=0.0, box=None):
    evidence = result.evidence
    if result.outcome == "closed" and net.dim == 2:
        confirm_loops(net, evidence.loops, level, box)
    elif result.outcome == "closed":
        confirm_walls(net, evidence.boxes, level, box)
    elif evidence.certificate:
        confirm_no_fold(net, box)
    else:
        confirm_path(net, evidence.path, level, box)
