"""The errors that users see, and the checks on single values."""

import difflib
import json
import math
import os
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Kind = TypeVar("Kind")


class InputError(ValueError):
    """A setting, file or argument cannot be used. The message is one line and names the cause."""


class InputWarning(UserWarning):
    """Input is used, but may not do what was meant. The message is one line."""


class FaultError(RuntimeError):
    """Work failed through no fault of its input."""


def shown(value: object) -> str:
    """A user's value as it appears in a message: on one line, and short."""
    text = " ".join(repr(value).splitlines())
    return text if len(text) <= 60 else f"{text[:57]}..."


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def cause_of(error: BaseException) -> str:
    """Of a failure in the user's code."""
    return f"it calls sys.exit({shown(error.code)})" if isinstance(error, SystemExit) else first_line(error)


def last_line(error: BaseException) -> str:
    """Of an error from another process, whose text ends with the cause."""
    return str(error).strip().rpartition("\n")[2][:200]


@contextmanager
def exit_refused(culprit: str) -> Iterator[None]:
    """A `sys.exit()` in the user's code would end the command as if all were done."""
    try:
        yield
    except SystemExit as error:
        # Without the frame of the built-in `exit`.
        *_, (frame, line) = (x for x in traceback.walk_tb(error.__traceback__) if "<frozen" not in repr(x[0]))
        # That is how these two stop a worker that got a signal, and its trial must run again.
        if frame.f_globals.get("__name__", "").partition(".")[0] in ("ray", "pytorch_lightning"):
            raise
        code = "" if error.code is None else shown(error.code)
        raise InputError(
            f"{culprit} called sys.exit({code}) in {frame.f_code.co_filename}, line {line}"
        ) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A 'did you mean' clause for a dotted name, or nothing when no known name is close."""
    by_spelling = {spelling: name for name in known for spelling in (name, name.rpartition(".")[2])}
    for attempt in (word, word.rpartition(".")[2]):
        if close := difflib.get_close_matches(attempt, by_spelling, n=1, cutoff=0.7):
            return f"; did you mean {by_spelling[close[0]]}?"
    return ""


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
