"""A network's prediction over a plane, with its data and the evidence of its verdict."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PatchCollection, QuadMesh
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.slices import Slice, Window
from tunnelmap.arrays import Flags, Floats
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict

_PIXELS = 301
# Each takes an ODE solver hundreds of evaluations.
_FLOW_PIXELS = 151
_LEVEL_SETS = 12
_MOST_POINTS = 2000
# A slice shows the data within this share of the domain's half-width.
_NEAR = 0.1
# A window that is narrower than this has ticks that count from a point within it.
_NARROW = 0.02
_COLOURS = LinearSegmentedColormap.from_list("logit", ["#7FB8D8", "#FFFFFF", "#F0BE96"])


def draw_map(
    ax: Axes,
    plane: Slice,
    result: Verdict,
    points: CriticalPoints,
    level: float,
    window: Window | None = None,
) -> QuadMesh:
    network = plane.network
    x, y, logits = plane.logits(_FLOW_PIXELS if network.computation.needs_a_solver else _PIXELS, window)
    finite = logits[np.isfinite(logits)]
    reach = float(abs(finite - level).max(initial=0)) or 1.0
    mesh = ax.pcolormesh(x, y, logits, cmap=_COLOURS, norm=CenteredNorm(level, reach), rasterized=True)
    if len(finite) and finite.min() < finite.max():
        ax.contour(x, y, logits, _LEVEL_SETS, colors=style.GREY, linewidths=0.3, linestyles="solid")
        if finite.min() < level < finite.max():
            ax.contour(x, y, logits, [level], colors="black", linewidths=1.1, linestyles="solid")
            ax.plot([], [], color="black", linewidth=1.1, label=f"{result.units} = {level:g}")
    if network.data:
        is_near = plane.holds(network.data.points, _NEAR)
        draw_data(
            ax, network, plane.projected(network.data.points), is_near, ", near the slice" * bool(plane.held)
        )
    _draw_evidence(ax, plane, result)
    for kind in style.POINT_MARKERS:
        chosen = np.reshape([point.position for point in points if point.kind == kind], (-1, network.dim))
        style.mark_points(ax, kind, *plane.projected(chosen).T)
    if decisive := goal_named(network.goal).decisive(result):
        style.mark_decisive(ax, decisive.kind, *plane.projected(np.array(decisive.position)))
    if window:
        _draw_edge(ax, plane.whole, window)
    if plane.label:
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2}
        ax.text(
            0.02,
            0.98,
            plane.label,
            transform=ax.transAxes,
            va="top",
            size="small",
            bbox=box,
            zorder=8,
            wrap=True,
        )
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    for side, ticks, axis in zip((ax.xaxis, ax.yaxis), (x, y), plane.axes, strict=True):
        _label(side, style.axis_name(network, axis), ticks[0], ticks[-1], bool(window))
    ax.set_box_aspect(1)
    return mesh


def _label(side: Axis, name: str, low: float, high: float, is_zoomed: bool) -> None:
    """Ticks that would need many digits count from a round number, in a unit that the label names."""
    if not is_zoomed or high - low >= _NARROW * max(1, abs(low), abs(high)):
        side.set_label_text(name)
        return
    power = math.floor(math.log10(high - low))
    origin, unit = round((low + high) / 2, -power), 10.0**power
    ends = (low - origin) / unit, (high - origin) / unit
    steps = [x for x in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*ends) if ends[0] <= x <= ends[1]]
    side.set_ticks([origin + unit * x for x in steps], [f"{x:z.3g}".replace("-", "−") for x in steps])
    shift = f" {'−' if origin > 0 else '+'} {abs(origin):.15g}" * bool(origin)
    side.set_label_text(f"{name}{shift}, in units of $10^{{{power}}}$")


def _draw_edge(ax: Axes, domain: Window, window: Window) -> None:
    """Where the window reaches the domain's edge. What lies beyond is pale, as no verdict speaks of it."""
    (left, right), (bottom, top) = domain
    spans: list[Any] = [ax.axvspan, ax.axhspan]
    beyond = [
        (span, start, end)
        for span, (low, high), (first, last) in zip(spans, domain, window, strict=True)
        for start, end in ((first, low), (high, last))
        if start < end
    ]
    for span, start, end in beyond:
        span(start, end, color="white", alpha=0.6, linewidth=0, zorder=3)
    if beyond:
        corners = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
        ax.plot(
            *np.clip(corners, *_around(window)),
            color=style.PURPLE,
            lw=2.5,
            zorder=3.5,
            label="edge of the domain",
        )


