"""The exchange format: JSON Lines, one network a line."""

import difflib
import io
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap.arguments import array_in
from tunnelmap.errors import InputError, InputWarning, shown
from tunnelmap.networks.blocks import PAPER_BLOCKS, WEIGHTS, Blocks
from tunnelmap.networks.place import DEFAULT_GOAL, GOAL_DIMENSIONS, checked_place
from tunnelmap.user_code import is_import_path

MAX_LINE = 32 * 2**20
# How alike an unknown key and a known one must be for a warning: center and centre are 0.83.
_NEAR = 0.75

_KINDS: dict[str, tuple[Any, ...]] = {"format": (1, 2), "block": PAPER_BLOCKS, "input_layer": (True, False)}
# In format 1 these keys are notes. A network that needs them is format 2, which older releases refuse.
_FORMAT_2: dict[str, Any] = {"goal": DEFAULT_GOAL, "centre": 0.0, "scale": 1.0}


def fields_of(record: object, allow_import: bool) -> dict[str, Any]:
    """The fields of a `Network`, from an object of the exchange format."""
    if not isinstance(record, dict):
        raise InputError(f"a network must be a JSON object, got {shown(record)}")
    for key, known in _KINDS.items():
        value = record.get(key, known[0])
        if value not in known or isinstance(value, bool) != isinstance(known[0], bool):
            names = " or ".join(map(json.dumps, known))
            raise InputError(f"{key} is {shown(value)}, but this release knows only {names}")
    if is_import_path(record.get("activation")) and not allow_import:
        raise InputError(
            f"activation is {shown(record['activation'])}, which would run that code; "
            "if you trust it, use Network.from_dict(record, allow_import=True)"
        )
    if "block" not in record and {"w_tilde", "b_tilde"} <= set(record):
        raise InputError('w_tilde and b_tilde need "block": "canonical", or would be taken for notes')
    has_goal = record.get("goal") in [name for name in GOAL_DIMENSIONS if name != DEFAULT_GOAL]
    if "format" not in record and (has_goal or {"centre", "scale"} <= set(record)):
        raise InputError('goal, centre and scale need "format": 2, or would be taken for notes')
    is_first = record.get("format", 1) == 1
    _warn_of_near_misses(record, is_first)
    given = record | (_FORMAT_2 if is_first else {})
    if given.get("block") != "canonical":
        given |= {"w_tilde": None, "b_tilde": None}
    if not given.get("input_layer", True):
        width = len(array_in(given, "w_out", ("width",)))
        given = {"w_in": np.eye(width), "b_in": np.zeros(width)} | given
    blocks = Blocks.checked(given)
    fields = blocks.view | checked_place(given, blocks.dim)
    if is_first and not _has_plain_input(fields):
        raise InputError("input_layer is False, so w_in and b_in must be left out, or be the identity and 0")
    return fields


def _warn_of_near_misses(record: dict[Any, Any], is_first: bool) -> None:
    known = [*_KINDS, *WEIGHTS, *_FORMAT_2, "activation", "box", "anchors"]
    for key in map(str, record):
        close = [key] if key in known else difflib.get_close_matches(key.strip().lower(), known, 1, _NEAR)
        needs_format = is_first and bool({*close} & _FORMAT_2.keys())
        if close and (close[0] not in record or (key in known and needs_format)):
            meant = close[0] + ' with "format": 2' * needs_format
            warnings.warn(
                f"the key {shown(key)} is ignored as a note; did you mean {meant}?",
                InputWarning,
                stacklevel=4,
            )


def record_of(fields: dict[str, Any]) -> dict[str, Any]:
    """The object for a network's fields, in the oldest format that can hold it."""
    keys = ["block", "activation", "input_layer", *WEIGHTS[:-2], "box", "anchors"]
    keys += WEIGHTS[-2:] if fields["block"] == "canonical" else []
    is_first = _has_plain_input(fields) and all(np.all(fields[key] == x) for key, x in _FORMAT_2.items())
    keys += [] if is_first else _FORMAT_2
    return {"format": 1 if is_first else 2} | {key: np.asarray(fields[key]).tolist() for key in keys}


def _has_plain_input(fields: dict[str, Any]) -> bool:
    w_in = fields["w_in"]
    return bool(fields["input_layer"] or ((w_in == np.eye(*w_in.shape)).all() and not fields["b_in"].any()))


def read_records(path: Path) -> Iterator[tuple[int, Any]]:
    """The line number and JSON value of each line that is not blank."""
    try:
        with path.open("rb") as raw:
            # Windows PowerShell redirects text as UTF-16.
            encoding = json.detect_encoding(raw.peek(4)[:4])
            with io.TextIOWrapper(raw, encoding=encoding, errors="replace") as file:
                for line, text in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                    if text.strip():
                        yield line, _parse(text, f"{path}, line {line}")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _parse(text: str, place: str) -> Any:
    if len(text) >= MAX_LINE:
        raise InputError(f"{place}: a line must be shorter than {MAX_LINE // 2**20} MiB")
    try:
        return json.loads(text.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        )
        raise InputError(f"{place}: not one JSON object on one line ({cause})") from None
