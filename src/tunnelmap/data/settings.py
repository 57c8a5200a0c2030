"""The `data` settings, and the data set that they stand for."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap.checks import InputError, canonical, choice, whole
from tunnelmap.data import synthetic
from tunnelmap.data.table import Table
from tunnelmap.data.user_file import loaded
from tunnelmap.models.network import Floats, TrainingData
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.models.settings import MAX_DIM
from tunnelmap.models.weights import Frame

MAX_TRAIN_SIZE = 100_000
FILE_SETTINGS = ("path", "label", "inner", "anchors")
_MARGIN = 1.05
_TRAIN_SHARE = 0.7


class _Synthetic(NamedTuple):
    rows: Callable[[np.random.Generator, int, int], Floats]
    goal: str
    test_size: int
    dim: int
    box: Callable[[int], float]


_SYNTHETIC = {
    "circle": _Synthetic(synthetic.ball, "enclosure", 600, 2, lambda _: 2.5),
    "ball": _Synthetic(synthetic.ball, "enclosure", 600, 3, lambda dim: _MARGIN * synthetic.ball_radius(dim)),
    "xor": _Synthetic(synthetic.xor, "saddle", 400, 2, lambda _: 1.2),
    "parabola": _Synthetic(synthetic.parabola, "minimum", 300, 1, lambda _: 1.0),
}


class Sample(NamedTuple):
    """As the network is trained on them: each row is a point's coordinates, then its target."""

    train: NDArray[np.float32]
    test: NDArray[np.float32]


@dataclass(frozen=True)
class DataSettings:
    """The defaults are left out of stored keys, so they must never change.

    For a file, `content` is the digest of its `table`, and `anchors` the JSON text of those given by hand.
    """

    name: str = "circle"
    train_size: int = 1400
    dim: int = 2
    content: str = ""
    anchors: str = ""
    table: Table | None = field(default=None, compare=False, repr=False)

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        """A setting that belongs to another data set is passed over, as both may be on one axis."""
        name = choice("data.name", given["name"], (*_SYNTHETIC, "file"))
        if name == "file":
            return cls._of_file(given)
        dim = _SYNTHETIC[name].dim
        if name == "ball" and given["dim"] is not None:
            dim = whole("data.dim", given["dim"], 1, MAX_DIM)
        return cls(name, whole("data.train_size", given["train_size"], 2, MAX_TRAIN_SIZE), dim)

    @classmethod
    def _of_file(cls, given: dict[str, Any]) -> Self:
        table, anchors = loaded(*(given[name] for name in FILE_SETTINGS))
        count, dim = table.points.shape
        size = round(_TRAIN_SHARE * count) if given["train_size"] is None else given["train_size"]
        size = whole("data.train_size", size, 2, MAX_TRAIN_SIZE)
        if size >= count:
            raise InputError(
                f"data.train_size must be less than the {count} rows of {table.name}, got {size}"
            )
        return cls(
            "file",
            size,
            dim,
            table.digest,
            json.dumps(anchors, separators=(",", ":")) if anchors else "",
            table,
        )

    @property
    def goal(self) -> str:
        return "enclosure" if self.name == "file" else _SYNTHETIC[self.name].goal

    @property
    def is_regression(self) -> bool:
        """Whether the loss is the mean squared error, and not binary cross-entropy."""
        return self.goal == "minimum"

    @property
    def test_size(self) -> int:
        return len(self.table.points) - self.train_size if self.table else _SYNTHETIC[self.name].test_size

    def box(self, chosen: float | None = None) -> float:
        """The half-width of the domain: the data's own, unless `verdict.box` has chosen another."""
        return chosen or (_MARGIN if self.name == "file" else canonical(_SYNTHETIC[self.name].box(self.dim)))

    def frame(self, box: float | None = None) -> Frame:
        if self.table is None:
            return Frame(self.goal, self.box(box), np.zeros((1, self.dim)))
        anchors = np.array(json.loads(self.anchors)) if self.anchors else self.table.anchors
        return Frame(self.goal, self.box(box), anchors, *self.table.bounding_box, *self.table.standardisation)

    def draw(self, seed: int) -> Sample:
        rows = self._rows(seed)
        if self.table:
            mean, spread = self.table.standardisation
            rows[:, :-1] = (rows[:, :-1] - mean) / spread
        return Sample(*np.split(rows.astype(np.float32), [self.train_size]))

    def training_data(self, seed: int) -> TrainingData:
        rows = self._rows(seed)[: self.train_size]
        names = (self.table.axis_names, self.table.class_names) if self.table else ()
        return TrainingData(rows[:, :-1], rows[:, -1], *names)

    def _rows(self, seed: int) -> Floats:
        random = generator(seed, Stream.DATA)
        if self.table:
            return np.column_stack([self.table.points, self.table.outer])[
                random.permutation(len(self.table.outer))
            ]
        return _SYNTHETIC[self.name].rows(random, self.train_size + self.test_size, self.dim)
