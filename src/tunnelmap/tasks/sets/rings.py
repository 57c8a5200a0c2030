"""A disc and the rings around it, each a class of its own, with as many points as the others."""

import math
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical, whole
from tunnelmap.arrays import Floats
from tunnelmap.graph.reproducible import cos, sin
from tunnelmap.models.distributions import uniform
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import MARGIN, DataSettings, anchors_as_text

_USUAL_CLASSES = 3
# Class k is uniform between the radii k and k + 0.8, so the gaps are as wide as Circle's beside its disc.
_WIDTH = 0.8


class Rings(DataSet):
    reads = ("noise", "classes", "inner")

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        classes = given.classes or _USUAL_CLASSES
        # The outermost ring is enclosed by none.
        inner = 0 if given.inner is None else whole("data.inner", given.inner, 0, classes - 2)
        anchors = anchors_as_text(_along_a_ring(inner, classes) if inner else [])
        return super().resolved(given) | {"classes": classes, "inner": inner, "anchors": anchors}

    def box(self, data: DataSettings) -> float:
        return canonical(MARGIN * (data.classes - 1 + _WIDTH) / _spread(data.classes))

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        labels = random.permutation(self.size(data)) % data.classes
        radii = np.sqrt(uniform(random, labels**2, np.square(labels + _WIDTH), len(labels))) / _spread(
            data.classes
        )
        angles = uniform(random, 0, 2 * np.pi, len(labels))
        return np.column_stack([radii * cos(angles), radii * sin(angles), labels])


def _spread(classes: int) -> float:
    """The standard deviation of a coordinate over the population."""
    return math.sqrt(sum(k**2 + np.square(k + _WIDTH) for k in range(classes)) / (4 * classes))


def _along_a_ring(ring: int, classes: int) -> list[list[float]]:
    """Points on its middle circle, each about as near to the next as to another class."""
    radius = ring + _WIDTH / 2
    angles = np.linspace(0, 2 * np.pi, math.ceil(2 * np.pi * radius / (1 - _WIDTH / 2)), endpoint=False)
    points = radius / _spread(classes) * np.column_stack([np.cos(angles), np.sin(angles)])
    return [[round(x, 6) + 0.0 for x in point] for point in points.tolist()]


DATA_SET = Rings()
