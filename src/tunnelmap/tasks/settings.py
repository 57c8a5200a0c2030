"""The `data` settings of a cell."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.tasks.table import Table

# A domain is this many times as wide as its data.
MARGIN = 1.05
_TRAIN_SHARE = 0.7


@dataclass(frozen=True)
class DataSettings:
    """The defaults are left out of stored keys, so they must never change.

    For the user's data, `content` is the digest of its `table`. `args` is JSON text, and so is `anchors`,
    unless they are the table's own one for each cluster. `function` has the import path of what draws the
    points, its labels in order, and whether the anchors were given by hand.
    A study gives the points that it has `kept` for a seed instead. Of more than two `classes`, the one with
    the number `inner` is asked about. `patches` is the JSON text of those that a function brings.
    """

    name: str = "circle"
    train_size: int = 1400
    dim: int = 2
    content: str = ""
    anchors: str = ""
    gap: float = schema.Data.gap
    noise: float = schema.Data.noise
    args: str = ""
    classes: int = 2
    inner: int = 0
    thickness: float = schema.Data.thickness
    patches: str = ""
    table: Table | None = field(default=None, compare=False, repr=False)
    function: tuple[str, tuple[str, ...], bool] | None = field(default=None, compare=False, repr=False)
    kept: Callable[[int], Floats] | None = field(default=None, compare=False, repr=False)

    @property
    def anchor_points(self) -> Floats:
        """The anchors, one a row. Unless they are given, a built-in data set has one, at the origin."""
        if self.anchors:
            return np.array(json.loads(self.anchors))
        return self.table.anchors if self.table else np.zeros((1, self.dim))

    @property
    def inner_name(self) -> str:
        return self.table.class_names[self.inner] if self.table else str(self.inner)


def anchors_as_text(anchors: list[list[float]]) -> str:
    return json.dumps(anchors, separators=(",", ":")) if anchors else ""


def fields_with(table: Table, anchors: list[list[float]], given: schema.Data) -> dict[str, Any]:
    """The fields of `DataSettings` that follow from the user's points, and from anchors given by hand."""
    count, dim = table.points.shape
    size = given.train_size or round(_TRAIN_SHARE * count)
    if size >= count:
        raise InputError(f"data.train_size must be less than the {count} rows of {table.name}, got {size}")
    if anchors and len(anchors[0]) != dim:
        raise InputError(f"data.anchors must have {dim} coordinates each, got {len(anchors[0])}")
    classes = len(table.class_names)
    if not anchors and (len(table.further_anchors) or classes > 2):
        # In the key, so that networks that were judged around other anchors stay in cells of their own.
        anchors = np.vstack([table.anchors, table.further_anchors]).tolist()
    fields = {"train_size": size, "dim": dim, "content": table.digest, "anchors": anchors_as_text(anchors)}
    return fields | {"classes": classes, "inner": table.inner, "table": table}
