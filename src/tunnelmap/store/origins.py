"""`train.start_from`: which cell of another study a cell starts from, and that cell's trained weights."""

import functools
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.checks import InputError, checked_folder
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_columns, cell_of
from tunnelmap.store.request import Seeds
from tunnelmap.training.settings import Cell

Starts = dict[tuple[Cell, int], NDArray[np.float32]]

_NAME = "train.start_from"
_OF_THE_START = ("init_scale", "init_scope", "init_weights")
_ARCHITECTURE = ("block", "depth", "width", "activation", "batch_norm", "input_layer", "dim")
# These follow from other settings, or name the study's own origin.
_DERIVED = ("alpha", "origin", "start_from")


class _Source:
    def __init__(self, name: str) -> None:
        self.name, self.folder = f"{_NAME}={name}", Folder(checked_folder(_NAME, name))
        self.records = self.folder.records(self.folder.manifest().get("box"), columns=())
        self._rows = self.records.groupby("cell", observed=True).indices
        self._keys = {hashlib.sha256(str(key).encode()).hexdigest()[:16]: str(key) for key in self._rows}
        self._by_architecture: dict[Any, dict[str, dict[str, Any]]] = {}
        for digest, key in self._keys.items():
            cell = cell_of(key)
            self._by_architecture.setdefault(_architecture(cell), {})[digest] = _compared(cell)

    def origin_of(self, cell: Cell) -> str:
        """Of the cells with the same architecture, the one that agrees wherever they differ."""
        candidates, own = self._by_architecture.get(_architecture(cell), {}), _compared(cell)
        if not candidates:
            parts = ", ".join(f"{x}={cell_columns(cell)[x]}" for x in _ARCHITECTURE)
            raise InputError(f"{self.name} has no cell with this architecture ({parts})")
        usual = _compared(Cell())
        names = [name for name in own if len({each[name] for each in candidates.values()}) > 1]
        # A start that was asked for in another way would be passed over without a word.
        names += [name for name in _OF_THE_START if own[name] != usual[name] and name not in names]
        matches = [digest for digest, each in candidates.items() if all(each[x] == own[x] for x in names)]
        if len(matches) != 1:
            wanted = ", ".join(f"{name}={own[name]}" for name in names) or "this architecture"
            raise InputError(f"{self.name} must have one cell with {wanted}, and has {len(matches)}")
        return matches[0]

    def rows_of(self, cell: Cell, seeds: Seeds) -> pd.DataFrame:
        rows = self.records.iloc[self._rows[self._keys[cell.train.origin]]]
        for seed in np.setdiff1d(seeds, rows["seed"])[:1]:
            raise InputError(f"{self.name} lacks seed {seed} of a matching cell; sweep it there first")
        return rows[rows["seed"].isin(seeds)]

    def starts(self, cell: Cell, seeds: Seeds) -> Starts:
        found = {}
        for shard, part in self.rows_of(cell, seeds).groupby("shard", observed=True):
            weights = shards.read(self.folder.shards / str(shard), ["weights"])["weights"]
            for seed, row in zip(part["seed"].tolist(), part["row"].tolist(), strict=True):
                found[cell, seed] = weights[row].values.to_numpy().copy()
        return found


def _architecture(cell: Cell) -> object:
    return replace(cell.model.shape, eps=1.0, delta=1.0), cell.data.dim


def _compared(cell: Cell) -> dict[str, Any]:
    columns = cell_columns(cell) | {"data": cell.data.name}
    return {name: x for name, x in columns.items() if name not in (*_DERIVED, "file", "block")}


def with_origins(cells: Iterable[Cell], seeds: range, out: Path | None = None) -> tuple[Cell, ...]:
    """The cells, each with the digest of the one that it starts from, which must have these seeds."""
    source_at = functools.cache(_Source)

    def resolved(cell: Cell) -> Cell:
        source = source_at(cell.train.start_from)
        if out and source.folder.path.resolve() == out.resolve():
            raise InputError(f"{source.name} is the study that this sweep adds to; choose another out=")
        cell = replace(cell, train=replace(cell.train, origin=source.origin_of(cell)))
        source.rows_of(cell, np.array(seeds))
        return cell

    return tuple(dict.fromkeys(resolved(cell) if cell.train.start_from else cell for cell in cells))


def starting_weights(parts: Iterable[tuple[Cell, Seeds]]) -> Starts:
    """For the seeds of those of the cells that have an origin."""
    source_at, found = functools.cache(_Source), Starts()
    for cell, seeds in parts:
        found |= source_at(cell.train.start_from).starts(cell, seeds) if cell.train.origin else {}
    return found
