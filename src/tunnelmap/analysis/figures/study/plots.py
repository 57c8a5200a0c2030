"""The figures that users ask for of many networks."""

from contextlib import nullcontext
from typing import Any, cast

import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import offset_copy

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.figures.study.curves import curves, curves_caption, draw_curves
from tunnelmap.analysis.figures.study.phases import (
    colour_bar,
    draw_panel,
    draw_phases,
    key,
    phase_caption,
    phase_size,
)
from tunnelmap.analysis.figures.study.scales import Limits
from tunnelmap.analysis.figures.study.scaling import draw_scaling, scaling_caption
from tunnelmap.analysis.stats.frames import curve_axes_of, has_alpha_axis, on_log_axis, require
from tunnelmap.analysis.stats.phases import MAX_PANELS, METRICS, Phases, phases
from tunnelmap.analysis.stats.transitions import scaling
from tunnelmap.arguments import number, of_type
from tunnelmap.errors import InputError
from tunnelmap.store.keys import setting_columns

MAX_FAMILIES = 8


def plot_phases(
    networks: pd.DataFrame,
    metric: str = "expressivity",
    y: str | None = None,
    *,
    x: str = "alpha",
    ax: Axes | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> Figure:
    """Draw a phase diagram: a metric in colour, against two settings.

    Args:
        networks: A frame with one row a network, such as `study.networks`.
        metric: "barrier", whose median is drawn, or a name as for `rates`. The default is the closing rate.
        y: The setting that runs up. By default it is the depth, or else the longest axis.
        x: The setting that runs along.
        ax: The axes to draw in, where no third setting varies. By default a new figure is made.
        vmin: The value of the lightest colour. Panels with the same `vmin` and `vmax` share colours.
        vmax: The value of the darkest colour.

    Returns:
        The figure, with a panel for each combination of the other settings. Its `get_label()`, or that of
        `ax`, is a caption.

    Raises:
        InputError: `x` or `y` does not vary, the metric is unknown, or there would be over 24 panels.

    Example:
        >>> networks = pd.read_parquet("runs/phase/networks.parquet")
        >>> tm.plot_phases(networks, y="depth").savefig("phases.png")
    """
    require(networks)
    of_type("x", x, str, "the name of a setting")
    of_type("y", y, str | None, "the name of a setting")
    of_type("ax", ax, Axes | None, "Matplotlib axes")
    _check_is_a_result(of_type("metric", metric, str, "a name"), networks)
    low, high = (
        None if x is None else number(name, x, -1e300, 1e300) for name, x in (("vmin", vmin), ("vmax", vmax))
    )
    diagram = phases(networks, y, [metric] * (metric not in METRICS), x)
    _check_room(len(diagram.panels), 1 if ax else MAX_PANELS, diagram.facets)
    if ax is None:
        return phase_figure(diagram, metric, networks, managed=True, limits=(low, high))
    colour_bar([ax], draw_panel(ax, diagram, diagram.table, metric, (low, high)), diagram, metric)
    _legend_under(ax, key(diagram, metric))
    ax.set_title(labels.sampled(diagram.table["sampled"].sum()).strip(), fontsize="medium")
    return style.captioned(ax, phase_caption(diagram, metric, networks))


def _check_is_a_result(metric: str, networks: pd.DataFrame) -> None:
    if metric in setting_columns(networks):
        raise InputError(f"metric must be a result, and {metric} is a setting")


def _legend_under(ax: Axes, entries: dict[str, Any]) -> None:
    """Clear of the ticks and the label, whose height goes with their type and not with the axes."""
    if entries["handles"]:
        ticks, label = (
            FontProperties(size=rcParams[x]).get_size_in_points()
            for x in ("xtick.labelsize", "axes.labelsize")
        )
        below = offset_copy(
            ax.transAxes, ax.get_figure(root=True), y=-(1.25 * (ticks + label) + 11), units="points"
        )
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=2, **entries)


