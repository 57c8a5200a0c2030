"""The files of a study folder. Every write is atomic, and one sweep at a time may write."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout

from tunnelmap.checks import InputError, shown
from tunnelmap.store import shards
from tunnelmap.store.keys import cell_of

FORMAT = 1
_PARTIAL = ".partial"
_LOCK = ".lock"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / "study.json"
        self.shards = path / "shards"

    def manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self.manifest_path.read_bytes())
            version = manifest["format"]
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a study: it has no study.json") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.manifest_path} is not a study's manifest") from None
        if version != FORMAT:
            raise InputError(
                f"{self.path} has format {shown(version)}, and this release reads {FORMAT}; upgrade tunnelmap"
            )
        return dict(manifest)

    def check_usable(self) -> None:
        """A sweep may write into a study of this format, or where it can overwrite nothing."""
        if self.manifest_path.exists():
            self.manifest()
        elif self.path.exists() and not self.path.is_dir():
            raise InputError(f"out={self.path} is a file, not a folder")
        elif clashes := [
            name for name in ("cells.csv", "networks.parquet", "figures") if (self.path / name).exists()
        ]:
            raise InputError(f"out={self.path} is not a study, and its {clashes[0]} would be overwritten")

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another sweep is writing to {self.path}; wait for it, or choose another out="
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to out={self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def set_box(self, box: float | None) -> None:
        """Make this a study, whose tables show the verdicts in `box` (None: the data's own)."""
        self.write_json("study.json", {"format": FORMAT, "box": box})

    def add_shard(self, content: bytes) -> None:
        self.write(f"shards/{shards.file_name(content)}", content)

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write(name, f"{json.dumps(value, indent=2, allow_nan=False)}\n".encode())

    def write(self, name: str, content: bytes) -> None:
        target = self.path / name
        target.parent.mkdir(exist_ok=True)
        partial = target.with_name(_PARTIAL)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)

    def records(self, box: float | None) -> pd.DataFrame:
        """One row a stored network, without weights, and with the `shard` and `row` that hold them.

        Of a network's verdicts, that for `box` (None: its data's own) is taken, and is `current`.
        """
        columns = [name for name in shards.SCHEMA.names if name != "weights"]
        # Other systems leave hidden files beside copied ones.
        paths = sorted(self.shards.glob("[!.]*.parquet"))
        tables = [shards.read(path, columns) for path in paths]
        table = pa.concat_tables(tables) if tables else shards.SCHEMA.empty_table().select(columns)
        records: pd.DataFrame = table.to_pandas(categories=["cell"])
        sizes = [len(each) for each in tables]
        records["shard"] = pd.Categorical.from_codes(
            np.repeat(range(len(paths)), sizes).astype(int), pd.Index([p.name for p in paths])
        )
        records["row"] = records.groupby("shard", observed=True).cumcount()
        wanted = np.array([box or cell_of(key).data.box for key in records["cell"].cat.categories])
        records["current"] = records["box"] == wanted[records["cell"].cat.codes]
        return records.sort_values(["current", "box"], ascending=False, kind="stable").drop_duplicates(
            ["cell", "seed"]
        )
