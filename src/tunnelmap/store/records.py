"""Picks the verdict that counts for each network, among all that the shards of a study hold."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store import shards
from tunnelmap.store.keys import cell_of
from tunnelmap.store.request import Seeds

_CHOSEN_BY = ("cell", "seed", "box", "corners", "method", "track_every", "fold_epoch")


def records_in(
    paths: Sequence[Path], box: float | None, columns: Sequence[str], on_damage: Callable[[Path], None] | None
) -> pd.DataFrame:
    """One row a stored network, without weights, and with the `shard` and `row` that hold them.

    Of a network's verdicts, that for `box` (None: its data's own) is taken. It is `current` unless it
    is for another box, from format 1, a flow's sampled one that can be proved, or has a history without
    folds. A run that was tracked more finely goes before all others.
    A damaged shard is an error, unless there is `on_damage` to deal with it.
    """
    records = _all_rows(paths, {*columns, *_CHOSEN_BY} - set(shards.BULKY), on_damage)
    cells, codes = list(map(cell_of, records["cell"].cat.categories)), records["cell"].cat.codes
    in_box = records["box"] == np.array([cell.task.box(box) for cell in cells])[codes]
    can_be_proved = np.array([cell.is_a_provable_flow for cell in cells], bool)[codes]
    is_only_sampled = can_be_proved & (records["method"] == SAMPLED)
    lacks_folds = (records["track_every"] > 0) & records["fold_epoch"].isna()
    records["current"] = in_box & records["corners"].notna() & ~is_only_sampled & ~lacks_folds
    coarseness = records["track_every"].replace(0, np.inf)
    order = np.lexsort((-records["box"], ~records["current"], ~in_box, coarseness))
    return _taken(records, order[~records[["cell", "seed"]].iloc[order].duplicated()])


def _all_rows(
    paths: Sequence[Path], columns: set[str], on_damage: Callable[[Path], None] | None
) -> pd.DataFrame:
    names, tables = [name for name in shards.SCHEMA.names if name in columns], {}
    for path in paths:
        try:
            tables[path.name] = _compact(shards.read(path, names))
        except shards.DamagedShardError:
            if on_damage is None:
                raise
            on_damage(path)
    files, sizes = pd.Index(tables, dtype=str), [len(each) for each in tables.values()]
    table = pa.concat_tables(tables.values() or [_compact(shards.SCHEMA.empty_table().select(names))])
    tables.clear()
    records: pd.DataFrame = table.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    # Arrow's allocator would keep the table's pages for a while, where NumPy cannot use them.
    pa.default_memory_pool().release_unused()
    records["shard"] = pd.Categorical.from_codes(np.repeat(range(len(files)), sizes).astype(int), files)
    records["row"] = records.groupby("shard", observed=True).cumcount()
    return records


def _compact(table: pa.Table) -> pa.Table:
    """Text that repeats as categories, which take a tenth of the memory."""
    columns = [
        each.dictionary_encode() if each.type == pa.string() and name != shards.DIGEST else each
        for name, each in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, names=table.column_names)


def _taken(records: pd.DataFrame, rows: NDArray[np.int64]) -> pd.DataFrame:
    """These rows of a frame, which is emptied column by column so that it is never held twice."""
    columns = emptied(records)
    return pd.DataFrame({name: columns.pop(name).array.take(rows) for name in list(columns)}, copy=False)


def emptied(frame: pd.DataFrame) -> "dict[Any, pd.Series[Any]]":
    """Its columns, each of which is freed once it is taken out."""
    columns = dict(frame.items())
    for name in reversed(columns):
        del frame[name]
    return columns


def seeds_by_cell(records: pd.DataFrame) -> dict[str, Seeds]:
    groups = records["seed"].groupby(records["cell"], observed=True)
    return {str(key): seeds.to_numpy() for key, seeds in groups}
