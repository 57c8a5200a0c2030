"""The figures that users ask for of many networks."""

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import labels, style
from tunnelmap.analysis.figures.fonts import with_fonts
from tunnelmap.analysis.figures.phase_figure import draw_phases, phase_size
from tunnelmap.analysis.figures.scaling_figure import draw_scaling
from tunnelmap.analysis.stats.frames import curve_axes_of, has_alpha_axis, on_log_axis, require
from tunnelmap.analysis.stats.phases import MAX_PANELS, METRICS, Phases, phases
from tunnelmap.analysis.stats.transitions import scaling
from tunnelmap.checks import InputError, of_type
from tunnelmap.store.keys import setting_columns

MAX_FAMILIES = 8


def plot_phases(networks: pd.DataFrame, metric: str = "expressivity", y: str | None = None) -> Figure:
    """Draw a phase diagram: a metric in colour, against α and one more setting.

    Args:
        networks: A frame with one row a network, such as `study.networks`, in which α varies.
        metric: "expressivity", "tunnel_rate", "barrier", "accuracy", or a column of numbers such as a
            measure's, whose mean is drawn.
        y: The setting that runs up. By default it is the depth, or else the longest axis.

    Returns:
        The figure, with a panel for each combination of the other settings.

    Raises:
        InputError: α or `y` does not vary, the metric is unknown, or there would be over 24 panels.
    """
    require(networks)
    of_type("y", y, str | None, "the name of a setting")
    if of_type("metric", metric, str, "a name") in setting_columns(networks):
        raise InputError(f"metric must be a result, and {metric} is a setting")
    diagram = phases(networks, y, [metric] * (metric not in METRICS))
    _check_room(len(diagram.panels), MAX_PANELS, diagram.facets)
    return phase_figure(diagram, metric, networks, managed=True)


def phase_figure(diagram: Phases, metric: str, settings: pd.DataFrame, managed: bool) -> Figure:
    """As many panels as there is room for. A `managed` figure is known to pyplot."""
    count, caption = min(len(diagram.panels), MAX_PANELS), labels.fixed_settings(settings)
    caption += f" (the first {count} of {len(diagram.panels)} panels)" * (count < len(diagram.panels))
    columns = 1 if count == 1 else 3 if count % 3 == 0 else 2
    size = phase_size(diagram, count, columns)
    # Made outside the context, which would undo what a notebook's back end sets up on first use.
    figure = style.new_figure(*size) if managed else Figure(size, layout="constrained")
    with style.in_print():
        draw_phases(figure, diagram, metric, slice(count), columns, caption)
    return with_fonts(figure)


def plot_scaling(networks: pd.DataFrame) -> Figure:
    """Draw the lower crossover against depth, and expressivity against α√L and αL.

    Args:
        networks: A frame with one row a network, such as `study.networks`, in which α and depth vary.

    Returns:
        The figure, with a row for each combination of the other settings.

    Raises:
        InputError: α or the depth does not vary, or there would be over 8 rows.
    """
    _check_room(len(scaling(networks)), MAX_FAMILIES, _family_settings(networks))
    rows = families(networks)
    figure = style.new_figure(3 * style.COLUMN, 0.3 + 2.4 * len(rows))
    with style.in_print():
        for axes, (title, part) in zip(figure.subplots(len(rows), 3, squeeze=False), rows, strict=True):
            draw_scaling(axes, part, title)
        figure.suptitle(
            f"{labels.fixed_settings(networks)}{labels.sampled(networks['method'].eq('sampled').sum())}"
        )
    return with_fonts(figure)


def families(networks: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The title and networks of each combination of settings in which α and depth both vary."""
    names = _family_settings(networks)
    parts = networks.groupby(names) if names else [((), networks)]
    return [
        (labels.settings(names, values), part)
        for values, part in parts
        if part["depth"].nunique() > 1 and has_alpha_axis(part)
    ]


def _family_settings(networks: pd.DataFrame) -> list[str]:
    return [name for name in curve_axes_of(on_log_axis(networks)) if name not in ("alpha", "depth")]


def _check_room(count: int, most: int, names: list[str]) -> None:
    if count > most:
        raise InputError(
            f"a figure has room for {most} combinations of {', '.join(names)}, got {count}; "
            "pass some of the networks, chosen with query"
        )
