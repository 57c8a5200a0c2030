"""The box in which a network is judged."""

from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats

# Mapping to the domain rounds centres and anchors; boxes grow by this share of its reach to cover that.
_OVERLAP = 2.0**-49


class Domain(NamedTuple):
    """centre ± half along each axis. Searches work in the cube ±1, where their coordinates are exact."""

    centre: Floats
    half: Floats

    @property
    def ends(self) -> Floats:
        """Its lowest and its highest corner."""
        return self.points(np.array([[-1.0], [1.0]]))

    @property
    def overlap(self) -> Floats:
        """What is added to the radii of every box."""
        return _OVERLAP * (abs(self.centre) + self.half)

    @property
    def key(self) -> bytes:
        """Equal for equal domains."""
        return self.centre.tobytes() + self.half.tobytes()

    def points(self, in_cube: Floats) -> Floats:
        return self.centre + self.half * in_cube

    def radii(self, in_cube: Floats | float) -> Floats:
        return self.half * in_cube + self.overlap

    def in_cube(self, points: Floats) -> Floats:
        return (points - self.centre) / self.half

    def probes(self, count: int) -> Floats:
        """Points that are spread over the domain at random, and are the same every time."""
        return self.points(np.random.default_rng(0).uniform(-1, 1, (count, len(self.centre))))


class Frame(NamedTuple):
    """What a task says of its networks, in the terms of `Network`. They are trained on (x − mean) / spread.

    Of a task that `is_regression`, a model's own output is judged, and not its logit. Of more than two
    `classes`, the one with the number `inner` is asked about.
    """

    goal: str
    box: float
    anchors: Floats
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0
    mean: Floats | float = 0.0
    spread: Floats | float = 1.0
    is_regression: bool = False
    classes: int = 2
    inner: int = 0
    inner_name: str = ""
    patches: Any = None


def cube_grid(dim: int, count: int) -> Floats:
    """The centres of equal cubes that fill the cube ±1, `count` along each axis. Their radius is 1/count."""
    centres: Floats = (2 * np.indices((count,) * dim).reshape(dim, -1).T + 1) / count - 1
    return np.ascontiguousarray(centres)
