"""Draws phase diagrams."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tunnelmap.analysis.figures import labels, style
from tunnelmap.analysis.stats.phases import METRICS, Phases, contoured
from tunnelmap.models.network import Floats
from tunnelmap.proofs.outcome import Outcome

_FINE = 240
_BAND = {"color": "black", "alpha": 0.3}
_DOT = {"facecolors": "white", "edgecolors": "black", "linewidths": 0.4}
_OTHERS = {Outcome.UNFITTED: style.VERMILION, Outcome.DIVERGED: style.PURPLE, Outcome.UNDECIDED: "black"}
# A single network gets this share of its cell's width, or it would not be seen.
_LEAST_BAR = 0.1
_MOST_TICKS = 12


def phase_size(diagram: Phases, panels: int, columns: int) -> tuple[float, float]:
    rows = diagram.table[diagram.y].nunique() if diagram.y else 1
    return style.COLUMN * columns, 1.55 + (0.6 + 0.24 * min(rows, 8)) * -(-panels // columns)


def draw_phases(
    figure: Figure, diagram: Phases, metric: str, chosen: slice, columns: int, caption: str
) -> None:
    """The `chosen` panels. Colours and axes are those of the whole diagram."""
    panels, table, rate = diagram.panels[chosen], diagram.table, contoured(metric)
    axes = figure.subplots(-(-len(panels) // columns), columns, squeeze=False).ravel()
    for ax in axes[len(panels) :]:
        ax.remove()
    for ax, (values, part) in zip(axes, panels, strict=False):
        x = np.asarray(part["alpha"].map(_alpha_axis(ax, table["alpha"])), np.float64)
        y, is_ordered = _y_axis(ax, diagram, part)
        mesh = _draw_cells(ax, x, y, part, metric, table)
        _draw_contour(ax, x, y, part, rate, is_ordered)
        ax.set_title(labels.settings(diagram.facets, values), fontsize="medium")
    # A title keeps the bar off its panel. The pad is a share of the panels' height.
    pad = 0.05 if diagram.facets or diagram.y else 0.3
    bar = figure.colorbar(
        mesh, ax=list(axes[: len(panels)]), location="top", aspect=30, shrink=1 / columns, pad=pad
    )
    if metric == "barrier":
        ticks = [x for x in (-100, -10, -3, -1, 0, 1, 3, 10, 100) if abs(x) <= mesh.norm.vmax]
        bar.set_ticks(ticks, labels=list(map(str, ticks)))
    bar.set_label(labels.title(metric) if metric in METRICS else f"mean {labels.drawn(metric)}")
    keys = {
        f"50% {labels.short(rate)}": Line2D([], [], color="black", linewidth=1),
        "its 95% band": Patch(linewidth=0, **_BAND),  # type: ignore[arg-type]
        "share certified (area)": Line2D([], [], ls="", marker="o", ms=4, mfc="white", mec="black", mew=0.4),
    } | {
        f"share {name} (length)": Patch(color=colour) for name, colour in _OTHERS.items() if table[name].any()
    }
    figure.legend(
        keys.values(), keys, loc="outside lower center", ncols=2 * columns, frameon=False, fontsize="small"
    )
    joint = "; " if columns > 1 else ";\n"
    text = f"{caption}\n{labels.sample_size(table)} a cell{joint}{labels.other_outcomes(table)}"
    figure.suptitle(text, fontsize="small", wrap=True)


def _alpha_axis(ax: Axes, alphas: "pd.Series[float]") -> dict[float, float]:
    """In log10 α, with 0 and ∞ one step beyond the ends."""
    values = np.unique(alphas)
    inner = np.log10(values[(values > 0) & (values < np.inf)])
    step = np.diff(inner).max()
    with np.errstate(divide="ignore"):
        places = dict(zip(values, np.clip(np.log10(values), inner[0] - step, inner[-1] + step), strict=True))
    decades = np.arange(np.ceil(inner[0]), inner[-1] + 1e-9)
    shown = decades[:: len(decades) // 7 + 1] if len(decades) > 1 else inner[:: len(inner) // 5 + 1]
    ticks = {x: 10**x for x in shown} | {places[end]: end for end in (0, np.inf) if end in places}
    ax.set_xticks(list(ticks), [labels.drawn(float(f"{value:.3g}")) for value in ticks.values()])
    edges = _edges(np.array(list(places.values())))
    ax.set(xlim=edges[[0, -1]], xlabel=labels.title("alpha"))
    return places


def _y_axis(ax: Axes, diagram: Phases, part: pd.DataFrame) -> tuple[Floats, bool]:
    """The row of each cell, and whether there is anything between two rows."""
    if diagram.y is None:
        ax.set(ylim=(-0.5, 0.5), yticks=[])
        return np.zeros(len(part)), False
    values = sorted(diagram.table[diagram.y].unique())
    ticks = range(0, len(values), len(values) // _MOST_TICKS + 1)
    ax.set_yticks(ticks, [labels.drawn(values[row]) for row in ticks])
    ax.set(ylim=(-0.5, len(values) - 0.5), ylabel=labels.title(diagram.y))
    rows = part[diagram.y].map({value: row for row, value in enumerate(values)}).to_numpy(float)
    kind = part[diagram.y].dtype.kind
    return np.asarray(rows), kind == "f" or (kind == "i" and bool((np.diff(values) > 1).any()))


def _edges(centres: Floats) -> Floats:
    if len(centres) == 1:
        return np.array([centres[0] - 0.1, centres[0] + 0.1], np.float64)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.array([2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]], np.float64)


def _draw_cells(ax: Axes, x: Floats, y: Floats, part: pd.DataFrame, metric: str, table: pd.DataFrame) -> Any:
    """Each row has edges of its own, since a refined one has more values of α."""
    edges = [_edges(x[y == row]) for row in np.unique(y)]
    left, right = np.concatenate([each[:-1] for each in edges]), np.concatenate([each[1:] for each in edges])
    colours, norm = _scale(metric, table)
    mesh = PolyCollection(
        _boxes(left, right, y - 0.5, y + 0.5),
        array=part[metric],
        cmap=colours,
        norm=norm,
        edgecolors="face",
        lw=0.2,
    )
    ax.add_collection(mesh)
    ax.set_facecolor("#DDDDDD")
    ax.scatter(x, y + 0.1, s=min(22, 6000 / max(map(len, edges)) ** 2) * part["certified"], zorder=4, **_DOT)  # type: ignore[arg-type]
    for (name, colour), bottom in zip(_OTHERS.items(), cycle([-0.46, -0.32, -0.18]), strict=False):
        share = (part[name] / part["networks"]).to_numpy()
        ends = left + (right - left) * np.maximum(share, _LEAST_BAR)
        bars = _boxes(left, ends, y + bottom, y + bottom + 0.12)[share > 0]
        ax.add_collection(PolyCollection(list(bars), facecolors=colour, linewidths=0, zorder=3, label=name))
    return mesh


def _boxes(left: Floats, right: Floats, bottom: Floats, top: Floats) -> Any:
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]]).transpose(2, 0, 1)


def _scale(metric: str, table: pd.DataFrame) -> tuple[Any, Normalize]:
    """Blue is closed throughout, and light enough to draw on."""
    blues = colormaps["Blues"](np.linspace(0.02, 0.8, 64))
    if metric == "barrier":
        reach = max(2.0, abs(table["barrier"][np.isfinite(table["barrier"])].to_numpy()).max(initial=0))
        return style.colour_map(["#E8CF9A", "white", blues[-1]]), SymLogNorm(1, vmin=-reach, vmax=reach)
    if metric not in METRICS:
        return style.colour_map(list(blues)), Normalize(table[metric].min(), table[metric].max())
    least = 0.5 if metric == "accuracy" and not (table["accuracy"] < 0.45).any() else 0
    return style.colour_map(list(blues[::-1] if metric == "tunnel_rate" else blues)), Normalize(least, 1)


def _draw_contour(ax: Axes, x: Floats, y: Floats, part: pd.DataFrame, rate: str, is_ordered: bool) -> None:
    """The band is where a rate's interval holds 50%. All are interpolated in log odds, as crossovers are."""
    fine, rows = np.linspace(*ax.get_xlim(), _FINE), np.unique(y)
    is_finite = part["alpha"].between(0, np.inf, inclusive="neither").to_numpy()
    least = 0.5 / (part["networks"].to_numpy() + 1)

    def along_rows(column: str) -> Floats:
        share = np.clip(part[column].to_numpy(), least, 1 - least)
        odds, chosen = np.log(share / (1 - share)), [(y == row) & is_finite for row in rows]
        return np.array(
            [np.interp(fine, x[k], odds[k], np.nan, np.nan) if k.any() else fine * np.nan for k in chosen]
        )

    fields = np.array([along_rows(rate + end) for end in ("", "_low", "_high")])
    for group in [np.arange(len(rows))] if is_ordered else np.arange(len(rows))[:, None]:
        heights = np.linspace(rows[group[0]] - 0.5, rows[group[-1]] + 0.5, 12 * len(group) + 1)
        middle, low, high = (_between_rows(heights, rows[group], field[group]) for field in fields)
        doubt = np.minimum(high, -low)
        if (doubt > 0).any():
            ax.contourf(fine, heights, doubt, [0, np.inf], colors=_BAND["color"], alpha=_BAND["alpha"])
        if (middle > 0).any() and (middle < 0).any():
            ax.contour(fine, heights, middle, [0], colors="black", linewidths=1, zorder=5)


def _between_rows(heights: Floats, rows: Sequence[float] | Floats, field: Floats) -> Floats:
    return np.array([np.interp(heights, rows, column) for column in field.T]).T
