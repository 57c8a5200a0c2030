"""The paper's regression on x², which calls for a minimum."""

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.models.distributions import uniform
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import DataSettings


class Parabola(DataSet):
    goal = "minimum"
    dim = 1
    test_size = 300
    reads = ()

    def box(self, data: DataSettings) -> float:
        return 1.0

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        points = uniform(random, -1, 1, (self.size(data), 1))
        return np.column_stack([points, points**2])


DATA_SET = Parabola()
