"""The values of the user's measures: a file for each measure and shard, and columns of the table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tunnelmap.errors import InputWarning
from tunnelmap.store.keys import is_taken

# A row of the shard, the key of a number or "" for the only one, and the number. A key of null is a failure.
_SCHEMA = pa.schema([("row", pa.int64()), ("key", pa.string()), ("value", pa.float64())])
_PATTERN = "[!.]*.*.*.parquet"
# The tables read the first folder. In the second, new values wait until they can replace another function's.
IN_USE, PENDING = "measures", "measures/.pending"


class Measure(NamedTuple):
    """The `digest` changes with the code at the import `path`."""

    path: str
    digest: str

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def file_name(self, shard: str, place: str = IN_USE) -> str:
        return f"{place}/{self.name}.{self.digest}.{shard}"


def files_in(study: Path, place: str = IN_USE) -> Iterator[tuple[Measure, str, Path]]:
    """Each file, with its measure and the name of its shard."""
    for path in sorted((study / place).glob(_PATTERN)):
        name, digest, shard = path.name.split(".", 2)
        yield Measure(name, digest), shard, path


def encode(results: Sequence[dict[str, float] | None]) -> bytes:
    """For each row of a shard, its numbers, or None where the measure failed."""
    rows = [
        {"row": row, "key": key, "value": value}
        for row, numbers in enumerate(results)
        for key, value in ([(None, None)] if numbers is None else numbers.items())
    ]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), sink, write_page_checksum=True)
    return bytes(sink.getvalue())


def _read(path: Path) -> pa.Table | None:
    with suppress(OSError, ValueError, pa.ArrowException):
        table = pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
        return table if table.schema == _SCHEMA else None
    return None


def is_complete(path: Path) -> bool:
    return (table := _read(path)) is not None and not table["key"].null_count


def succeeded_in(path: Path) -> set[int]:
    """The rows of the shard that have numbers."""
    return set((_read(path) or _SCHEMA.empty_table()).drop_null()["row"].to_pylist())


def first_in(path: Path) -> tuple[int, dict[str, float]] | None:
    """The first row of the shard that has numbers, and those."""
    entries = (_read(path) or _SCHEMA.empty_table()).drop_null().to_pylist()
    own = [each for each in entries if each["row"] == entries[0]["row"]]
    return (own[0]["row"], {each["key"]: each["value"] for each in own}) if own else None


def with_measures(table: pd.DataFrame, study: Path) -> pd.DataFrame:
    """Adds a column for each number to a table that has the `shard` and `row` of each network."""
    if not (files := list(files_in(study))):
        return table
    places, rows = table.groupby("shard", observed=True).indices, table["row"].to_numpy()
    columns: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.full(len(table), np.nan))
    for measure, shard, path in (each for each in files if each[1] in places):
        if (stored := _read(path)) is None:
            warnings.warn(
                f"{path} is damaged; a sweep with that measure mends it", InputWarning, stacklevel=1
            )
            continue
        for key, part in stored.to_pandas(use_threads=False).groupby("key", sort=False):
            values = part.set_index("row")["value"].reindex(rows[places[shard]])
            columns[measure.name, key][places[shard]] = values
    keys, named = [key or name for name, key in columns], dict[str, np.ndarray]()
    if "loss" in keys and "loss" in table and "recipe" not in table and table["loss"].nunique() == 1:
        # Measures could have this name before a setting did.
        table = table.drop(columns="loss")
    for ((name, key), values), column in zip(columns.items(), keys, strict=True):
        if key and (keys.count(key) > 1 or is_taken(key) or key in table):
            column = f"{name}_{key}"
        while is_taken(column) or column in table or column in named:
            column = f"_{column}" if column.startswith(("args_", "data_args_")) else f"{column}_value"
        named[column] = values
    return pd.concat([table, pd.DataFrame(named, index=table.index)], axis=1)
