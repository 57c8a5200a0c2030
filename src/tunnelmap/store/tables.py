"""The tables of networks and cells, derived from the shards."""

import re
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.networks.place import SEPARATION
from tunnelmap.proofs.certificates.certificate import CERTIFIED, CONDITIONS, THEOREM_3_9, WAISTS
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.goals.goal import Goal, Words
from tunnelmap.proofs.outcome import SAMPLED, Outcome
from tunnelmap.store.keys import DIGESTS, EPOCH, UNSET, formula_columns, setting_columns, settings_frame
from tunnelmap.store.records import emptied
from tunnelmap.store.shards import FIRST_TIMES, FOLDS, NEVER, SCHEMA
from tunnelmap.tasks.sets import data_sets
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.training.settings import Cell

OUTCOMES = [outcome.value for outcome in Outcome]
RATES = ("tunnel_rate", "expressivity")
# These columns say where a network is stored, and are no result.
PLACES = ["shard", "row", "current"]
COUNTED_FROM = ["outcome", "method", *CONDITIONS, WAISTS]
Z = NormalDist().inv_cdf(0.975)
# Settings that often follow from another, and then tell nothing more.
_DEPENDENT = (
    "patches",
    "anchors",
    "content",
    "solver_steps",
    "inner_width",
    "width",
    "train_size",
    "dim",
    "file",
)
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![0-9.e+-]*$)")
_SORTED_LAST = ("content", *DIGESTS)


def with_settings(records: pd.DataFrame, cell_of: Callable[[str], Cell]) -> pd.DataFrame:
    """The records with a column for each setting in place of the key, in the order of the settings.

    The records are used up.
    """
    keys = records["cell"].cat
    settings = settings_frame([cell_of(key) for key in keys.categories] or [Cell()])
    _mark_never(records)
    ranks = np.argsort(settings.sort_values(sorted(settings.columns, key=_SORTED_LAST.__contains__)).index)
    order = np.lexsort((records["seed"], records["box"], ranks[keys.codes]))
    codes, stored = keys.codes.to_numpy()[order], emptied(records)
    columns = {name: values.array.take(codes) for name, values in settings.items()}
    for name in dict.fromkeys(["box", "seed", *(name for name in stored if name != "cell")]):
        values = stored.pop(name).take(order)
        if values.dtype == "category" and name != "shard":
            columns[name] = values.cat.categories.astype(str).array.take(
                values.cat.codes.to_numpy(), allow_fill=True
            )
        else:
            columns[name] = values.array
    return pd.DataFrame(columns, copy=False)


def _mark_never(records: pd.DataFrame) -> None:
    """Empty means never, so the first times are left out unless every tracked network has them."""
    tracked = records.loc[records["track_every"] > 0, "fold_epoch"]
    for name in (name for name in FIRST_TIMES if name in records):
        if tracked.empty or tracked.hasnans:
            del records[name]
        else:
            records[name] = records[name].where(records[name] != NEVER)


def cell_table(networks: pd.DataFrame) -> pd.DataFrame:
    names = sorted(setting_columns(networks), key=DIGESTS.__contains__)
    settings, groups = grouped(networks, sorted(names, key=_SORTED_LAST.__contains__))
    table = with_rates(indicators(networks).groupby(groups).sum())
    measures = networks[measure_columns(networks)].groupby(groups)
    # A mean that leaves networks out says how many it is of.
    counts = measures.count().add_suffix("_networks")
    partial = [x for x in counts.columns if x not in networks and (counts[x] < table["networks"]).any()]
    return pd.concat([settings[names], table, measures.mean(), counts[partial]], axis=1)


