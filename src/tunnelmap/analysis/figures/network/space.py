"""A network of three inputs in space: its decision surface, and the path or the wall of its verdict."""

from itertools import combinations, product
from typing import Any, cast

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from tunnelmap.analysis.figures import style
from tunnelmap.arrays import Floats
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import Verdict

_SAMPLES, _FLOW_SAMPLES = 49, 25
# About so many planes cut the surface along each axis.
_CUTS = 16
_MOST_POINTS, _MOST_BOXES, _ALONG = 300, 600, 600
# For both ends of each edge of a box, whether each coordinate is that of its upper corner.
_EDGES = np.array([x for x in combinations(product((0, 1), repeat=3), 2) if np.ptp(x, axis=0).sum() == 1])


def draw_space(ax: Any, network: Network, result: Verdict, level: float) -> None:
    """The surface is drawn by its cuts with planes, so that what lies inside it shows."""
    if lines := _cuts(network, level):
        label = f"{result.units} = {level:g}"
        ax.add_collection3d(Line3DCollection(lines, colors="#333333", linewidths=0.5, alpha=0.6, label=label))
    if network.data:
        inner = network.data.points[network.data.targets <= 0.5][:_MOST_POINTS]
        name = style.literal((network.data.class_names or "0")[0])
        ax.scatter(*inner.T, s=4, linewidths=0, color=style.BLUE, alpha=0.6, label=f"class {name}")
    evidence, ax.computed_zorder = result.evidence, False
    if evidence.path is not None:
        ax.plot(*evidence.path.T, color=style.GREEN, linewidth=2.2, zorder=5, label="escape path")
        ax.plot(*evidence.path[-1:].T, "s", color=style.GREEN, mec="black", zorder=6, label="at the boundary")
    elif evidence.boxes is not None:
        shown = evidence.boxes[np.random.default_rng(0).permutation(len(evidence.boxes))[:_MOST_BOXES]]
        label = "some of " * (len(shown) < len(evidence.boxes)) + "the wall's boxes"
        edges = shown[:, _EDGES, range(3)].reshape(-1, 2, 3)
        ax.add_collection3d(Line3DCollection(edges, colors=style.GREEN, lw=0.5, alpha=0.22, label=label))
    ax.plot(*network.anchors.T, "*", color="black", mec="white", mew=0.5, ms=12, zorder=7, label="anchor")
    for axis, (name, ends) in enumerate(zip("xyz", network.domain.ends.T, strict=True)):
        ax.set(**{f"{name}lim": ends, f"{name}label": style.axis_name(network, axis)})
    ax.set_box_aspect((1, 1, 1), zoom=0.88)
    ax.locator_params(nbins=5)


def _cuts(network: Network, level: float) -> list[Floats]:
    count = _FLOW_SAMPLES if network.computation.needs_a_solver else _SAMPLES
    lows, highs = network.domain.ends
    ticks = np.linspace(lows, highs, count).T
    logits = network.logit(np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1))
    lines = []
    for axis in range(3):
        first, second = np.delete(ticks, axis, axis=0)
        for index in range(0, count, max(1, count // _CUTS)):
            plane = contour_generator(first, second, np.ma.masked_invalid(logits.take(index, axis).T))
            cuts = cast(list[Floats], plane.lines(level))
            lines += [np.insert(line, axis, ticks[axis, index], axis=1) for line in cuts]
    return lines


def draw_along_path(ax: Axes, network: Network, result: Verdict, level: float) -> None:
    """For a verdict that has an escape path."""
    path = result.evidence.path
    assert path is not None
    corners = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    distances = np.union1d(corners, np.linspace(0, corners[-1], _ALONG))
    points = np.column_stack([np.interp(distances, corners, each) for each in path.T])
    ax.axhline(level, color="black", linewidth=1.1)
    ax.plot(distances, network.logit(points), color=style.GREEN, linewidth=1.8)
    style.tidy(ax, xlabel="distance along the escape path", ylabel=result.units, xlim=(0, corners[-1]))
