"""Draws phase diagrams."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels, scales
from tunnelmap.analysis.stats.phases import Phases, contoured
from tunnelmap.arrays import Floats

_FINE = 240
_BAND: Any = {"color": "black", "alpha": 0.3}
_KEYED_SHARES = (0.25, 1)
# A grid with so many ordered values on both sides is drawn as a smooth map.
_DENSE = 7


def phase_size(diagram: Phases, panels: int, columns: int) -> tuple[float, float]:
    rows = diagram.table[diagram.y].nunique(dropna=False) if diagram.y else 1
    return style.COLUMN * columns, 1.1 + (0.6 + 0.24 * min(rows, 8)) * -(-panels // columns)


def draw_phases(figure: Figure, diagram: Phases, metric: str, chosen: slice, columns: int) -> None:
    """The `chosen` panels. Colours and axes are those of the whole diagram."""
    panels = diagram.panels[chosen]
    axes = figure.subplots(-(-len(panels) // columns), columns, squeeze=False).ravel()
    for ax in axes[len(panels) :]:
        ax.remove()
    for ax, (values, part) in zip(axes, panels, strict=False):
        mesh = draw_panel(ax, diagram, part, metric)
        title = labels.settings(diagram.facets, values) + labels.sampled(part["sampled"].sum())
        ax.set_title(title.strip(), fontsize="medium")
    colour_bar(list(axes[: len(panels)]), mesh, diagram, metric, shrink=1 / columns)
    figure.legend(loc="outside lower center", ncols=2 * columns, **key(diagram, metric))


def colour_bar(axes: list[Axes], mesh: Any, diagram: Phases, metric: str, shrink: float = 1) -> None:
    # A title keeps the bar off its panel. The pad is a share of the panels' height.
    pad = 0.05 if diagram.facets or diagram.y else 0.3
    bar = axes[0].figure.colorbar(mesh, ax=axes, location="top", aspect=30, shrink=shrink, pad=pad)
    if metric == "barrier":
        ticks = [x for x in (-100, -10, -3, -1, 0, 1, 3, 10, 100) if abs(x) <= mesh.norm.vmax]
        bar.set_ticks(ticks, labels=list(map(str, ticks)))
    bar.set_label(style.literal(labels.quantity(metric, diagram.words)))


def key(diagram: Phases, metric: str) -> dict[str, Any]:
    """The arguments of a legend."""
    keys = {
        f"{labels.quantity(contoured(metric), diagram.words)} 50%": Line2D(
            [], [], color="black", linewidth=1
        ),
        "its 95% band": Patch(linewidth=0, **_BAND),
    }
    for share in _KEYED_SHARES * bool(diagram.table["certified"].any()):
        size = np.sqrt(share * _dot_area(diagram))
        dot = Line2D([], [], ls="", marker="o", ms=size, mfc="white", mec="black", mew=0.4)
        keys[f"{share:.0%} certified"] = dot
    return {"handles": list(keys.values()), "labels": list(keys), "frameon": False, "fontsize": "small"}


def phase_caption(diagram: Phases, metric: str, settings: pd.DataFrame) -> str:
    table, sides = diagram.table, " and ".join(map(labels.words, filter(None, [diagram.x, diagram.y])))
    panels = f", with a panel for each value of {' and '.join(map(labels.words, diagram.facets))}"
    sentences = [
        f"The {labels.quantity(metric, diagram.words)} against {sides}{panels * bool(diagram.facets)}.",
        labels.described(settings),
        f"Each cell has {labels.sample_size(table)}.",
        "The colours are interpolated between the cells." * _is_dense(diagram),
        f"The line marks a {labels.quantity(contoured(metric), diagram.words)} of 50%, and the band "
        "marks where the rate's 95% interval holds 50%.",
        diagram.words(
            "A dot's area is the share of a cell's networks that are certified to have no critical point."
        )
        * bool(table["certified"].any()),
        "Grey cells have no value." * bool(table[metric].isna().any()),
        labels.other_outcomes(table),
    ]
    return " ".join(filter(None, sentences))


def draw_panel(ax: Axes, diagram: Phases, part: pd.DataFrame, metric: str) -> Any:
    """Returns what a colour bar needs."""
    across, up = sides_of(diagram)
    x, y = across.of(part[diagram.x]), up.of(part[diagram.y]) if diagram.y else np.zeros(len(part))
    ax.set(xlim=across.mark(ax.xaxis, diagram.x), ylim=up.mark(ax.yaxis, diagram.y or ""), facecolor="#DDD")
    colours, norm = scales.colours(metric, diagram.table[metric])
    mesh = PolyCollection(
        _cells(x, y, across), array=part[metric], cmap=colours, norm=norm, edgecolors="face", lw=0.2
    )
    ax.add_collection(mesh, autolim=False)
    ax.scatter(x, y, _dot_area(diagram) * part["certified"], "white", edgecolors="black", lw=0.4, zorder=4)
    inside = part[diagram.x].isin(across.ordered).to_numpy()
    joined = inside & part[diagram.y].isin(up.ordered).to_numpy() if diagram.y else inside & False
    groups = [joined, *(inside & ~joined & (y == row) for row in np.unique(y))]
    for chosen in (each for each in groups if len(np.unique(x[each])) > 1):
        fine, heights = np.linspace(x[chosen].min(), x[chosen].max(), _FINE), _heights(y[chosen])
        _draw_contour(ax, x[chosen], y[chosen], part[chosen], contoured(metric), fine, heights)
        if chosen is joined and _is_dense(diagram):
            left, *_, right = scales.edges(np.unique(x[chosen]))
            fine = np.linspace(left, right, _FINE)
            field = _between(x[chosen], y[chosen], part[metric].to_numpy(float)[chosen], fine, heights)
            extent = fine[0], fine[-1], heights[0], heights[-1]
            ax.imshow(field, colours, norm, aspect="auto", origin="lower", extent=extent, zorder=1.5)
    return mesh


def sides_of(diagram: Phases) -> tuple[scales.Scale, scales.Scale]:
    up = scales.in_steps(diagram.table[diagram.y]) if diagram.y else scales.Scale({0: 0.0}, {}, [])
    return scales.along(diagram.table[diagram.x]), up


def _is_dense(diagram: Phases) -> bool:
    """A smooth map would hide that a cell is missing."""
    across, up = sides_of(diagram)
    is_whole = all(len(part) == len(across.places) * len(up.places) for _, part in diagram.panels)
    return is_whole and min(len(across.ordered), len(up.ordered)) >= _DENSE


def _dot_area(diagram: Phases) -> float:
    return float(min(20, 4000 / max(len(each.places) for each in sides_of(diagram)) ** 2))


def _cells(x: Floats, y: Floats, across: scales.Scale) -> Any:
    """A refined row has values of α that the others lack, and edges of its own."""
    shared = np.array(list(across.places.values()))
    left, right = np.empty((2, len(x)))
    for row in np.unique(y):
        own = x[y == row]
        is_gapless = len(own) > 1 and np.isin(shared[[0, -1]], own).all()
        centres = own if is_gapless and across.ordered else shared
        ends, place = scales.edges(centres), np.searchsorted(centres, own)
        left[y == row], right[y == row] = ends[place], ends[place + 1]
    return np.array([[left, y - 0.5], [right, y - 0.5], [right, y + 0.5], [left, y + 0.5]]).transpose(2, 0, 1)


def _heights(y: Floats) -> Floats:
    return np.linspace(y.min() - 0.5, y.max() + 0.5, 12 * int(np.ptp(y) + 1) + 1)


def _between(
    x: Floats, y: Floats, values: Floats, fine: Floats, heights: Floats, beyond: Any = None
) -> Floats:
    """Linearly along each row, then between the rows."""
    rows = np.unique(y)
    lines = np.array([np.interp(fine, x[y == row], values[y == row], beyond, beyond) for row in rows])
    return np.array([np.interp(heights, rows, column) for column in lines.T]).T


def _draw_contour(
    ax: Axes, x: Floats, y: Floats, part: pd.DataFrame, rate: str, fine: Floats, heights: Floats
) -> None:
    """The band is where a rate's interval holds 50%. All are interpolated in log odds, as crossovers are."""
    least = 0.5 / (part["networks"].to_numpy() + 1)
    shares = (np.clip(part[rate + end].to_numpy(), least, 1 - least) for end in ("", "_low", "_high"))
    middle, low, high = (_between(x, y, np.log(p / (1 - p)), fine, heights, np.nan) for p in shares)
    if ((doubt := np.minimum(high, -low)) > 0).any():
        ax.contourf(fine, heights, doubt, [0, np.inf], colors="black", alpha=_BAND["alpha"], zorder=2)
    if (middle > 0).any() and (middle < 0).any():
        ax.contour(fine, heights, middle, [0], colors="black", linewidths=1, zorder=5)
