"""A task: the points that a network learns from, its loss and score, and the question that it is asked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap import schema
from tunnelmap.arguments import choice
from tunnelmap.arrays import Floats
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.networks.domain import Frame
from tunnelmap.networks.patches import Patches
from tunnelmap.networks.place import SEPARATION, TrainingData
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.goals.goal import Goal
from tunnelmap.tasks.losses import losses
from tunnelmap.tasks.losses.loss import Loss
from tunnelmap.tasks.objective import Objective, objective_of
from tunnelmap.tasks.sets import data_sets
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import DataSettings


class Sample(NamedTuple):
    """As the network is trained on them: each row is a point's coordinates, then its target."""

    train: NDArray[np.float32]
    test: NDArray[np.float32]


def checked_data(given: schema.Data) -> DataSettings:
    """The settings as a cell holds them. This reads a user's file, or runs their function."""
    data_set = data_sets()[choice("data.name", given.name, list(data_sets()))]
    as_given = {name: getattr(given, name) for name in ("name", "train_size", "gap", "noise")}
    return DataSettings(**as_given | data_set.resolved(given))


@dataclass(frozen=True)
class Task:
    """All that the `data` settings stand for. Engines, tables and verdicts all ask it."""

    data: DataSettings

    @property
    def data_set(self) -> DataSet:
        return data_sets()[self.data.name]

    @property
    def goal_name(self) -> str:
        return SEPARATION if self.data.patches else self.data_set.goal

    @property
    def goal(self) -> Goal:
        return goal_named(self.goal_name)

    @property
    def losses(self) -> dict[str, Loss]:
        """The built-in losses that `train.loss` may name, with the task's own first."""
        known, own = losses(), self.data_set.loss
        if self.goal.is_regression:
            return ({own: known[own]} if own else {}) | {"mse": known["squared_error"]}
        own = own or "cross_entropy"
        return {own: known[own]} | {name: each for name, each in known.items() if each.is_for_classes}

    def objective(self, loss: str = "") -> Objective:
        """With the built-in loss of this name. Any other name stands for the task's own."""
        options = self.losses
        return objective_of(
            options.get(loss, next(iter(options.values()))), self.goal.is_regression, self.data.classes
        )

    @property
    def size(self) -> int:
        """The number of training and test points together."""
        return self.data_set.size(self.data)

    @property
    def test_size(self) -> int:
        return self.size - self.data.train_size

    def box(self, chosen: float | None = None) -> float:
        """The half-width of the domain: the data's own, unless `verdict.box` has chosen another."""
        return chosen or self.data_set.box(self.data)

    def frame(self, box: float | None = None) -> Frame:
        table = self.data.table
        placed = (*table.bounding_box, *table.standardisation) if table else ()
        frame = Frame(self.goal_name, self.box(box), self.data.anchor_points, *placed)
        asked = {"classes": self.data.classes, "inner": self.data.inner, "inner_name": self.data.inner_name}
        patches = Patches.from_json(self.data.patches) if self.data.patches else None
        return frame._replace(is_regression=self.goal.is_regression, patches=patches, **asked)  # type: ignore[arg-type]

    def draw(self, seed: int) -> Sample:
        """The seed's points as a network is trained on them."""
        rows = self._noisy_rows(seed)
        if self.data.table:
            mean, spread = self.data.table.standardisation
            rows[:, :-1] = (rows[:, :-1] - mean) / spread
        return Sample(*np.split(rows.astype(np.float32), [self.data.train_size]))

    def training_data(self, seed: int) -> TrainingData:
        """The seed's training points as figures show them."""
        rows, table = self._noisy_rows(seed)[: self.data.train_size], self.data.table
        if self.data.classes > 2:
            axes = table.axis_names if table else ()
            return TrainingData.of_a_class(
                rows[:, :-1], rows[:, -1], self.data.inner, axes, self.data.inner_name
            )
        names = (table.axis_names, table.class_names) if table else ()
        return TrainingData(rows[:, :-1], rows[:, -1], *names)

    def rows(self, seed: int) -> Floats:
        """The seed's points in the data's own coordinates, with their true targets."""
        if self.data.kept:
            return self.data.kept(seed)
        return self.data_set.rows(self.data, generator(seed, Stream.DATA))

    def _noisy_rows(self, seed: int) -> Floats:
        """More noise flips the same labels and some more, so cells compare in pairs."""
        rows, size = self.rows(seed), self.data.train_size
        if count := round(self.data.noise * size):
            random, classes = generator(seed, Stream.LABEL_NOISE), self.data.classes
            flipped = random.permutation(size)[:count]
            rows[flipped, -1] = (rows[flipped, -1] + random.integers(1, classes, size)[:count]) % classes
        return rows
