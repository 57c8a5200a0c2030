"""Where a closed region is impossible under a weight bound, where possible, and how often it is found."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

import tunnelmap as tm
from analysis.reproduce import possible
from analysis.reproduce.results import Tables, networks
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels, scales

_MATCHED, _UNIT_EPS, _UNIT_DELTA = "ε = 1, matched factors", "ε = 1", "δ = 1"
_SHADES = {"impossible": "#BDBDBD", "not ruled out": "#E9DFF0", "possible": "#FBE3B8"}
_KEYS = {
    "impossible": "impossible: αB < 1",
    "not ruled out": "not ruled out, and none closed",
    "possible": "possible, but none closed",
}


def cells() -> pd.DataFrame:
    """Each with its `panel`, and with the `region` that theory and the stored networks give it."""
    usual = networks("bound")
    panels = {
        _MATCHED: [networks("bound-matched")],
        _UNIT_EPS: [usual.query("alpha <= 1"), networks("bound-eps")],
        _UNIT_DELTA: [usual.query("alpha > 1")],
    }
    by = ["alpha", "eps", "delta", "weight_bound"]
    table = pd.concat(
        tm.rates(rows, by=by).assign(panel=name) for name, each in panels.items() for rows in each
    )
    table = table.merge(possible.least_bounds(), how="left")
    holds = [table["alpha"] * table["weight_bound"] < 1, table["weight_bound"] >= table["least_bound"]]
    return table.assign(region=np.select(holds, ["impossible", "possible"], "not ruled out"))


def tables() -> Tables:
    table = cells()
    yield "bound", table
    side = np.select([table["alpha"] < 1, table["alpha"] > 1], ["α < 1", "α > 1"], "α = 1")
    counted = table.assign(
        side=side, cells=1, some=table["expressivity"] > 0, most=table["expressivity"] >= 0.5
    )
    yield (
        "bound-regions",
        counted.groupby(["side", "panel", "region"], as_index=False)[["cells", "some", "most"]].sum(),
    )


def figure() -> Figure:
    table, drawn = cells(), style.new_figure(2 * style.COLUMN + 0.6, 3.9)
    panels = list(table.groupby("panel", sort=False))
    axes = drawn.subplots(1, 3, sharey=True, width_ratios=[part["alpha"].nunique() for _, part in panels])
    shades, norm = scales.colours("expressivity", table["expressivity"])
    colours = ScalarMappable(norm, shades)
    for ax, (title, part) in zip(axes, panels, strict=True):
        _draw(ax, part, colours)
        ax.set_title(str(title), fontsize="medium")
        ax.label_outer()
    drawn.colorbar(colours, ax=list(axes), label="closing rate, where some closed", aspect=30)
    keys: dict[str, Patch | Line2D] = {_KEYS[name]: Patch(color=shade) for name, shade in _SHADES.items()}
    keys["half or more closed"] = Line2D([], [], color="black", marker=".", ms=3, ls="")
    drawn.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False, columnspacing=1.2)
    return style.captioned(
        drawn,
        "The closing rate against the channel ratio α and the bound B on the spectral norm of each block's "
        f"weights, at depth 10 without batch norm, with {table['networks'].min()} networks in each cell. "
        "Where αB < 1, a closed region is provably impossible. A cell in which none closed is called "
        "possible if a stored network with its ε, δ and bound is proved closed, and stays 99% accurate in "
        "float32 when its weights are disturbed. At α < 1, the first two panels hold the same functions and "
        "differ in training alone. At α > 1, the last two hold different functions.",
    )


def _draw(ax: Axes, part: pd.DataFrame, colours: ScalarMappable) -> None:
    """Both settings have four values to a decade, and B = ∞ lies one step above the rest."""
    finite = np.log10(part["weight_bound"][part["weight_bound"] < np.inf])
    top = finite.max() + 0.25
    x, y = np.log10(part["alpha"]), np.log10(part["weight_bound"]).clip(upper=top)
    faces = [
        colours.to_rgba(rate) if rate else _SHADES[region]
        for rate, region in zip(part["expressivity"], part["region"], strict=True)
    ]
    squares = [Rectangle((a - 0.125, b - 0.125), 0.25, 0.25) for a, b in zip(x, y, strict=True)]
    ax.add_collection(PatchCollection(squares, facecolors=faces, edgecolors="white", linewidths=0.2))
    is_most = part["expressivity"] >= 0.5
    ax.plot(x[is_most], y[is_most], ".", color="black", ms=2)
    decades = np.arange(-2.0, 3)
    ax.set_xticks(decades, list(map(labels.plain, 10**decades)))
    ax.set_yticks([*decades, top], [*map(labels.plain, 10**decades), "∞"])
    ax.set(xlim=(x.min() - 0.125, x.max() + 0.125), ylim=(y.min() - 0.125, top + 0.125))
    ax.set(xlabel=labels.title("alpha"), ylabel=labels.title("weight_bound"))
