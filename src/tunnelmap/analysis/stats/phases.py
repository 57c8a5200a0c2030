"""The numbers of a phase diagram."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.analysis.stats.estimates import rates, values_of
from tunnelmap.analysis.stats.frames import axes_of, curve_axes_of, free_axes_of, require
from tunnelmap.errors import InputError, shown
from tunnelmap.proofs.certificates.certificate import CONDITIONS
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.tables import OUTCOMES, grouped, words_of

METRICS = ("expressivity", "tunnel_rate", "barrier", "accuracy")
MAX_PANELS = 24
# A sweep and a report draw the first so many measures.
MAX_MEASURES = 8


class Phases(NamedTuple):
    """`table` has a row a cell. `x` runs along, `y` up, and each combination of the `facets` has a panel."""

    table: pd.DataFrame
    x: str
    y: str | None
    facets: list[str]
    words: Words

    @property
    def panels(self) -> list[tuple[tuple[object, ...], pd.DataFrame]]:
        return list(self.table.groupby(self.facets, dropna=False)) if self.facets else [((), self.table)]


def phases(
    networks: pd.DataFrame, y: str | None = None, measures: Sequence[str] = (), x: str = "alpha"
) -> Phases:
    """By default `y` is the depth, or else the longest axis. The table has the means of `measures` too."""
    require(networks, "alpha", "test_accuracy", "barrier_low", "barrier_high", "method", *CONDITIONS)
    if x == "alpha" and networks["alpha"].nunique() < 2:
        raise InputError("a phase diagram needs at least two values of alpha")
    axes = axes_of(networks)
    y, facets = layout(networks.drop_duplicates(axes or "outcome"), x, y)
    by = [*facets, *filter(None, [y]), x]
    table, groups = _counts(networks, by)
    for metric in ("expressivity", "tunnel_rate"):
        table = table.join(rates(networks, metric, by).drop(columns=[*by, "networks"]))
    for metric in ("accuracy", "certified", *measures):
        table[metric] = values_of(networks, metric).groupby(groups).mean()
    for metric in measures:
        table[f"{metric}_networks"] = values_of(networks, metric).groupby(groups).count()
    table["barrier"] = median_barriers(networks, groups)
    return Phases(table, x, y, facets, words_of(networks))


def estimates(networks: pd.DataFrame, metric: "str | pd.Series[Any]", by: list[str]) -> pd.DataFrame:
    """For each cell, the counts of its outcomes, and the metric with its interval and how many it is of."""
    table, groups = _counts(networks, by)
    if isinstance(metric, str) and metric == "barrier":
        counts = networks["barrier_low"].groupby(groups).count()
        return table.assign(barrier=median_barriers(networks, groups), barrier_networks=counts)
    name = metric if isinstance(metric, str) else "mean"
    return table.join(
        rates(networks, metric, by).drop(columns=by).rename(columns={"networks": f"{name}_networks"})
    )


def _counts(networks: pd.DataFrame, by: list[str]) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    require(networks, "method")
    table, groups = grouped(networks, by)
    flags = {name: networks["outcome"] == name for name in OUTCOMES} | {
        SAMPLED: networks["method"] == SAMPLED
    }
    counts = {name: np.bincount(groups, each).astype(int) for name, each in flags.items()}
    return table.assign(networks=np.bincount(groups), **counts), groups


def median_barriers(networks: pd.DataFrame, groups: NDArray[np.int64]) -> "pd.Series[float]":
    return ((networks["barrier_low"] + networks["barrier_high"]) / 2).groupby(groups).median()


def layout(cells: pd.DataFrame, x: str, y: str | None) -> tuple[str | None, list[str]]:
    """`y`, and the settings that tell apart the cells that share x and y. `cells` has one network of each."""
    axes = axes_of(cells)
    for side, name, other in (("x", x, None), ("y", y, x)):
        if name is not None and (name == other or name not in changing(cells)):
            choices = ", ".join(each for each in axes if each != other) or f"only {x} does" * (side == "y")
            raise InputError(
                f"{side} must be a setting that varies ({choices or 'none does'}), got {shown(name)}"
            )
    free = curve_axes_of(cells) if "alpha" in (x, y) else free_axes_of(cells)
    others = [name for name in axes if name in free and name not in (x, y)]
    # Two of ε, δ and α give the third. Along one weight, it is the other that a panel holds fixed.
    if "alpha" in others and len({x, y} & {"eps", "delta"}) == 1:
        other = "eps" if "delta" in (x, y) else "delta"
        others = list(dict.fromkeys(other if name == "alpha" else name for name in others))
    for name in (name for name in ("alpha", "delta", "eps") if name in others):
        rest = [each for each in others if each != name]
        if {x, y} & {"eps", "delta"} and not cells.duplicated([*rest, x, *filter(None, [y])]).any():
            others = rest
    # No two cells are ever pooled.
    for name in axes:
        kept = [*others, x, *filter(None, [y])]
        others += [name] * int(cells.duplicated([*kept, name]).sum() < cells.duplicated(kept).sum())
    y = y or min(others, key=lambda name: (name != "depth", -cells[name].nunique(dropna=False)), default=None)
    return y, [name for name in others if name != y]


def changing(cells: pd.DataFrame) -> list[str]:
    return [name for name in setting_columns(cells) if cells[name].nunique(dropna=False) > 1]


def contoured(metric: str) -> str:
    """The rate whose 50% contour goes over a diagram of this metric."""
    return "tunnel_rate" if metric == "tunnel_rate" else "expressivity"
