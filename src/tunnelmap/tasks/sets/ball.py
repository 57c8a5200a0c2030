"""A ball inside a shell: two classes of equal size, each uniform in volume, standardised together."""

import math
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical
from tunnelmap.arrays import Floats
from tunnelmap.graph.reproducible import cos, power, root, sin
from tunnelmap.models.distributions import normal, uniform
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import MARGIN, DataSettings

# Of the empty band, where the shell's outer radius is 1.
_MIDDLE = 0.45


class Ball(DataSet):
    dim = 3
    reads: tuple[str, ...] = ("noise", "gap", "dim")

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        return super().resolved(given) | {"dim": given.dim or self.dim}

    def box(self, data: DataSettings) -> float:
        """The shell's outer radius is in standard deviations of a coordinate over the population."""
        d = data.dim
        squares = [(b ** (d + 2) - a ** (d + 2)) / (b**d - a**d) / (d + 2) for a, b in _radii(data.gap)]
        return canonical(MARGIN * (1 / math.sqrt(sum(squares) / 2)))

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        (ball, shell), count, dim = _radii(data.gap), self.size(data), data.dim
        labels = np.arange(count) >= count // 2
        least, most = np.where(labels[:, None], shell, ball).T
        radii = root(uniform(random, power(least, dim), power(most, dim), count), dim)
        if dim == 2:
            angle = uniform(random, 0, 2 * np.pi, count)
            points = radii * [cos(angle), sin(angle)]
        else:
            directions = normal(random, (dim, count))
            points = radii * directions / np.linalg.norm(directions, axis=0)
        standardised = [(x - x.mean()) / x.std() for x in points]
        return np.column_stack([*standardised, labels])[random.permutation(count)]


def _radii(gap: float) -> tuple[tuple[float, float], ...]:
    return (0.0, canonical(_MIDDLE - gap / 2)), (canonical(_MIDDLE + gap / 2), 1.0)


DATA_SET = Ball()
