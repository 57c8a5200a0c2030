"""From `data.path` and its companions to a table with an inner class and anchors."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical, checked_path, numbers_in
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.place import MAX_ANCHORS
from tunnelmap.tasks.reading.columns import classes_in, column_named, coordinate_columns, label_column
from tunnelmap.tasks.reading.labelled import check_dimension, table_of
from tunnelmap.tasks.reading.sheet import read_sheet
from tunnelmap.tasks.table import Table


def table_in(given: schema.Data, has_anchors: bool) -> Table:
    if given.path is None:
        raise InputError("data=file needs data.path, as in data.path=points.csv")
    file, columns = checked_path("data.path", given.path, "file"), given.columns
    columns = columns if isinstance(columns, list) else () if columns is None else str(columns).split(",")
    label, inner = (None if each is None else str(each) for each in (given.label, given.inner))
    return _table(
        file,
        _version(file),
        tuple(map(str, columns)),
        label,
        inner,
        given.decimal,
        given.classes,
        has_anchors,
    )


def _version(path: Path) -> object:
    """What changes when the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


@functools.lru_cache(maxsize=8)
def _table(
    path: Path,
    version: object,
    columns: tuple[str, ...],
    label: str | None,
    inner: str | None,
    decimal: str | None,
    classes: int | None,
    has_anchors: bool,
) -> Table:
    sheet = read_sheet(path, (label or "label").casefold(), is_ragged=bool(columns))
    axes = [column_named(sheet, "data.columns", name) for name in columns]
    column = label_column(sheet, label, axes)
    if len({*axes, column}) <= len(axes):
        raise InputError(
            f"data.columns must name each coordinate once, and not the label's {sheet.called(column)}"
        )
    axes = axes or coordinate_columns(sheet, column)
    check_dimension(path, len(axes), "; data.columns names the ones to use")
    points, (labels, names) = (
        sheet.numbers(axes, decimal),
        classes_in(sheet, column, inner is not None, classes),
    )
    table = table_of(path, points, labels, [sheet.names[k] for k in axes], names, inner, has_anchors)
    used = ", ".join(sheet.called(k).removeprefix("column ") for k in axes)
    return replace(
        table, source=f"coordinates from the columns {used}, and the label from {sheet.called(column)}"
    )


def given_anchors(given: object, dim: int) -> list[list[float]]:
    if given is None:
        return []
    if isinstance(given, str):
        sheet = read_sheet(checked_path("data.anchors", given, "file"))
        # The first coordinates of a few anchors may well be 0, 1, 2, like the numbers of the rows.
        points = sheet.numbers(range(dim) if len(sheet.names) == dim else coordinate_columns(sheet, None))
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
