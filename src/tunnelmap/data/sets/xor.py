"""The paper's XOR: four quadrants between the diagonals of a square, which call for a saddle."""

import numpy as np

from tunnelmap.data.sets import DataSet
from tunnelmap.data.settings import DataSettings
from tunnelmap.models.network import Floats


class Xor(DataSet):
    goal = "saddle"
    test_size = 400

    def box(self, data: DataSettings) -> float:
        return 1.2

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        points = random.uniform(-1, 1, (data.size, 2))
        return np.column_stack([points, points[:, 1] ** 2 >= points[:, 0] ** 2])


DATA_SET = Xor()
