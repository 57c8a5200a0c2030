"""The published outcomes, from which the tables and figures derive."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parents[1] / "results"
Tables = Iterator[tuple[str, pd.DataFrame]]


def networks(study: str) -> pd.DataFrame:
    return pd.read_parquet(RESULTS / study / "networks.parquet")


def matched_plane() -> pd.DataFrame:
    """From δ = 1 on, the matched factors are 1, and the networks are those of `plane`."""
    both = pd.concat([networks("plane-matched"), networks("plane").query("delta >= 1")], ignore_index=True)
    return both.drop(columns=["formulas", "scale_input", "scale_blocks", "scale_output"])
