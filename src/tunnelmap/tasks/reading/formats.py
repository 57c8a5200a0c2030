"""Reads a file of any format into cells of text, each through its own library."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.errors import InputError, first_line

MAX_BYTES = 2**26
MAX_ROWS = 100_000
# Titles, comments and blank rows may come on top of those.
_MOST_LINES = 2 * MAX_ROWS + 200
_MOST_CELLS = 20_000_000
# Besides a point or a comma, these set thousands apart: the no-break, narrow and thin space, and apostrophes.
GROUPING = "\u00a0\u202f\u2009'\u2019"
NUMBER = rf"[+\-−]?(?:[0-9](?:[0-9.,]|[{GROUPING}][0-9]{{3}})*|[.,][0-9]+)(?:[eE][+\-−]?[0-9]+)?"
# In order of preference: where two fit, the commas are decimal.
_SEPARATORS = ("\t", ";", "|", ",", r"\s+")
_TRIED_LINES = 200


class Cells(NamedTuple):
    """The `frame`'s index is the number of the row. `names` is None unless the format names its columns.

    The `separator` is empty where numbers were stored as numbers.
    """

    frame: pd.DataFrame
    names: list[str] | None = None
    separator: str = ""


def cells_in(path: Path) -> Cells:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    suffix = path.suffix.lower()
    try:
        _check_size(content)
        return _READERS.get(suffix, _text)(content)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:
        kind = suffix if suffix in _READERS else "a table of text"
        raise InputError(f"{path} cannot be read as {kind}: {first_line(error)}") from None


def numbers_among(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {k: column.str.fullmatch(NUMBER) for k, column in frame.items()}, frame.index, dtype=bool
    )


def lengths(frame: pd.DataFrame) -> "pd.Series[int]":
    """Of each row, without the empty cells at its end."""
    return pd.Series(
        ((frame != "").to_numpy() * np.arange(1, frame.shape[1] + 1)).max(axis=1, initial=0), frame.index
    )


def _check_size(content: bytes) -> None:
    unpacked = 0
    with suppress(zipfile.BadZipFile):
        unpacked = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if len(content) > MAX_BYTES or unpacked > 4 * MAX_BYTES:
        raise InputError(f"must be at most {MAX_BYTES // 2**20} MiB, and four times that when it is unpacked")


def _check_shape(rows: int, columns: int, most: int = MAX_ROWS) -> None:
    if rows > most or rows * columns > _MOST_CELLS:
        raise InputError(f"must have at most {MAX_ROWS:,} rows and {_MOST_CELLS:,} cells")


def _decoded(content: bytes) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"is not a text file; save it as CSV, or name it with {', '.join(_READERS)}")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text)).lstrip("\ufeff").rstrip("\x1a")


def _text(content: bytes) -> Cells:
    lines = _decoded(content).rstrip().split("\n")
    if any(line.strip().lower() == "@data" for line in lines[:_TRIED_LINES]):
        return _arff(content)

    def regularity(separator: str) -> int:
        """How many of the first rows it cuts into the same number of cells, with a number among them."""
        with suppress(pd.errors.ParserError):
            frame = _split(lines[:_TRIED_LINES], separator)
            sizes = lengths(frame)[numbers_among(frame).any(axis=1)]
            return max(sizes[sizes > 1].value_counts(), default=0)
        return 0

    # A single column has no separator, and then a comma is a decimal mark or a fault.
    separator = max(_SEPARATORS, key=regularity)
    return Cells(_split(lines, separator), separator=separator)


def _split(lines: list[str], separator: str) -> pd.DataFrame:
    width = 1 + max(len(line.split()) if len(separator) > 1 else line.count(separator) for line in lines)
    _check_shape(len(lines), width, _MOST_LINES)
    # The first line tells pandas the width, and gives the rows their numbers.
    text = "\n".join([(separator if len(separator) == 1 else " ").join("x" * width), *lines, ""])
    options: dict[str, Any] = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    return _as_text(pd.read_csv(io.StringIO(text), sep=separator, header=None, dtype=str, **options)[1:])


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """A float becomes its shortest decimal, so it is the number that a CSV file of it would hold."""
    columns = (column.astype(str).where(column.notna(), "").str.strip() for _, column in frame.items())
    return pd.DataFrame(dict(enumerate(columns)), frame.index)


def _named(frame: pd.DataFrame) -> Cells:
    _check_shape(*frame.shape)
    frame = frame.apply(
        lambda x: x.map(lambda y: y.decode() if isinstance(y, bytes) else y) if x.dtype.kind in "OS" else x
    )
    names = [name if isinstance(name, str) else "" for name in frame.columns]
    return Cells(_as_text(frame.set_axis(range(1, len(frame) + 1))), names)


def _parquet(content: bytes) -> Cells:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(content))
    _check_shape(file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read(use_threads=False).to_pandas(use_threads=False)
    return _named(frame.reset_index(drop=not any(frame.index.names)))


def _excel(content: bytes) -> Cells:
    options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False, "nrows": _MOST_LINES}
    sheets = pd.read_excel(io.BytesIO(content), sheet_name=None, engine="openpyxl", **options)
    frames = {name: _as_text(x.set_axis(range(1, len(x) + 1))) for name, x in sheets.items()}
    rows = {name: int(numbers_among(frame).any(axis=1).sum()) for name, frame in frames.items()}
    # A sheet of notes may hold a number or two.
    tables = [name for name, count in rows.items() if count >= min(10, max(rows.values()))]
    if len(tables) > 1:
        raise InputError(f"has a table on each of the sheets {', '.join(map(repr, tables))}; keep one")
    return Cells(frames[tables[0]])


def _numpy(content: bytes) -> Cells:
    """One table, or points of shape (N, dim) and then the arrays of shape (N,), which are a column each."""
    loaded = np.load(io.BytesIO(content))
    if isinstance(loaded, np.ndarray):
        return _named(pd.DataFrame(loaded))
    arrays = {name: np.squeeze(loaded[name]) for name in loaded}
    if len({each.shape[:1] for each in arrays.values()}) != 1 or any(
        x.ndim not in (1, 2) for x in arrays.values()
    ):
        shapes = ", ".join(f"{name} {each.shape}" for name, each in arrays.items())
        raise InputError(f"must hold arrays that all have a row for each point, got {shapes}")
    parts = [
        pd.DataFrame(x, columns=[f"{name}{k + 1}" for k in range(x.shape[1])] if x.ndim == 2 else [name])
        for name, x in sorted(arrays.items(), key=lambda item: -item[1].ndim)
    ]
    return _named(pd.concat(parts, axis=1))


def _arff(content: bytes) -> Cells:
    from scipy.io import arff

    return _named(pd.DataFrame(arff.loadarff(io.StringIO(_decoded(content)))[0]))


_READERS: dict[str, Callable[[bytes], Cells]] = {
    ".parquet": _parquet,
    ".pq": _parquet,
    ".xlsx": _excel,
    ".npy": _numpy,
    ".npz": _numpy,
    ".arff": _arff,
}
