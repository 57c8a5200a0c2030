"""From `data.path` and its companions to a table with an inner class and anchors."""

import functools
from collections import Counter
from pathlib import Path

import numpy as np

from tunnelmap.checks import InputError, canonical, numbers_in, shown
from tunnelmap.data.delimited import Sheet, read_sheet
from tunnelmap.data.labelled import identity, table_of
from tunnelmap.data.nesting import Flags
from tunnelmap.data.table import Table
from tunnelmap.models.exchange import MAX_ANCHORS

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")


def table_in(path: object, label: object, inner: object, has_anchors: bool) -> Table:
    if path is None:
        raise InputError("data=file needs data.path, as in data.path=points.csv")
    file = _path("data.path", path)
    return _table(file, _version(file), *(None if x is None else str(x) for x in (label, inner)), has_anchors)


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | int) or value == "":
        raise InputError(f"{name} must be the path of a file, got {shown(value)}")
    try:
        return Path(str(value)).expanduser()
    except RuntimeError:
        raise InputError(f"{name} starts with a home folder that does not exist: {shown(value)}") from None


def _version(path: Path) -> object:
    """What changes when the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


@functools.lru_cache(maxsize=8)
def _table(path: Path, version: object, label: str | None, inner: str | None, has_anchors: bool) -> Table:
    sheet = read_sheet(path)
    column = _label_column(sheet, label)
    axes = [k for k in range(len(sheet.names)) if k != column]
    points = sheet.numbers(axes)
    classes, names = _classes(sheet, column)
    return table_of(path, points, classes, [sheet.names[k] for k in axes], names, inner, has_anchors)


def _label_column(sheet: Sheet, label: str | None) -> int:
    wanted = "label" if label is None else label.casefold()
    matches = [k for k, name in enumerate(sheet.names) if name.casefold() == wanted]
    if len(matches) > 1:
        raise InputError(f"{sheet.path} has {len(matches)} columns named {shown(wanted)}")
    if label is not None and not matches:
        raise InputError(
            f"data.label is {shown(label)}, but the columns of {sheet.path} are {shown(sheet.names)}"
        )
    return matches[0] if matches else len(sheet.names) - 1


def _classes(sheet: Sheet, column: int) -> tuple[Flags, list[str]]:
    """Whether each row is of the second class, and both names."""
    cells = [row.cells[column] for row in sheet.rows]
    # Where case is all that tells two labels apart, it counts.
    labels = list(map(str if len(set(cells)) == 2 else identity, cells))
    common = [value for value, _ in Counter(labels).most_common(2)]
    names = [cells[labels.index(value)] for value in common]
    for row, cell, value in zip(sheet.rows, cells, labels, strict=True):
        if cell.casefold() in _MISSING:
            raise sheet.error(row, f"the label in {sheet.called(column)} is missing")
        if value not in common:
            raise sheet.error(
                row,
                f"{sheet.called(column)} has a third label, {shown(cell)}, "
                f"beside {' and '.join(map(shown, names))}; data.label names another column",
            )
    if len(common) < 2:
        raise InputError(
            f"{sheet.path}: every row has the label {shown(names[0])}, and two classes are needed"
        )
    return np.array([value == common[1] for value in labels]), names


def given_anchors(given: object) -> list[list[float]]:
    if given is None:
        return []
    if isinstance(given, str):
        sheet = read_sheet(_path("data.anchors", given))
        points = sheet.numbers(range(len(sheet.names)))
    else:
        found = numbers_in(list(given.values())) if isinstance(given, dict) else None
        if found is None or found.ndim > 2 or not found.size or not np.isfinite(found).all():
            raise InputError(
                f"data.anchors must be a mapping such as {{a:[0,1],b:[2,3]}} or a file of points, "
                f"got {shown(given)}"
            )
        points = found.reshape(len(found), -1)
    if len(points) > MAX_ANCHORS:
        raise InputError(f"data.anchors must have at most {MAX_ANCHORS} points, got {len(points)}")
    return sorted([canonical(x) for x in point] for point in points.tolist())
