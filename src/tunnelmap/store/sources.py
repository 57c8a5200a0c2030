"""The file `sources.json`, which tells that a user's files were edited where no digest of a cell could.

The digest of training that does not trace follows names, and Python has other ways to reach a value.
"""

import json
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tunnelmap.errors import InputWarning
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key
from tunnelmap.training.own.source_digests import FILE
from tunnelmap.training.own.untraced import untraced_sources
from tunnelmap.training.settings import Cell

_FILE = "sources.json"
_MOST_NAMED = 4

# By the key of a cell, a digest of each module, file or object as it was when the cell first met it.
Sources = dict[str, dict[str, str]]


def warn_of_edits(folder: Folder, cells: Iterable[Cell]) -> None:
    if edited := _differing(_stored(folder), _present(cells)):
        note = (
            f"since {folder.path} was swept, something has changed in {edited}. No change to the training "
            "was found, so the stored networks are kept. But it does not trace, and a change can be missed. "
            f"If you made one, choose another out=, and otherwise delete {folder.path / _FILE}"
        )
        warnings.warn(note, InputWarning, stacklevel=1)


def record(folder: Folder, cells: Iterable[Cell]) -> None:
    _add(folder, _present(cells))


def merge_sources(target: Folder, parts: Sequence[Folder]) -> None:
    for part in parts:
        if edited := _differing(_stored(target), _stored(part)):
            note = (
                f"{part.path} and the folders before it differ in {edited}. Their training does "
                "not trace, so a difference can be missed; if there is one, do not use the merged study"
            )
            warnings.warn(note, InputWarning, stacklevel=1)
        _add(target, _stored(part))


def _present(cells: Iterable[Cell]) -> Sources:
    return {cell_key(cell): digests for cell, digests in untraced_sources(cells).items()}


def _stored(folder: Folder) -> Sources:
    with suppress(OSError, ValueError):
        return dict(json.loads((folder.path / _FILE).read_bytes()))
    return {}


def _add(folder: Folder, new: Sources) -> None:
    if new:
        stored = _stored(folder)
        folder.write_json(_FILE, stored | {key: own | stored.get(key, {}) for key, own in new.items()})


def _differing(stored: Sources, new: Sources) -> str:
    """What both have for one cell, and with other digests, and any file that the cell no longer names."""
    names = {
        name
        for key, own in new.items()
        for name, digest in stored.get(key, {}).items()
        if own.get(name, "" if name.startswith(FILE) else digest) != digest
    }
    return ", ".join(sorted(names)[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
