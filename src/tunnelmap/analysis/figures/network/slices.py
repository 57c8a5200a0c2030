"""The plane that a picture shows of a network's domain, and the part of that plane."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.analysis.figures import style
from tunnelmap.arguments import number, numbers_in
from tunnelmap.arrays import Flags, Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named

Window = tuple[tuple[float, float], tuple[float, float]]

# Below this share of its ends' size, float64 has too few numbers for the pixels of a window.
THINNEST = 1e-12


def shows_a_plane(network: Network) -> bool:
    return network.dim > 1 and not goal_named(network.goal).has_patches


def shows_space(network: Network) -> bool:
    return network.dim == 3 and shows_a_plane(network)


class Slice(NamedTuple):
    """The plane through the `point` along the two `axes`."""

    network: Network
    axes: tuple[int, int]
    point: Floats

    @classmethod
    def of(cls, network: Network, through: Sequence[float | None] | None = None) -> Self:
        """`through` has None for the two coordinates that vary. By default the first anchor is on it."""
        if through is None:
            return cls(network, (0, 1), network.anchors[0])
        given = list(through) if isinstance(through, list | tuple | np.ndarray) else []
        axes = [axis for axis, value in enumerate(given) if value is None]
        if not shows_a_plane(network):
            raise InputError("through is for networks with at least two inputs, and not for a separation")
        if len(given) != network.dim or len(axes) != 2:
            raise InputError(
                f"through must have {network.dim} coordinates, two of them left open, got {shown(through)}"
            )
        lows, highs = network.domain.ends.tolist()
        point = [
            low if value is None else number(f"coordinate {axis + 1} of through", value, low, high)
            for axis, (value, low, high) in enumerate(zip(given, lows, highs, strict=True))
        ]
        return cls(network, (axes[0], axes[1]), np.array(point))

    @property
    def whole(self) -> Window:
        ends = self.network.domain.ends.T
        (left, right), (bottom, top) = ends[list(self.axes)].tolist()
        return (left, right), (bottom, top)

    @property
    def held(self) -> list[int]:
        return [axis for axis in range(self.network.dim) if axis not in self.axes]

    @property
    def label(self) -> str:
        """Empty where the plane is the whole domain."""
        places = (f"{style.axis_name(self.network, axis)} = {self.point[axis]:z.4g}" for axis in self.held)
        return f"slice at {', '.join(places)}" * bool(self.held)

    def holds(self, points: Floats, within: float = 1e-12) -> Flags:
        """Whether each point is no farther from the plane than this share of the domain's half-width."""
        offsets = abs(points - self.point) / self.network.domain.half
        return np.asarray((offsets[..., self.held] <= within).all(axis=-1))

    def projected(self, points: Floats) -> Floats:
        return points[..., list(self.axes)]

    def logits(self, pixels: int, window: Window | None = None) -> tuple[Floats, Floats, Floats]:
        """The ticks along both axes, and the logit on their grid."""
        x, y = (np.linspace(*ends, pixels) for ends in window or self.whole)
        grid = np.tile(self.point, (pixels, pixels, 1))
        grid[..., self.axes[0]], grid[..., self.axes[1]] = np.meshgrid(x, y)
        return x, y, self.network.logit(grid)


def checked_window(window: ArrayLike, network: Network) -> Window:
    if not shows_a_plane(network):
        raise InputError("window is for networks with at least two inputs, and not for a separation")
    ends = numbers_in(window)
    if ends is None or ends.shape != (2, 2) or not (abs(ends) < 1e100).all():
        raise InputError(f"window must be ((left, right), (bottom, top)), got {shown(window)}")
    if (ends[:, 1] - ends[:, 0] <= least_sides(ends)).any():
        raise InputError(
            f"each side of window must rise by over {THINNEST:g} of its ends' size, got {shown(window)}"
        )
    (left, right), (bottom, top) = ends.tolist()
    return (left, right), (bottom, top)


def least_sides(window: ArrayLike) -> Floats:
    return np.asarray(THINNEST * np.maximum(abs(np.asarray(window)).max(axis=1), 1e-50))
