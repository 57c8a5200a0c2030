"""Points that a user's function draws anew for each seed.

The draw for seed 0 stands for all: it gives the identity, the domain, the inner class and the anchors.
"""

import json
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import as_json, numbers_in
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, exit_refused, first_line, shown
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.tasks.reading.formats import MAX_ROWS
from tunnelmap.tasks.reading.labelled import check_classes, doubtful_label, table_of
from tunnelmap.tasks.reading.own_patches import check_patches, with_patches
from tunnelmap.tasks.reading.user_file import given_anchors
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import MARGIN, DataSettings, fields_with
from tunnelmap.user_code import as_import_path, function_at

_VOTERS = 25
_PROBED_SEEDS = 8


class Generator(DataSet):
    reads = ("noise", "_target_", "args", "classes", "inner", "anchors")
    drawn_by_the_user = True

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        if not (path := as_import_path(given.target)):
            raise InputError(
                f"data._target_ must be an import path such as mine.blobs, got {shown(given.target)}"
            )
        args = as_json(given.args)
        (points, labels, sides), again = (_drawn(path, args, generator(0, Stream.DATA)) for _ in range(2))
        if not (np.array_equal(points, again[0]) and np.array_equal(labels, again[1])):
            raise InputError(
                f"{path} draws other points under the same seed; draw from its argument rng alone"
            )
        anchors = given_anchors(given.anchors, points.shape[1])
        values, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        names = list(map(str, values.tolist()))
        if not 2 <= len(names) <= schema.MAX_CLASSES:
            raise InputError(
                f"{path} must give 2 to {schema.MAX_CLASSES} different labels, got {shown(names)}"
            )
        check_classes(path, names, given.classes)
        doubt = doubtful_label(dict(zip(names, counts.tolist(), strict=True)))
        if doubt and len(names) > 2 and not given.classes:
            raise InputError(
                f"the label {shown(doubt[0])} of {path} may be mistyped, as {doubt[1]}; "
                f"if it is a class, give data.classes={len(names)}"
            )
        axes = [f"x{axis + 1}" for axis in range(points.shape[1])]
        inner, patches = given.inner, ""
        if sides:
            patches, inner, anchors = with_patches(path, sides, points, labels, given)
        table = table_of(path, points, numbers, axes, names, inner, bool(anchors))
        return fields_with(table, anchors, given) | {
            "args": args,
            "patches": patches,
            "function": (path, table.class_names, bool(anchors)),
        }

    def box(self, data: DataSettings) -> float:
        return MARGIN

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        assert data.table is not None
        assert data.function is not None
        path, names, are_anchors_given = data.function
        points, labels, sides = _drawn(path, data.args, random)
        if sides or data.patches:
            check_patches(path, data.patches, sides)
        found, classes = np.unique(labels, return_inverse=True)
        found_names = list(map(str, found.tolist()))
        if points.shape != data.table.points.shape or set(found_names) != set(names):
            raise InputError(
                f"{path} must give as many points and the same labels for every seed: seed 0 has "
                f"{data.table.points.shape} with {shown(names)}, "
                f"and another {points.shape} with {shown(found_names)}"
            )
        numbers = np.array(list(map(names.index, found_names)))[classes]
        if not are_anchors_given:
            _check_anchors(path, data, points, numbers != data.inner)
        return np.column_stack([points, numbers])[random.permutation(len(points))]


def some_points(path: str, args: str) -> tuple[float, ...]:
    """Values by which another process notices that its function at this path is not the same."""
    values: list[float] = []
    for seed in range(_PROBED_SEEDS):
        points, labels, _ = _drawn(path, args, generator(seed, Stream.DATA))
        values += [*points.mean(axis=0), *points.std(axis=0), *points[labels == labels[0]].std(axis=0)]
    return tuple(values)


def _drawn(path: str, args: str, random: np.random.Generator) -> tuple[Floats, Any, tuple[Any, ...]]:
    """The points, the labels and, if the function brings patches, the inner and the outer ones."""
    function = function_at(path)
    with exit_refused(path):
        try:
            result = function(random, **json.loads(args or "{}"))
        except Exception as error:
            raise InputError(f"{path} failed: {type(error).__name__}: {first_line(error)}") from None
    is_pair = isinstance(result, tuple | list) and len(result) in (2, 4)
    points = numbers_in(np.asarray(result[0])) if is_pair else None
    if points is None or points.ndim not in (1, 2) or np.squeeze(result[1]).shape != points.shape[:1]:
        raise InputError(
            f"{path} must return points of shape (N, dim) and N labels, and may add the inner and the outer "
            f"patches, got {shown(result)}"
        )
    if len(points) > MAX_ROWS or not np.isfinite(points).all():
        raise InputError(f"{path} must return at most {MAX_ROWS:,} points, and all must be finite")
    return (
        points[:, None] if points.ndim == 1 else points,
        np.squeeze(np.asarray(result[1])),
        tuple(result[2:]),
    )


def _check_anchors(path: str, data: DataSettings, points: Floats, outer: Any) -> None:
    """A function that moves its classes with the seed would be judged around the wrong points."""
    assert data.table is not None
    anchors, (_, spread) = data.anchor_points, data.table.standardisation
    voters = int(np.clip((~outer).sum() // (4 * len(anchors)), 1, _VOTERS))
    for anchor in anchors:
        nearest = np.argsort(np.linalg.norm((points - anchor) / spread, axis=1))[:voters]
        if outer[nearest].mean() > 2 / 3:
            raise InputError(
                f"the inner class of {path} moves with the seed: the anchor {anchor.round(3).tolist()} "
                "of seed 0 lies in the outer class of another. Keep it in place, or give data.anchors"
            )


DATA_SET = Generator()
