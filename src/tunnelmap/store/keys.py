"""A cell's identity in a study, and its columns in the tables."""

import hashlib
import json
import math
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from tunnelmap.errors import InputError, shown
from tunnelmap.models.settings import WHOLE, ModelSettings
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.store.shards import FOLDS, SCHEMA
from tunnelmap.tasks.sets import data_sets
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.settings import Cell, TrainSettings

_LONGEST_TEXT = 60
# An empty text would come back from cells.csv as NaN, which pandas drops from groups.
UNSET = "none"
# In the table of histories it is one more setting.
EPOCH = "epoch"
_LACKING = object()
CHANNELS = {"eps", "delta", "alpha"}
_ANY_LENGTH = ("init_weights", "anchors", "patches")
# The columns with the JSON text of a group's arguments.
_ARGUMENTS = {"model": "args", "data": "data_args"}
# These sum up the user's code or another cell, and say nothing to a reader.
DIGESTS = ["args", "graph", "data_args", "origin", "recipe"]
# Users' arguments and measures had these names before the settings did. So the settings have a column only in
# a study that uses them, but for the loss, which has one unless an argument or a measure needs it.
_LATER = ("loss", "recipe", "classes", "inner", "thickness", "patches")


def cell_key(cell: Cell) -> str:
    """The settings that differ from their original defaults, so that a new setting orphans no network."""
    return json.dumps(cell.changed, sort_keys=True, separators=(",", ":"))


def class_key(model: ModelSettings) -> str:
    """A user's class by its digest, with the settings that this digest was taken at."""
    return cell_key(Cell(replace(model.shape, eps=1.0, delta=1.0)))


def cell_of(key: str) -> Cell:
    """Without a file's table and a model's blueprint, which `Folder.cell` adds."""
    groups: dict[str, dict[str, Any]] = {"model": {}, "train": {}, "data": {}}
    try:
        for name, value in json.loads(key).items():
            group, _, setting = name.partition(".")
            groups[group][setting] = value
        data = DataSettings(**groups["data"])
        if data.name not in data_sets():
            raise KeyError(data.name)
        return Cell(ModelSettings(**groups["model"]), TrainSettings(**groups["train"]), data)
    except (KeyError, TypeError):
        raise InputError(
            f"the study has settings from a newer release, {shown(key)}; upgrade tunnelmap"
        ) from None


def cell_columns(cell: Cell) -> dict[str, Any]:
    """Every setting under its last name. `settings_frame` adds a column for each of the user's arguments."""
    data, model = cell.data, cell.model
    columns = {"data": data.name, "alpha": model.alpha}
    for group, settings in cell.groups.items():
        for name in (field.name for field in fields(settings) if field.compare):
            value = getattr(settings, name)
            if name == "content":
                columns["file"] = UNSET
            if name == "args":
                columns[_ARGUMENTS[group]] = value or UNSET
            elif name != "name":
                columns[name] = _shortened(value) if name in _ANY_LENGTH else UNSET if value == "" else value
    columns |= {
        "block": model.name,
        "start_from": cell.train.start_from or UNSET,
        "formulas": cell.formulas or UNSET,
        "loss": cell.train.loss or next(iter(cell.task.losses)),
        "inner": data.inner_name if data.classes > 2 else UNSET,
    }
    if data.table:
        columns["data" if cell.task.data_set.drawn_by_the_user else "file"] = data.table.name
    return columns | _of_a_whole_model(model) if model.block == WHOLE else columns


def _of_a_whole_model(model: ModelSettings) -> dict[str, Any]:
    """Its arguments stand for the settings of the same names, so that α is an axis like any other."""
    given = {name: x for name, x in json.loads(model.args or "{}").items() if _stands_for_setting(name, x)}
    given |= {name: float(given[name]) for name in given.keys() & {"eps", "delta", "alpha"}}
    alpha = ModelSettings(eps=given.get("eps", 1.0), delta=given.get("delta", 1.0)).alpha
    return {"activation": UNSET, "alpha": alpha} | given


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
    """A row for each cell."""
    cells = list(cells)
    frame = pd.DataFrame(map(cell_columns, cells))
    arguments = list(map(_own_arguments, cells))
    in_use = {name for cell in cells for name in _later_settings(cell)}
    if all(name != "loss" for each in arguments for _, name in each):
        in_use.add("loss")
    frame = frame.drop(columns=[name for name in _LATER if name not in in_use], errors="ignore")
    columns = argument_columns(frame, in_use)
    for key in sorted({key for each in arguments for key in each}):
        frame[columns[key]] = _argument_values([each.get(key, _LACKING) for each in arguments])
    return frame


