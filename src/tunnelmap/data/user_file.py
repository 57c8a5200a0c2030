"""From `data.path` and its companions to a table with an inner class and anchors."""

import functools
from collections import Counter
from pathlib import Path

import numpy as np

from tunnelmap.checks import InputError, canonical, numbers_in, shown
from tunnelmap.data.delimited import Sheet, as_number, read_sheet
from tunnelmap.data.nesting import Flags, Nesting
from tunnelmap.data.table import Table
from tunnelmap.models.exchange import MAX_ANCHORS
from tunnelmap.models.settings import MAX_DIM

MIN_ROWS = 10
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")


def loaded(path: object, label: object, inner: object, anchors: object) -> tuple[Table, list[list[float]]]:
    """The table, and the anchors that were given by hand."""
    if path is None:
        raise InputError("data=file needs data.path, as in data.path=points.csv")
    file = _path("data.path", path)
    given = _given_anchors(anchors)
    options = (None if each is None else str(each) for each in (label, inner))
    table = _table(file, _version(file), *options, bool(given))
    if given and len(given[0]) != table.points.shape[1]:
        raise InputError(
            f"data.anchors must have {table.points.shape[1]} coordinates each, got {len(given[0])}"
        )
    return table, given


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
    if not 1 <= len(axes) <= MAX_DIM:
        raise InputError(
            f"{path} must have 1 to {MAX_DIM} columns of coordinates and a label, got {len(axes)}"
        )
    points = sheet.numbers(axes)
    classes, names = _classes(sheet, column)
    if len(points) < MIN_ROWS:
        raise InputError(f"{path} must have at least {MIN_ROWS} rows, got {len(points)}")
    for axis, values in zip(axes, points.T, strict=True):
        if np.ptp(values) <= max(1e-90, 1e-9 * abs(values).max()):
            raise InputError(f"{path}: {sheet.called(axis)} has the same value in every row, to 9 digits")
    nesting = Nesting(points, classes)
    side = _inner_side(path, nesting, names, inner, has_anchors)
    return Table(
        points=points,
        outer=classes != side,
        anchors=points[nesting.anchors(side)],
        name=path.name,
        axis_names=tuple(sheet.names[k] for k in axes),
        class_names=(names[side], names[not side]),
    )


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


def _identity(label: str) -> float | str:
    """1 and 1.0 are one label, and so are Yes and yes."""
    value = as_number(label)
    return label.casefold() if value is None else value


def _classes(sheet: Sheet, column: int) -> tuple[Flags, list[str]]:
    """Whether each row is of the second class, and both names."""
    cells = [row.cells[column] for row in sheet.rows]
    # Where case is all that tells two labels apart, it counts.
    labels = list(map(str if len(set(cells)) == 2 else _identity, cells))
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


def _inner_side(path: Path, nesting: Nesting, names: list[str], inner: str | None, has_anchors: bool) -> bool:
    sides = [False, True]
    if inner is not None:
        sides = [x for x in sides if names[x] == inner] or [
            x for x in sides if _identity(names[x]) == _identity(inner)
        ]
        if not sides:
            raise InputError(f"data.inner must be {' or '.join(map(shown, names))}, got {shown(inner)}")
        if has_anchors:
            return sides[0]
    surrounded = [side for side in sides if nesting.is_surrounded(side)]
    if len(surrounded) != 1:
        subject = "neither class is" if inner is None else f"the class {shown(inner)} is not"
        raise InputError(
            f"{path}: {subject} enclosed by the other; "
            "to judge it all the same, give data.inner and data.anchors"
        )
    return surrounded[0]


def _given_anchors(given: object) -> list[list[float]]:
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
