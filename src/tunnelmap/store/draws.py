"""The files in a study's `draws` folder: the points that a user's function drew for each seed."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.tasks.settings import DataSettings


def file_name(data: DataSettings, seed: int) -> str:
    return f"draws/{hashlib.sha256(f'{data.content} {data.args}'.encode()).hexdigest()[:16]}-{seed}.npz"


def encode(rows: Floats) -> bytes:
    """An archive, for its checksum."""
    content = io.BytesIO()
    np.savez(content, rows=rows)
    return content.getvalue()


def agree(first: Floats, second: Floats) -> bool:
    """Whether two draws differ by no more than processors do, in the precision that they were made in."""
    if first.shape != second.shape:
        return False
    with np.errstate(over="ignore"):
        is_single = (first.astype(np.float32) == first).all(axis=0)
    last_bit = np.where(is_single, 2.0**-23, 2.0**-52) * abs(first).max(axis=0)
    return bool((abs(first - second) <= 1e-7 * first.std(axis=0) + 4 * last_bit).all())


def sound(path: Path) -> Floats | None:
    with suppress(InputError):
        return read(path)
    return None


def of_seed(study: Path, data: DataSettings, seed: int) -> Floats:
    return read(study / file_name(data, seed))


def read(path: Path) -> Floats:
    with (
        suppress(OSError, ValueError, KeyError, EOFError, RuntimeError, BadZipFile),
        np.load(path) as archive,
    ):
        return np.asarray(archive["rows"], np.float64)
    raise InputError(f"{path} is missing or damaged; the sweep of its data restores it")
