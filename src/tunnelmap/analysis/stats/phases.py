"""The numbers of a phase diagram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.estimates import rates, values_of
from tunnelmap.analysis.stats.frames import axes_of, curve_axes_of, grouped, has_alpha_axis, require
from tunnelmap.checks import InputError, shown
from tunnelmap.proofs.theorems.certificate import CONDITIONS
from tunnelmap.store.tables import OUTCOMES

METRICS = ("expressivity", "tunnel_rate", "barrier", "accuracy")
MAX_PANELS = 24
# A sweep and a report draw the first so many measures.
MAX_MEASURES = 8


class Phases(NamedTuple):
    """`table` has a row a cell. α runs along, `y` up, and each combination of the `facets` has a panel."""

    table: pd.DataFrame
    y: str | None
    facets: list[str]

    @property
    def panels(self) -> list[tuple[tuple[object, ...], pd.DataFrame]]:
        return list(self.table.groupby(self.facets)) if self.facets else [((), self.table)]


def phases(networks: pd.DataFrame, y: str | None = None, measures: Sequence[str] = ()) -> Phases:
    """By default `y` is the depth, or else the longest axis. The table has the means of `measures` too."""
    require(networks, "alpha", "test_accuracy", "barrier_low", "barrier_high", "method", *CONDITIONS)
    if not has_alpha_axis(networks):
        raise InputError("a phase diagram needs at least two values of alpha between 0 and inf")
    axes, free = axes_of(networks), curve_axes_of(networks)
    others = [name for name in axes if name != "alpha" and (name in free or name == y)]
    if y is None:
        y = min(others, key=lambda name: (name != "depth", -networks[name].nunique()), default=None)
    elif y not in others:
        raise InputError(
            f"y must be a setting that varies ({', '.join(others) or 'only alpha does'}), got {shown(y)}"
        )
    facets = [name for name in others if name != y]
    by = [*facets, *filter(None, [y]), "alpha"]
    table, groups = grouped(networks, by)
    table["networks"] = np.bincount(groups)
    for name in (*OUTCOMES, "sampled"):
        table[name] = np.bincount(
            groups, networks["method" if name == "sampled" else "outcome"] == name
        ).astype(int)
    for metric in ("expressivity", "tunnel_rate"):
        table = table.join(rates(networks, metric, by).drop(columns=[*by, "networks"]))
    for metric in ("accuracy", "certified", *measures):
        table[metric] = values_of(networks, metric).groupby(groups).mean()
    table["barrier"] = ((networks["barrier_low"] + networks["barrier_high"]) / 2).groupby(groups).median()
    return Phases(table, y, facets)


def contoured(metric: str) -> str:
    """The rate whose 50% contour goes over a diagram of this metric."""
    return "tunnel_rate" if metric == "tunnel_rate" else "expressivity"
