"""The tables of networks and cells, derived from the shards."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from tunnelmap.store.keys import CELL_COLUMNS, cell_columns, cell_of
from tunnelmap.topology.outcome import Outcome
from tunnelmap.training.settings import Cell

OUTCOMES = [outcome.value for outcome in Outcome]
RATES = ("tunnel_rate", "expressivity")
_Z = NormalDist().inv_cdf(0.975)


def with_settings(records: pd.DataFrame) -> pd.DataFrame:
    """The records with a column for each setting in place of the key, in the order of the settings."""
    keys = records["cell"].cat
    settings = pd.DataFrame([cell_columns(cell_of(key)) for key in keys.categories] or [cell_columns(Cell())])
    table = pd.concat(
        [settings.iloc[keys.codes].set_axis(records.index), records.drop(columns="cell")], axis=1
    )
    leading = [*CELL_COLUMNS, "seed"]
    return table[[*leading, *table.columns.drop(leading)]].sort_values(leading, ignore_index=True)


def cell_table(networks: pd.DataFrame) -> pd.DataFrame:
    indicators = pd.DataFrame({name: networks["outcome"] == name for name in OUTCOMES})
    counts = indicators.groupby([networks[name] for name in CELL_COLUMNS]).sum()
    return with_rates(counts).reset_index()


def with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """From a column of counts for each outcome: their total, and both rates with their intervals."""
    table = counts[OUTCOMES].copy()
    table.insert(0, "networks", table.sum(axis=1))
    fractions = (table["tunnel"], table["tunnel"] + table["closed"]), (table["closed"], table["networks"])
    for name, (successes, trials) in zip(RATES, fractions, strict=True):
        table[name] = successes / trials
        table[f"{name}_low"], table[f"{name}_high"] = wilson(successes, trials)
    return table


def wilson(
    successes: "pd.Series[int]", trials: "pd.Series[int]"
) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """The 95% Wilson score interval; NaN without trials, and exactly 0 or 1 at the ends."""
    centre = successes + _Z**2 / 2
    spread = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = (centre - spread) / (trials + _Z**2), (centre + spread) / (trials + _Z**2)
    return low.mask((successes == 0) & (trials > 0), 0.0), high.mask(
        (successes == trials) & (trials > 0), 1.0
    )


def varying(cells: pd.DataFrame) -> list[str]:
    """The settings that tell these cells apart. α stands for ε and δ wherever it is enough."""
    names = [name for name in CELL_COLUMNS if name not in ("eps", "delta") and cells[name].nunique() > 1]
    if "alpha" in names:
        fewer, more = sorted(("eps", "delta"), key=lambda name: cells[name].nunique())
        for enough in (names, [*names, fewer], [*names, more]):
            if not cells.duplicated(enough).any():
                return enough
    return [*names, *(name for name in ("eps", "delta") if cells[name].nunique() > 1)]
