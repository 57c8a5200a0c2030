"""The paper's regression on x², which calls for a minimum."""

import numpy as np

from tunnelmap.data.sets import DataSet
from tunnelmap.data.settings import DataSettings
from tunnelmap.models.network import Floats


class Parabola(DataSet):
    goal = "minimum"
    dim = 1
    test_size = 300
    reads = ()

    def box(self, data: DataSettings) -> float:
        return 1.0

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        points = random.uniform(-1, 1, (data.size, 1))
        return np.column_stack([points, points**2])


DATA_SET = Parabola()
