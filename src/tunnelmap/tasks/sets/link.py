"""Points around two linked circles, or two linked spheres in five or seven dimensions."""

from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.reproducible import root
from tunnelmap.models.distributions import normal
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import MARGIN, DataSettings


class Link(DataSet):
    """The spheres are those of `patches.link`. Each point is moved by a uniform one of a small ball."""

    goal = "separation"
    dim = 3
    reads = ("noise", "dim", "thickness")

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        if (dim := given.dim or self.dim) not in (3, 5, 7):
            raise InputError(f"data.dim must be 3, 5 or 7 for data=link, got {dim}")
        return super().resolved(given) | {"dim": dim, "thickness": given.thickness}

    def box(self, data: DataSettings) -> float:
        return canonical(MARGIN * (1.5 + data.thickness))

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        count, k = self.size(data), data.dim // 2
        is_outer = random.permutation(count) >= count // 2
        sphere, points = _directions(random, count, k + 1), np.zeros((count, data.dim))
        points[:, 0] = sphere[:, 0] + np.where(is_outer, 0.5, -0.5)
        points[~is_outer, 1 : k + 1], points[is_outer, k + 1 :] = sphere[~is_outer, 1:], sphere[is_outer, 1:]
        distances = data.thickness * root(random.random((count, 1)), data.dim)
        return np.column_stack([points + distances * _directions(random, count, data.dim), is_outer])


def _directions(random: np.random.Generator, count: int, dim: int) -> Floats:
    draws = normal(random, (count, dim))
    directions: Floats = draws / np.linalg.norm(draws, axis=1, keepdims=True)
    return directions


DATA_SET = Link()
