"""Finds a user's class again in a study that an earlier release made.

That release's digest of a class may differ from the present one, and it did not say which weights are
trained. So the class is put to the test on the stored networks, and the manifest then keeps the answer.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from tunnelmap.errors import InputWarning
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings, without_training
from tunnelmap.store import blueprints, shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_of, class_key
from tunnelmap.training.settings import Cell
from tunnelmap.user_code import cached_by_path


class Recogniser:
    """Gives cells the digest under which a study has their class. `doubted` collects uncertain paths."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._found = folder, dict[str, str]()
        self.doubted: set[str] = set()

    def known(self, cell: Cell) -> Cell:
        if not cell.model.path:
            return cell
        present = replace(cell.model, graph=cell.model.known_by or cell.model.graph, known_by="")
        if (key := class_key(present)) not in self._found:
            self._found[key] = self._stored_digest(present)
        stored = self._found[key]
        model = replace(present, graph=stored, known_by=present.graph) if stored else present
        return replace(cell, model=model)

    def _stored_digest(self, model: ModelSettings) -> str:
        """Empty if the study has nothing that could be taken for this class."""

        def key_as(digest: str) -> str:
            return class_key(replace(model, graph=digest))

        settled, paths = self._folder.listed("digests"), self._folder.listed("models")
        for key, present in settled.items():
            if present == model.graph and key_as(stored := cell_of(key).model.graph) == key:
                return stored
        namesakes = [digest for digest, path in paths.items() if path == model.path]
        for stored in dict.fromkeys([without_training(model.graph), *namesakes]):
            if key_as(stored) in self._older and self._is_of(self._older[key_as(stored)], model.path):
                return stored
        is_taken = class_key(model) in settled or class_key(model) in self._older
        return f"{model.graph}-0" if is_taken else ""

    @cached_property
    def _older(self) -> dict[str, pd.DataFrame]:
        """By the key of each class that is still to be recognised, the records of one of its cells."""
        folder = self._folder
        if not any(map(blueprints.is_older, folder.path.glob("graphs/[!.]*.jsonl"))):
            return {}
        records = folder.records(None, columns=(), on_damage=lambda _: None)
        cells = [(cell_of(str(key)), rows) for key, rows in records.groupby("cell", observed=True)]
        # The last one wins, and it should be one in which neither ε nor δ hides a part of the model.
        cells.sort(key=lambda pair: min(pair[0].model.eps, pair[0].model.delta))
        return {class_key(cell.model): rows for cell, rows in cells if is_unrecognised(folder, cell)}

    def _is_of(self, records: pd.DataFrame, path: str) -> bool:
        """Whether the class at this path is what the networks of these records were trained from."""
        from tunnelmap.training.replay import could_have_trained

        key, shard = map(str, records[["cell", "shard"]].iloc[0])
        rows = [row for row in shards.read(self._folder.shards / shard).to_pylist() if row["cell"] == key]
        stored = self._folder.cell(key)
        cell = replace(stored, model=completed(replace(stored.model, path=path), stored.data.dim))
        has_same_digest = without_training(cell.model.graph) == stored.model.graph
        was_in_a_kernel = rows[0]["engine"] != "torch"
        if has_same_digest:
            # Whatever steers a gradient would have kept it out of a kernel.
            is_edited = was_in_a_kernel and bool(cell.traces.training.obstacle)
        else:
            # If both releases trace it alike, their digests can differ only by an edit.
            is_edited = _has_same_graph(cell.model, stored.model)
        if is_edited or not could_have_trained(cell, rows):
            return False
        if not (has_same_digest and was_in_a_kernel):
            self.doubted.add(path)
        return True


def _has_same_graph(first: ModelSettings, second: ModelSettings) -> bool:
    return bool(first.blueprint and first.blueprint.graph) and first.blueprint == second.blueprint


def is_unrecognised(folder: Folder, cell: Cell) -> bool:
    """Whether an earlier release stored this cell of a user's class, and no sweep has met the class since."""
    return (
        bool(cell.model.graph)
        and class_key(cell.model) not in folder.listed("digests")
        and blueprints.is_older(folder.path / blueprints.file_name(cell))
    )


def as_known(cells: Iterable[Cell], folder: Folder) -> tuple[Cell, ...]:
    """The cells of a sweep into this folder, with the digests under which it has their classes."""
    recogniser = Recogniser(folder)
    found = tuple(map(recogniser.known, cells))
    for path in sorted(recogniser.doubted):
        note = (
            f"an earlier release made {folder.path}, and did not record all of how {path} trains. The class "
            "gives the stored losses, so it is taken to be unedited; if it is not, choose another out="
        )
        warnings.warn(note, InputWarning, stacklevel=1)
    return tuple(folder.as_stored(cell) if cell.model.known_by else cell for cell in found)


def runnable(folder: Folder, key: str) -> Cell:
    """The stored cell. If its networks have no graph, this may import their class to recognise it."""
    cell = folder.cell(key)
    if needs_recognition(folder, cell):
        return replace(cell, model=replace(cell.model, known_by=_present_digest(folder.path, key)))
    return cell


def needs_recognition(folder: Folder, cell: Cell) -> bool:
    return not (cell.model.blueprint and cell.model.blueprint.graph) and is_unrecognised(folder, cell)


@cached_by_path
def _present_digest(study: Path, key: str) -> str:
    """Empty if the class has changed."""
    folder = Folder(study)
    stored = folder.cell(key)
    known = Recogniser(folder).known(replace(stored, model=completed(stored.model, stored.data.dim))).model
    return known.known_by if known.graph == stored.model.graph else ""
