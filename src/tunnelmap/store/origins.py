"""`train.start_from`: which cell of another study a cell starts from, and that cell's trained weights."""

import functools
import hashlib
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.arguments import checked_path
from tunnelmap.errors import InputError, InputWarning
from tunnelmap.models.settings import without_training
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import CELL_COLUMNS, cell_columns, settings_frame
from tunnelmap.store.recognition import Recogniser
from tunnelmap.store.request import Seeds
from tunnelmap.store.tables import free_axes
from tunnelmap.training.settings import Cell

Starts = dict[tuple[Cell, int], NDArray[np.float32]]

_NAME = "train.start_from"
_OF_THE_START = ("init_scale", "init_scope", "init_weights")
_ARCHITECTURE = ("block", "depth", "width", "activation", "batch_norm", "input_layer", "dim")
_LABELS = ("origin", "start_from", "formulas")


class _Source:
    def __init__(self, name: str) -> None:
        self.name, self.folder = f"{_NAME}={name}", Folder(checked_path(_NAME, name))
        self.records = self.folder.records(self.folder.manifest().get("box"), columns=())
        self._rows = self.records.groupby("cell", observed=True).indices
        self._keys = {hashlib.sha256(str(key).encode()).hexdigest()[:16]: str(key) for key in self._rows}
        self._cells = {digest: self.folder.cell(key) for digest, key in self._keys.items()}
        self._recogniser = Recogniser(self.folder)
        self._candidates = functools.cache(self._of_architecture)

    def _of_architecture(self, architecture: object) -> tuple[list[str], dict[str, dict[str, Any]]]:
        """The settings that tell those cells apart, and the columns of each by its digest."""
        cells = {digest: x for digest, x in self._cells.items() if _architecture(x) == architecture}
        names = free_axes(settings_frame(cells.values())) if cells else []
        columns = {digest: cell_columns(cell) for digest, cell in cells.items()}
        # The architecture settles a model's arguments, and the data's show in its content.
        names = [x if x in CELL_COLUMNS else "content" for x in names if x not in _LABELS]
        return names, columns

    def started(self, cell: Cell) -> Cell:
        """With the origin: the cell of this architecture that agrees with it wherever those cells differ."""
        known = self._recogniser.known(cell)
        names, candidates = self._candidates(_architecture(known))
        own, usual = cell_columns(known), cell_columns(Cell())
        if not candidates:
            parts = ", ".join(f"{x}={own[x]}" for x in _ARCHITECTURE)
            raise InputError(f"{self.name} has no cell with this architecture ({parts})")
        # A start that was asked for in another way would be passed over without a word.
        names = list(dict.fromkeys([*names, *(name for name in _OF_THE_START if own[name] != usual[name])]))
        matches = [digest for digest, each in candidates.items() if all(each[x] == own[x] for x in names)]
        if len(matches) != 1:
            wanted = ", ".join(f"{name}={own[name]}" for name in names) or "this architecture"
            raise InputError(f"{self.name} must have one cell with {wanted}, and has {len(matches)}")
        origin = self._cells[matches[0]]
        model = replace(cell.model, **{name: getattr(origin.model, name) for name in _OF_THE_START})
        if (replace(model, graph=origin.model.graph), cell.data) != (origin.model, origin.data):
            note = f"some cells start from networks of {self.name} that have another α, ε, δ or data"
            warnings.warn(note, InputWarning, stacklevel=1)
        return replace(cell, model=model, train=replace(cell.train, origin=matches[0]))

    def all_rows_of(self, cell: Cell) -> pd.DataFrame:
        return self.records.iloc[self._rows[self._keys[cell.train.origin]]]

    def rows_of(self, cell: Cell, seeds: Seeds) -> pd.DataFrame:
        rows = self.all_rows_of(cell)
        lacking = np.setdiff1d(seeds, rows["seed"])
        if len(lacking):
            raise InputError(f"{self.name} lacks seed {lacking[0]} of a matching cell; sweep it there first")
        return rows[rows["seed"].isin(seeds)]

    def starts(self, cell: Cell, seeds: Seeds) -> Starts:
        found = {}
        for shard, part in self.rows_of(cell, seeds).groupby("shard", observed=True):
            weights = shards.read(self.folder.shards / str(shard), ["weights"])["weights"]
            for seed, row in zip(part["seed"].tolist(), part["row"].tolist(), strict=True):
                found[cell, seed] = weights[row].values.to_numpy().copy()
        return found


def _architecture(cell: Cell) -> object:
    graph = without_training(cell.model.graph)
    return replace(cell.model.shape, eps=1.0, delta=1.0, graph=graph), cell.data.dim


def with_origins(cells: Iterable[Cell], seeds: range, out: Path | None = None) -> tuple[Cell, ...]:
    """The cells, each with the digest of the one that it starts from, which must have these seeds."""
    source_at = functools.cache(_Source)

    def resolved(cell: Cell) -> Cell:
        source = source_at(cell.train.start_from)
        if out and source.folder.path.resolve() == out.resolve():
            raise InputError(f"{source.name} is the study that this sweep adds to; choose another out=")
        cell = source.started(cell)
        source.rows_of(cell, np.array(seeds))
        return cell

    return tuple(dict.fromkeys(resolved(cell) if cell.train.start_from else cell for cell in cells))


def starting_weights(parts: Iterable[tuple[Cell, Seeds]]) -> Starts:
    """For the seeds of those of the cells that have an origin."""
    source_at, found = functools.cache(_Source), Starts()
    for cell, seeds in parts:
        found |= source_at(cell.train.start_from).starts(cell, seeds) if cell.train.origin else {}
    return found


def starts_at_hand(parts: Iterable[tuple[Cell, Seeds]]) -> Starts:
    """For those of the seeds that each cell's origin has."""
    source_at, found = functools.cache(_Source), Starts()
    for cell, seeds in parts:
        source = source_at(cell.train.start_from)
        found |= source.starts(cell, np.intersect1d(seeds, source.all_rows_of(cell)["seed"]))
    return found
