"""Where the explorer's networks come from. Nothing here writes to a study, or takes its lock."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tunnelmap.analysis.figures.study.labels import in_python
from tunnelmap.errors import InputError
from tunnelmap.explorer.snapshot import Snapshot
from tunnelmap.networks.network import Network
from tunnelmap.store.folder import Folder
from tunnelmap.store.measures import with_measures
from tunnelmap.store.merge import gaps
from tunnelmap.store.study import history_of, networks_of, stored_rows
from tunnelmap.store.tables import with_settings

# Following a sweep takes at most about this share of one core.
_FOLLOWING_SHARE = 0.2


class Drawable(NamedTuple):
    """Networks with their `outcomes`, which may not be the listed ones if they were trained again."""

    networks: list[Network]
    outcomes: list[str]
    notes: list[str]


class Source(ABC):
    """`opening` has the Python lines that make the frame `networks`. `version` grows with each change."""

    name: str
    now: Snapshot
    opening: list[str]
    version = 0

    @abstractmethod
    def networks(self, rows: pd.DataFrame) -> Drawable:
        """For rows of one cell."""

    @abstractmethod
    def getting(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> str:
        """Python for a network of the row's cell, whose settings are the `choice`."""

    def history(self, row: pd.DataFrame) -> pd.DataFrame:
        raise InputError("this network's history was not kept")

    def follow(self) -> None:  # noqa: B027
        """Take in what has changed, if anything can."""


class Stored(Source):
    """A study folder, which a sweep may be writing to."""

    def __init__(self, path: Path) -> None:
        self._folder, self._following, self._due = Folder(path), threading.Lock(), 0.0
        self._folder.manifest()
        self.name = path.resolve().name
        self.opening = [f"study = tm.load({str(path)!r})", "networks = study.networks"]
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
        self._folder, self._files, self.now, self.version = folder, files, now, self.version + 1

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
                self._files, self.version = self._listing(), self.version + 1
            self._due = began + (time.monotonic() - began) / _FOLLOWING_SHARE

    def networks(self, rows: pd.DataFrame) -> Drawable:
        return Drawable(networks_of(self._folder, stored_rows(self._folder, rows)), list(rows["outcome"]), [])

    def getting(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> str:
        named = [f"{name}={in_python(x)}" for name, x in choice.items() if name.isidentifier()]
        others = {name: x for name, x in choice.items() if not name.isidentifier()}
        spread = [f"**{{{', '.join(f'{name!r}: {in_python(x)}' for name, x in others.items())}}}"] * bool(
            others
        )
        return f"study.network({', '.join([*named, f'seed={seed}', *spread])})"

    def history(self, row: pd.DataFrame) -> pd.DataFrame:
        return history_of(self._folder, *stored_rows(self._folder, row))
