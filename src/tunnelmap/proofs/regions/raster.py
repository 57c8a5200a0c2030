"""Stands in for bounds on a function without a graph, by its values on a raster. Nothing here is a proof."""

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.networks.domain import Domain, cube_grid
from tunnelmap.proofs.regions.flood import ELDEST, HIGH, LOW, RADIUS
from tunnelmap.proofs.regions.subdivision import FloodedSubdivision
from tunnelmap.proofs.sampling import Function, finite

_RASTER_BOXES_LOG2 = 12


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


class SampledSubdivision(FloodedSubdivision):
    """A function is quick only on many points at once, so all unknown boxes are split ahead of a flood."""

    def __init__(self, raster: Raster, domain: Domain, anchor: Floats) -> None:
        super().__init__(None, domain, anchor)
        self._raster, self._domain, self._state.bounded = raster, domain, 1

    def _get_ready(self) -> bool:
        state = self._state
        state.ready_radius = state.least_radius
        while True:
            boxes, links = self._own()
            is_unknown = (boxes[:, HIGH] >= state.inner_below) & (boxes[:, LOW] < state.outer_from)
            radii = boxes[:, RADIUS] * (is_unknown & (links[:, ELDEST] == 0))
            if (radius := radii.max()) <= state.least_radius:
                return True
            widest = np.flatnonzero(radii == radius)
            if len(self) + (len(widest) << self.dim) > state.budget:
                return False
            places = self._domain.points(self.split(widest))
            new, state.bounded = self._own()[0][state.bounded :], len(self)
            new[:, LOW], new[:, HIGH] = self._raster.logits(places, self._domain.radii(radius / 2))
