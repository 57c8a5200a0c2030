"""Draws how the lower crossover moves with depth, and the curves under both rescalings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from tunnelmap.analysis.figures import labels, style
from tunnelmap.analysis.stats.estimates import rates
from tunnelmap.analysis.stats.frames import on_log_axis
from tunnelmap.analysis.stats.transitions import RESCALINGS, crossovers, scaling

_RESCALED = {"sqrt": "α √L", "linear": "α L"}


def draw_scaling(axes: Sequence[Axes], networks: pd.DataFrame, title: str) -> None:
    """Into three axes, for networks that differ in α and depth alone."""
    fit, curves = scaling(networks).iloc[0], rates(on_log_axis(networks), by=["depth", "alpha"])
    _draw_fit(axes[0], crossovers(networks), fit, title)
    depths = curves.groupby("depth")
    for ax, (name, power) in zip(axes[1:], RESCALINGS.items(), strict=True):
        for (depth, curve), colour in zip(
            depths, colormaps["viridis"](np.linspace(0, 0.9, len(depths))), strict=True
        ):
            x = curve["alpha"] * curve["depth"] ** power
            ax.fill_between(
                x, curve["expressivity_low"], curve["expressivity_high"], color=colour, alpha=0.2, lw=0
            )
            ax.plot(x, curve["expressivity"], color=colour, linewidth=1.2, label=f"L = {depth}")
        style.tidy(ax, xscale="log", xlabel=_RESCALED[name], ylabel="expressivity", ylim=(-0.03, 1.03))
        if pd.notna(fit["exponent"]):
            ax.set_title(f"spread of the rise: {_interval(fit, f'spread_{name}')} decades", fontsize="medium")
    axes[1].legend(frameon=False, fontsize="small", title=labels.sample_size(curves), title_fontsize="small")


def _draw_fit(ax: Axes, found: pd.DataFrame, fit: "pd.Series[float]", title: str) -> None:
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
        ax.set_title(f"{title}\nunder two depths have a lower crossover".strip(), fontsize="medium")
        return
    x, y = np.log(used["depth"]), np.log(used["lower"])
    lines = [(fit["exponent"], "-", "fit"), (0.5, ":", "1/√L"), (1.0, "--", "1/L")]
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
    ax.set_title(f"{title}\nexponent {_interval(fit, 'exponent')}".strip(), fontsize="medium")


def _interval(fit: "pd.Series[float]", name: str) -> str:
    return f"{fit[name]:.2f} [{fit[f'{name}_low']:.2f}, {fit[f'{name}_high']:.2f}]"
