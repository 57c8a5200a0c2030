"""Finds the table among a file's cells, and reads its numbers without guessing."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.tasks.reading.formats import GROUPING, MAX_ROWS, NUMBER, cells_in, lengths, numbers_among

# In these spellings alone, since Na is sodium.
MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL")
# Not a spreadsheet's #N/A or #DIV/0!, nor # as the name of a column.
_COMMENT = r"#(?![A-Z/0]+[!?]|N/A)"
_MARKS = {"point": ".", "comma": ","}
_HINT = "; data.columns names the columns to use"


class Sheet(NamedTuple):
    """The rows of data, by their numbers in the file. A name is empty where the column has none."""

    path: Path
    names: list[str]
    rows: pd.DataFrame
    separator: str

    def error(self, row: object, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {cause}")

    def called(self, column: int) -> str:
        return f"column {shown(self.names[column]) if self.names[column] else column + 1}"

    def numbers(self, columns: Sequence[int], decimal: str | None = None) -> Floats:
        """`decimal` names the decimal mark, and then the other mark or a space may separate thousands."""
        cells = self.rows[list(columns)]
        mark = _MARKS[decimal] if decimal else self._decimal_mark(cells)
        other = ".,".replace(mark, "") + GROUPING
        values = np.empty(cells.shape)
        for place, column in enumerate(columns):
            texts = cells[column].str.replace("−", "-")
            if decimal:
                is_grouped = texts.str.fullmatch(
                    rf"[+-]?[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+([{mark}][0-9]*)?"
                )
                texts = texts.mask(is_grouped, texts.str.replace(f"[{other}]", "", regex=True))
            is_sound = texts.str.fullmatch(rf"[+-]?([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?")
            values[:, place] = list(map(float, texts.where(is_sound, "nan").str.replace(mark, ".")))
            faulty = cells.index[~(abs(values[:, place]) <= 1e90)]
            if len(faulty):
                row = faulty[0]
                raise self.error(row, f"{self.called(column)} {_fault(cells[column][row], is_sound[row])}")
        return values

    def _decimal_mark(self, cells: pd.DataFrame) -> str:
        """1,234 may as well be a thousand, unless other numbers show that the mark is decimal."""
        has = {mark: cells.apply(lambda x, mark=mark: x.str.contains(mark, regex=False)) for mark in ".,"}
        mark = "." if has["."].sum().sum() >= has[","].sum().sum() else ","
        if mark == "." and not self.separator:
            return mark
        marked = has[mark]
        in_threes = cells.apply(lambda x: x.str.fullmatch(rf"[+\-−]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}"))
        doubtful = (marked == in_threes).all() & marked.any()
        # A file with commas between its cells has decimal points, and one with semicolons often has not.
        is_usual = self.separator != ";" if mark == "." else self.separator != "," and marked.all(axis=None)
        is_shown = (marked & ~in_threes).any(axis=None) or (marked.all(axis=None) and mark == ".")
        ambiguous = cells.columns[doubtful & (~marked.all() | (not is_usual and not is_shown))]
        if len(ambiguous):
            column = ambiguous[0]
            row = marked[column].idxmax()
            name, other = sorted(_MARKS, key=lambda each: _MARKS[each] != mark)
            raise self.error(
                row,
                f"{shown(cells[column][row])} in {self.called(int(column))} may have a thousands separator; "
                f"if it has, give data.decimal={other}, and if not, data.decimal={name}",
            )
        return mark


def _fault(cell: str, is_sound: bool) -> str:
    if is_sound:
        return f"has {shown(cell)}, but the limit is 1e90"
    if cell in MISSING:
        return f"must be a number, but the value is missing ({shown(cell)})" if cell else "is empty"
    if re.fullmatch(NUMBER, cell):
        doubt = "" if set(cell) & set(GROUPING) else ", but other rows use another decimal mark"
        return (
            f"has {shown(cell)}{doubt}; if it has a thousands separator, "
            "name the decimal mark with data.decimal=point or data.decimal=comma"
        )
    return f"must be a number, without units, got {shown(cell)}{_HINT}"


def read_sheet(path: Path, label: str = "label", is_ragged: bool = False) -> Sheet:
    """Passes over blank rows, comments and titles. Rows that `is_ragged` may lack values at their end."""
    frame, names, separator = cells_in(path)
    if names is None:
        frame = _without_comments(frame[(frame != "").any(axis=1)], separator, path)
    has_number = numbers_among(frame).any(axis=1)
    if not has_number.any():
        raise InputError(f"{path} holds no rows of numbers")
    if names is not None:
        return Sheet(path, names, frame, separator)
    sizes = lengths(frame)
    width = int(sizes[has_number].mode().iloc[-1])
    # A damaged first row counts, so that it is reported and not taken for a title.
    first = int((has_number & ((sizes >= width) | frame[0].str.fullmatch(NUMBER))).argmax())
    if _is_numbered_header(frame.iloc[first, :width].tolist(), frame.iloc[first + 1 :], label):
        first += 1
    while first and _is_damaged_row(frame.iloc[first - 1, :width].tolist(), frame.iloc[first:]):
        first -= 1
    above, rows = (
        [row[:size] for row, size in zip(frame[:first].to_numpy().tolist(), sizes, strict=False)],
        frame[first:],
    )
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path} must have 1 to {MAX_ROWS:,} rows")
    if is_ragged and above and not any(sizes[first:] > len(above[-1])):
        width = max(width, len(above[-1]))
    sheet = Sheet(path, _header(above, width, label), rows.iloc[:, :width], separator)
    if any(label in map(str.casefold, row[width:]) for row in above):
        raise sheet.error(rows.index[0], "the label is missing, as in most rows")
    misfits = sizes[first:][~sizes[first:].between(0 if is_ragged else width, width)]
    if len(misfits):
        row, size = next(iter(misfits.items()))
        raise sheet.error(
            row, f"it has {size} values, and the other rows have {width}{_HINT * (not is_ragged)}"
        )
    if above and len(above[-1]) == width - 1 and sheet.names[1:] == above[-1] and not rows[0].is_unique:
        raise sheet.error(rows.index[0], f"it has {width} values, and the header names {width - 1}")
    return sheet


def _without_comments(frame: pd.DataFrame, separator: str, path: Path) -> pd.DataFrame:
    """NumPy writes its header as a comment, so those at the top that hold no number lose only their mark."""
    if frame.empty:
        return frame
    is_comment = frame[0].str.match(_COMMENT)
    if separator != r"\s+":
        is_comment &= (frame[0] != "#") | (lengths(frame) == 1)
    _check_comments(frame, is_comment, path)
    kept = is_comment.cummin() & ~numbers_among(frame).any(axis=1)
    frame = frame.copy()
    for row in frame.index[kept]:
        first, *rest = frame.loc[row].tolist()
        frame.loc[row] = sorted([first.lstrip("# "), *rest], key=lambda cell: not cell)
    return frame[kept | ~is_comment]


def _check_comments(frame: pd.DataFrame, is_comment: "pd.Series[bool]", path: Path) -> None:
    """A line that starts with # may be a row if it is like the others, unless a space follows the mark."""
    sizes, numbers = lengths(frame), numbers_among(frame)
    rows = ~is_comment & numbers.any(axis=1)
    if not rows.any():
        return
    is_numeric = numbers[rows].iloc[:, 1:].mean() > 0.5
    is_alike = (sizes == sizes[rows].mode().iloc[-1]) & (numbers.iloc[:, 1:] == is_numeric).all(axis=1)
    doubtful = frame[0][is_comment & is_alike & bool(is_numeric.any()) & ~frame[0].str.match(r"#+ |#$")]
    if len(doubtful):
        row, cell = next(iter(doubtful.items()))
        raise InputError(
            f"{path}, row {row}: {shown(cell)} could start a comment or a row of the table; "
            "put a space after the # if it is a comment, and remove the # if it is not"
        )


