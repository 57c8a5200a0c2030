"""Finds the critical points of a smooth network, with proof, by splitting boxes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Flags, Floats
from tunnelmap.networks.domain import Domain, cube_grid
from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.high_precision import precise_gradient
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.critical import krawczyk
from tunnelmap.proofs.outcome import CriticalPoint, kind_of

Derivatives = Callable[[Floats], tuple[Floats, Floats]]

# Boxes are tested a little larger, so that a point on a shared face is inside one of them.
_INFLATION = 1.125
_LEAST_RADIUS = 2.0**-30
_CONTRACTIONS = 30
_NEWTON_STEPS = 12
_NEWTON_RADII = (1e-5, 1e-8)
_SALVAGE_STARTS = 64
_PRECISE_POINTS = 8
_PRECISE_STEPS = 3
_PRECISE_RADIUS = 1e-12


class _Isolation(NamedTuple):
    """The box centre ± radii, in which `point` is the only critical point."""

    centre: Floats
    radii: Floats
    point: CriticalPoint


class CriticalSearch:
    """Seeks all critical points in the domain, or only those within `reach` of its centre.

    `found` holds each once. The search `is_complete` when no other can exist.
    """

    def __init__(self, network: Network, domain: Domain, reach: float = np.inf) -> None:
        self._network, self._bounds = network, NetworkBounds(network)
        self._domain, self._reach = domain, reach
        self._isolations: list[_Isolation] = []
        self._centres, self._radius = np.zeros((1, len(domain.half))), 1.0
        self._in_doubt = False
        self.boxes = 0

    @property
    def found(self) -> list[CriticalPoint]:
        return sorted((each.point for each in self._isolations), key=lambda point: point.position)

    @property
    def is_complete(self) -> bool:
        return not len(self._centres) and not self._in_doubt

    def run(self, budget: int, until: str | None = None, salvage: bool = True) -> None:
        """Split boxes to the end, or `until` that kind of point is found. Then `salvage` what stays open."""
        while not any(each.point.kind == until for each in self._isolations):
            if not self._advance(budget):
                if salvage and len(self._centres):
                    self.guess(self._centres[:: 1 + len(self._centres) // _SALVAGE_STARTS], precisely=True)
                return

    @np.errstate(all="ignore")
    def guess(self, starts: Floats, precisely: bool = False) -> None:
        """Prove the points that Newton's method finds from these starts in the cube ±1."""

        def derivatives(points: Floats) -> tuple[Floats, Floats]:
            gradient, hessian = self._bounds.derivatives(points, 0.0)
            return krawczyk.middle(gradient)[0], krawczyk.middle(hessian)[0]

        points = newton(derivatives, self._domain, starts)
        for radius in _NEWTON_RADII:
            if len(points):
                points = points[self._test(points, self._domain.radii(radius))]
        for point in points[: _PRECISE_POINTS * precisely]:
            self._test_precisely(point)

    def _test_precisely(self, point: Floats) -> None:
        """Ill-conditioned points need boxes that are smaller than the rounding of a float64 gradient."""
        radii = self._domain.radii(_PRECISE_RADIUS)
        for _ in range(_PRECISE_STEPS):
            _, hessian = self._bounds.derivatives(point[None], radii)
            if not np.isfinite([*hessian]).all():
                return
            gradient = precise_gradient(self._network, point, hessian)
            image = krawczyk.image(gradient, hessian, radii, self._domain.half)
            if image.is_inside(radii)[0]:
                self._record(point, radii, krawczyk.Image(*(part[0] for part in image)))
                return
            point = point + image.step[0]

    @np.errstate(all="ignore")
    def _advance(self, budget: int) -> bool:
        """Test the waiting boxes, and halve those that stay open. False when that cannot be done."""
        count, dim = self._centres.shape
        if not count or self.boxes + count > budget or self._radius < _LEAST_RADIUS:
            return False
        self.boxes += count
        points, radii = self._domain.points(self._centres), self._domain.radii(self._radius)
        is_open = ~self._is_beyond(points, radii) & ~self._bounds.is_regular(points, radii)
        if is_open.any():
            is_open[is_open] = self._test(points[is_open], radii)
        remaining = self._centres[is_open]
        if len(remaining) << dim > budget:
            self._centres = remaining
            return False
        self._centres = (remaining[:, None] + self._radius * cube_grid(dim, 2)).reshape(-1, dim)
        self._radius /= 2
        return True

    def _test(self, points: Floats, radii: Floats) -> Flags:
        """Which boxes stay open: they may hold a critical point that has not been recorded."""
        wider = radii * _INFLATION
        slopes, hessians = self._bounds.derivatives(points, wider)
        is_open = ~np.asarray(((slopes.low > 0) | (slopes.high < 0)).any(axis=1))
        if is_open.any():
            points, hessians = points[is_open], type(hessians)(*(side[is_open] for side in hessians))
            gradients, _ = self._bounds.derivatives(points, 0.0)
            image = krawczyk.image(gradients, hessians, wider, self._domain.half)
            empty = image.is_outside(radii) | krawczyk.misses_zero(gradients, hessians, radii)
            single = image.is_inside(wider) & ~empty
            for index in np.flatnonzero(single):
                self._record(points[index], wider, krawczyk.Image(*(part[index] for part in image)))
            is_open[is_open] = ~(empty | single)
        return is_open

    def _record(self, centre: Floats, radii: Floats, image: krawczyk.Image) -> None:
        position, error = _moved(centre, image.step, image.spread)
        for _ in range(_CONTRACTIONS):
            if self._is_known(position, error):
                return
            gradients, hessians = self._bounds.derivatives(
                np.array([position] * 2), np.array([0 * error, error])
            )
            at_centre, on_box = (
                type(x)(x.low[[k]], x.high[[k]]) for k, x in enumerate((gradients, hessians))
            )
            (step,), (spread,), _ = krawczyk.image(at_centre, on_box, error, self._domain.half)
            closer, smaller = _moved(position, step, spread)
            if not smaller.prod() < 0.9 * error.prod():
                break
            position, error = closer, smaller
        if self._is_beyond(position[None], error)[0]:
            return
        if not self._is_within(position, error) or any(
            _may_meet(position, error, x.point) for x in self._isolations
        ):
            self._in_doubt = True
            return
        (low,), (high,) = self._bounds.logits(position[None], 0.0)
        point = CriticalPoint(
            position=tuple(position.tolist()),
            kind=kind_of(int(image.descents), len(position)),
            logit=float(low + high) / 2,
            method="krawczyk",
            error=tuple(error.tolist()),
        )
        self._isolations.append(_Isolation(centre, radii, point))

    def _is_known(self, position: Floats, error: Floats) -> bool:
        return any((_above(abs(position - x.centre) + error) < x.radii).all() for x in self._isolations)

    def _is_beyond(self, points: Floats, radii: Floats) -> Flags:
        offsets = abs(points - self._domain.centre)
        distances = np.linalg.norm(np.maximum(offsets - _above(radii), 0), axis=1)
        outside = (offsets > _above(self._domain.half + radii)).any(axis=1)
        return np.asarray(outside | (distances > _above(self._reach)))

    def _is_within(self, position: Floats, error: Floats) -> bool:
        offsets = _above(abs(position - self._domain.centre) + error)
        return bool((offsets < self._domain.half).all() and _above(np.linalg.norm(offsets)) <= self._reach)


