"""A folder with a study's tables but without its weights, as the published results are."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from tunnelmap.errors import InputError

NETWORKS, HISTORIES = "networks.parquet", "histories.parquet"
# A sentence on what the study is.
ABOUT = "about.txt"
_NEEDED = {"alpha", "seed", "outcome", "method", "test_accuracy"}


def has_outcomes_alone(path: Path) -> bool:
    return (path / NETWORKS).exists() and not any((path / name).exists() for name in ("shards", "study.json"))


def read_outcomes(file: Path) -> pd.DataFrame:
    try:
        networks = pd.read_parquet(file)
    except (pa.ArrowException, OSError):
        raise InputError(f"{file} is damaged") from None
    if lacking := _NEEDED - {*networks.columns}:
        raise InputError(f"{file} is no table of a study's networks: it has no column {min(lacking)}")
    return networks
