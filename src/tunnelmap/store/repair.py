"""Notices the shards that a study has lost, and repairs a manifest that is lost or cut."""

import json
import warnings
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json

from tunnelmap.arguments import as_float, canonical
from tunnelmap.errors import InputError, InputWarning
from tunnelmap.store.folder import FORMAT, Folder, LostManifestError
from tunnelmap.store.keys import UNSET, cell_of, settings_to_match

# For each list of the manifest, the columns of the table that have its keys and its values.
_IN_THE_TABLE = {"models": ("graph", "block"), "origins": ("origin", "start_from")}
_ADVICE = "restore them, or a sweep that asks for their networks trains those again"


def warn_of_lost_shards(folder: Folder) -> bool:
    """Whether any that the manifest lists are gone."""
    listed = folder.manifest().get("shards", []) if folder.manifest_path.exists() else []
    if gone := set(listed) - {path.name for path in folder.shard_paths()}:
        note = f"{folder.path} has lost {len(gone):,} of its shards, such as shards/{min(gone)}; {_ADVICE}"
        warnings.warn(note, InputWarning, stacklevel=1)
    return bool(gone)


def complete_records(folder: Folder) -> pd.DataFrame:
    """All of the study's records, with a warning if it once had more."""
    box, has_warned, tabled = folder.manifest().get("box"), warn_of_lost_shards(folder), 0
    # Older releases listed no shards. The table is read first, since a running sweep only adds to them.
    with suppress(OSError, pa.ArrowException):
        tabled = pq.read_metadata(folder.path / "networks.parquet").num_rows
    records = folder.records(box)
    if len(records) < tabled and not has_warned:
        note = (
            f"{folder.path} has lost shards, and holds {len(records):,} of its {tabled:,} networks; {_ADVICE}"
        )
        warnings.warn(note, InputWarning, stacklevel=1)
    return records


def make_usable(folder: Folder, box: float | None, dry_run: bool = False) -> None:
    """Makes sure that a sweep with this `verdict.box` may write to the folder. A dry run writes nothing."""
    with suppress(LostManifestError):
        folder.check_usable()
        return
    if dry_run:
        folder.assume(_recovered(folder, box))
        return
    with folder.locked():
        lists = _recovered(folder, box)
        cut = folder.manifest_path.exists() and folder.set_aside(folder.manifest_path)
        folder.write_manifest(box, **lists)
    note = (
        f"{folder.manifest_path} was {f'damaged, is now {cut},' if cut else 'missing,'} and is written anew"
    )
    warnings.warn(note, InputWarning, stacklevel=1)


def _recovered(folder: Folder, box: float | None) -> dict[str, Any]:
    """The manifest's lists, from what is left of it and from the table of networks."""
    left = _remains(folder)
    folder.check_format(left.get("format", FORMAT))
    records = folder.records(None, columns=(), on_damage=lambda _: None)
    former = left["box"] if "box" in left else _last_box(folder, records)
    if former != box and len(records):
        raise InputError(
            f"{folder.manifest_path} is missing or damaged, and the study had another box; "
            f"add verdict.box={json.dumps(former)} to repair it"
        )
    lists = {key: each for key, each in left.items() if isinstance(each, dict)}
    with suppress(OSError, KeyError, pa.ArrowException):
        table = pd.read_parquet(folder.path / "networks.parquet")
        for name, (keys, values) in _IN_THE_TABLE.items():
            named = table[table[keys] != UNSET]
            lists[name] = dict(zip(named[keys], named[values], strict=True)) | lists.get(name, {})
        folder.assume(lists)
        lists["formulas"] = _formulas(folder, list(records["cell"].unique()), table) | lists.get(
            "formulas", {}
        )
    return lists


def _remains(folder: Folder) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        # Whole lines alone, or half a number would pass for a number.
        lines = folder.manifest_path.read_bytes().rpartition(b"\n")[0]
        left = from_json(lines, allow_partial=True)
        if isinstance(left, dict):
            last = next(reversed(left.values()), None)
            if isinstance(last, dict) and last:
                # The cut may have gone through this entry.
                last.popitem()
            return left
    return {}


def _last_box(folder: Folder, records: pd.DataFrame) -> float | None:
    """That of the latest command. Without a record of one, it is the box of the stored verdicts."""
    for path in sorted(folder.path.glob("commands/[!.]*.json"), reverse=True):
        with suppress(ValueError, KeyError, TypeError):
            box = json.loads(path.read_bytes())["config"]["verdict"]["box"]
            return None if box is None else canonical(as_float(box))
    own = records["cell"].map(lambda key: cell_of(key).task.box()).astype(float)
    others = records["box"][records["box"] != own]
    return float(others.mode()[0]) if len(others) else None


def _formulas(folder: Folder, keys: list[str], table: pd.DataFrame) -> dict[str, str]:
    cells = settings_to_match(map(folder.cell, keys), table).set_axis(keys).drop(columns="formulas")
    given = table.loc[table["formulas"] != UNSET, [*cells.columns, "formulas"]]
    found = cells.reset_index(names="key").merge(given.drop_duplicates())
    return dict(zip(found["key"], found["formulas"], strict=True))