def _is_numbered_header(cells: list[str], below: pd.DataFrame, label: str) -> bool:
    """pandas numbers the columns that have no name, and a name may be a year."""
    numbered = [cell for cell in cells if re.fullmatch(NUMBER, cell)]
    named = [(column, cell) for column, cell in enumerate(cells) if cell and cell not in numbered]
    if any(cell in MISSING or (below[column] == cell).any() for column, cell in named):
        return False
    counts = numbered == list(map(str, range(len(numbered)))) and (len(cells) > 2 or bool(named))
    return counts or any(cell.casefold() == label for _, cell in named)


def _is_damaged_row(cells: list[str], below: pd.DataFrame) -> bool:
    """It has no number, but nothing except marks for missing values, or one of the labels in a full row."""
    known = [(column, cell) for column, cell in enumerate(cells) if cell not in MISSING]
    has_label = any((below[column] == cell).sum() > max(2, len(below) // 20) for column, cell in known)
    return not known or (has_label and (len(known) == 1 or all(cells)))


def _header(above: list[list[str]], width: int, label: str) -> list[str]:
    """The last row that could name the columns, best one with the label. R leaves out the first name."""
    candidates = [[""] * (width - len(row)) + row[:width] for row in above if len(row) >= width - 1]
    candidates = [cells for cells in candidates if sum(map(bool, cells)) > 1]
    labelled = [cells for cells in candidates if label in map(str.casefold, cells)]
    return (labelled or candidates or [[""] * width])[-1]
