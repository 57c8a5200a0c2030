"""The published outcomes, from which the tables and figures derive."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parents[1] / "results"
Tables = Iterator[tuple[str, pd.DataFrame]]


def networks(study: str, table: str = "networks") -> pd.DataFrame:
    return pd.read_parquet(RESULTS / study / f"{table}.parquet")
