"""The file `sources.json`, which tells that a user's files were edited where no digest of a cell could.

The digest of training that does not trace follows names, and Python has other ways to reach a value. Nor
does a graph tell a gradient of 0 from none, though weight decay moves only a parameter that has one.
"""

import json
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key
from tunnelmap.training.optimisers import idle_in, own_groups
from tunnelmap.training.own.source_digests import FILE
from tunnelmap.training.own.untraced import untraced_name, untraced_sources
from tunnelmap.training.settings import Cell

_FILE = "sources.json"
_MOST_NAMED = 4
_IDLE = "the parameters that get no gradient"

# By the key of a cell, a digest of each module, file or object as it was when the cell first met it.
Sources = dict[str, dict[str, str]]


def check_for_edits(folder: Folder, cells: Iterable[Cell]) -> None:
    stored, present = _stored(folder), _present(cells)
    _check_idle(stored, present, f"{folder.path} and your present code", "restore it, or choose another out=")
    if edited := _differing(stored, present):
        note = (
            f"since {folder.path} was swept, something has changed in {edited}. No change to the training "
            "was found, so the stored networks are kept. But it does not trace, and a change can be missed. "
            f"If you made one, choose another out=, and otherwise delete {folder.path / _FILE}"
        )
        warnings.warn(note, InputWarning, stacklevel=1)


def record(folder: Folder, cells: Iterable[Cell]) -> None:
    add_sources(folder, _present(cells))


def joint_sources(parts: Sequence[Folder]) -> Sources:
    """Those of folders that are to be merged, which must not have been swept with other code."""
    joint: Sources = {}
    for part in parts:
        own, both = _stored(part), f"{part.path} and the folders before it"
        _check_idle(joint, own, both, "keep them apart")
        if edited := _differing(joint, own):
            note = (
                f"{both} differ in {edited}. Their training does not trace, so a difference can be missed; "
                "if there is one, do not use the merged study"
            )
            warnings.warn(note, InputWarning, stacklevel=1)
        joint = _united(joint, own)
    return joint


def add_sources(folder: Folder, new: Sources) -> None:
    if new:
        folder.write_json(_FILE, _united(_stored(folder), new))


def _united(earlier: Sources, later: Sources) -> Sources:
    return earlier | {key: own | earlier.get(key, {}) for key, own in later.items()}


def _present(cells: Iterable[Cell]) -> Sources:
    cells = list(cells)
    found = {cell: {_IDLE: repr(idle_in(cell))} for cell in cells if _decays_by_its_graph(cell)}
    return {cell_key(cell): digests for cell, digests in (found | untraced_sources(cells)).items()}


def _decays_by_its_graph(cell: Cell) -> bool:
    if not (cell.model.path or cell.train.recipe) or untraced_name(cell):
        return False
    groups = own_groups(cell)
    return bool(groups.numbers[..., 1].any() if groups else cell.train.weight_decay)


def _check_idle(stored: Sources, new: Sources, both: str, advice: str) -> None:
    pairs = ((stored.get(key, {}).get(_IDLE), own.get(_IDLE)) for key, own in new.items())
    if any(before and now and before != now for before, now in pairs):
        raise InputError(f"{both} differ in {_IDLE}, which weight decay passes over; {advice}")


def _stored(folder: Folder) -> Sources:
    with suppress(OSError, ValueError):
        return dict(json.loads((folder.path / _FILE).read_bytes()))
    return {}


def _differing(stored: Sources, new: Sources) -> str:
    """What both have for one cell, and with other digests, and any file that the cell no longer names."""
    names = {
        name
        for key, own in new.items()
        for name, digest in stored.get(key, {}).items()
        if own.get(name, "" if name.startswith(FILE) else digest) != digest
    }
    return ", ".join(sorted(names)[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
