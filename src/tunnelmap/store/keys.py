"""A cell's identity in a study, and its columns in the tables."""

import hashlib
import json
from dataclasses import fields
from typing import Any

from tunnelmap.checks import InputError, shown
from tunnelmap.data.settings import DataSettings
from tunnelmap.models.settings import ModelSettings
from tunnelmap.training.settings import Cell, TrainSettings

_LONGEST_TEXT = 60
# An empty text would come back from cells.csv as NaN, which pandas drops from groups.
_UNSET = "none"


def cell_key(cell: Cell) -> str:
    """The settings that differ from their original defaults, so that a new setting orphans no network."""
    changed = {
        f"{group}.{field.name}": getattr(settings, field.name)
        for group, settings in vars(cell).items()
        for field in fields(settings)
        if field.compare and getattr(settings, field.name) != field.default
    }
    return json.dumps(changed, sort_keys=True, separators=(",", ":"))


def cell_of(key: str) -> Cell:
    """Without a file's table, which `Folder.cell` adds."""
    groups: dict[str, dict[str, Any]] = {"model": {}, "train": {}, "data": {}}
    try:
        for name, value in json.loads(key).items():
            group, _, setting = name.partition(".")
            groups[group][setting] = value
        return Cell(
            ModelSettings(**groups["model"]), TrainSettings(**groups["train"]), DataSettings(**groups["data"])
        )
    except (KeyError, TypeError):
        raise InputError(
            f"the study has settings from a newer release, {shown(key)}; upgrade tunnelmap"
        ) from None


def cell_columns(cell: Cell) -> dict[str, Any]:
    """Every setting under its last name."""
    data = cell.data
    return {
        "data": data.name,
        "alpha": cell.model.alpha,
        **vars(cell.model),
        "init_weights": _shortened(cell.model.init_weights),
        **vars(cell.train),
        "train_size": data.train_size,
        "dim": data.dim,
        "file": data.table.name if data.table else _UNSET,
        "content": data.content or _UNSET,
        "anchors": _shortened(data.anchors),
    }


def _shortened(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text or _UNSET


CELL_COLUMNS = (*cell_columns(Cell()), "box")
