"""The figure of a sweep: both rates, with their intervals, against α or else the longest axis."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.figures.study.curves import draw_curve
from tunnelmap.store.tables import RATES, free_axes, words_of

MAX_PAGES = 8
_ROWS_PER_PAGE = 7


def rate_figures(cells: pd.DataFrame, narrow: bool = False) -> Iterator[Figure]:
    """One setting runs along x, one is coloured, and each combination of the rest has a row.

    A `narrow` figure is one row, with its two rates above each other at the width of a column.
    """
    axes = sorted(free_axes(cells), key=lambda name: (name != "alpha", -cells[name].nunique(dropna=False)))
    along, *others = axes or ["alpha"]
    coloured = next(
        (name for name in others if cells[name].nunique(dropna=False) <= len(style.MARKERS)), None
    )
    facets = [name for name in others if name != coloured]
    groups = list(cells.groupby(facets, dropna=False)) if facets else [((), cells)]
    total, rows, size = len(groups), iter(groups), 1 if narrow else _ROWS_PER_PAGE
    for start in range(0, min(total, MAX_PAGES * _ROWS_PER_PAGE), size):
        page = list(islice(rows, size))
        figure = Figure((style.COLUMN, 4.6) if narrow else (10, 0.5 + 3.1 * len(page)), layout="constrained")
        panels = figure.subplots(2 if narrow else len(page), 1 if narrow else 2, squeeze=False).reshape(-1, 2)
        for pair, (values, part) in zip(panels, page, strict=True):
            for ax, rate in zip(pair, RATES, strict=True):
                _plot_rate(ax, part, rate, along, coloured, cells)
                title = labels.settings(facets, values) + labels.sampled(part["sampled"].sum())
                ax.set_title(title.strip(), fontsize="medium")
        if coloured:
            entries = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
            columns = 2 if narrow else len(entries) if len(entries) <= 5 else 4
            figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
        paging = f" These are rows {start + 1} to {start + len(page)} of {total}."
        figure.set_label(
            words_of(cells)(
                "The tunnel rate, tunnel / (tunnel + closed), and the closing rate, "
                "closed / networks, against "
            )
            + f"{labels.words(along)}. {labels.described(cells)} Each point has {labels.sample_size(cells)}, "
            f"and its bar is a 95% Wilson interval. {labels.other_outcomes(cells)}"
            f"{paging * (total > len(page) and not narrow)}"
        )
        yield figure


def _plot_rate(
    ax: Axes, part: pd.DataFrame, rate: str, along: str, coloured: str | None, cells: pd.DataFrame
) -> None:
    positions = labels.place(ax, labels.in_order(cells[along]), along)
    levels = labels.in_order(cells[coloured]) if coloured else [None]
    for level, colour, marker in zip(levels, style.colours(len(levels)), style.MARKERS, strict=False):
        series = part[part[coloured].isin([level])] if coloured else part
        label = coloured and labels.settings([coloured], [level])
        draw_curve(ax, series, rate, along, positions, color=colour, marker=marker, label=label)
    style.tidy(
        ax, xlabel=labels.title(along), ylabel=labels.quantity(rate, words_of(cells)), ylim=(-0.03, 1.03)
    )
