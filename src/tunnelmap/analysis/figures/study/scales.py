"""Where the values of a setting lie along the side of a phase diagram, and which colour a metric has."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import Colormap, Normalize, SymLogNorm

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.estimates import SHARES
from tunnelmap.analysis.stats.phases import METRICS
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.store.keys import EPOCH

_MOST_TICKS = 12

# The values at the ends of the colours, where the user has chosen them.
Limits = tuple[float | None, float | None]


class Scale(NamedTuple):
    """`places` has each value's coordinate. There is something between the values that are `ordered`."""

    places: dict[Any, float]
    ticks: dict[float, str]
    ordered: list[Any]

    def of(self, values: "pd.Series[Any]") -> Floats:
        return np.asarray(values.map(self.places), np.float64)

    def mark(self, axis: Axis, name: str) -> Floats:
        """Labels the axis, and returns its ends."""
        axis.set_ticks(list(self.ticks), list(self.ticks.values()))
        axis.set_label_text(labels.title(name))
        return edges(np.array(list(self.places.values())))[[0, -1]]


def along(column: "pd.Series[Any]") -> Scale:
    """In log10 for α and for what spans a decade, with 0 and ∞ one step beyond the ends. Else in steps."""
    values = np.unique(column) if column.dtype.kind in "if" and not column.hasnans else np.array([])
    inner = values[(values > 0) & (values < np.inf)]
    if column.name == EPOCH:
        return in_steps(column)
    if len(inner) < 2 or values[0] < 0 or (column.name != "alpha" and inner[-1] < 10 * inner[0]):
        return in_steps(column)
    logs = np.log10(inner)
    step = np.diff(logs).max()
    with np.errstate(divide="ignore"):
        places = dict(zip(values, np.clip(np.log10(values), logs[0] - step, logs[-1] + step), strict=True))
    decades = np.arange(np.ceil(logs[0]), logs[-1] + 1e-9)
    is_few = len(decades) < 2 or (column.name != "alpha" and len(logs) < 8)
    shown = logs[:: len(logs) // 7 + 1] if is_few else decades[:: len(decades) // 7 + 1]
    ticks = {x: 10**x for x in shown} | {places[end]: end for end in (0, np.inf) if end in places}
    return Scale(places, {x: labels.drawn(float(f"{y:.3g}")) for x, y in ticks.items()}, list(inner))


def in_steps(column: "pd.Series[Any]") -> Scale:
    """Nothing lies between two names, between whole numbers in a row, or where some cells lack a value."""
    values, kind = labels.in_order(column), "O" if column.hasnans else column.dtype.kind
    is_ordered = kind == "f" or (kind == "i" and bool((np.diff(values) > 1).any()))
    ticks = {
        float(x): labels.drawn(values[x]) for x in range(len(values))[:: -(len(values) // _MOST_TICKS + 1)]
    }
    places = {value: float(row) for row, value in enumerate(values)}
    ordered = [x for x in values if is_ordered and x < np.inf and (x > 0 or column.name != "alpha")]
    return Scale(places, dict(sorted(ticks.items())), ordered)


def edges(centres: Floats) -> Floats:
    if len(centres) == 1:
        return np.array([centres[0] - 0.5, centres[0] + 0.5], np.float64)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.array([2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]], np.float64)


def colours(
    metric: str, values: "pd.Series[float]", limits: Limits = (None, None)
) -> tuple[Colormap, Normalize]:
    """Darker is more. Blue stands for closed and orange for tunnels, and both are light enough to draw on."""
    shades, norm = _usual_colours(metric, values)
    low, high = (
        own if given is None else given for own, given in zip((norm.vmin, norm.vmax), limits, strict=True)
    )
    if limits != (None, None) and not low < high:  # type: ignore[operator]
        raise InputError(f"vmin must be below vmax, got {low:g} and {high:g}")
    norm.vmin, norm.vmax = low, high
    return shades, norm


def _usual_colours(metric: str, values: "pd.Series[float]") -> tuple[Colormap, Normalize]:
    shades = colormaps["Oranges" if metric == "tunnel_rate" else "Blues"](np.linspace(0.02, 0.7, 64))
    finite = values[np.isfinite(values)].to_numpy()
    if metric == "barrier":
        reach = max(2.0, abs(finite).max(initial=0))
        return style.colour_map(["#F0A060", "white", shades[-1]]), SymLogNorm(1, vmin=-reach, vmax=reach)
    if metric not in (*METRICS, *SHARES) and len(finite):
        return style.colour_map(list(shades)), Normalize(finite.min(), finite.max())
    least = 0.5 if metric == "accuracy" and not (finite < 0.45).any() else 0
    return style.colour_map(list(shades)), Normalize(least, 1)
