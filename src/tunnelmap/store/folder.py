"""The files of a study folder. Every write is atomic, and one sweep at a time may write."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from filelock import FileLock, Timeout

from tunnelmap.errors import FaultError, InputError, InputWarning, shown
from tunnelmap.graph.activations.own import fingerprint, is_same
from tunnelmap.models.settings import Blueprint, ModelSettings
from tunnelmap.store import blueprints, draws, shards
from tunnelmap.store.keys import cell_key, cell_of, class_key
from tunnelmap.store.records import records_in
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.table import Table
from tunnelmap.tasks.task import Task
from tunnelmap.training.settings import Cell
from tunnelmap.user_code import is_import_path

FORMAT = 3
# The lists of the manifest that only say how things were named.
LABELS = ("models", "origins", "formulas")
_PARTIAL = ".partial"
_LOCK = ".lock"


class LostManifestError(InputError):
    """A sweep can repair the study."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / "study.json"
        self.shards = path / "shards"
        self._tables: dict[str, Table] = {}
        self._blueprints: dict[str, Blueprint] = {}
        self._lists: dict[str, Any] | None = None
        self._current_draws: set[str] = set()
        self._lock = FileLock(path / _LOCK, timeout=0)

    def manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self.manifest_path.read_bytes())
            self.check_format(manifest["format"])
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise self._without_manifest() from None
        return dict(manifest)

    def check_format(self, version: object) -> None:
        if version not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path} has format {shown(version)}, and this release reads up to {FORMAT}; "
                "upgrade tunnelmap"
            )

    def is_study(self) -> bool:
        return self.manifest_path.exists() or self._was_swept()

    def _was_swept(self) -> bool:
        has_shards = any(shards.NAME.fullmatch(path.name) for path in self.shard_paths())
        return has_shards or any(self.path.glob("commands/????????T??????.*.json"))

    def _without_manifest(self) -> InputError:
        if self._was_swept():
            return LostManifestError(
                f"{self.manifest_path} is missing or damaged; run the study's last sweep again, "
                "which repairs it"
            )
        if self.manifest_path.exists():
            return InputError(f"{self.manifest_path} is not a study's manifest")
        return InputError(f"{self.path} is not a study: {self._why_no_study()}")

    def _why_no_study(self) -> str:
        if not self.path.is_dir():
            return (
                "it is a file, and a study is a folder" if self.path.exists() else "there is no such folder"
            )
        if (self.path / "networks.parquet").exists():
            return "it has no study.json and no weights; read its networks.parquet with pandas.read_parquet"
        near = [path.parent for path in (*self.path.glob("*/study.json"), *self.path.glob("../study.json"))]
        return "it has no study.json" + (f"; did you mean {min(near).resolve()}?" if near else "")

    def check_usable(self) -> None:
        """A sweep may write into a study of this format, or where it can overwrite nothing."""
        if self.is_study():
            self.manifest()
        elif self.path.exists() and not self.path.is_dir():
            raise InputError(f"out={self.path} is a file, not a folder")
        elif clashes := [
            name for name in ("cells.csv", "networks.parquet", "figures") if (self.path / name).exists()
        ]:
            raise InputError(f"out={self.path} is not a study, and its {clashes[0]} would be overwritten")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The holder may enter again."""
        self._lists = None
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"another sweep is writing to {self.path}; wait for it, or choose another out="
            ) from None
        except OSError as error:
            user = (
                f" for user {os.getuid()}"
                if isinstance(error, PermissionError) and hasattr(os, "getuid")
                else ""
            )
            raise InputError(f"cannot write to out={self.path}: {error.strerror}{user}") from None
        try:
            yield
        finally:
            self._lock.release()

    def prepare(self, box: float | None, cells: Iterable[Cell]) -> None:
        """Make this a study that can hold these cells, and whose tables show the verdicts in `box`."""
        activations, models, origins, formulas = (dict(self.listed(x)) for x in ("activations", *LABELS))
        digests = dict(self.listed("digests"))
        # A folder keeps its first spelling, or the cells that start from it would fall into two groups.
        resolved = cache(lambda name: Path(name).expanduser().resolve())
        spellings = {resolved(name): name for name in origins.values()}
        for cell in cells:
            if name := cell.train.start_from:
                origins[cell.train.origin] = spellings.setdefault(resolved(name), name)
            if cell.formulas or formulas:
                formulas[cell_key(cell)] = cell.formulas
            if cell.model.path:
                models[cell.model.graph] = cell.model.path
            if cell.model.known_by:
                digests[class_key(cell.model)] = cell.model.known_by
            if cell.model.blueprint and not (self.path / (file := blueprints.file_name(cell))).exists():
                self.write(file, blueprints.encode(cell.model.blueprint))
            name, table = cell.model.activation, cell.data.table
            if is_import_path(name):
                # An earlier release kept only the first of these numbers.
                kept = activations.get(name, [])
                activations[name] = kept + fingerprint(name)[len(kept) :]
            if table and not (self.path / table_name(table.digest)).exists():
                self.write(table_name(table.digest), table.to_parquet())
        if self.manifest_path.exists() and self.manifest().get("box") != box:
            # It derives from the shards, and its crossovers are those of the other box.
            (self.path / "refined.csv").unlink(missing_ok=True)
        self.write_manifest(
            box,
            activations=activations,
            models=models,
            digests=digests,
            origins=origins,
            formulas={k: x for k, x in formulas.items() if x},
        )

    def write_manifest(self, box: float | None, **lists: dict[str, Any]) -> None:
        """`models` and `origins` have the path of each digest, and `formulas` those that last gave a key.

        Where a class is stored under the digest of an earlier release, `digests` has its present one.
        """
        names = [path.name for path in self.shard_paths()]
        self.write_json("study.json", {"format": FORMAT, "box": box, **lists, "shards": names})
        self._lists = None

    def list_shards(self) -> None:
        """Brings the manifest's list of them up to date."""
        self.write_manifest(**{key: x for key, x in self.manifest().items() if key != "format"})

    def assume(self, manifest: dict[str, Any]) -> None:
        """Reads on as if this were the manifest, until the next write."""
        self._lists = manifest

    def check_draws(self, data: DataSettings, seeds: Iterable[int]) -> None:
        """The user's function must still draw the points that the stored networks of these seeds learned."""
        assert data.function is not None
        for seed in seeds:
            name = draws.file_name(data, seed)
            if name in self._current_draws or (stored := draws.sound(self.path / name)) is None:
                continue
            if not draws.agree(stored, Task(data).rows(seed)):
                raise InputError(
                    f"{data.function[0]} has changed since {self.path} used it, as it draws other points "
                    f"for seed {seed}; restore it, or choose another out="
                )
            self._current_draws.add(name)

    def keep_draws(self, data: DataSettings, seeds: Iterable[int]) -> None:
        """Stores the points of those of these seeds that `check_draws` has not found in place."""
        for seed in seeds:
            if (name := draws.file_name(data, seed)) in self._current_draws:
                continue
            content = draws.encode(Task(data).rows(seed))
            path = self.path / name
            if path.exists() and draws.sound(path) is None:
                note = f"{path} is damaged. It is now {self.set_aside(path)}, and its points are drawn again"
                warnings.warn(note, InputWarning, stacklevel=1)
            self.write(name, content)
            self._current_draws.add(name)

    def check_activation(self, name: str) -> None:
        """The user's function must still be the one that the stored networks were trained with."""
        stored = self.listed("activations").get(name) if is_import_path(name) else None
        if stored and not is_same(stored, fingerprint(name)):
            raise InputError(self.change_of_activation(name))

    def listed(self, key: str) -> dict[str, Any]:
        if self._lists is None:
            self._lists = self.manifest() if self.manifest_path.exists() else {}
        return self._lists.get(key, {})  # type: ignore[no-any-return]

    def cell(self, key: str) -> Cell:
        return self.as_stored(replace(cell_of(key), formulas=self.listed("formulas").get(key, "")))

    def as_stored(self, cell: Cell) -> Cell:
        """The cell with what the study keeps of its data, its model and its origin."""
        if (origin := cell.train.origin) and not cell.train.start_from:
            cell = replace(
                cell, train=replace(cell.train, start_from=self.listed("origins").get(origin, origin))
            )
        if cell.task.data_set.drawn_by_the_user and not cell.data.function:
            cell = replace(cell, data=replace(cell.data, kept=partial(draws.of_seed, self.path, cell.data)))
        return self._with_stored_blueprint(self._with_stored_table(cell))

    def _with_stored_blueprint(self, cell: Cell) -> Cell:
        model = cell.model
        if not model.traced_part(cell.data.dim):
            return cell
        if (name := blueprints.file_name(cell)) not in self._blueprints:
            if not (self.path / name).exists() and (model.blueprint or not blueprints.is_required(cell)):
                return cell
            self._blueprints[name] = blueprints.read(self.path / name)
        stored = self._blueprints[name]
        if (model.path or is_import_path(model.activation)) and model.blueprint not in (None, stored):
            assert model.blueprint is not None
            is_older = blueprints.is_older(self.path / name)
            if not (is_older and blueprints.may_be_one_model(model.blueprint, stored)):
                raise InputError(self._change_of(model))
        path = model.path or (self.listed("models").get(model.graph, model.graph) if model.graph else "")
        known_by = model.known_by or self.listed("digests").get(class_key(model), "")
        return replace(cell, model=replace(model, path=path, known_by=known_by, blueprint=stored))

    def _change_of(self, model: ModelSettings) -> str:
        if not model.path:
            return self.change_of_activation(model.activation)
        return (
            f"{model.path} has changed at ε = {model.eps:g} and δ = {model.delta:g} since {self.path} "
            "used it; restore it, or choose another out="
        )

    def change_of_activation(self, name: str) -> str:
        return (
            f"the activation {name} has changed since {self.path} used it; "
            "restore it, or give the new one another name"
        )

    def _with_stored_table(self, cell: Cell) -> Cell:
        """A file's points keep the names and anchors under which the study first met them."""
        digest = cell.data.content
        if not digest:
            return cell
        path = self.path / table_name(digest)
        if digest not in self._tables:
            self._tables[digest] = (not path.exists() and cell.data.table) or read_table(path, digest)
        return replace(cell, data=replace(cell.data, table=self._tables[digest]))

    def add_shard(self, content: bytes) -> None:
        self.write(f"shards/{shards.file_name(content)}", content)

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write(name, f"{json.dumps(value, indent=2, allow_nan=False)}\n".encode())

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as file:
            file.write(content)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        target = self.path / name
        unfinished = target.with_name(_PARTIAL)
        try:
            target.parent.mkdir(exist_ok=True)
            with unfinished.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(target)
        except OSError as error:
            with suppress(OSError):
                unfinished.unlink()
            raise FaultError(
                f"cannot write {target}: {error.strerror or error}. What is stored is safe; "
                "mend that, and run the same command again"
            ) from None

    def shard_paths(self) -> list[Path]:
        # Other systems leave hidden files beside copied ones.
        return sorted(self.shards.glob("[!.]*.parquet"))

    def set_aside(self, path: Path) -> Path:
        """Move a file to `damaged/`, where it overwrites nothing."""
        folder = self.path / "damaged"
        folder.mkdir(exist_ok=True)
        places = (folder / f"{path.name}{f'.{number}' if number else ''}" for number in count())
        return path.rename(next(place for place in places if not place.exists()))

    def records(
        self,
        box: float | None,
        columns: Sequence[str] = shards.SCHEMA.names,
        on_damage: Callable[[Path], None] | None = None,
    ) -> pd.DataFrame:
        """One row a stored network, as `records_in` picks it."""
        return records_in(self.shard_paths(), box, columns, on_damage)


def table_name(digest: str) -> str:
    return f"data/{digest}.parquet"


def read_table(path: Path, digest: str) -> Table:
    with suppress(OSError, ValueError, KeyError, TypeError):
        table = Table.from_parquet(path.read_bytes())
        if table.digest == digest:
            return table
    raise InputError(f"{path} is missing or damaged; remove it, and a sweep on the original file restores it")
