"""Tests a sweep's code on stored networks, for the edits that no digest or fingerprint can show."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.store import shards, sources
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, cell_of, class_key
from tunnelmap.store.origins import starts_at_hand
from tunnelmap.store.records import seeds_by_cell
from tunnelmap.store.study import stored_rows
from tunnelmap.training.bounding import bounded
from tunnelmap.training.ensemble import starting_weights_of, starts_alike
from tunnelmap.training.metrics import metrics_of, own_losses_of
from tunnelmap.training.own.recipe import recipe_of
from tunnelmap.training.settings import Cell, Member
from tunnelmap.user_code import is_import_path

_MOST_NETWORKS, _LOSSES_TRIED = 32, 4
_LOSS_TOLERANCE = 1e-5


def check_unedited(folder: Folder, cells: Collection[Cell], records: pd.DataFrame) -> None:
    """Refuses code that would not have given the networks which the study holds under its name."""
    _check_starts(folder, cells, records)
    _check_origins(folder, cells, records)
    _check_activations(folder, cells, records)
    _check_losses(folder, cells, records)
    sources.check_for_edits(folder, cells)


def _check_starts(folder: Folder, cells: Collection[Cell], records: pd.DataFrame) -> None:
    """A class's digest has the start of seed 0 alone, which an edit to its constructor may spare."""

    def class_of(cell: Cell) -> Hashable:
        model = cell.model
        if not model.graph or cell.train.origin:
            return None
        return class_key(model), cell.data.dim, model.init_scale, model.init_scope

    present = {class_of(cell): cell for cell in cells}
    doubtful = {}
    for key, row in _some_rows(folder, records, class_of, present.keys() - {None}):
        cell = present[key]
        start = starting_weights_of(Member(cell, row["seed"]))
        if np.array_equal(start, row["initial_weights"], equal_nan=True):
            continue
        if not starts_alike(cell, row):
            raise InputError(
                f"{cell.model.path} has changed since {folder.path} used it, as it starts from other weights "
                f"for seed {row['seed']}; restore it, or choose another out="
            )
        doubtful[cell.model.path] = np.nanmax(abs(start - row["initial_weights"]))
    for name, difference in doubtful.items():
        note = (
            f"{name} starts {difference:.1g} away from the weights that {folder.path} has for it. That is "
            "taken for the rounding of another machine, and its stored networks are kept; if you edited how "
            "it starts, choose another out="
        )
        warnings.warn(note, InputWarning, stacklevel=1)


def _check_origins(folder: Folder, cells: Collection[Cell], records: pd.DataFrame) -> None:
    """An origin is a digest of settings, under which another study may have other networks."""
    by_key = {cell_key(cell): cell for cell in cells if cell.train.origin}
    stored = records[records["cell"].isin(by_key)]
    starts = starts_at_hand((by_key[key], seeds) for key, seeds in seeds_by_cell(stored).items())
    for row in stored_rows(folder, stored, ("cell", "seed", "initial_weights")) if starts else ():
        cell = by_key[row["cell"]]
        if (start := starts.get((cell, row["seed"]))) is None:
            continue
        if not np.allclose(bounded(cell, start), row["initial_weights"], 1e-6, 0, equal_nan=True):
            raise InputError(
                f"train.start_from={cell.train.start_from} has another network for seed {row['seed']} than "
                f"{folder.path} started from; name the study that it used, or choose another out="
            )


def _check_activations(folder: Folder, cells: Collection[Cell], records: pd.DataFrame) -> None:
    """The fingerprint of an activation is lost with the manifest, and then only the stored losses tell."""
    names = {cell.model.activation for cell in cells if is_import_path(cell.model.activation)}
    unknown = names - folder.listed("activations").keys()
    for name, row in _some_rows(folder, records, lambda cell: cell.model.activation, unknown):
        if (cell := folder.cell(row["cell"])).train.recipe:
            # Its loss is code of the user's, which may be gone.
            continue
        points = np.concatenate(cell.task.draw(row["seed"])).astype(float)
        loss = metrics_of([np.array(row["weights"], np.float32)], cell, row["seed"], points)[0]["train_loss"]
        if row["train_loss"] is not None and not np.isclose(loss, row["train_loss"], 1e-5, equal_nan=True):
            raise InputError(folder.change_of_activation(str(name)))


def _check_losses(folder: Folder, cells: Collection[Cell], records: pd.DataFrame) -> None:
    """A recipe is a digest of the training, and the tables have the loss in evaluation mode."""

    def loss_of(cell: Cell) -> Hashable:
        return class_key(cell.model), cell.train.recipe, cell.data

    present = {loss_of(cell_of(cell_key(cell))): cell for cell in cells if cell.train.recipe}
    edited = {}
    for key, row in _some_rows(folder, records, loss_of, present, _LOSSES_TRIED):
        stored, cell = cell_of(row["cell"]).model, present[key]
        cell = replace(cell, model=replace(cell.model, eps=stored.eps, delta=stored.delta))
        listed = np.array([row["train_loss"], row["test_loss"]], float)
        if np.isfinite(listed).all():
            points = np.concatenate(cell.task.draw(row["seed"])).astype(float)
            now = np.array(own_losses_of(np.array(row["weights"], np.float32), cell, row["seed"], points))
            for part in np.flatnonzero(~np.isclose(now, listed, _LOSS_TOLERANCE)):
                edited[recipe_of(cell).name] = now[part], listed[part]
    for name, (loss, stored_loss) in edited.items():
        note = (
            f"in evaluation mode, {name} now gives {loss:.7g} where {folder.path} has {stored_loss:.7g}. Its "
            "training is the same, so the stored networks are kept, with their old train_loss and test_loss. "
            "For the new ones, choose another out="
        )
        warnings.warn(note, InputWarning, stacklevel=1)


def _some_rows(
    folder: Folder,
    records: pd.DataFrame,
    group_of: Callable[[Cell], Hashable],
    groups: Collection[Hashable],
    most: int = _MOST_NETWORKS,
) -> Iterator[tuple[Hashable, shards.Row]]:
    """For each of these groups of cells, some stored rows of different seeds."""
    if not groups:
        return
    of_key = {key: group_of(cell_of(key)) for key in records["cell"].unique()}
    for group in groups:
        own = records[records["cell"].isin([key for key, each in of_key.items() if each == group])]
        chosen = own.drop_duplicates("seed").head(most)
        yield from ((group, row) for row in stored_rows(folder, chosen))
