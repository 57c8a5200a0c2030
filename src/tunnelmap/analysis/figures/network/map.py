"""A network's prediction over the plane, with its data and the evidence of its verdict."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke

from tunnelmap.analysis.figures import style
from tunnelmap.arrays import Floats
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict

Window = tuple[tuple[float, float], tuple[float, float]]

_PIXELS = 301
# Each takes an ODE solver hundreds of evaluations.
_FLOW_PIXELS = 151
_LEVEL_SETS = 12
_MOST_POINTS = 2000
_COLOURS = LinearSegmentedColormap.from_list("logit", ["#7FB8D8", "#FFFFFF", "#F0BE96"])


def draw_map(
    ax: Axes,
    network: Network,
    result: Verdict,
    points: CriticalPoints,
    level: float,
    window: Window | None = None,
) -> QuadMesh:
    """Above two dimensions this is the slice through the first anchor, and the rest is projected on it."""
    x, y, logits = sliced(network, _FLOW_PIXELS if network.computation.needs_a_solver else _PIXELS, window)
    finite = logits[np.isfinite(logits)]
    reach = float(abs(finite - level).max(initial=0)) or 1.0
    mesh = ax.pcolormesh(x, y, logits, cmap=_COLOURS, norm=CenteredNorm(level, reach), rasterized=True)
    if len(finite) and finite.min() < finite.max():
        ax.contour(x, y, logits, _LEVEL_SETS, colors=style.GREY, linewidths=0.3, linestyles="solid")
        if finite.min() < level < finite.max():
            ax.contour(x, y, logits, [level], colors="black", linewidths=1.1, linestyles="solid")
            ax.plot([], [], color="black", linewidth=1.1, label=f"{result.units} = {level:g}")
    if network.data:
        draw_data(ax, network, network.data.points)
    _draw_evidence(ax, network, result)
    for kind in style.POINT_MARKERS:
        chosen = np.reshape([point.position[:2] for point in points if point.kind == kind], (-1, 2))
        style.mark_points(ax, kind, *chosen.T)
    ax.set(
        xlim=x[[0, -1]],
        ylim=y[[0, -1]],
        xlabel=style.axis_name(network, 0),
        ylabel=style.axis_name(network, 1),
    )
    ax.set_box_aspect(1)
    return mesh


def draw_data(ax: Axes, network: Network, positions: Floats) -> None:
    """The network's data at these positions, by class."""
    assert network.data is not None
    is_outer = network.data.targets[:_MOST_POINTS] > 0.5
    names = network.data.class_names or ("0", "1")
    for outer, name, colour, marker in zip(
        (False, True), names, (style.BLUE, style.VERMILION), "o+", strict=True
    ):
        x, y = positions[:_MOST_POINTS][is_outer == outer, :2].T
        size, width = (9, 0.6) if outer else (5, 0)
        label = f"class {style.literal(name)}"
        ax.scatter(x, y, s=size, linewidths=width, color=colour, marker=marker, alpha=0.7, label=label)


def sliced(network: Network, pixels: int, window: Window | None = None) -> tuple[Floats, Floats, Floats]:
    """The ticks along both axes, and the logit on their grid."""
    x, y = (np.linspace(*ends, pixels) for ends in window or whole_window(network))
    grid = np.tile(network.anchors[0], (pixels, pixels, 1))
    grid[..., 0], grid[..., 1] = np.meshgrid(x, y)
    return x, y, network.logit(grid)


def whole_window(network: Network) -> Window:
    (left, right), (bottom, top), *_ = network.domain.points(np.array([[-1.0], [1.0]])).T.tolist()
    return (left, right), (bottom, top)


def map_caption(network: Network, result: Verdict, points: CriticalPoints) -> str:
    sentences = [
        f"The {'output' if network.dim == 1 else result.units} of a network ({network.computation.caption}).",
        f"Its verdict is {style.summary(result, network)} ({style.scope(result, network)}).",
        "It may have more critical points than are marked." * (bool(points) and not points.complete),
        "This is the slice through the anchor, and the rest is projected on it." * (network.dim > 2),
    ]
    return " ".join(filter(None, sentences))


def _draw_evidence(ax: Axes, network: Network, result: Verdict) -> None:
    evidence, halo = result.evidence, [withStroke(linewidth=3.5, foreground="white")]
    curves = [("escape path", evidence.path)] + [("enclosing loop", loop) for loop in evidence.loops]
    for name, curve in curves:
        if curve is not None:
            label = None if name in ax.get_legend_handles_labels()[1] else name
            ax.plot(
                *curve[:, :2].T, color=style.GREEN, linewidth=1.8, path_effects=halo, zorder=4, label=label
            )
    goal = goal_named(network.goal)
    if np.isfinite(goal.reach):
        disc = Circle(tuple(network.domain.centre), goal.reach, fill=False, color=style.GREEN, zorder=4)
        ax.add_patch(disc).set(linewidth=1.5, linestyle="--", label=f"where a {network.goal} counts")
    if goal.has_anchors:
        x, y = network.anchors[:, :2].T
        ax.scatter(
            x,
            y,
            marker="*",
            s=130,
            color="black",
            edgecolors="white",
            linewidths=0.5,
            zorder=7,
            label="anchor",
        )