def _later_settings(cell: Cell) -> list[str]:
    data, train = cell.data, cell.train
    uses: dict[str, object] = {"loss": train.loss, "recipe": train.recipe, "patches": data.patches}
    uses |= dict.fromkeys(("classes", "inner"), data.classes > 2) | {"thickness": data.name == "link"}
    return [name for name in _LATER if uses[name]]


def settings_to_match(cells: Iterable[Cell], frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell, with the columns on which to find its rows in the frame."""
    own = pd.DataFrame(map(cell_columns, cells))
    return own.filter(_named_settings(frame))


def _argument_values(values: list[Any]) -> list[Any]:
    """Numbers stay numbers, with NaN in the cells that lack the argument. Any other mixture becomes text."""
    if any({type(x) for x in values} <= kinds for kinds in ({int, float}, {bool})):
        return values
    given = [x for x in values if x is not _LACKING]
    # A float would pool two whole numbers beyond 2^53.
    if all(type(x) is float or (type(x) is int and abs(x) <= 2**53) for x in given):
        return [math.nan if x is _LACKING else x for x in values]
    return [UNSET if x is _LACKING else as_text(x) for x in values]


def as_text(value: object) -> str:
    """An argument as it reads in a column of text."""
    return value if isinstance(value, str) and value else json.dumps(value)


def _own_arguments(cell: Cell) -> dict[tuple[str, str], Any]:
    """By the column of their text and their name, without those that stand for a setting."""
    return {
        (text, name): value
        for group, text in _ARGUMENTS.items()
        for name, value in json.loads(getattr(cell, group).args or "{}").items()
        if not (group == "model" and cell.model.block == WHOLE and _stands_for_setting(name, value))
    }


def argument_columns(frame: pd.DataFrame, also_taken: Collection[str] = ()) -> dict[tuple[str, str], str]:
    """An argument whose name is taken by another column gets the prefix `args_` or `data_args_`."""
    columns: dict[tuple[str, str], str] = {}
    for text in (text for text in _ARGUMENTS.values() if text in frame):
        for name in sorted({name for x in frame[text].unique() if x != UNSET for name in json.loads(x)}):
            prefixed = f"{text}_{name}"
            is_free = not (is_taken(name) or name in (*also_taken, *columns.values()))
            columns[text, name] = (
                name if is_free and not (name in (*_LATER, EPOCH, FOLDS) and prefixed in frame) else prefixed
            )
    return columns


def is_taken(name: str) -> bool:
    return name in _TAKEN or name.endswith(("_low", "_high")) or name.startswith(("args_", "data_args_"))


def setting_columns(frame: pd.DataFrame) -> list[str]:
    """Those of a frame's columns that are settings, or arguments of the user's code."""
    return [*_named_settings(frame), *(name for name in argument_columns(frame).values() if name in frame)]


def _named_settings(frame: pd.DataFrame) -> list[str]:
    others = {*argument_columns(frame).values()}
    # A measure is a float, and of those settings only the thickness of a link is.
    others |= {name for name in (*_LATER, EPOCH) if name in frame and frame[name].dtype.kind == "f"}
    if "thickness" in frame and "data" in frame and (frame["data"] == "link").any():
        others.discard("thickness")
    return [name for name in (*CELL_COLUMNS, EPOCH) if name in frame and name not in others]


def formula_columns(frame: pd.DataFrame) -> set[str]:
    """The columns that a formula gave in some row. One for ε, δ or α may move all three."""
    texts, arguments = frame["formulas"].unique() if "formulas" in frame else (), argument_columns(frame)
    columns = set()
    for name in {part.partition("=")[0] for text in texts if text != UNSET for part in text.split("; ")}:
        group, *within, last = name.split(".")
        column = arguments.get((_ARGUMENTS[group], last), last) if within else last
        columns.add(column if column in frame else last)
    return columns | CHANNELS if columns & CHANNELS else columns


def _shortened(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text or UNSET


CELL_COLUMNS = (*cell_columns(Cell()), "box")
_TAKEN = frozenset(
    (
        *{*CELL_COLUMNS} - {*_LATER},
        *SCHEMA.names,
        *Outcome,
        "shard",
        "row",
        "current",
        "networks",
        "sampled",
        "certified",
    )
) | {"tunnel_rate", "expressivity", "certified_share", "accuracy", "barrier", "missing", "side", "pairs"}
