"""The data sets that are drawn. Each gives rows of coordinates, then the target, in random order."""

import math

import numpy as np

from tunnelmap.models.network import Floats

_DISC = (0.0, 0.4)
_RING = (0.5, 1.0)


def ball(random: np.random.Generator, count: int, dim: int) -> Floats:
    """A ball (label 0) inside a shell (label 1): equal classes, uniform in volume, standardised together."""
    labels = np.arange(count) >= count // 2
    least, most = np.where(labels[:, None], _RING, _DISC).T
    powers = random.uniform(least**dim, most**dim)
    if dim == 2:
        angle = random.uniform(0, 2 * np.pi, count)
        points = np.sqrt(powers) * [np.cos(angle), np.sin(angle)]
    else:
        directions = random.standard_normal((dim, count))
        points = powers ** (1 / dim) * directions / np.linalg.norm(directions, axis=0)
    return np.column_stack([*((x - x.mean()) / x.std() for x in points), labels])[random.permutation(count)]


def ball_radius(dim: int) -> float:
    """The shell's outer radius, in standard deviations of a coordinate over the population."""
    squares = [(b ** (dim + 2) - a ** (dim + 2)) / (b**dim - a**dim) / (dim + 2) for a, b in (_DISC, _RING)]
    return _RING[1] / math.sqrt(sum(squares) / 2)


def xor(random: np.random.Generator, count: int, dim: int) -> Floats:
    points = random.uniform(-1, 1, (count, dim))
    return np.column_stack([points, points[:, 1] ** 2 >= points[:, 0] ** 2])


def parabola(random: np.random.Generator, count: int, dim: int) -> Floats:
    points = random.uniform(-1, 1, (count, dim))
    return np.column_stack([points, points**2])
