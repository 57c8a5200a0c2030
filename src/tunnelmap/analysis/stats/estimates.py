"""Rates over any group of cells, and paired differences between two settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.frames import axes_of, require
from tunnelmap.analysis.stats.pairing import FIRST, SECOND, paired
from tunnelmap.analysis.stats.resampling import resampled, summarised
from tunnelmap.arguments import choice, of_type
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.proofs.certificates.certificate import CONDITIONS
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store.shards import FIRST_EPOCHS, FIRST_TIMES, FOLDS
from tunnelmap.store.study import rows_with
from tunnelmap.store.tables import Z, grouped, is_certified, measure_columns, wilson

METRICS = ("expressivity", "tunnel_rate", "accuracy", "certified", "certified_share")
# The shares of the other outcomes. A measure of the same name goes first.
_OTHERS = {f"{name}_share": name for name in ("unfitted", "diverged", "undecided")}
# These are shares of some outcomes, so each side of a comparison has its own denominator.
_OF_SOME_OUTCOMES = ("tunnel_rate", "certified_share")
SHARES = ("certified", "certified_share", *_OTHERS)


def values_of(networks: pd.DataFrame, metric: "str | pd.Series[Any]") -> "pd.Series[float]":
    """What each network adds to the metric's mean; NaN where it does not count."""
    if isinstance(metric, str) and metric in _OTHERS and metric not in networks:
        return (networks["outcome"] == _OTHERS[metric]).astype(float)
    if isinstance(metric, str) and metric in FIRST_TIMES and metric in networks:
        return _waiting_times(networks, metric)
    if isinstance(metric, str) and metric not in METRICS:
        if metric not in (numbers := networks.select_dtypes(["number", "bool"]).columns):
            raise InputError(
                f"metric must be {', '.join(METRICS)} or a column of numbers, got {shown(metric)}"
                + suggestion(metric, [*METRICS, *map(str, numbers)])
            )
        metric = networks[metric]
    if isinstance(metric, pd.Series):
        if not metric.index.equals(networks.index) or not pd.api.types.is_numeric_dtype(metric):
            raise InputError("a metric of your own must be numbers or flags with the index of the networks")
        if np.isinf(metric.astype(float)).any():
            raise InputError("a metric of your own must not be infinite; NaN leaves a network out")
        return metric.astype(float)
    choice("metric", metric, METRICS)
    if metric == "accuracy":
        require(networks, "test_accuracy")
        return networks["test_accuracy"]
    is_tunnel, is_closed = (networks["outcome"] == name for name in ("tunnel", "closed"))
    if metric.startswith("certified"):
        require(networks, "method", *CONDITIONS)
        return is_certified(networks).astype(float).where(is_tunnel | (metric == "certified"))
    return (
        is_closed.astype(float)
        if metric == "expressivity"
        else is_tunnel.astype(float).where(is_tunnel | is_closed)
    )


def _waiting_times(networks: pd.DataFrame, name: str) -> "pd.Series[float]":
    """A network to which it never happens has waited all its epochs. An untracked one was not watched."""
    if name not in FIRST_EPOCHS:
        raise InputError(
            f"a mean of {name} would leave out the networks that never fold; count its values instead"
        )
    require(networks, "epochs", "track_every", "method")
    is_watched = (networks["track_every"] > 0) & ((networks["method"] != SAMPLED) | (name != "fold_epoch"))
    return networks[name].fillna(networks["epochs"]).where(is_watched)


def rates(
    networks: pd.DataFrame, metric: "str | pd.Series[Any]" = "expressivity", by: Sequence[str] | None = None
) -> pd.DataFrame:
    """Estimate the mean of a metric, with its 95% interval, in each cell or over groups of cells.

    Args:
        networks: A frame with one row a network, such as `study.networks` or some of its rows.
        metric: "expressivity" (the closing rate), "tunnel_rate", "accuracy", "certified" (of all networks),
            "certified_share" (of the tunnels), "unfitted_share", "diverged_share", "undecided_share", any
            column of numbers such as a measure's, or a series with your own value for each network. A
            network whose value is NaN is left out. But in a column of first epochs, such as `fold_epoch`, it
            counts with all its epochs, and the result says of how many that is so in `never`.
        by: The columns to group by, pooling over all others. By default each cell is a group.

    Returns:
        A row for each group, with the number of `networks` that count, and the estimate under the metric's
        name, or `mean` for a series, also with `_low` and `_high`. A single cell's rate has Wilson's
        interval, and any other interval resamples whole seeds.

    Raises:
        InputError: A column is unknown, a value is infinite, or the frame is empty or has a network twice.

    Example:
        >>> tm.rates(tm.load("runs/mine").networks, by="depth")["networks"].tolist()
        [4, 4]
    """
    by = _columns(networks, by, axes_of(networks))
    table, groups = grouped(networks, by)
    values, name = values_of(networks, metric), metric if isinstance(metric, str) else "mean"
    sums = resampled(groups, networks["seed"], values)
    table = table.assign(networks=sums.counts[:, 0].astype(int), **summarised(name, sums.means))
    seeds = networks["seed"].where(values.notna()).groupby(groups).nunique()
    if name in FIRST_EPOCHS:
        table["never"] = np.bincount(groups, networks[name].isna() & values.notna()).astype(int)
    if _are_flags(values) and name not in (*FIRST_EPOCHS, FOLDS):
        # Near 0 and 1 the resamples hardly vary, so the interval is never narrower than a binomial one.
        trials = table["networks"].where(table[name].between(0, 1, inclusive="neither"), seeds)
        low, high = wilson((table[name] * trials).round(), trials)
        # With one network of each seed, they are independent, and the binomial interval is the right one.
        is_pooled = table["networks"] > seeds
        table[f"{name}_low"] = np.fmin(table[f"{name}_low"].where(is_pooled), low)
        table[f"{name}_high"] = np.fmax(table[f"{name}_high"].where(is_pooled), high)
    else:
        table.loc[seeds < 2, [f"{name}_low", f"{name}_high"]] = np.nan
    return table


