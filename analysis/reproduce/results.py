"""The published outcomes, from which the tables and figures derive."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import tunnelmap as tm

RESULTS = Path(__file__).parents[1] / "results"
Tables = Iterator[tuple[str, pd.DataFrame]]


def networks(study: str, table: str = "networks") -> pd.DataFrame:
    return pd.read_parquet(RESULTS / study / f"{table}.parquet")


def shares(rows: pd.DataFrame, values: "dict[str, pd.Series[Any]]", by: Sequence[str] = ()) -> pd.DataFrame:
    """The `mean` of each series with its interval, under its name as the `quantity`."""
    return pd.concat(tm.rates(rows, each, by).assign(quantity=name) for name, each in values.items())
