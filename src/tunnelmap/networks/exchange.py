"""The exchange format: JSON Lines, one network a line."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.checks import InputError, number, shown
from tunnelmap.networks.settings import MAX_DEPTH, MAX_UNITS, MAX_WIDTH

KINDS: dict[str, Any] = {"format": 1, "block": "outer", "activation": "tanh", "input_layer": True}
DEFAULT_BOX = 2.5
MAX_DIM = 4
MAX_ANCHORS = 256
MAX_LINE = 32 * 2**20


def checked_box(name: str, value: object) -> float:
    return number(name, value, 1e-12, 1e12)


def checked_fields(record: object) -> dict[str, Any]:
    """The fields of a `Network`. Weights may be NaN or infinite: that network has diverged."""
    if not isinstance(record, dict):
        raise InputError(f"a network must be a JSON object, got {shown(record)}")
    for key, known in KINDS.items():
        value = record.get(key, known)
        if value != known or isinstance(value, bool) != isinstance(known, bool):
            raise InputError(f"{key} is {shown(value)}, but this release knows only {json.dumps(known)}")
    w_in = _array(record, "w_in", ("width", "dim"))
    width, dim = w_in.shape
    w = _array(record, "w", ("depth", width, width))
    for name, size, most in (
        ("the input dimension", dim, MAX_DIM),
        ("the width", width, MAX_WIDTH),
        ("the depth", len(w), MAX_DEPTH),
        ("depth × width", len(w) * width, MAX_UNITS),
    ):
        if size > most:
            raise InputError(f"{name} must be at most {most}, got {size}")
    anchors = _array(record, "anchors", ("count", dim)) if "anchors" in record else np.zeros((1, dim))
    if not 1 <= len(anchors) <= MAX_ANCHORS or not np.isfinite(anchors).all():
        raise InputError(f"anchors must be 1 to {MAX_ANCHORS} finite points, got {shown(record['anchors'])}")
    return {
        **{key: float(_array(record, key, ())) for key in ("eps", "delta", "b_out")},
        "w_in": w_in,
        "b_in": _array(record, "b_in", (width,)),
        "w": w,
        "b": _array(record, "b", (len(w), width)),
        "w_out": _array(record, "w_out", (width,)),
        "box": checked_box("box", record.get("box", DEFAULT_BOX)),
        "anchors": anchors,
    }


def _array(record: dict[str, Any], key: str, shape: tuple[int | str, ...]) -> NDArray[np.float64]:
    """The numbers under a key, as a new contiguous array. A name in `shape` stands for any size."""
    if key not in record:
        raise InputError(f"the key {key} is missing")
    array = _numbers(record[key])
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


def _numbers(value: object) -> NDArray[np.float64] | None:
    """None for ragged lists, and for the text, null and true that NumPy would take for numbers."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        if is_numeric or not any(
            isinstance(x, bool | str | None) for x in np.array(value, dtype=object).flat
        ):
            return np.array(value, dtype=np.float64, order="C")
    return None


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
