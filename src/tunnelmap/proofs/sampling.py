"""Stand-ins for the bounds and critical points of a function without a graph. Nothing here is a proof."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tunnelmap.models.domain import Domain, cube_grid
from tunnelmap.models.network import Floats
from tunnelmap.proofs import krawczyk
from tunnelmap.proofs.critical import newton
from tunnelmap.proofs.flood import HIGH, LOW, RADIUS, Ending
from tunnelmap.proofs.outcome import (
    SAMPLED,
    CriticalPoint,
    CriticalPoints,
    kind_of,
)
from tunnelmap.proofs.quadtree import Quadtree

Function = Callable[[Floats], Floats]

_RASTER_BOXES_LOG2 = 12
_NEWTON_STARTS_LOG2 = 10
_SAMPLES_AT_ONCE = 2**15
_DIFFERENCE = 1e-5


class NotFiniteError(ArithmeticError):
    """The function gave NaN or infinity."""


class Raster:
    """Stands in for bounds: the range over a box's corners and centre, once boxes are small."""

    def __init__(self, function: Function, domain: Domain) -> None:
        self._function, self._domain = function, domain
        # The verdict and its evidence ask for the same boxes.
        self._known: dict[bytes, tuple[Floats, Floats]] = {}

    def logits(self, centres: Floats, radii: Floats | float) -> tuple[Floats, Floats]:
        count, dim = centres.shape
        radius = (radii / self._domain.half).max()
        if radius > 1.5 * 2.0 ** -(_RASTER_BOXES_LOG2 // dim):
            return np.full(count, -np.inf), np.full(count, np.inf)
        if (key := np.append(centres, radius).tobytes()) not in self._known:
            points = self._samples(centres, radius) if radius else centres
            values = finite(self._function, points.reshape(-1, dim)).reshape(count, -1)
            self._known[key] = values.min(axis=1), values.max(axis=1)
        return self._known[key]

    def _samples(self, centres: Floats, radius: float) -> Floats:
        """Without the overlap that proofs need, so that neighbours share their corners exactly."""
        dim, step = centres.shape[1], 2.0 ** np.round(np.log2(radius))
        offsets = np.vstack([np.zeros(dim), 2 * cube_grid(dim, 2)])
        lattice = np.round(self._domain.in_cube(centres) / step)[:, None] + offsets
        return self._domain.points(np.clip(lattice * step, -1, 1))


class SampledTree(Quadtree):
    """A function is quick only on many points at once, so all unknown boxes are split ahead of a flood."""

    def __init__(self, raster: Raster, domain: Domain, anchor: Floats) -> None:
        super().__init__(None, domain, anchor)
        self._raster, self._domain, self._state.bounded = raster, domain, 1

    def _from_either_end(self, is_hopeful: bool, limit: int) -> int:
        state = self._state
        while True:
            boxes = self._own()
            is_unknown = (boxes[:, HIGH] >= state.inner_below) & (boxes[:, LOW] < state.outer_from)
            radii = boxes[:, RADIUS] * (is_unknown & self._are_leaves())
            if (radius := radii.max()) <= state.least_radius:
                return super()._from_either_end(is_hopeful, limit)
            if len(self) + (len(widest := np.flatnonzero(radii == radius)) << self.dim) > limit:
                return Ending.FULL
            places = self._domain.points(self.split(widest))
            new, state.bounded = self._own()[state.bounded :], len(self)
            new[:, LOW], new[:, HIGH] = self._raster.logits(places, self._domain.radii(radius / 2))


def finite(function: Function, points: Floats) -> Floats:
    parts = [function(points[k : k + _SAMPLES_AT_ONCE]) for k in range(0, len(points), _SAMPLES_AT_ONCE)]
    values = np.concatenate(parts)
    if not np.isfinite(values).all():
        raise NotFiniteError
    return values


def newton_starts(dim: int) -> Floats:
    return cube_grid(dim, 2 ** (_NEWTON_STARTS_LOG2 // dim))


@np.errstate(all="ignore")
def critical_points(function: Function, domain: Domain) -> CriticalPoints:
    """By Newton's method from a grid of starts, on central differences."""
    dim = len(domain.half)
    derivatives = partial(_differences, function, domain.half * _DIFFERENCE)
    positions = newton(derivatives, domain, newton_starts(dim))
    if not len(positions):
        return CriticalPoints()
    _, descents = krawczyk.inverted(derivatives(positions)[1], domain.half)
    found = sorted(zip(positions.tolist(), descents.tolist(), function(positions).tolist(), strict=True))
    return CriticalPoints(
        points=tuple(
            CriticalPoint(
                position=tuple(x), kind=kind_of(down, dim), logit=logit, method=SAMPLED, error=(np.nan,) * dim
            )
            for x, down, logit in found
        )
    )


def _differences(function: Function, steps: Floats, points: Floats) -> tuple[Floats, Floats]:
    count, dim = points.shape
    moves = np.diag(steps)

    def moved(first: int, second: int) -> Floats:
        """The values (points, dim, dim) a signed step away along each pair of axes."""
        grid = points[:, None, None] + first * moves[:, None] + second * moves
        return function(grid.reshape(-1, dim)).reshape(count, dim, dim)

    up, across, down = moved(1, 1), moved(1, -1), moved(-1, -1)
    gradients = np.diagonal(up - down, axis1=1, axis2=2) / (4 * steps)
    return gradients, (up - across - across.mT + down) / (4 * np.outer(steps, steps))
