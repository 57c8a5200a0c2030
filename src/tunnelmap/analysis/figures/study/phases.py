"""Draws phase diagrams."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels, scales
from tunnelmap.analysis.stats.phases import MAX_PANELS, Phases, contoured
from tunnelmap.arrays import Flags, Floats

_FINE = 240
_BAND: Any = {"color": "black", "alpha": 0.3}
_KEYED_SHARES = (0.25, 1)
# A grid with so many ordered values on both sides is drawn as a smooth map.
_DENSE = 7


def phase_size(diagram: Phases, panels: int, columns: int) -> tuple[float, float]:
    rows = diagram.table[diagram.y].nunique(dropna=False) if diagram.y else 1
    return style.COLUMN * columns, 1.1 + (0.6 + 0.24 * min(rows, 8)) * -(-panels // columns)


def draw_phases(
    figure: Figure,
    diagram: Phases,
    metric: str,
    chosen: slice,
    columns: int,
    limits: scales.Limits = (None, None),
) -> None:
    """The `chosen` panels. Colours and axes are those of the whole diagram."""
    panels = diagram.panels[chosen]
    axes = figure.subplots(-(-len(panels) // columns), columns, squeeze=False).ravel()
    for ax in axes[len(panels) :]:
        ax.remove()
    for ax, (values, part) in zip(axes, panels, strict=False):
        mesh = draw_panel(ax, diagram, part, metric, limits)
        title = labels.settings(diagram.facets, values) + labels.sampled(part["sampled"].sum())
        ax.set_title(title.strip(), fontsize="medium")
    colour_bar(list(axes[: len(panels)]), mesh, diagram, metric, shrink=1 / columns)
    if (entries := key(diagram, metric, chosen))["handles"]:
        figure.legend(loc="outside lower center", ncols=2 * columns, **entries)


def colour_bar(axes: list[Axes], mesh: Any, diagram: Phases, metric: str, shrink: float = 1) -> None:
    # A title keeps the bar off its panel. The pad is a share of the panels' height.
    pad = 0.05 if diagram.facets or diagram.y else 0.3
    values = diagram.table[metric].replace([-np.inf, np.inf], np.nan)
    ends = ["neither", "min", "max", "both"][
        int(values.min() < mesh.norm.vmin) + 2 * int(values.max() > mesh.norm.vmax)
    ]
    bar = axes[0].figure.colorbar(
        mesh, ax=axes, location="top", aspect=30, shrink=shrink, pad=pad, extend=ends
    )
    if metric == "barrier":
        ticks = [x for x in (-100, -10, -3, -1, 0, 1, 3, 10, 100) if mesh.norm.vmin <= x <= mesh.norm.vmax]
        bar.set_ticks(ticks, labels=list(map(str, ticks)))
    bar.set_label(style.literal(labels.quantity(metric, diagram.words)))


def key(diagram: Phases, metric: str, chosen: slice = slice(None)) -> dict[str, Any]:
    """The arguments of a legend, which lists what the `chosen` panels draw and no more."""
    has_line, has_band, has_dots = _marks(diagram, metric, chosen)
    rate, keys = labels.quantity(contoured(metric), diagram.words), dict[str, Any]()
    if has_line:
        keys[f"{rate} 50%"] = Line2D([], [], color="black", linewidth=1)
    if has_band:
        keys["its 95% band" if has_line else f"{rate} may be 50%"] = Patch(linewidth=0, **_BAND)
    for share in _KEYED_SHARES * has_dots:
        size = np.sqrt(share * _dot_area(diagram))
        dot = Line2D([], [], ls="", marker="o", ms=size, mfc="white", mec="black", mew=0.4)
        keys[f"{share:.0%} certified"] = dot
    return {"handles": list(keys.values()), "labels": list(keys), "frameon": False, "fontsize": "small"}


def _marks(diagram: Phases, metric: str, chosen: slice) -> tuple[bool, bool, bool]:
    """Whether these panels have a 50% line, its band, and dots."""
    parts = [part for _, part in diagram.panels[chosen]]
    contours = [each for part in parts for each in _contours(diagram, part, contoured(metric))]
    has_dots = any(part["certified"].any() for part in parts)
    return any(x.has_line for x in contours), any(x.has_band for x in contours), has_dots


def phase_caption(diagram: Phases, metric: str, settings: pd.DataFrame) -> str:
    has_line, has_band, has_dots = _marks(diagram, metric, slice(MAX_PANELS))
    rate = labels.quantity(contoured(metric), diagram.words)
    table, sides = diagram.table, " and ".join(map(labels.words, filter(None, [diagram.x, diagram.y])))
    panels = f", with a panel for each value of {' and '.join(map(labels.words, diagram.facets))}"
    sentences = [
        f"The {labels.quantity(metric, diagram.words)} against {sides}{panels * bool(diagram.facets)}.",
        labels.described(settings),
        f"Each cell has {labels.sample_size(table)}.",
        "The colours are interpolated between the cells." * _is_dense(diagram),
        labels.counted(table, metric),
        f"The line marks a {rate} of 50%." * has_line,
        f"The band marks where the {rate}'s 95% interval holds 50%." * has_band,
        diagram.words(
            "A dot's area is the share of a cell's networks that are certified to have no critical point."
        )
        * has_dots,
        "Grey cells have no value." * bool(table[metric].isna().any()),
        "Nothing was trained in the grey gaps." * (not _is_whole(diagram)),
        labels.other_outcomes(table),
    ]
    return " ".join(filter(None, sentences))


def draw_panel(
    ax: Axes, diagram: Phases, part: pd.DataFrame, metric: str, limits: scales.Limits = (None, None)
) -> Any:
    """Returns what a colour bar needs."""
    (across, up), (x, y) = sides_of(diagram), _places(diagram, part)
    ax.set(xlim=across.mark(ax.xaxis, diagram.x), ylim=up.mark(ax.yaxis, diagram.y or ""), facecolor="#DDD")
    colours, norm = scales.colours(metric, diagram.table[metric], limits)
    mesh = PolyCollection(
        _cells(x, y, across), array=part[metric], cmap=colours, norm=norm, edgecolors="face", lw=0.2
    )
    ax.add_collection(mesh, autolim=False)
    ax.scatter(x, y, _dot_area(diagram) * part["certified"], "white", edgecolors="black", lw=0.4, zorder=4)
    for each in _contours(diagram, part, contoured(metric)):
        if each.has_band:
            ax.contourf(
                each.x, each.y, each.doubt, [0, np.inf], colors="black", alpha=_BAND["alpha"], zorder=2
            )
        if each.has_line:
            ax.contour(each.x, each.y, each.odds, [0], colors="black", linewidths=1, zorder=5)
    if _is_dense(diagram) and part[metric].notna().all():
        chosen = _stretches(diagram, part)[0]
        left, *_, right = scales.edges(np.unique(x[chosen]))
        fine, heights = np.linspace(left, right, _FINE), _heights(y[chosen])
        field = _between(x[chosen], y[chosen], part[metric].to_numpy(float)[chosen], fine, heights)
        extent = fine[0], fine[-1], heights[0], heights[-1]
        ax.imshow(field, colours, norm, aspect="auto", origin="lower", extent=extent, zorder=1.5)
    return mesh


def _places(diagram: Phases, part: pd.DataFrame) -> tuple[Floats, Floats]:
    across, up = sides_of(diagram)
    return across.of(part[diagram.x]), up.of(part[diagram.y]) if diagram.y else np.zeros(len(part))


def _stretches(diagram: Phases, part: pd.DataFrame) -> list[Flags]:
    """The groups of cells that have values between them: the ordered rows together, then each other row."""
    (across, up), (_, y) = sides_of(diagram), _places(diagram, part)
    inside = part[diagram.x].isin(across.ordered).to_numpy()
    joined = inside & part[diagram.y].isin(up.ordered).to_numpy() if diagram.y else inside & False
    return [joined, *(inside & ~joined & (y == row) for row in np.unique(y))]


def sides_of(diagram: Phases) -> tuple[scales.Scale, scales.Scale]:
    up = scales.in_steps(diagram.table[diagram.y]) if diagram.y else scales.Scale({0: 0.0}, {}, [])
    return scales.along(diagram.table[diagram.x]), up


def _is_dense(diagram: Phases) -> bool:
    """A smooth map would hide that a cell is missing."""
    across, up = sides_of(diagram)
    return _is_whole(diagram) and min(len(across.ordered), len(up.ordered)) >= _DENSE


def _is_whole(diagram: Phases) -> bool:
    across, up = sides_of(diagram)
    return all(len(part) == len(across.places) * len(up.places) for _, part in diagram.panels)


def _dot_area(diagram: Phases) -> float:
    return float(min(20, 4000 / max(len(each.places) for each in sides_of(diagram)) ** 2))


def _cells(x: Floats, y: Floats, across: scales.Scale) -> Any:
    """No cell reaches over the place of one that was not trained."""
    centres = np.array(list(across.places.values()))
    ends, place = scales.edges(centres), np.searchsorted(centres, x)
    left, right = ends[place], ends[place + 1]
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


class _Contour(NamedTuple):
    """On a fine grid, the rate's log `odds`, and a `doubt` that is positive where its interval holds 50%."""

    x: Floats
    y: Floats
    odds: Floats
    doubt: Floats

    @property
    def has_line(self) -> bool:
        """A contour runs only through squares whose corners all have values."""
        corners = np.stack([self.odds[1:, 1:], self.odds[1:, :-1], self.odds[:-1, 1:], self.odds[:-1, :-1]])
        return bool(((corners.min(axis=0) < 0) & (corners.max(axis=0) > 0)).any())

    @property
    def has_band(self) -> bool:
        return bool((np.minimum(self.doubt[1:, 1:], self.doubt[:-1, :-1]) > 0).any())


def _contours(diagram: Phases, part: pd.DataFrame, rate: str) -> Iterator[_Contour]:
    """All are interpolated in log odds, as crossovers are."""
    x, y = _places(diagram, part)
    least = 0.5 / (part["networks"].to_numpy() + 1)
    shares = [np.clip(part[rate + end].to_numpy(), least, 1 - least) for end in ("", "_low", "_high")]
    for chosen in (each for each in _stretches(diagram, part) if len(np.unique(x[each])) > 1):
        fine, heights = np.linspace(x[chosen].min(), x[chosen].max(), _FINE), _heights(y[chosen])
        odds, low, high = (
            _between(x[chosen], y[chosen], np.log(p / (1 - p))[chosen], fine, heights, np.nan) for p in shares
        )
        yield _Contour(fine, heights, odds, np.minimum(high, -low))
