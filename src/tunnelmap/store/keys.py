"""A cell's identity in a study, and its columns in the tables."""

import json
from dataclasses import fields
from typing import Any

from tunnelmap.checks import InputError, shown
from tunnelmap.data.settings import DataSettings
from tunnelmap.networks.settings import ModelSettings
from tunnelmap.training.settings import Cell, TrainSettings


def cell_key(cell: Cell) -> str:
    """The settings that differ from their original defaults, so that a new setting orphans no network."""
    changed = {
        f"{group}.{field.name}": getattr(settings, field.name)
        for group, settings in vars(cell).items()
        for field in fields(settings)
        if getattr(settings, field.name) != field.default
    }
    return json.dumps(changed, sort_keys=True, separators=(",", ":"))


def cell_of(key: str) -> Cell:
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
    data = dict(vars(cell.data))
    return {
        "data": data.pop("name"),
        "alpha": cell.model.alpha,
        **vars(cell.model),
        **vars(cell.train),
        **data,
    }


CELL_COLUMNS = (*cell_columns(Cell()), "box")
