"""Draws how the lower crossover moves with depth, and the curves under both rescalings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.estimates import rates
from tunnelmap.analysis.stats.frames import on_log_axis
from tunnelmap.analysis.stats.transitions import RESCALINGS, crossovers, scaling
from tunnelmap.store.tables import words_of

_RESCALED = {"sqrt": "α √L", "linear": "α L"}


def draw_scaling(axes: Sequence[Axes], networks: pd.DataFrame, title: str) -> str:
    """For networks that differ in α and depth alone: the fit, and in two more axes the curves.

    Returns a caption's sentences on the result.
    """
    fit, curves = scaling(networks).iloc[0], rates(on_log_axis(networks), by=["depth", "alpha"])
    _draw_fit(axes[0], crossovers(networks), fit)
    note = labels.sampled(networks["method"].eq("sampled").sum() if "method" in networks else 0)
    axes[0].set_title(f"{style.literal(title)}{note}".strip(), fontsize="medium")
    depths = curves.groupby("depth")
    for ax, (name, power) in zip(axes[1:], RESCALINGS.items(), strict=False):
        for (depth, curve), colour in zip(
            depths, colormaps["viridis"](np.linspace(0, 0.9, len(depths))), strict=True
        ):
            x = curve["alpha"] * curve["depth"] ** power
            ax.fill_between(
                x, curve["expressivity_low"], curve["expressivity_high"], color=colour, alpha=0.2, lw=0
            )
            ax.plot(x, curve["expressivity"], color=colour, linewidth=1.2, label=f"L = {depth}")
        style.tidy(
            ax,
            xscale="log",
            xlabel=_RESCALED[name],
            ylabel=words_of(networks)("closing rate"),
            ylim=(-0.03, 1.03),
        )
    for ax in axes[1:2]:
        ax.legend(frameon=False, fontsize="small")
    start = f"{f'At {title}, each' if title else 'Each'} cell has {labels.sample_size(curves)}"
    if pd.isna(fit["exponent"]):
        return f"{start}, and under two depths have a lower crossover."
    return (
        f"{start}, and the fitted exponent is {_interval(fit, 'exponent')}. The rising parts of the curves "
        f"spread by {_interval(fit, 'spread_sqrt')} decades against α√L, and by "
        f"{_interval(fit, 'spread_linear')} against αL."
    )


def scaling_caption(networks: pd.DataFrame, results: Sequence[str], has_curves: bool = True) -> str:
    curves = words_of(networks)(", and the closing rate against α√L and αL") * has_curves
    return (
        f"The lower crossover in α against the depth L{curves}. Bars, bands and brackets hold 95% intervals. "
        f"{labels.described(networks)} {' '.join(results)}"
    )


def _draw_fit(ax: Axes, found: pd.DataFrame, fit: "pd.Series[float]") -> None:
    used = found[found["depth"].astype(str).isin(str(fit["depths"]).split())]
    style.tidy(ax, xscale="log", yscale="log", xlabel="depth L", ylabel="lower crossover in α")
    ax.set_xticks(found["depth"], found["depth"].astype(str))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(NullLocator())
    ax.vlines(used["depth"], used["lower_low"], used["lower_high"], color=style.BLUE)
    ax.plot(used["depth"], used["lower"], "o", color=style.BLUE, markersize=3, label="with 95% interval")
    if pd.isna(fit["exponent"]):
        ax.text(0.5, 0.5, "under two depths have\na lower crossover", ha="center", transform=ax.transAxes)
        return
    x, y = np.log(used["depth"]), np.log(used["lower"])
    lines = [
        (fit["exponent"], "-", f"fit, exponent {fit['exponent']:.2f}"),
        (0.5, ":", "1/√L"),
        (1.0, "--", "1/L"),
    ]
    for power, dashes, name in lines:
        ax.plot(
            used["depth"],
            np.exp(y.mean() - power * (x - x.mean())),
            dashes,
            color="black",
            lw=0.8,
            label=name,
        )
    ax.legend(frameon=False, fontsize="small")


def _interval(fit: "pd.Series[float]", name: str) -> str:
    return f"{fit[name]:.2f} [{fit[f'{name}_low']:.2f}, {fit[f'{name}_high']:.2f}]"
