"""The data sets. Each is one file here, whose `DATA_SET` is chosen by the file's name, as in `data=xor`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from tunnelmap import schema
from tunnelmap.checks import InputError
from tunnelmap.models.network import Floats
from tunnelmap.plugins import plugins

if TYPE_CHECKING:
    from tunnelmap.data.settings import DataSettings


class DataSet(ABC):
    """It `reads` those settings of `data`, besides the number of training points; others are refused.

    One that is `drawn_by_the_user` has each seed's points kept in the study, which opens without that code.
    """

    goal = "enclosure"
    dim = 2
    test_size = 600
    reads: tuple[str, ...] = ("noise",)
    drawn_by_the_user = False

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        """The fields of `DataSettings` that are not as they were given."""
        if given.train_size is None:
            raise InputError("data.train_size must be a number, got None")
        return {"dim": self.dim}

    @abstractmethod
    def box(self, data: DataSettings) -> float:
        """The half-width of the domain."""

    @abstractmethod
    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        """`data.size` points in random order, each as its coordinates and then its target.

        Of two classes, the inner has the target 0.
        """


def data_sets() -> dict[str, DataSet]:
    return plugins(__name__, "DATA_SET")
