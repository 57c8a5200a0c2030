"""Decides which of a table's columns is the label, and which are coordinates."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from tunnelmap.arrays import Ids
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.schema import MAX_CLASSES
from tunnelmap.tasks.reading.formats import NUMBER
from tunnelmap.tasks.reading.labelled import MIN_ROWS, check_classes, doubtful_label, identity
from tunnelmap.tasks.reading.sheet import MISSING, Sheet

# As pandas, R and people name the numbers of rows.
_INDEX = r"|#|unnamed: \d+(\.\d+)*|index|level_\d+|x\.\d|\.\.\.\d|row|no\.?|nr\.?"
_IDENTIFIER = (
    r"(?i:(.*[\W_])?(id|idx|no\.?|nr\.?)|(row|sample)[\W_]?(id|index|num|number|names?))|.*[a-z](Id|ID)"
)
_OF_A_LABEL = ("class", "target", "labels", "category", "group")


def column_named(sheet: Sheet, setting: str, given: object) -> int:
    """By its name in any letter case, or else by its place, counted from 1."""
    name = str(given).strip()
    matches = [k for k, each in enumerate(sheet.names) if each == name] or [
        k for k, each in enumerate(sheet.names) if each.casefold() == name.casefold()
    ]
    if len(matches) > 1:
        raise InputError(
            f"{sheet.path} has {len(matches)} columns named {shown(name)}; {setting} takes a place too"
        )
    if matches:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(sheet.names):
        return int(name) - 1
    known = shown(sheet.names) if any(sheet.names) else f"unnamed, and count from 1 to {len(sheet.names)}"
    raise InputError(
        f"{setting} is {shown(name)}, but the columns of {sheet.path} are {known}"
        f"{suggestion(name, sheet.names)}"
    )


def label_column(sheet: Sheet, label: str | None, coordinates: list[int]) -> int:
    """The one that is named, or else the last, unless that holds measurements and another is plainly it."""
    if label is not None or "label" in map(str.casefold, sheet.names):
        return column_named(sheet, "data.label", "label" if label is None else label)
    *others, last = [k for k in _filled(sheet) if k not in coordinates] or _filled(sheet)
    binary = [k for k in others if sheet.rows[k].nunique() == 2]
    if not binary or len({identity(cell) for cell in sheet.rows[last].unique()}) <= 2:
        return last
    is_text = not sheet.rows[binary[0]].str.fullmatch(NUMBER).any()
    is_plain = len(binary) == 1 and (is_text or sheet.names[binary[0]].casefold() in _OF_A_LABEL)
    if is_plain and sheet.rows[last].nunique() >= MIN_ROWS:
        return binary[0]
    name = sheet.names[binary[0]] or binary[0] + 1
    raise InputError(
        f"{sheet.path}: the last column is taken for the label, but has {sheet.rows[last].nunique()} values; "
        f"if the label is {sheet.called(binary[0])}, give data.label={name}"
    )


def coordinate_columns(sheet: Sheet, label: int | None) -> list[int]:
    """All but the label, remarks, and the columns that number the rows. One that may do that is refused."""
    columns = [k for k in _filled(sheet) if k != label]
    if label is not None and sheet.names[label].casefold() == "label":
        columns = [k for k in columns if not _holds_remarks(sheet.rows[k])]
    kept = [k for k in columns if len(columns) == 1 or not _numbers_rows(sheet, k, k == _filled(sheet)[0])]
    for k in kept if len(kept) > 1 and len(sheet.rows) >= MIN_ROWS else ():
        if _may_number_rows(sheet, k):
            names = [sheet.names[each] or str(each + 1) for each in kept]
            without = ",".join(name for name, each in zip(names, kept, strict=True) if each != k)
            raise InputError(
                f"{sheet.path}: {sheet.called(k)} may number the rows; to leave it out, give "
                f"'data.columns={without}', and to use it as a coordinate, name it there too"
            )
    return kept


def _filled(sheet: Sheet) -> list[int]:
    return [k for k in range(len(sheet.names)) if (sheet.rows[k] != "").any()]


def _holds_remarks(cells: "pd.Series[str]") -> bool:
    return not (cells.str.contains(r"\d").any() or cells.isin(MISSING).all())


def _whole_numbers(cells: "pd.Series[str]") -> "np.ndarray | None":
    return (
        np.array(cells.tolist(), float) if cells.str.fullmatch(r"[0-9]{1,18}(\.0+(e\+?00)?)?").all() else None
    )


def _is_named_like_an_index(sheet: Sheet, column: int) -> bool:
    name = sheet.names[column]
    if name.casefold() == "row" and not sheet.rows[column].is_unique:
        # The rows of a grid.
        return False
    return any(sheet.names) and bool(re.fullmatch(_INDEX, name.casefold()) or re.fullmatch(_IDENTIFIER, name))


def _numbers_rows(sheet: Sheet, column: int, is_first: bool) -> bool:
    cells = sheet.rows[column]
    numbers = _whole_numbers(cells)
    if not _is_named_like_an_index(sheet, column):
        counts_up = numbers is not None and numbers[0] <= 1 and (np.diff(numbers) == 1).all()
        return bool(is_first and not any(sheet.names) and counts_up)
    if numbers is None:
        return cells.is_unique and not cells.str.fullmatch(NUMBER).any()
    # Tables that were put one under another each count from the start.
    return cells.is_unique or bool(((np.diff(numbers) == 1) | (numbers[1:] <= 1)).all() and numbers.max() > 2)


def _may_number_rows(sheet: Sheet, column: int) -> bool:
    if (numbers := _whole_numbers(sheet.rows[column])) is None:
        return False
    return _is_named_like_an_index(sheet, column) or bool((np.diff(np.sort(numbers)) == 1).all())


def classes_in(sheet: Sheet, column: int, is_sure: bool, classes: int | None) -> tuple[Ids, list[str]]:
    """The number of each row's class, and their names. If the user `is_sure`, NA may be a name.

    If they have given the number of `classes`, no label is suspected of being mistyped.
    """
    cells = sheet.rows[column]
    # Where case is all that tells two labels apart, it counts.
    is_binary = cells.nunique() == 2
    labels = cells.map({cell: cell if is_binary else identity(cell) for cell in cells.unique()})
    missing = cells[cells.isin([""] if is_sure and is_binary else MISSING)]
    if len(missing):
        row, cell = next(iter(missing.items()))
        hint = f"; if {cell} is a class, name the inner one with data.inner" * bool(cell and is_binary)
        raise sheet.error(row, f"the label in {sheet.called(column)} is missing{hint}")
    if labels.nunique() > MAX_CLASSES or (not classes and cells.nunique() >= max(MIN_ROWS, len(cells) / 2)):
        raise InputError(
            f"{sheet.path}: {sheet.called(column)} is taken for the label, but has {cells.nunique()} values; "
            f"the label must have 2 to {MAX_CLASSES}, and data.label names its column"
        )
    rows = Counter(labels)
    # Numbers go before words.
    values = sorted(rows, key=lambda value: (isinstance(value, str), value))
    names = [cells[labels == value].iloc[0] for value in values]
    if len(names) < 2:
        raise InputError(
            f"{sheet.path}: every row has the label {shown(names[0])}, and two classes are needed"
        )
    check_classes(sheet.path, names, classes)
    counts = {name: rows[value] for name, value in zip(names, values, strict=True)}
    if len(names) > 2 and not classes and (doubt := doubtful_label(counts)):
        raise sheet.error(
            cells.index[cells == doubt[0]][0],
            f"the label {shown(doubt[0])} in {sheet.called(column)} may be mistyped, as {doubt[1]}; "
            f"if it is a class, give data.classes={len(names)}",
        )
    return np.array(list(map(values.index, labels))), names
