"""What every data set provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.tasks.settings import DataSettings


class DataSet(ABC):
    """A source of points, with its domain.

    Attributes:
        goal: The name of the goal that decides whether a network is closed.
        loss: The name of the loss. Unset, it is the squared error for a regression, and else cross-entropy.
        dim: The input dimension.
        test_size: The number of test points.
        reads: The settings of `data` that it takes besides `train_size`. The others are refused.
        drawn_by_the_user: Whether a study keeps each seed's points, so that it opens without their code.
    """

    goal = "enclosure"
    loss = ""
    dim = 2
    test_size = 600
    reads: tuple[str, ...] = ("noise",)
    drawn_by_the_user = False

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        """The fields of `DataSettings` that are not as they were given."""
        if given.train_size is None:
            raise InputError("data.train_size must be a number, got None")
        return {"dim": self.dim}

    def size(self, data: DataSettings) -> int:
        """The number of training and test points together."""
        return len(data.table.points) if data.table else data.train_size + self.test_size

    @abstractmethod
    def box(self, data: DataSettings) -> float:
        """The half-width of the domain."""

    @abstractmethod
    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        """`size(data)` points in random order, each as its coordinates and then its target.

        Of two classes, the inner has the target 0. More are numbered from 0.
        """
