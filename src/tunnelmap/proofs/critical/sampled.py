"""Finds critical points of a function without a graph. Nothing here is a proof."""

from functools import partial

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.networks.domain import Domain, cube_grid
from tunnelmap.proofs.critical import krawczyk
from tunnelmap.proofs.critical.search import newton
from tunnelmap.proofs.outcome import (
    SAMPLED,
    CriticalPoint,
    CriticalPoints,
    kind_of,
)
from tunnelmap.proofs.sampling import Function

_NEWTON_STARTS_LOG2 = 10
_DIFFERENCE = 1e-5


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
