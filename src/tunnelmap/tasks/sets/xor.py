"""The paper's XOR: four quadrants between the diagonals of a square, which call for a saddle."""

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.models.distributions import uniform
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import DataSettings


class Xor(DataSet):
    goal = "saddle"
    test_size = 400

    def box(self, data: DataSettings) -> float:
        return 1.2

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        points = uniform(random, -1, 1, (self.size(data), 2))
        return np.column_stack([points, points[:, 1] ** 2 >= points[:, 0] ** 2])


DATA_SET = Xor()