def _above(x: Floats | np.floating | float) -> Floats:
    """Beyond the rounding of the few operations that gave a positive x."""
    return np.asarray(x * (1 + 2.0**-46))


def _moved(centre: Floats, step: Floats, spread: Floats) -> tuple[Floats, Floats]:
    position = centre + step
    return position, _above(spread + 2.0**-52 * abs(position))


def _may_meet(position: Floats, error: Floats, other: CriticalPoint) -> bool:
    return bool((abs(position - other.position) <= _above(error + other.error)).all())


@np.errstate(all="ignore")
def newton(derivatives: Derivatives, domain: Domain, starts: Floats) -> Floats:
    """The distinct points of the domain to which Newton's method on the gradient converges. No proof."""
    points, settled = starts, []
    for _ in range(_NEWTON_STEPS):
        gradients, hessians = derivatives(domain.points(points))
        steps = krawczyk.times(krawczyk.inverted(hessians, domain.half)[0], gradients) / domain.half
        sizes = abs(steps).max(axis=1)
        points = points - steps / np.maximum(1, 2 * sizes)[:, None]
        inside = abs(points).max(axis=1) < 1
        settled.append(points[inside & (sizes < 1e-7)])
        points = points[inside & (sizes >= 1e-7)]
        if not len(points):
            break
    points = np.concatenate(settled)
    is_repeat = np.triu(abs(points[:, None] - points).max(axis=-1) < 1e-5, 1).any(axis=0)
    return domain.points(points[~is_repeat])
