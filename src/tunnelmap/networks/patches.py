"""The sets that a network is asked to put in its two classes: curves, surfaces, tubes and boxes."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arguments import numbers_in
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, ZERO, Scalar, leaves
from tunnelmap.networks.domain import Domain
from tunnelmap.schema import MAX_DIM

MAX_PATCHES = 256
SIDES = ("inner", "outer")
# A little over π, so that angles leave no gap.
_HALF_TURN = 3.1416


@dataclass(frozen=True, eq=False)
class Patch:
    """A patch is a set of points that is given by parameters: a curve, a surface, a tube or a box.

    Args:
        function: A PyTorch function from parameters of shape (N, k) to points of shape (N, dim). It must
            trace, as a model must for a proof.
        ranges: The pair (low, high) for each of the k parameters, of which there may be up to 8.

    Raises:
        InputError: `function` is no function, or `ranges` are not 1 to 8 rising pairs of finite numbers.

    Example:
        >>> segment = tm.Patch(lambda t: torch.cat([t, 2 * t], dim=1), [(0, 1)])
    """

    function: Callable[[Any], Any]
    ranges: ArrayLike

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"a Patch takes a function of its parameters, got {shown(self.function)}")
        ends = numbers_in(self.ranges)
        is_listed = ends is not None and ends.shape[1:] == (2,) and 1 <= len(ends) <= MAX_DIM
        if ends is None or not (is_listed and (abs(ends) < 1e100).all() and (np.diff(ends) > 0).all()):
            raise InputError(
                f"ranges must be a rising pair (low, high) for each of 1 to {MAX_DIM} parameters, "
                f"got {shown(self.ranges)}"
            )


class TracedPatch(NamedTuple):
    """The `graph` has no weights, and maps parameters within the `ranges` to a point."""

    graph: Graph
    ranges: tuple[tuple[float, float], ...]

    @property
    def domain(self) -> Domain:
        low, high = np.transpose(self.ranges)
        return Domain((low + high) / 2, (high - low) / 2)

    def points(self, parameters: Floats) -> Floats:
        return self.graph.values(parameters, np.zeros(0)).T

    def sample(self, count: int) -> Floats:
        """Points that are spread over it at random, and are the same every time."""
        return self.points(self.domain.probes(count))


class Patches(NamedTuple):
    """The patches on which the logit should be below the level, and those on which it should not."""

    inner: tuple[TracedPatch, ...]
    outer: tuple[TracedPatch, ...]

    @property
    def dim(self) -> int:
        return len((self.inner or self.outer)[0].graph.outputs)

    def each(self) -> list[tuple[str, int, TracedPatch]]:
        """Each patch, with its side and its place among those of that side."""
        return [(side, *pair) for side, own in zip(SIDES, self, strict=True) for pair in enumerate(own)]

    def sample(self, count: int) -> Floats:
        """About so many points in all."""
        return np.vstack([patch.sample(1 + count // len(self.each())) for *_, patch in self.each()])

    def to_json(self) -> str:
        listed = [[[each.graph.to_json(), each.ranges] for each in own] for own in self]
        return json.dumps(listed, separators=(",", ":"))

    @classmethod
    @functools.lru_cache(maxsize=16)
    def from_json(cls, text: str) -> Self:
        def patch(graph: str, ranges: list[list[float]]) -> TracedPatch:
            return TracedPatch(Graph.from_json(graph), tuple((low, high) for low, high in ranges))

        return cls(*(tuple(patch(*each) for each in own) for own in json.loads(text)))


@functools.cache
def link(dim: int) -> Patches:
    """Two linked unit spheres of dimension k in 2k + 1 dimensions, each through the other's centre.

    The inner one lies in the first k + 1 coordinates, around −½ on the first axis. The outer one lies in the
    first and the last k, around ½.
    """
    k = dim // 2
    first, *others = _on_a_sphere(leaves("input", k))
    ranges = (*[(0.0, _HALF_TURN)] * (k - 1), (-_HALF_TURN, _HALF_TURN))
    inner, outer = [first - 0.5, *others, *[ZERO] * k], [first + 0.5, *[ZERO] * k, *others]
    return Patches(*((TracedPatch(Graph.of(k, each), ranges),) for each in (inner, outer)))


def _on_a_sphere(angles: list[Scalar]) -> list[Scalar]:
    """With the last angle going around the first two coordinates."""
    *latitudes, longitude = angles
    radius, heights = ONE, []
    for angle in latitudes:
        heights.append(radius * angle.apply("cos"))
        radius *= angle.apply("sin")
    return [radius * longitude.apply("cos"), radius * longitude.apply("sin"), *heights]
