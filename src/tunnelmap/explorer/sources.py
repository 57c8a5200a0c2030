"""Where the explorer's networks come from. Nothing here writes to a study, or takes its lock."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tunnelmap.analysis.figures.study.labels import in_python
from tunnelmap.errors import InputError
from tunnelmap.explorer.snapshot import Snapshot
from tunnelmap.networks.network import Network
from tunnelmap.store.folder import Folder
from tunnelmap.store.histories import histories_of
from tunnelmap.store.keys import EPOCH
from tunnelmap.store.measures import with_measures
from tunnelmap.store.merge import gaps
from tunnelmap.store.outcomes import ABOUT
from tunnelmap.store.study import history_of, networks_of, stored_rows
from tunnelmap.store.tables import with_settings

# Following a sweep takes at most about this share of one core.
_FOLLOWING_SHARE = 0.2
# Shared, so that a study that is opened anew does not repeat a version.
_VERSIONS = count(1)


class Drawable(NamedTuple):
    """Networks with their `outcomes`, which may not be the listed ones if they were trained again."""

    networks: list[Network]
    outcomes: list[str]
    notes: list[str]


class Source(ABC):
    """The networks of a study. The `version` changes when they do, and `about` is a sentence on them."""

    name: str
    now: Snapshot
    version = 0
    about = ""

    @property
    @abstractmethod
    def is_tracked(self) -> bool:
        """Whether there is anything to see `in_time`."""

    @abstractmethod
    def in_time(self) -> Snapshot:
        """With a row for each tracked epoch of each network."""

    @abstractmethod
    def opening(self, is_in_time: bool) -> list[str]:
        """The Python lines that make the frame `networks`."""

    @abstractmethod
    def networks(self, rows: pd.DataFrame) -> Drawable:
        """For rows of one cell."""

    @abstractmethod
    def finding(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> tuple[str, str]:
        """Python for a study that has the seed of the row's cell, and the arguments that find it there."""

    @abstractmethod
    def history(self, row: pd.DataFrame) -> pd.DataFrame: ...

    def getting(self, row: pd.DataFrame, choice: dict[str, Any], seed: str, history: bool = False) -> str:
        """Python for a network of the row's cell, whose settings are the `choice`, or for its history."""
        is_in_time = self.is_in_time(row)
        settings = {name: x for name, x in choice.items() if not (is_in_time and name == EPOCH)}
        study, arguments = self.finding(row, settings, seed)
        if is_in_time and not history:
            return f"{study}.history({arguments}).set_index('epoch')['network'][{row[EPOCH].iloc[0]}]"
        return f"{study}.{'history' if history else 'network'}({arguments})"

    def is_in_time(self, rows: pd.DataFrame) -> bool:
        return EPOCH in rows and EPOCH not in self.now.networks

    def follow(self) -> None:  # noqa: B027
        """Take in what has changed, if anything can."""


class Stored(Source):
    """A study folder, which a sweep may be writing to."""

    def __init__(self, path: Path) -> None:
        self._folder, self._following, self._due = Folder(path), threading.Lock(), 0.0
        self._folder.manifest()
        self.name, self.about, self._loading = path.resolve().name, about(path), f"tm.load({str(path)!r})"
        self._files: dict[Path, int] = {}
        self.read()

    def read(self) -> None:
        files, folder, damaged = self._listing(), Folder(self._folder.path), list[Path]()
        records = folder.records(folder.manifest().get("box"), on_damage=damaged.append)
        missing = gaps(folder, records).by_part.total()
        notes = [
            f"{len(damaged):,} of the study's files of networks are damaged and left out, among them "
            f"shards/{path.name}. Running its sweep again replaces them."
            for path in damaged[:1]
        ] + [
            f"{missing:,} networks that a sweep asked for are missing, so the rates may still change. The "
            "sweep is running or was interrupted, and this page follows it."
        ] * bool(missing)
        now = Snapshot(with_measures(with_settings(records, folder.cell), folder.path), notes)
        self._folder, self._files, self.now, self.version = folder, files, now, next(_VERSIONS)
        self._in_time = cache(lambda: Snapshot(histories_of(folder, now.networks), notes))

    @property
    def is_tracked(self) -> bool:
        return bool(self.now.networks["track_every"].any()) and EPOCH not in self.now.networks

    def in_time(self) -> Snapshot:
        return self._in_time()

    def opening(self, is_in_time: bool) -> list[str]:
        return [f"study = {self._loading}", f"networks = study.{'histories' if is_in_time else 'networks'}"]

    def _listing(self) -> dict[Path, int]:
        """The size of each record of a command, file of a measure, and shard."""
        sizes = {}
        for path in self._folder.path.glob("[cms]*/[!.]*"):
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
        return sizes

    def follow(self) -> None:
        with self._following:
            if (began := time.monotonic()) < self._due or self._listing() == self._files:
                return
            try:
                self.read()
            except (InputError, OSError) as error:
                self.now.notes = [f"This is the study as it last opened. Now {error}."]
                self._files, self.version = self._listing(), next(_VERSIONS)
            self._due = began + (time.monotonic() - began) / _FOLLOWING_SHARE

    def networks(self, rows: pd.DataFrame) -> Drawable:
        stored = stored_rows(self._folder, rows)
        if self.is_in_time(rows):
            steps = ({step[EPOCH]: step for step in row["history"]} for row in stored)
            stored = [row | each[x] for row, each, x in zip(stored, steps, rows[EPOCH], strict=True)]
        return Drawable(networks_of(self._folder, stored), list(rows["outcome"]), [])

    def finding(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> tuple[str, str]:
        named = [f"{name}={in_python(x)}" for name, x in choice.items() if name.isidentifier()]
        others = [f"{name!r}: {in_python(x)}" for name, x in choice.items() if not name.isidentifier()]
        spread = [f"**{{{', '.join(others)}}}"] * bool(others)
        return "study", ", ".join([*named, f"seed={seed}", *spread])

    def history(self, row: pd.DataFrame) -> pd.DataFrame:
        return history_of(self._folder, *stored_rows(self._folder, row))


def about(path: Path) -> str:
    file = path / ABOUT
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.exists() else ""