def _around(window: Window) -> tuple[Floats, Floats]:
    """Limits just outside the window. A line that is far longer than the picture is drawn askew."""
    ends = np.array(window)
    return ends[:, :1] - np.diff(ends), ends[:, 1:] + np.diff(ends)


def draw_data(
    ax: Axes, network: Network, positions: Floats, is_shown: Flags | bool = True, note: str = ""
) -> None:
    """The network's data at these positions, by class."""
    assert network.data is not None
    is_outer, names = network.data.targets > 0.5, network.data.class_names or ("0", "1")
    is_shown = is_shown & (np.arange(len(is_outer)) < _MOST_POINTS)
    for outer, name, colour, marker in zip(
        (False, True), names, (style.BLUE, style.VERMILION), "o+", strict=True
    ):
        x, y = positions[is_shown & (is_outer == outer), :2].T
        size, width = (9, 0.6) if outer else (5, 0)
        label = f"class {style.literal(name)}{note}" if len(x) or not note else None
        ax.scatter(x, y, s=size, linewidths=width, color=colour, marker=marker, alpha=0.7, label=label)


def _draw_evidence(ax: Axes, plane: Slice, result: Verdict) -> None:
    network, evidence = plane.network, result.evidence
    for name, curve in [("escape path", evidence.path), *(("enclosing loop", x) for x in evidence.loops)]:
        if curve is not None:
            _draw_curve(ax, plane, curve, name)
    if plane.held and evidence.boxes is not None:
        lower, upper = evidence.boxes[..., plane.held].swapaxes(0, 1)
        is_cut = ((lower <= plane.point[plane.held]) & (plane.point[plane.held] <= upper)).all(axis=1)
        walls = [Rectangle(low, *(high - low)) for low, high in plane.projected(evidence.boxes[is_cut])]
        ax.add_collection(PatchCollection(walls, color=style.GREEN, alpha=0.35, linewidth=0, zorder=3), False)
        ax.fill([], [], color=style.GREEN, alpha=0.35, label="wall" if walls else None)
    goal = goal_named(network.goal)
    if np.isfinite(goal.reach):
        disc = Circle(tuple(network.domain.centre), goal.reach, fill=False, color=style.GREEN, zorder=4)
        ax.add_patch(disc).set(linewidth=1.5, linestyle="--", label=f"where a {network.goal} counts")
    is_on = plane.holds(network.anchors)
    for chosen, face, edge, label in (
        (is_on, "black", "white", ""),
        (~is_on, "none", "black", ", off the slice"),
    ):
        if goal.has_anchors and chosen.any():
            x, y = plane.projected(network.anchors[chosen]).T
            ax.scatter(
                x, y, 130, marker="*", color=face, edgecolors=edge, lw=0.6, zorder=7, label=f"anchor{label}"
            )


def _draw_curve(ax: Axes, plane: Slice, curve: Floats, name: str) -> None:
    """What lies off the slice is dashed: the colours under it are not the logit along it."""
    halo, is_on = [withStroke(linewidth=3.5, foreground="white")], plane.holds(curve)
    is_segment_on = is_on[:-1] & is_on[1:]
    starts = np.flatnonzero(np.diff(is_segment_on)) + 1
    for start, end in zip([0, *starts], [*starts, len(is_segment_on)], strict=True):
        is_off = end > start and not is_segment_on[start]
        label = name + ", off the slice" * bool(is_off)
        ax.plot(
            *plane.projected(curve[start : end + 1]).T,
            "--" if is_off else "-",
            color=style.GREEN,
            linewidth=1.8,
            path_effects=halo,
            zorder=4,
            label=None if label in ax.get_legend_handles_labels()[1] else label,
        )
