"""Reads a table of text as people and spreadsheets save it."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tunnelmap.checks import InputError, shown
from tunnelmap.models.network import Floats

MAX_BYTES = 2**26
MAX_ROWS = 100_000
# In order of preference: where both fit, the commas are decimal.
_DELIMITERS = "\t;|, "
_SNIFFED_ROWS = 200
_NUMBER = re.compile(r"[+\-−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+\-−]?[0-9]+)?")
_GROUPED = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Not a spreadsheet's #N/A or #DIV/0!, nor # as the name of a column.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|[,;|\t])")
_ROW_NUMBERS = ("", "#", "id", "index", "row", "no", "no.", "nr", "unnamed: 0")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """Rows of equal length, under the names of the header, which are empty where there is none."""

    path: Path
    names: list[str]
    rows: list[Row]

    def error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row.line}: {cause}")

    def called(self, column: int) -> str:
        return f"column {shown(self.names[column]) if self.names[column] else column + 1}"

    def numbers(self, columns: Sequence[int]) -> Floats:
        """The decimal mark is the point or the comma, and the same throughout."""
        marks = Counter(mark for row in self.rows for k in columns for mark in ".," if mark in row.cells[k])
        wrong = "," if marks["."] >= marks[","] else "."
        values = np.empty((len(self.rows), len(columns)))
        for index, row in enumerate(self.rows):
            for place, column in enumerate(columns):
                cell = row.cells[column]
                value = as_number(cell)
                if value is None or wrong in cell or abs(value) > 1e90:
                    raise self.error(row, f"{self.called(column)} {_fault(cell, value, wrong)}")
                values[index, place] = value
        for column in columns:
            self._check_grouping(column)
        return values

    def _check_grouping(self, column: int) -> None:
        """1,234 among whole numbers, with no 0,5 or 12,25 in the column, may as well be a thousand."""
        marked = [row for row in self.rows if re.search("[.,]", row.cells[column])]
        if 0 < len(marked) < len(self.rows) and all(_GROUPED.fullmatch(row.cells[column]) for row in marked):
            cell = shown(marked[0].cells[column])
            raise self.error(
                marked[0],
                f"{cell} in {self.called(column)} may have a thousands separator; save it without one",
            )


def _fault(cell: str, value: float | None, wrong: str) -> str:
    if not cell:
        return "is empty"
    if value is None:
        return f"must be a number, without units or thousands separators, got {shown(cell)}"
    return f"has {shown(cell)}, but " + (
        "other rows use another decimal mark" if wrong in cell else "the limit is 1e90"
    )


def as_number(cell: str) -> float | None:
    return float(cell.replace(",", ".").replace("−", "-")) if _NUMBER.fullmatch(cell) else None


def read_sheet(path: Path) -> Sheet:
    """Passes over blank rows and columns, comments, titles above the table and a column of row numbers."""
    text = _text(path)
    delimiter = max(_DELIMITERS, key=lambda each: _regularity(text, each))
    rows = list(islice(_rows(text, delimiter, path), MAX_ROWS + _SNIFFED_ROWS))
    if not any(map(_has_number, rows)):
        raise InputError(f"{path} holds no rows of numbers")
    ((width, _),) = Counter(len(row.cells) for row in rows if _has_number(row)).most_common(1)
    first = next(k for k, row in enumerate(rows) if _is_data(row, width))
    above, rows = rows[:first], rows[first:]
    if width > 2 and rows[0].cells in ([*map(str, range(width))], ["", *map(str, range(width - 1))]):
        # pandas numbers the columns that have no name.
        above, rows = [], rows[1:]
    for row in above:
        if "label" in map(str.casefold, row.cells[width:]):
            raise InputError(f"{path}, row {rows[0].line}: the label is missing, as in most rows")
    sheet = Sheet(path, _header(above, width), rows)
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path} must have 1 to {MAX_ROWS:,} rows")
    for row in rows:
        if len(row.cells) != width:
            raise sheet.error(row, f"it has {len(row.cells)} values, and the other rows have {width}")
    kept = [
        k for k in range(width) if any(row.cells[k] for row in rows) or sheet.names[k].casefold() == "label"
    ]
    kept = kept[1:] if len(kept) > 1 and _numbers_rows(sheet, kept[0]) else kept
    return Sheet(
        path, [sheet.names[k] for k in kept], [Row(row.line, [row.cells[k] for k in kept]) for row in rows]
    )


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} must be at most {MAX_BYTES // 2**20} MiB")
    text = content.decode(json.detect_encoding(content), errors="backslashreplace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save it as CSV")
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a")


def _rows(text: str, delimiter: str, path: Path | None) -> Iterator[Row]:
    """Each row without the empty cells at its end. With no `path` to blame, a fault just ends the rows."""
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(
        (line.replace("\t", " ").strip() for line in lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    line, is_first = 1, True
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not _COMMENT.match(delimiter.join(cells)):
                yield Row(line, cells)
            elif cells and is_first:
                # NumPy writes its header as a comment.
                names = [cell for cell in (cells[0].lstrip("# "), *cells[1:]) if cell]
                yield from [] if _has_number(Row(line, names)) else [Row(line, names)]
            is_first = is_first and (not cells or cells[0].startswith("#"))
            line = reader.line_num + 1
    except csv.Error as error:
        if path:
            raise InputError(f"{path}, row {line}: {error}") from None


def _has_number(row: Row) -> bool:
    return any(as_number(cell) is not None for cell in row.cells)


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows it cuts into the same number of cells, with a number among them."""
    rows = islice(_rows(text, delimiter, None), _SNIFFED_ROWS)
    return max(
        Counter(len(row.cells) for row in rows if len(row.cells) > 1 and _has_number(row)).values(), default=0
    )


def _is_data(row: Row, width: int) -> bool:
    """A damaged first row counts, so that it is reported and not taken for a title."""
    return _has_number(row) and (len(row.cells) >= width or as_number(row.cells[0]) is not None)


def _header(above: list[Row], width: int) -> list[str]:
    """The last row that could name the columns, best one with a label. R leaves out the first name."""
    candidates = [
        [""] * (width - len(row.cells)) + row.cells[:width] for row in above if len(row.cells) >= width - 1
    ]
    candidates = [cells for cells in candidates if sum(map(bool, cells)) > 1]
    labelled = [cells for cells in candidates if "label" in map(str.casefold, cells)]
    return (labelled or candidates or [[""] * width])[-1]


def _numbers_rows(sheet: Sheet, column: int) -> bool:
    name, cells = sheet.names[column].casefold(), [row.cells[column] for row in sheet.rows]
    if name:
        return name in _ROW_NUMBERS and len(set(cells)) == len(cells)
    if not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    # Under a header, a column without a name is an index, in any order. Without one, it must count up.
    numbers = np.array(cells, float)
    return (
        len(set(cells)) == len(cells)
        if any(sheet.names)
        else numbers[0] <= 1 and (np.diff(numbers) == 1).all()
    )
