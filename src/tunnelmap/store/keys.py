"""A cell's identity in a study, and its columns in the tables."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import pandas as pd

from tunnelmap.checks import InputError, shown
from tunnelmap.data.settings import DataSettings
from tunnelmap.models.settings import WHOLE, ModelSettings
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.store.shards import SCHEMA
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
    """Without a file's table and a model's blueprint, which `Folder.cell` adds."""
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
    """Every setting under its last name. `settings_frame` adds a column for each of a class's arguments."""
    data, model = cell.data, cell.model
    columns = {
        "data": data.name,
        "alpha": model.alpha,
        **{field.name: getattr(model, field.name) for field in fields(model) if field.compare},
        "block": model.name,
        "init_weights": _shortened(model.init_weights),
        "args": model.args or _UNSET,
        "graph": model.graph or _UNSET,
        **vars(cell.train),
        "train_size": data.train_size,
        "dim": data.dim,
        "file": data.table.name if data.table else _UNSET,
        "content": data.content or _UNSET,
        "anchors": _shortened(data.anchors),
    }
    return columns | _of_a_whole_model(model) if model.block == WHOLE else columns


def _of_a_whole_model(model: ModelSettings) -> dict[str, Any]:
    """Its arguments stand for the settings of the same names, so that α is an axis like any other."""
    given = {name: x for name, x in json.loads(model.args or "{}").items() if _stands_for_setting(name, x)}
    given |= {name: float(given[name]) for name in given.keys() & {"eps", "delta", "alpha"}}
    alpha = ModelSettings(eps=given.get("eps", 1.0), delta=given.get("delta", 1.0)).alpha
    return {"activation": _UNSET, "alpha": alpha} | given


def _stands_for_setting(name: str, value: object) -> bool:
    kinds = {
        "eps": (int, float),
        "delta": (int, float),
        "alpha": (int, float),
        "depth": (int,),
        "width": (int,),
    }
    return type(value) in (kinds | {"batch_norm": (bool,), "activation": (str,)}).get(name, ())


def settings_frame(cells: Iterable[Cell]) -> pd.DataFrame:
    """A row for each cell. An argument whose name is taken by another column gets the prefix `args_`."""
    rows, arguments = [], []
    for cell in cells:
        rows.append(cell_columns(cell))
        given = json.loads(cell.model.args or "{}").items()
        own = {
            name: x for name, x in given if not (cell.model.block == WHOLE and _stands_for_setting(name, x))
        }
        arguments.append({f"args_{name}" if _is_taken(name) else name: x for name, x in own.items()})
    frame = pd.DataFrame(rows)
    for name in sorted({name for each in arguments for name in each}):
        values = [each.get(name, _UNSET) for each in arguments]
        is_uniform = any({type(x) for x in values} <= kinds for kinds in ({int, float}, {bool}))
        frame[name] = (
            values if is_uniform else [x if isinstance(x, str) and x else json.dumps(x) for x in values]
        )
    return frame


def _is_taken(name: str) -> bool:
    return name in _TAKEN or name.endswith(("_low", "_high")) or name.startswith("args_")


def setting_columns(frame: pd.DataFrame) -> list[str]:
    """Those of a frame's columns that are settings, or arguments of a class."""
    texts = frame["args"].unique() if "args" in frame else ()
    names = sorted({name for text in texts if text != _UNSET for name in json.loads(text)})
    arguments = [f"args_{name}" if _is_taken(name) else name for name in names]
    return [name for name in (*CELL_COLUMNS, *arguments) if name in frame]


def _shortened(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text or _UNSET


CELL_COLUMNS = (*cell_columns(Cell()), "box")
_TAKEN = frozenset(
    (*CELL_COLUMNS, *SCHEMA.names, *Outcome, "shard", "row", "current", "networks", "sampled", "certified")
) | {"tunnel_rate", "expressivity", "certified_share", "accuracy", "barrier", "missing", "side", "pairs"}
