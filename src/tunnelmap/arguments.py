"""Checks a single value that a user gave, and raises an `InputError` that names it."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunnelmap.errors import InputError, first_line, shown, suggestion

Kind = TypeVar("Kind")


def canonical(value: float) -> float:
    """The number at 12 significant digits, so that 0.3 and 0.1 + 0.2 are one setting."""
    return float(f"{value:.12g}") + 0.0


def as_float(value: object) -> float:
    """Text counts, since YAML reads ``.5e3`` as text. NaN, flags and all else raise a `ValueError`."""
    with suppress(OverflowError):
        if isinstance(value, Real | str) and not isinstance(value, bool) and not math.isnan(float(value)):
            return float(value)
    raise ValueError("it is not a number")


def as_json(arguments: dict[str, Any]) -> str:
    """Text that is the same however the arguments were spelt; empty if there are none."""
    rounded = {name: canonical(x) if isinstance(x, float) else x for name, x in arguments.items()}
    return json.dumps(rounded, sort_keys=True, separators=(",", ":")) if arguments else ""


def number(name: str, value: object, least: float, most: float) -> float:
    """A number within closed limits."""
    try:
        parsed = as_float(value)
    except ValueError:
        raise InputError(f"{name} must be a number, got {shown(value)}") from None
    if parsed < least:
        raise InputError(f"{name} must be at least {least:.12g}, got {shown(value)}")
    if parsed > most:
        raise InputError(f"{name} must be at most {most:.12g}, got {shown(value)}")
    return parsed


def numbers_in(value: object) -> NDArray[np.float64] | None:
    """None for ragged lists, and for the text, null and true that NumPy would take for numbers."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        is_numeric = isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
        if is_numeric or not any(
            isinstance(x, bool | str | None) for x in np.array(value, dtype=object).flat
        ):
            return np.array(value, dtype=np.float64, order="C")
    return None


def whole(name: str, value: object, least: int, most: int) -> int:
    parsed = number(name, value, least, most)
    if not parsed.is_integer():
        raise InputError(f"{name} must be a whole number, got {shown(value)}")
    return int(parsed)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, got {shown(value)}")
    return value


def choice(name: str, value: object, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        nearest = suggestion(str(value).lower(), options)
        raise InputError(f"{name} must be {' or '.join(options)}, got {shown(value)}{nearest}")
    return value


def of_type(name: str, value: Kind, kind: Any, wanted: str) -> Kind:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, got {shown(value)}")
    return value


def as_points(given: object, dim: int) -> NDArray[np.float64]:
    try:
        points = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"points must be an array of numbers: {first_line(error)}") from None
    if points.shape[-1:] != (dim,):
        raise InputError(f"points must have shape (..., {dim}), got {points.shape}")
    return points


def checked_path(name: str, value: object, kind: str = "folder") -> Path:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str | int) or isinstance(value, bool) or "\0" in str(value) or value == "":
        raise InputError(f"{name} must be the path of a {kind}, got {shown(value)}")
    try:
        path = Path(str(value)).expanduser()
        return path.absolute() if kind == "folder" else path
    except RuntimeError:
        raise InputError(f"{name} starts with a home folder that does not exist: {shown(value)}") from None
    except FileNotFoundError:
        raise InputError(f"{name} is relative to the working directory, which no longer exists") from None


def array_in(record: dict[str, Any], key: str, shape: tuple[int | str, ...]) -> NDArray[np.float64]:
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
