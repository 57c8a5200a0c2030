"""The exchange format: JSON Lines, one network a line."""

import difflib
import io
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.checks import InputError, InputWarning, choice, flag, number, numbers_in, shown
from tunnelmap.graph.activations import BUILT_IN
from tunnelmap.graph.imported import is_import_path
from tunnelmap.models.goals import DEFAULT_GOAL, goals
from tunnelmap.models.layout import BLOCKS, MAX_UNITS
from tunnelmap.schema import HALF_WIDTHS, MAX_DEPTH, MAX_DIM, MAX_WIDTH

DEFAULT_HALF_WIDTH = 2.5
MAX_ANCHORS = 256
MAX_LINE = 32 * 2**20
# How alike an unknown key and a known one must be for a warning: center and centre are 0.83.
_NEAR = 0.75

_KINDS: dict[str, tuple[Any, ...]] = {"format": (1, 2), "block": BLOCKS, "input_layer": (True, False)}
_WEIGHTS = ("eps", "delta", "w_in", "b_in", "w", "b", "w_out", "b_out")
# In format 1 these keys are notes. A network that needs them is format 2, which older releases refuse.
_FORMAT_2: dict[str, Any] = {"goal": DEFAULT_GOAL, "centre": 0.0, "scale": 1.0}


def checked_half_width(name: str, value: object) -> float:
    return number(name, value, *HALF_WIDTHS.values())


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
    has_goal = record.get("goal") in [name for name in goals() if name != DEFAULT_GOAL]
    if "format" not in record and (has_goal or {"centre", "scale"} <= set(record)):
        raise InputError('goal, centre and scale need "format": 2, or would be taken for notes')
    is_first = record.get("format", 1) == 1
    _warn_of_near_misses(record, is_first)
    given = record | (_FORMAT_2 if is_first else {})
    if given.get("block") != "canonical":
        given |= {"w_tilde": None, "b_tilde": None}
    if not given.get("input_layer", True):
        width = len(_array(given, "w_out", ("width",)))
        given = {"w_in": np.eye(width), "b_in": np.zeros(width)} | given
    fields = checked_fields(given)
    if is_first and not _has_plain_input(fields):
        raise InputError("input_layer is False, so w_in and b_in must be left out, or be the identity and 0")
    return fields


def _warn_of_near_misses(record: dict[Any, Any], is_first: bool) -> None:
    known = [*_KINDS, *_WEIGHTS, *_FORMAT_2, "activation", "box", "anchors", "w_tilde", "b_tilde"]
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
    keys = ["block", "activation", "input_layer", *_WEIGHTS, "box", "anchors"]
    keys += ["w_tilde", "b_tilde"] if fields["block"] == "canonical" else []
    is_first = _has_plain_input(fields) and all(np.all(fields[key] == x) for key, x in _FORMAT_2.items())
    keys += [] if is_first else _FORMAT_2
    return {"format": 1 if is_first else 2} | {key: np.asarray(fields[key]).tolist() for key in keys}


def _has_plain_input(fields: dict[str, Any]) -> bool:
    w_in = fields["w_in"]
    return bool(fields["input_layer"] or ((w_in == np.eye(*w_in.shape)).all() and not fields["b_in"].any()))


def checked_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Weights may be NaN or infinite: that network has diverged."""
    block, activation = choice("block", given.get("block", "outer"), BLOCKS), given.get("activation", "tanh")
    if not isinstance(activation, str) or not (activation in BUILT_IN or is_import_path(activation)):
        raise InputError(
            f"activation is {shown(activation)}, but this release knows only {', '.join(BUILT_IN)}"
        )
    w_in = _array(given, "w_in", ("width", "dim"))
    width, dim = w_in.shape
    has_inner_width = block == "canonical" and not (isinstance(given.get("w"), list) and not given["w"])
    w = _array(given, "w", ("depth", "inner width" if has_inner_width else width, width))
    depth, inner, _ = w.shape
    for name, size, most in (
        ("the input dimension", dim, MAX_DIM),
        ("the width", max(width, inner), MAX_WIDTH),
        ("the depth", depth, MAX_DEPTH),
        ("depth × width", depth * max(width, inner), MAX_UNITS),
    ):
        if size > most:
            raise InputError(f"{name} must be at most {most}, got {size}")
    shapes = {"b_in": (width,), "b": (depth, inner), "w_out": (width,)}
    if block == "canonical":
        shapes |= {"w_tilde": (depth, width, inner), "b_tilde": (depth, width)}
    elif given.get("w_tilde") is not None or given.get("b_tilde") is not None:
        raise InputError("w_tilde and b_tilde belong to block 'canonical', but block is 'outer'")
    return {
        **{key: float(_array(given, key, ())) for key in ("eps", "delta", "b_out")},
        **{key: _array(given, key, shape) for key, shape in shapes.items()},
        "w_in": w_in,
        "w": w,
        "block": block,
        "activation": activation,
        "input_layer": flag("input_layer", given.get("input_layer", True)),
        **checked_place(given, dim),
    }


def checked_place(given: dict[str, Any], dim: int) -> dict[str, Any]:
    """The fields that say where a network is judged, and for what."""
    goal = choice("goal", given.get("goal", DEFAULT_GOAL), list(goals()))
    if dim != (needed := goals()[goal].dim or dim):
        raise InputError(f"the goal {goal} needs input dimension {needed}, got {dim}")
    centre, scale = (
        np.full(dim, value)
        if isinstance(value := given.get(key, _FORMAT_2[key]), float)
        else _array(given, key, (dim,))
        for key in ("centre", "scale")
    )
    if not ((scale >= 1e-100) & (scale <= 1e100) & (abs(centre) <= 1e12 * scale)).all():
        raise InputError("scale must lie within 1e-100 and 1e100, and centre within 1e12 times it")
    anchors = _array(given, "anchors", ("count", dim)) if "anchors" in given else centre[None].copy()
    if not 1 <= len(anchors) <= MAX_ANCHORS or not np.isfinite(anchors).all():
        raise InputError(f"anchors must be 1 to {MAX_ANCHORS} finite points, got {shown(given['anchors'])}")
    box = checked_half_width("box", given.get("box", DEFAULT_HALF_WIDTH))
    return {"goal": goal, "centre": centre, "scale": scale, "box": box, "anchors": anchors}


def _array(record: dict[str, Any], key: str, shape: tuple[int | str, ...]) -> NDArray[np.float64]:
    """The numbers under a key, as a new contiguous array. A name in `shape` stands for any size."""
    if key not in record:
        raise InputError(f"the key {key} is missing")
    array = numbers_in(record[key])
    if array is not None:
        if array.shape == (0,) and len(shape) > 1 and all(isinstance(size, int) for size in shape[1:]):
            array = array.reshape(0, *map(int, shape[1:]))
        fits = all(
            isinstance(size, str) or size == found for size, found in zip(shape, array.shape, strict=False)
        )
        if fits and array.ndim == len(shape) and 0 not in array.shape[1:]:
            return array
    wanted = f"numbers of shape {' × '.join(map(str, shape))}" if shape else "a number"
    raise InputError(f"{key} must be {wanted}, got {shown(record[key])}")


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
