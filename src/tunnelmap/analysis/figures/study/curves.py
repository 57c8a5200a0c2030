"""Curves of a metric against one setting, with their intervals."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.frames import axes_of, free_axes_of, require
from tunnelmap.analysis.stats.phases import changing, estimates, layout
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.tables import words_of

_MOST_CURVES, _MOST_IN_ORDER, _MOST_NAMED = 12, 100, 8


class Curves(NamedTuple):
    """`table` has a row a cell. `x` runs along, and each combination of the `others` has a curve."""

    table: pd.DataFrame
    metric: str
    x: str
    others: list[str]
    words: Words


def curves(networks: pd.DataFrame, metric: "str | pd.Series[Any]", x: str | None) -> Curves:
    """By default `x` is α, or else the longest axis. No two cells are pooled."""
    require(networks)
    cells = networks.drop_duplicates(axes_of(networks) or "outcome")
    free, settings = free_axes_of(cells), setting_columns(cells)
    if x is None:
        x = min(free, key=lambda name: (name != "alpha", -cells[name].nunique(dropna=False)), default="alpha")
    if x not in settings:
        raise InputError(f"x must be a setting, got {shown(x)}{suggestion(x, settings)}")
    others = axes_of(cells)
    if x in changing(cells):
        y, facets = layout(cells, x, None)
        others = [*facets, *filter(None, [y])]
    table = estimates(networks, metric, [*others, x])
    count = len(table.drop_duplicates(others)) if others else 1
    is_in_order = len(others) == 1 and table[others[0]].dtype.kind in "if"
    if count > (most := _MOST_IN_ORDER if is_in_order else _MOST_CURVES):
        raise InputError(
            f"a figure has room for {most} combinations of {', '.join(others)}, got {count}; "
            "pass some of the networks, chosen with query"
        )
    return Curves(table, metric if isinstance(metric, str) else "mean", x, others, words_of(networks))


def draw_curves(ax: Axes, found: Curves) -> None:
    table, metric, x, others, words = found
    positions = labels.place(ax, labels.in_order(table[x]), x)
    groups = list(table.groupby(others, dropna=False)) if others else [((), table)]
    named = range(len(groups))
    if len(groups) > _MOST_CURVES:
        named = range(len(groups) - 1, -1, -(len(groups) // _MOST_NAMED + 1))
    for index, ((values, part), colour, marker) in enumerate(
        zip(groups, style.colours(len(groups)), cycle(style.MARKERS), strict=False)
    ):
        label = labels.settings(others, values) if others and index in named else None
        draw_curve(ax, part, metric, x, positions, color=colour, marker=marker, label=label)
    style.tidy(ax, xlabel=labels.title(x), ylabel=style.literal(labels.quantity(metric, words)))
    if labels.is_share(metric):
        ax.set_ylim(-0.03, 1.03)
    ax.set_title(labels.sampled(table["sampled"].sum()).strip(), fontsize="medium")


def draw_curve(
    ax: Axes, part: pd.DataFrame, metric: str, x: str, positions: dict[Any, float], **look: Any
) -> None:
    """Values of text have nothing between them, and so get no line."""
    series = part.sort_values(x)
    places = series[x].map(positions)
    if f"{metric}_low" in series:
        ends = series[f"{metric}_low"], series[f"{metric}_high"]
        ax.vlines(places, *ends, color=look["color"], linewidth=1.2, alpha=0.55)
    line = "-" if series[x].dtype.kind in "if" else ""
    ax.plot(places, series[metric].replace([-np.inf, np.inf], np.nan), linestyle=line, markersize=4, **look)


def curves_caption(found: Curves, networks: pd.DataFrame) -> str:
    table, metric, x, others, words = found
    each = f", with a curve for each value of {' and '.join(map(labels.words, others))}" * bool(others)
    sentences = [
        f"The {labels.quantity(metric, words)} against {labels.words(x)}{each}.",
        labels.described(networks),
        f"Each point has {labels.sample_size(table)}"
        + ", and its bar is a 95% interval" * (metric != "barrier")
        + ".",
        labels.counted(table, metric),
        labels.other_outcomes(table),
    ]
    return " ".join(filter(None, sentences))
