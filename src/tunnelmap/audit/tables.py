"""Faults of a study as a whole: tables that do not follow from its networks, and weights that are copies."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import CELL_COLUMNS, EPOCH, UNSET, setting_columns
from tunnelmap.store.outcomes import HISTORIES, NETWORKS, read_outcomes
from tunnelmap.store.shards import DIGEST
from tunnelmap.store.study import Study, stored_rows
from tunnelmap.store.tables import as_csv, cell_table, grouped
from tunnelmap.training.ensemble import starting_weights_of
from tunnelmap.training.settings import Cell, Member, tracked_epochs

_ADVICE = "; if its sweep was interrupted or is running, let that finish"


def faults_of_a_study(path: Path, study: Study) -> Iterator[str]:
    """A sweep writes its tables when it ends, so a study need not have any."""
    if (path / NETWORKS).exists():
        yield from _differences(NETWORKS, read_outcomes(path / NETWORKS), study.networks, "the shards")
    yield from _of_cells(path, study.cells, "the shards")
    folder, table = Folder(path), study._table
    digests = _digests(folder, table)
    if wrong := int((table[DIGEST].notna() & (table[DIGEST] != digests)).sum()):
        yield f"the weights of {wrong:,} networks do not have the digest that is stored with them"
    copies = 0
    for places in _sharing(table, digests):
        rows = stored_rows(folder, table.iloc[places])
        copies += len(rows) * (not _may_be_alike(folder.cell(rows[0]["cell"]), rows))
    yield from _of_copies(copies)


def faults_of_outcomes(path: Path, networks: pd.DataFrame) -> Iterator[str]:
    yield from _of_cells(path, cell_table(networks), NETWORKS)
    if repeats := int(networks.duplicated([*setting_columns(networks), "seed"]).sum()):
        yield f"{repeats:,} networks are listed twice"
    if DIGEST in networks:
        yield from _of_copies(sum(map(len, _sharing(networks, networks[DIGEST]))))
    if (path / HISTORIES).exists():
        yield from _of_histories(read_outcomes(path / HISTORIES), networks)


def _of_histories(histories: pd.DataFrame, networks: pd.DataFrame) -> Iterator[str]:
    """They must have each tracked epoch of each tracked network once, and agree with that network's row."""
    keys = [name for name in (*setting_columns(networks), "seed") if name in histories]
    runs = list(zip(networks["epochs"], networks["track_every"], strict=True))
    epochs = {run: sorted(tracked_epochs(*run)) for run in set(runs)}
    tracked = pd.Series([epochs[run] for run in runs], networks.index, name=EPOCH).explode().dropna()
    expected = networks.join(tracked.astype(int), how="inner")
    both = histories.merge(expected, on=[*keys, EPOCH], suffixes=("", "_true"))
    if not len(both.drop_duplicates([*keys, EPOCH])) == len(histories) == len(expected):
        yield f"the rows of {HISTORIES} are not the tracked epochs of the networks in {NETWORKS}"
        return
    for column in (name for name in shards.SCHEMA.names if f"{name}_true" in both):
        rows = both[both[EPOCH] == both["epochs"]] if column in shards.STEP.names else both
        if count := int((~_agree(rows[column].to_numpy(), rows[f"{column}_true"].to_numpy())).sum()):
            yield f"the column {column} of {HISTORIES} differs from {NETWORKS} in {count:,} rows"


def _of_copies(count: int) -> Iterator[str]:
    if count:
        yield f"{count:,} networks have the very weights of another seed of their cell"


def _of_cells(path: Path, cells: pd.DataFrame, source: str) -> Iterator[str]:
    if not (path / "cells.csv").exists():
        return
    try:
        listed = pd.read_csv(path / "cells.csv")
    except ValueError:
        yield "cells.csv cannot be read"
        return
    yield from _differences("cells.csv", listed, pd.read_csv(io.BytesIO(as_csv(cells))), source)


def _differences(name: str, listed: pd.DataFrame, true: pd.DataFrame, source: str) -> Iterator[str]:
    """In the columns that both have, as releases add columns and may order the rows otherwise."""
    if len(listed) != len(true):
        yield f"{name} has {len(listed):,} rows, where {source} give {len(true):,}{_ADVICE}"
        return
    shared = [column for column in true.columns if column in listed]
    keys = [column for column in shared if column in (*CELL_COLUMNS, "seed")]
    listed, true = (_comparable(frame[shared]).sort_values(keys, kind="stable") for frame in (listed, true))
    for column in shared:
        if count := int((~_agree(listed[column].to_numpy(), true[column].to_numpy())).sum()):
            yield f"the column {column} of {name} differs from {source} in {count:,} rows{_ADVICE}"


def _comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """The first release left unset text empty."""
    texts = frame.select_dtypes(exclude=["number", "bool"]).columns
    return frame.assign(**{str(name): frame[name].fillna(UNSET).replace("", UNSET) for name in texts})


def _agree(listed: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Numbers may differ by a round trip through text, and some releases left them as text."""
    numbers = [pd.to_numeric(each, errors="coerce").astype(float) for each in (listed, true)]
    are_unset = [pd.isna(each) | (each.astype(object) == UNSET) for each in (listed, true)]
    are_close = np.isclose(numbers[0], numbers[1], rtol=1e-9, atol=1e-12)
    return np.asarray(are_close | (listed.astype(object) == true) | (are_unset[0] & are_unset[1]))


def _digests(folder: Folder, table: pd.DataFrame) -> "pd.Series[str]":
    digests = np.empty(len(table), object)
    for name, places in table.groupby("shard", observed=True).indices.items():
        weights = shards.read(folder.shards / str(name), ["weights"])["weights"]
        own = weights.take(table["row"].to_numpy()[places]).to_numpy()
        digests[places] = list(map(shards.weights_digest, own))
    return pd.Series(digests, table.index, str)


def _sharing(table: pd.DataFrame, digests: "pd.Series[str]") -> Iterator[np.ndarray]:
    """The places of each group of a cell's networks with the same weights, but for diverged ones."""
    pairs = pd.DataFrame({"cell": grouped(table, setting_columns(table))[1], "digest": digests.to_numpy()})
    pairs = pairs[(table["outcome"] != "diverged").to_numpy()].dropna()
    for _, part in pairs[pairs.duplicated(keep=False)].groupby(["cell", "digest"]):
        yield part.index.to_numpy()


def _may_be_alike(cell: Cell, rows: list[shards.Row]) -> bool:
    """Seeds can end alike if they start alike, and have the same points or do not learn from them."""
    starts = {
        shards.weights_digest(
            row["initial_weights"]
            if cell.stores_its_start
            else starting_weights_of(Member(cell, row["seed"]))
        )
        for row in rows
    }
    has_one_data_set = cell.data.table is not None and not cell.task.data_set.drawn_by_the_user
    return len(starts) == 1 and (has_one_data_set or shards.weights_digest(rows[0]["weights"]) in starts)
