"""From a user's points in two classes to a table that knows its inner class and its anchors."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from tunnelmap.arrays import Flags, Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.place import MAX_ANCHORS
from tunnelmap.schema import MAX_DIM
from tunnelmap.tasks.reading.formats import NUMBER
from tunnelmap.tasks.reading.nesting import Nesting
from tunnelmap.tasks.table import Table

MIN_ROWS = 10


def table_of(
    source: Path | str,
    points: Floats,
    classes: Flags,
    axis_names: Sequence[str],
    class_names: Sequence[str],
    inner: object,
    has_anchors: bool,
) -> Table:
    """`classes` marks the points of the second of the `class_names`. `inner` is `data.inner`."""
    check_dimension(source, points.shape[1])
    if len(points) < MIN_ROWS:
        raise InputError(f"{source} must have at least {MIN_ROWS} rows, got {len(points)}")
    for name, values in zip(axis_names, points.T, strict=True):
        if np.ptp(values) <= max(1e-90, 1e-9 * abs(values).max()):
            raise InputError(
                f"{source}: the column {shown(name)} has the same value in every row, to 9 digits"
            )
    nesting = Nesting(points, classes)
    side = _inner_side(source, nesting, class_names, None if inner is None else str(inner), has_anchors)
    deepest, further = nesting.anchors(side)
    if len(deepest) + len(further) > MAX_ANCHORS and not has_anchors:
        raise InputError(
            f"{source}: the inner class would need over {MAX_ANCHORS} anchors; give data.anchors"
        )
    return Table(
        points=points,
        outer=classes != side,
        anchors=points[deepest[:MAX_ANCHORS]],
        further_anchors=points[further],
        name=Path(source).name,
        axis_names=tuple(axis_names),
        class_names=(class_names[side], class_names[not side]),
    )


def check_dimension(source: Path | str, dim: int, hint: str = "") -> None:
    if not 1 <= dim <= MAX_DIM:
        raise InputError(
            f"{source} must have 1 to {MAX_DIM} columns of coordinates and a label, got {dim}{hint}"
        )


def identity(label: str) -> float | str:
    """1 and 1.0 are one label, and so are Yes and yes."""
    with suppress(ValueError):
        if re.fullmatch(NUMBER, label):
            return float(label.replace(",", ".").replace("−", "-"))
    return label.casefold()


def _inner_side(
    source: Path | str, nesting: Nesting, names: Sequence[str], inner: str | None, has_anchors: bool
) -> bool:
    sides = [False, True]
    if inner is not None:
        sides = [x for x in sides if names[x] == inner] or [
            x for x in sides if identity(names[x]) == identity(inner)
        ]
        if not sides:
            raise InputError(f"data.inner must be {' or '.join(map(shown, names))}, got {shown(inner)}")
        if has_anchors:
            return sides[0]
    surrounded = [side for side in sides if nesting.is_surrounded(side)]
    if len(surrounded) != 1:
        subject = "neither class is" if inner is None else f"the class {shown(inner)} is not"
        raise InputError(
            f"{source}: {subject} enclosed by the other; "
            "to judge it all the same, give data.inner and data.anchors"
        )
    return surrounded[0]
