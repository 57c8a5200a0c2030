"""The main diagram: where a closed region is impossible, where it is possible, and where it is found."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from analysis.reproduce.results import networks
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels, scales
from tunnelmap.analysis.figures.study.phases import draw_panel
from tunnelmap.analysis.stats.phases import phases

_PANELS = {"bound": "as usual: the larger of ε and δ is 1", "bound-matched": "at ε = 1, with matched factors"}
_IMPOSSIBLE = {"facecolor": "#D9D9D9", "edgecolor": "#999999", "hatch": "////", "linewidth": 0}
_NOT_FOUND = "#FBE3B8"


def main_diagram() -> Figure:
    figure, studies = style.new_figure(2 * style.COLUMN + 0.6, 4), {name: networks(name) for name in _PANELS}
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (name, title) in zip(axes, _PANELS.items(), strict=True):
        mesh = _draw(ax, studies[name])
        ax.set_title(title, fontsize="medium")
        ax.label_outer()
    figure.colorbar(mesh, ax=list(axes), label="closing rate, where one is found", aspect=30)
    keys = {
        "impossible: αB < 1": Patch(**_IMPOSSIBLE),  # type: ignore[arg-type]
        "possible, but not found": Patch(color=_NOT_FOUND),
        "found by training": Patch(color=mesh.to_rgba(np.array(0.6))),  # type: ignore[arg-type]
        "closing rate 50%": Line2D([], [], color="black", linewidth=1),
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return style.captioned(
        figure,
        "Where a narrow ResNet can close the region, and where training finds one that does, against the "
        "channel ratio α and the bound B on the spectral norm of each block's weights. Below the diagonal a "
        "closed region is provably impossible, and above it one can be built. In the sand-coloured cells "
        f"none of {studies['bound']['seed'].nunique()} trained networks closes. Elsewhere the colour is the "
        "closing rate, interpolated between the cells, with its 50% contour and that contour's 95% band. "
        f"{labels.described(studies['bound'])}",
    )


def _draw(ax: Axes, study: pd.DataFrame) -> ScalarMappable:
    diagram = phases(study, "weight_bound")
    table = diagram.table.assign(certified=0.0)
    mesh: ScalarMappable = draw_panel(ax, diagram, table, "expressivity")
    closed = table.pivot(index="weight_bound", columns="alpha", values="closed")
    x, rows = scales.edges(np.log10(closed.columns.to_numpy(float))), np.arange(len(closed))
    sand = style.colour_map([_NOT_FOUND] * 2)
    # The diagonal cuts a corner off the highest impossible cells, which goes with the cell above.
    is_possible = np.outer(closed.index, closed.columns) > 1
    counts = closed.where(is_possible, closed.shift(-1))
    ax.pcolormesh(x, scales.edges(np.array(rows, float)), counts.where(counts == 0), cmap=sand, zorder=1.8)
    # The finite bounds are evenly spaced in their logarithm.
    row_of = np.polynomial.Polynomial.fit(np.log10(closed.index[:-1]), rows[:-1], 1)
    ax.fill_between(x, -0.5, np.maximum(row_of(-x), -0.5), zorder=6, **_IMPOSSIBLE)  # type: ignore[arg-type]
    ax.plot(x, row_of(-x), color="#555555", linewidth=0.8, zorder=6)
    decades = np.arange(-2.0, 3)
    ax.set_yticks([*row_of(decades), rows[-1]], [*map(labels.plain, 10**decades), "∞"])
    ax.set(xlim=x[[0, -1]], ylim=(-0.5, rows[-1] + 0.5))
    return mesh