def grouped(networks: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """The distinct values of these columns in order, and the place of each network's among them."""
    # Most settings have one value, and grouping by a column takes as much memory as the column.
    changing = [name for name in by if networks[name].nunique(dropna=False) > 1]
    groups = np.zeros(len(networks), np.int64)
    if changing:
        groups = np.asarray(networks.groupby(changing, dropna=False, observed=True).ngroup(), np.int64)
    firsts = np.unique(groups, return_index=True)[1]
    return networks[list(by)].iloc[firsts].reset_index(drop=True), groups


def goals_in(frame: pd.DataFrame) -> list[Goal]:
    """Those of a frame's networks or cells."""
    kinds = frame.filter(["data", "patches"] if "patches" in setting_columns(frame) else ["data"])
    names = {
        SEPARATION if kind.get("patches", UNSET) != UNSET else data_sets().get(kind["data"], DataSet).goal
        for kind in (kinds.drop_duplicates().to_dict("records") if "data" in frame else ())
    }
    return list(map(goal_named, sorted(names)))


def words_of(frame: pd.DataFrame) -> Words:
    """Those of the frame's one goal. Where it has several, the usual words stand for all."""
    goals = goals_in(frame)
    return goals[0].words if len(goals) == 1 else Words()


def measure_columns(networks: pd.DataFrame) -> list[str]:
    """Those of a study's columns that come from the user's measures."""
    known = {*setting_columns(networks), *SCHEMA.names, *PLACES}
    known |= {FOLDS} if EPOCH in known else set()
    return [name for name in networks.columns if name not in known]


def indicators(networks: pd.DataFrame) -> pd.DataFrame:
    """What a cell counts: each outcome, the verdicts that are not proved, and the certified tunnels."""
    flags = {name: networks["outcome"] == name for name in OUTCOMES}
    return pd.DataFrame(
        flags | {SAMPLED: networks["method"] == SAMPLED, CERTIFIED: flags["tunnel"] & is_certified(networks)}
    )


def is_certified(networks: pd.DataFrame) -> "pd.Series[bool]":
    """Format 1 has no columns for the conditions, but the method tells of the corner certificate."""
    conditions = [name for name in (*CONDITIONS, WAISTS) if name in networks]
    return (networks[conditions] == CERTIFIED).any(axis=1) | networks["method"].isin(
        ["certificate", THEOREM_3_9]
    )


def with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """From the sums of the `indicators`: their total, and the rates with their intervals."""
    table = {"networks": counts[OUTCOMES].sum(axis=1)} | {name: counts[name] for name in OUTCOMES}

    def add_rate(name: str, successes: "pd.Series[int]", trials: "pd.Series[int]") -> None:
        table[name] = successes / trials
        table[f"{name}_low"], table[f"{name}_high"] = wilson(successes, trials)

    add_rate("tunnel_rate", table["tunnel"], table["tunnel"] + table["closed"])
    add_rate("expressivity", table["closed"], table["networks"])
    table |= {name: counts[name] for name in (SAMPLED, CERTIFIED)}
    add_rate("certified_share", table[CERTIFIED], table["tunnel"])
    return pd.DataFrame(table)


def wilson(
    successes: "pd.Series[int]", trials: "pd.Series[int]"
) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """The 95% Wilson score interval; NaN without trials, and exactly 0 or 1 at the ends."""
    centre = successes + Z**2 / 2
    spread = Z * np.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    low, high = (centre - spread) / (trials + Z**2), (centre + spread) / (trials + Z**2)
    return low.mask((successes == 0) & (trials > 0), 0.0), high.mask(
        (successes == trials) & (trials > 0), 1.0
    )


def as_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    texts = {name: frame[name].map(as_text) for name in frame.columns if frame[name].dtype.kind not in "ifb"}
    return frame.assign(**texts).rename(columns=as_text).to_csv(index=False).encode(errors="backslashreplace")


def varying(cells: pd.DataFrame) -> list[str]:
    """The settings that tell these cells apart. α stands for ε and δ wherever it is enough."""
    settings = setting_columns(cells)
    names = _varying(cells, [name for name in settings if name not in DIGESTS])
    # Two versions of a class may differ in nothing else.
    for name in (name for name in DIGESTS if name in settings):
        names += [name] * int(cells.duplicated([*names, name]).sum() < _repeats(cells, names))
    return names


def free_axes(cells: pd.DataFrame) -> list[str]:
    """The settings that are `varying`, without what formulas gave, unless cells differ in that alone."""
    if not (derived := formula_columns(cells)):
        return varying(cells)
    names = [x for x in varying(cells.drop(columns=[*derived], errors="ignore")) if x not in DIGESTS]
    for _, part in cells.groupby("formulas"):
        names += [x for x in varying(part) if x in derived - formula_columns(part) and x not in names]
    # Of ε, δ and α, one that was given has fewer values than one that follows.
    spare = sorted(derived & {*cells.columns}, key=lambda name: (cells[name].nunique(dropna=False), name))
    for name in (*spare, *(name for name in DIGESTS if name in cells)):
        names += [name] * (_repeats(cells, [*names, name]) < _repeats(cells, names))
    return sorted(names, key=setting_columns(cells).index)


def curve_axes(cells: pd.DataFrame) -> list[str]:
    """The `free_axes`, but α is one of them even if it is a list of formulas that moves it."""
    if "alpha" in (names := free_axes(cells)) or "formulas" not in names:
        return names
    merged = free_axes(cells.assign(formulas=cells["formulas"].str.replace(r"=[^;]*", "=", regex=True)))
    return merged if "alpha" in merged else names


def _repeats(cells: pd.DataFrame, names: list[str]) -> int:
    return int(cells.duplicated(names).sum()) if names else len(cells) - 1


def _varying(cells: pd.DataFrame, settings: list[str]) -> list[str]:
    changing = [name for name in settings if cells[name].nunique(dropna=False) > 1]
    weights = [name for name in ("eps", "delta") if name in changing]
    names = [name for name in changing if name not in weights]
    # The domain of a ball follows its dimension, which is the one that was given.
    for name in (name for name in (*["box"] * ("dim" in names), *_DEPENDENT) if name in names):
        others = [other for other in names if other not in (name, "alpha")]
        if others and (cells.groupby(others, dropna=False)[name].nunique(dropna=False) == 1).all():
            names = [other for other in names if other != name]
    if "alpha" in names:
        # α is enough along one path through (ε, δ): one of them fixed, or the larger at 1.
        is_path = len(weights) < 2 or (cells[weights].max(axis=1) == 1).all()
        with_one = [[*names, name] for name in sorted(weights, key=lambda x: cells[x].nunique(dropna=False))]
        for enough in [names] * bool(is_path) + with_one:
            if _repeats(cells, enough) == _repeats(cells, changing):
                return enough
    return [*names, *weights]
