"""From a user's labelled points to a table that knows its inner class and its anchors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from tunnelmap.arrays import Floats, Ids
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.place import MAX_ANCHORS
from tunnelmap.schema import MAX_DIM
from tunnelmap.tasks.reading.formats import NUMBER
from tunnelmap.tasks.reading.nesting import Nesting
from tunnelmap.tasks.table import Table

MIN_ROWS = 10
_FEWEST_OF_A_CLASS = 5
# A label is in doubt if another has 50 times as many rows, or 4 times as many and nearly its spelling.
_RAREST, _RARER, _NEAR = 50, 4, 0.75
_STRAY_MARKS = " .,;:'\"`"


def table_of(
    source: Path | str,
    points: Floats,
    labels: Ids,
    axis_names: Sequence[str],
    class_names: Sequence[str],
    inner: object,
    has_anchors: bool,
) -> Table:
    """`labels` has each point's place among the `class_names`. `inner` is `data.inner`."""
    check_dimension(source, points.shape[1])
    if len(points) < MIN_ROWS:
        raise InputError(f"{source} must have at least {MIN_ROWS} rows, got {len(points)}")
    for name, values in zip(axis_names, points.T, strict=True):
        if np.ptp(values) <= max(1e-90, 1e-9 * abs(values).max()):
            raise InputError(
                f"{source}: the column {shown(name)} has the same value in every row, to 9 digits"
            )
    asked = _inner_class(
        source, points, labels, class_names, None if inner is None else str(inner), has_anchors
    )
    deepest, further = Nesting(points, labels == asked).anchors(True)
    if len(deepest) + len(further) > MAX_ANCHORS and not has_anchors:
        raise InputError(
            f"{source}: the inner class would need over {MAX_ANCHORS} anchors; give data.anchors"
        )
    if len(class_names) == 2 and asked:
        labels, class_names, asked = 1 - labels, class_names[::-1], 0
    return Table(
        points=points,
        labels=labels,
        inner=asked,
        anchors=points[deepest[:MAX_ANCHORS]],
        further_anchors=points[further],
        name=Path(source).name,
        axis_names=tuple(axis_names),
        class_names=tuple(class_names),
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


def doubtful_label(counts: Mapping[str, int]) -> tuple[str, str] | None:
    """Of more than two labels with their numbers of rows: one that may be mistyped, and why."""
    for label in sorted(counts, key=counts.__getitem__):
        for other in counts.keys() - {label}:
            is_respelt = identity(label.strip(_STRAY_MARKS)) == identity(other.strip(_STRAY_MARKS))
            is_near = SequenceMatcher(None, label.casefold(), other.casefold()).ratio() >= _NEAR
            if is_respelt or (is_near and _RARER * counts[label] <= counts[other]):
                return label, f"it is much like {shown(other)}"
        if counts[label] < _FEWEST_OF_A_CLASS or _RAREST * counts[label] < max(counts.values()):
            return label, f"only {counts[label]:,} of the {sum(counts.values()):,} rows have it"
    return None


def check_classes(source: Path | str, names: Sequence[str], classes: int | None) -> None:
    """`classes` is `data.classes`."""
    if classes not in (None, len(names)):
        raise InputError(f"data.classes is {classes}, but {source} has the labels {shown(list(names))}")


def _inner_class(
    source: Path | str,
    points: Floats,
    labels: Ids,
    names: Sequence[str],
    inner: str | None,
    has_anchors: bool,
) -> int:
    options = list(range(len(names)))
    if inner is not None:
        options = [x for x in options if names[x] == inner] or [
            x for x in options if identity(names[x]) == identity(inner)
        ]
        if not options:
            raise InputError(f"data.inner must be {' or '.join(map(shown, names))}, got {shown(inner)}")
        if has_anchors:
            return options[0]
    surrounded = [x for x in options if Nesting(points, labels == x).is_surrounded(True)]
    if len(surrounded) > 1 and len(names) > 2:
        return _innermost(source, points, labels, names, surrounded)
    if len(surrounded) != 1:
        nobody, others = ("neither", "other") if len(names) == 2 else ("no", "others")
        subject = f"{nobody} class is" if inner is None else f"the class {shown(inner)} is not"
        raise InputError(
            f"{source}: {subject} enclosed by the {others}; "
            "to judge it all the same, give data.inner and data.anchors. For classes that are linked, "
            "or side by side, ask whether they are separated, "
            "with tm.separation or a data function that brings patches"
        )
    return surrounded[0]


def _innermost(
    source: Path | str, points: Floats, labels: Ids, names: Sequence[str], options: list[int]
) -> int:
    """The one of these classes that each of the others surrounds by itself."""

    def surrounds(outer: int, inner: int) -> bool:
        of_both = np.isin(labels, (outer, inner))
        return Nesting(points[of_both], labels[of_both] == inner).is_surrounded(True)

    found = [x for x in options if all(surrounds(other, x) for other in options if other != x)]
    if len(found) != 1:
        listed = " and ".join(shown(names[x]) for x in options)
        raise InputError(f"{source}: the classes {listed} are each enclosed; choose one with data.inner")
    return found[0]