def plot_rates(
    networks: pd.DataFrame,
    metric: "str | pd.Series[Any]" = "expressivity",
    x: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a metric against one setting, as curves with 95% intervals.

    Args:
        networks: A frame with one row a network, such as `study.networks` or `study.histories`.
        metric: "barrier", whose median is drawn without an interval, or a name or series as for `rates`.
        x: The setting that runs along. By default it is α, or else the longest axis.
        ax: The axes to draw in. By default a new figure is made.

    Returns:
        The figure, with a curve for each combination of the other settings. Its `get_label()`, or that of
        `ax`, is a caption.

    Raises:
        InputError: `x` is no setting, the metric is unknown, or there would be over 12 curves. Where they
            differ in one number, such as the epoch, there may be 100.

    Example:
        >>> tm.plot_rates(tm.load("runs/mine").networks, "accuracy", x="depth").savefig("accuracy.png")
    """
    require(networks)
    of_type("x", x, str | None, "the name of a setting")
    of_type("ax", ax, Axes | None, "Matplotlib axes")
    if isinstance(of_type("metric", metric, str | pd.Series, "a name or a series"), str):
        _check_is_a_result(str(metric), networks)
    found = curves(networks, metric, x)
    figure = None if ax else style.new_figure(style.COLUMN, 2.6 + 0.5 * bool(found.others))
    with style.in_print() if figure else nullcontext():
        axes = ax or cast(Figure, figure).subplots()
        draw_curves(axes, found)
        handles, names = axes.get_legend_handles_labels()
        if figure:
            style.legend_below(figure, 1 if len(found.others) > 1 else 2, fontsize="small")
        else:
            _legend_under(axes, {"handles": handles, "labels": names, "frameon": False, "fontsize": "small"})
    return style.captioned(figure or axes, curves_caption(found, networks))


def phase_figure(
    diagram: Phases, metric: str, settings: pd.DataFrame, managed: bool, limits: Limits = (None, None)
) -> Figure:
    """As many panels as there is room for. A `managed` figure is known to pyplot."""
    count = min(len(diagram.panels), MAX_PANELS)
    columns = 1 if count == 1 else 3 if count % 3 == 0 else 2
    size = phase_size(diagram, count, columns)
    # Made outside the context, which would undo what a notebook's back end sets up on first use.
    figure = style.new_figure(*size) if managed else Figure(size, layout="constrained")
    with style.in_print():
        draw_phases(figure, diagram, metric, slice(count), columns, limits)
    rest = f" These are the first {count} of {len(diagram.panels)} panels." * (count < len(diagram.panels))
    return style.captioned(figure, phase_caption(diagram, metric, settings) + rest)


def plot_scaling(networks: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw the lower crossover against depth, and the closing rate against α√L and αL.

    Args:
        networks: A frame with one row a network, such as `study.networks`, in which α and depth vary.
        ax: The axes in which to draw the crossover alone, where no third setting varies.

    Returns:
        The figure, with a row for each combination of the other settings. Its `get_label()`, or that of
        `ax`, is a caption.

    Raises:
        InputError: α or the depth does not vary, or there would be over 8 rows.

    Example:
        >>> networks = pd.read_parquet("runs/phase/networks.parquet")
        >>> tm.plot_scaling(networks).savefig("scaling.png")
    """
    of_type("ax", ax, Axes | None, "Matplotlib axes")
    _check_room(len(scaling(networks)), 1 if ax else MAX_FAMILIES, _family_settings(networks))
    if ax:
        return style.captioned(ax, scaling_caption(networks, [draw_scaling([ax], networks, "")], False))
    rows = families(networks)
    figure = style.new_figure(3 * style.COLUMN, 2.4 * len(rows))
    with style.in_print():
        panels = zip(figure.subplots(len(rows), 3, squeeze=False), rows, strict=True)
        results = [draw_scaling(list(axes), part, title) for axes, (title, part) in panels]
    return style.captioned(figure, scaling_caption(networks, results))


def families(networks: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The title and networks of each combination of settings in which α and depth both vary."""
    names = _family_settings(networks)
    parts = networks.groupby(names, dropna=False) if names else [((), networks)]
    return [
        (labels.listed(names, values), part)
        for values, part in parts
        if part["depth"].nunique() > 1 and has_alpha_axis(part)
    ]


def _family_settings(networks: pd.DataFrame) -> list[str]:
    return [name for name in curve_axes_of(on_log_axis(networks)) if name not in ("alpha", "depth")]


def _check_room(count: int, most: int, names: list[str]) -> None:
    if count > most:
        room = "ax has room for 1 combination" if most == 1 else f"a figure has room for {most} combinations"
        raise InputError(
            f"{room} of {', '.join(names)}, got {count}; pass some of the networks, chosen with query"
        )
