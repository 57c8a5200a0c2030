"""A cell's data: its settings, and the points that they stand for."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap import schema
from tunnelmap.checks import InputError, choice
from tunnelmap.data.sets import DataSet, data_sets
from tunnelmap.data.table import Table
from tunnelmap.models.domain import Frame
from tunnelmap.models.goals import goals
from tunnelmap.models.network import Floats, TrainingData
from tunnelmap.models.seeding import Stream, generator

# A domain is this many times as wide as its data.
MARGIN = 1.05
_TRAIN_SHARE = 0.7


class Sample(NamedTuple):
    """As the network is trained on them: each row is a point's coordinates, then its target."""

    train: NDArray[np.float32]
    test: NDArray[np.float32]


@dataclass(frozen=True)
class DataSettings:
    """The defaults are left out of stored keys, so they must never change.

    For the user's data, `content` is the digest of its `table`. `args` is JSON text, and so is `anchors`,
    unless they are the table's own one for each cluster. `function` has the import path of what draws the
    points, its inner and outer label, and whether the anchors were given by hand.
    A study gives the points that it has `kept` for a seed instead.
    """

    name: str = "circle"
    train_size: int = 1400
    dim: int = 2
    content: str = ""
    anchors: str = ""
    gap: float = schema.Data.gap
    noise: float = schema.Data.noise
    args: str = ""
    table: Table | None = field(default=None, compare=False, repr=False)
    function: tuple[str, tuple[str, ...], bool] | None = field(default=None, compare=False, repr=False)
    kept: Callable[[int], Floats] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def checked(cls, given: schema.Data) -> Self:
        data_set = data_sets()[choice("data.name", given.name, list(data_sets()))]
        as_given = {name: getattr(given, name) for name in ("name", "train_size", "gap", "noise")}
        return cls(**as_given | data_set.resolved(given))

    @property
    def data_set(self) -> DataSet:
        return data_sets()[self.name]

    @property
    def goal(self) -> str:
        return self.data_set.goal

    @property
    def is_regression(self) -> bool:
        return goals()[self.goal].is_regression

    @property
    def size(self) -> int:
        """The training and the test points together."""
        return len(self.table.points) if self.table else self.train_size + self.data_set.test_size

    @property
    def test_size(self) -> int:
        return self.size - self.train_size

    def box(self, chosen: float | None = None) -> float:
        """The half-width of the domain: the data's own, unless `verdict.box` has chosen another."""
        return chosen or self.data_set.box(self)

    def frame(self, box: float | None = None) -> Frame:
        if self.table is None:
            return Frame(self.goal, self.box(box), np.zeros((1, self.dim)))
        anchors = np.array(json.loads(self.anchors)) if self.anchors else self.table.anchors
        return Frame(self.goal, self.box(box), anchors, *self.table.bounding_box, *self.table.standardisation)

    def draw(self, seed: int) -> Sample:
        rows = self._noisy_rows(seed)
        if self.table:
            mean, spread = self.table.standardisation
            rows[:, :-1] = (rows[:, :-1] - mean) / spread
        return Sample(*np.split(rows.astype(np.float32), [self.train_size]))

    def training_data(self, seed: int) -> TrainingData:
        rows = self._noisy_rows(seed)[: self.train_size]
        names = (self.table.axis_names, self.table.class_names) if self.table else ()
        return TrainingData(rows[:, :-1], rows[:, -1], *names)

    def rows(self, seed: int) -> Floats:
        """In the data's own coordinates, with their true targets."""
        return self.kept(seed) if self.kept else self.data_set.rows(self, generator(seed, Stream.DATA))

    def _noisy_rows(self, seed: int) -> Floats:
        """More noise flips the same labels and some more, so cells compare in pairs."""
        rows = self.rows(seed)
        if count := round(self.noise * self.train_size):
            flipped = generator(seed, Stream.LABEL_NOISE).permutation(self.train_size)[:count]
            rows[flipped, -1] = 1 - rows[flipped, -1]
        return rows


def fields_with(table: Table, anchors: list[list[float]], given: schema.Data) -> dict[str, Any]:
    """The fields of `DataSettings` that follow from the user's points, and from anchors given by hand."""
    count, dim = table.points.shape
    size = given.train_size or round(_TRAIN_SHARE * count)
    if size >= count:
        raise InputError(f"data.train_size must be less than the {count} rows of {table.name}, got {size}")
    if anchors and len(anchors[0]) != dim:
        raise InputError(f"data.anchors must have {dim} coordinates each, got {len(anchors[0])}")
    if not anchors and len(table.further_anchors):
        # In the key, so that networks that were judged around fewer anchors stay in cells of their own.
        anchors = np.vstack([table.anchors, table.further_anchors]).tolist()
    text = json.dumps(anchors, separators=(",", ":")) if anchors else ""
    return {"train_size": size, "dim": dim, "content": table.digest, "anchors": text, "table": table}