def _are_flags(values: "pd.Series[float]") -> bool:
    return bool(values.dropna().isin([0, 1]).all())


def compare(
    networks: pd.DataFrame,
    setting: str,
    first: object,
    second: object,
    metric: str = "expressivity",
    by: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Estimate what changing one setting does to a metric, from pairs of networks with the same seed.

    Args:
        networks: A frame with one row a network, such as `study.networks` or some of its rows.
        setting: The column whose two values are compared. With a column of text that you have added, the
            two sides may differ in any settings.
        first: The value to start from.
        second: The value to change to. Only networks count whose seed and other settings occur at both.
        metric: A name, as for `rates`. A pair in which either network lacks a value is left out, except
            from "tunnel_rate" and "certified_share", which are shares of each side's own outcomes.
        by: The columns to group by. By default each combination of the other settings is a group.

    Returns:
        A row for each group, with the number of `pairs`, the metric at the `first` and the `second` value,
        and their `difference`, second minus first, whose 95% interval is in `_low` and `_high`.

    Raises:
        InputError: A column or value is unknown, or no two networks differ in this setting alone.

    Example:
        >>> tm.compare(tm.load("runs/mine").networks, "depth", 1, 2)["pairs"].tolist()
        [4]
    """
    require(networks, setting)
    if networks[setting].nunique(dropna=False) < 2:
        only, axes = networks[setting].iloc[0], ", ".join(axes_of(networks)) or "no setting"
        raise InputError(f"{setting} does not vary: it is {only} in every network, and they differ in {axes}")
    networks = networks.reset_index(drop=True)
    sides = [rows_with(networks, setting, value) for value in (first, second)]
    if sides[0].index.equals(sides[1].index):
        raise InputError(f"compare needs two values of {setting}, got {shown(first)} twice")
    others, pairs = paired(sides, setting, [values_of(side, metric) for side in sides])
    by = _columns(networks, by, others)
    if unshared := [name for name in by if name not in pairs]:
        name = unshared[0]
        raise InputError(f"by must have columns that both networks of a pair share, and {name} differs")
    table, groups = grouped(pairs, by)
    counts = np.bincount(groups)
    if metric not in _OF_SOME_OUTCOMES:
        is_whole = pairs[[FIRST, SECOND]].notna().all(axis=1)
        pairs = pairs.assign(**{name: pairs[name].where(is_whole) for name in (FIRST, SECOND)})
        counts = np.bincount(groups, is_whole).astype(int)
    before, after = (resampled(groups, pairs["seed"], pairs[name]).means for name in (FIRST, SECOND))
    table = table.assign(pairs=counts, first=before[:, 0], second=after[:, 0])
    table = table.assign(**summarised("difference", after - before))
    changes = pairs[SECOND] - pairs[FIRST]
    seeds = pairs["seed"].where(changes.notna() | (metric in _OF_SOME_OUTCOMES)).groupby(groups).nunique()
    if not _are_flags(changes.abs()):
        table.loc[seeds < 2, ["difference_low", "difference_high"]] = np.nan
        return table
    # Few differing pairs resample too tamely. Adding one of each kind gives an interval that holds for them.
    differing = changes.abs().groupby(groups).sum()
    count = changes.groupby(groups).count().where(differing > 0, seeds) + 2
    centre = table["difference"] * (count - 2) / count
    reach = Z * np.sqrt((((differing + 2) / count - centre**2) / count).clip(lower=0))
    table["difference_low"] = np.minimum(table["difference_low"], (centre - reach).clip(lower=-1))
    table["difference_high"] = np.maximum(table["difference_high"], (centre + reach).clip(upper=1))
    return table


def _columns(networks: pd.DataFrame, by: Sequence[str] | None, default: list[str]) -> list[str]:
    of_type("by", by, Iterable | None, "a list of columns")
    columns = default if by is None else [by] if isinstance(by, str) else list(by)
    require(networks, *columns)
    return columns


def measure_means(networks: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`rates` of each of a study's measures that has finite values, and no infinite one."""
    finite = [
        x for x in measure_columns(networks) if networks[x].notna().any() and not np.isinf(networks[x]).any()
    ]
    return {name: rates(networks, name) for name in finite}
