"""The figure of a sweep: both rates, with their intervals, against α or else the longest axis."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tunnelmap.analysis import style
from tunnelmap.store.tables import RATES, varying

MAX_PAGES = 8
_ROWS_PER_PAGE = 7
_OKABE_ITO = (style.BLUE, style.VERMILION, style.GREEN)
_MARKERS = "os^Dv<>P"
_LABELS = {
    "alpha": "channel ratio α = δ/ε",
    "tunnel_rate": "tunnel rate: tunnel / (tunnel + closed)",
    "expressivity": "expressivity: closed / networks",
}
_SYMBOLS = {"alpha": "α", "eps": "ε", "delta": "δ", "lr": "learning rate"}


def rate_figures(cells: pd.DataFrame) -> Iterator[Figure]:
    """One setting runs along x, one is coloured, and each combination of the rest has a row."""
    axes = sorted(varying(cells), key=lambda name: (name != "alpha", -cells[name].nunique()))
    along, *others = axes or ["alpha"]
    coloured = next((name for name in others if cells[name].nunique() <= len(_MARKERS)), None)
    facets = [name for name in others if name != coloured]
    groups = cells.groupby(facets) if facets else [((), cells)]
    total = len(groups)
    rows = iter(groups)
    for start in range(0, min(total, MAX_PAGES * _ROWS_PER_PAGE), _ROWS_PER_PAGE):
        page = list(islice(rows, _ROWS_PER_PAGE))
        figure = Figure(figsize=(10, 1.0 + 3.1 * len(page)), layout="constrained")
        for pair, (values, part) in zip(figure.subplots(len(page), 2, squeeze=False), page, strict=True):
            for ax, rate in zip(pair, RATES, strict=True):
                _plot_rate(ax, part, rate, along, coloured, cells)
                ax.set_title(
                    ", ".join(_setting(*each) for each in zip(facets, values, strict=True)), fontsize=10
                )
        if coloured:
            entries = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
            figure.legend(
                entries.values(),
                entries,
                loc="outside lower center",
                ncols=len(entries) if len(entries) <= 5 else 4,
                frameon=False,
            )
        paging = f" (rows {start + 1} to {start + len(page)} of {total})" if total > len(page) else ""
        figure.suptitle(_caption(cells) + paging, fontsize=10)
        yield figure


def _plot_rate(
    ax: Axes, part: pd.DataFrame, rate: str, along: str, coloured: str | None, cells: pd.DataFrame
) -> None:
    positions = _place(ax, sorted(cells[along].unique()), along)
    levels = sorted(cells[coloured].unique()) if coloured else [None]
    colours: Any = _OKABE_ITO if len(levels) <= 3 else colormaps["viridis"](np.linspace(0, 0.9, len(levels)))
    for level, colour, marker in zip(levels, colours, _MARKERS, strict=False):
        series = (part[part[coloured] == level] if coloured else part).sort_values(along)
        x, low, high = series[along].map(positions), series[f"{rate}_low"], series[f"{rate}_high"]
        ax.vlines(x, low, high, color=colour, linewidth=1.2, alpha=0.55)
        ax.plot(
            x,
            series[rate],
            color=colour,
            marker=marker,
            markersize=4,
            label=coloured and _setting(coloured, level),
        )
    style.tidy(ax, xlabel=_LABELS.get(along, _name(along)), ylim=(-0.03, 1.03))
    ax.set_ylabel(_LABELS[rate], fontsize=9)


def _place(ax: Axes, values: list[Any], name: str) -> dict[Any, float]:
    """Set up the x axis, and return where each value goes. On a log axis 0 and ∞ go beyond the ends."""
    positive = [value for value in values if not isinstance(value, str | np.bool_) and 0 < value < np.inf]
    if len(positive) < 2:
        ax.set_xticks(range(len(values)), [_value(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return {value: index for index, value in enumerate(values)}
    least, most = positive[0], positive[-1]
    if most < 10 * least and name != "alpha":
        return {value: value for value in values}
    gap = (most / least) ** 0.12
    positions = {value: float(np.clip(value, least / gap, most * gap)) for value in values}
    decades = np.arange(np.ceil(np.log10(least)), np.floor(np.log10(most)) + 1)
    inner = (
        10 ** decades[:: len(decades) // 8 + 1] if len(decades) > 2 else positive[:: len(positive) // 8 + 1]
    )
    ticks = {value: value for value in inner} | {
        value: positions[value] for value in (0, np.inf) if value in positions
    }
    ax.set_xscale("log")
    ax.set_xticks(list(ticks.values()), [_value(value) for value in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    return positions


def _caption(cells: pd.DataFrame) -> str:
    fixed = [name for name in ("data", "width", "depth", "epochs", "protocol") if cells[name].nunique() == 1]
    # The paper's model goes without saying.
    usual = {"block": "outer", "activation": "tanh", "optimizer": "adam", "file": "none"}
    fixed += [
        name for name, value in usual.items() if cells[name].nunique() == 1 and cells[name].iloc[0] != value
    ]
    sampled = cells["sampled"].sum()
    least, most = cells["networks"].min(), cells["networks"].max()
    others = ", ".join(f"{cells[name].sum():,} {name}" for name in ("unfitted", "diverged", "undecided"))
    return (
        f"{', '.join(_setting(name, cells[name].iloc[0]) for name in fixed)}\n"
        f"{least if least == most else f'{least} to {most}'} networks a point, with 95% Wilson intervals; "
        f"of all {cells['networks'].sum():,}: {others}"
    ) + (f"\n{sampled:,} verdicts are sampled, not proved" if sampled else "")


def _setting(name: str, value: Any) -> str:
    return f"{_name(name)} {_value(value)}"


def _name(name: str) -> str:
    return _SYMBOLS.get(name, name.replace("_", " "))


def _value(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    if isinstance(value, str):
        return style.literal(value)
    return "∞" if value == np.inf else f"{value:g}"
