"""Verifies that a saddle or a minimum exists, or that no critical point does, from the signs of slopes.

Take a small parallelepiped around a point. If along each of its axes the slope has opposite signs on the two
faces, the gradient vanishes inside, by the theorem of Poincaré and Miranda. Where the logit rises toward
every face, its least value is inside, and is a minimum. Where in the plane it rises along one axis and falls
along the other, the gradient's index is −1, which no minimum or maximum has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import arb

from tunnelmap.checker.balls import CannotCheckError, Enclosure
from tunnelmap.checker.evaluation import Logit, logit_function
from tunnelmap.checker.pieces import Pieces, RefutedError, moved, over

# How far from the domain's centre a saddle counts, and a point in each quadrant of XOR, with its class.
_REACH = 0.25
_QUADRANTS = (((0.7, 0.0), True), ((-0.7, 0.0), True), ((0.0, 0.7), False), ((0.0, -0.7), False))
# The half-sides of the parallelepiped, as a share of the domain's, and how thick a face is next to those.
_SMALL, _THIN = 2.0**-20, 2.0**-30


def check_stationary(network: Any, outcome: str, evidence: Any) -> None:
    logit, is_saddle = logit_function(network), network.goal == "saddle"
    probes = [(network.centre + offset, inner) for offset, inner in _QUADRANTS] if is_saddle else []
    values = [(logit(list(map(arb, point.tolist()))), inner) for point, inner in probes]
    is_unfitted = any(value >= 0 if inner else value < 0 for value, inner in values)
    if not is_unfitted and not all(value < 0 if inner else value >= 0 for value, inner in values):
        raise CannotCheckError("the logit at a test point is too near 0")
    if is_unfitted != (outcome == "unfitted"):
        raise RefutedError("a test point is misclassified" if is_unfitted else "every test point is right")
    half = network.box * network.scale
    if outcome == "closed":
        points = [each.position for each in evidence.critical_points or () if each.kind == network.goal]
        if not points:
            raise RefutedError(f"its evidence has no {network.goal}")
        point = min(np.array(points), key=lambda each: np.linalg.norm((each - network.centre) / half))
        _check_inside(network, point, half * _SMALL * network.dim)
        _check_around(logit, point, half * _SMALL, is_saddle)
    elif outcome == "tunnel":
        if evidence.critical_points:
            raise CannotCheckError("it has critical points of other kinds, which the checker cannot count")
        _check_none(logit, network.centre, np.minimum(half, _REACH) if is_saddle else half, is_saddle)


def _check_inside(network: Any, point: Any, reach: Any) -> None:
    far = abs(point - network.centre) + 2 * reach
    if (far >= network.box * network.scale).any() or (network.goal == "saddle" and np.hypot(*far) >= _REACH):
        is_outside = (far - 4 * reach > network.box * network.scale).any()
        if is_outside or (network.goal == "saddle" and np.hypot(*(far - 2 * reach)) > 1.001 * _REACH):
            raise RefutedError(f"its {network.goal} lies where none counts")
        raise CannotCheckError(f"its {network.goal} lies too near the edge of where one counts")


def _check_around(logit: Logit, point: Any, half: Any, is_saddle: bool) -> None:
    centre = list(map(arb, point.tolist()))
    # Any axes would be sound. Along the Hessian's own, each slope hardly changes across its face.
    spans = [list(map(arb, row)) for row in np.diag(half).tolist()]
    hessian = np.array(
        [
            _slopes(logit, moved(centre, x, 1), spans) - _slopes(logit, moved(centre, x, -1), spans)
            for x in spans
        ]
    )
    if not np.isfinite(hessian).all():
        raise CannotCheckError("it has no slopes around its critical point")
    curvatures, directions = np.linalg.eigh(hessian + hessian.T)
    axes = [list(map(arb, row)) for row in (directions.T * half).tolist()]
    if (curvatures < 0).sum() != is_saddle:
        raise RefutedError("its critical point is of another kind")
    pieces = Pieces()
    for k, axis in enumerate(axes):
        for side in (-1, 1):
            sign, across = side * (-1 if curvatures[k] < 0 else 1), [x * _THIN for x in axis]
            for middle, face in pieces.of(moved(centre, axis, side), [*axes[:k], *axes[k + 1 :]]):
                if sign * _slope_balls(logit, middle, [across])[0] < 0:
                    raise RefutedError("the slopes around its critical point do not enclose one")
                if not sign * _slope_balls(logit, middle, [across, *face])[0] > 0:
                    pieces.halve()


def _check_none(logit: Logit, centre: Any, half: Any, in_a_disc: bool) -> None:
    """On each piece, some slope is nowhere 0."""
    origin, pieces = list(map(arb, centre.tolist())), Pieces()
    # A little wider, for the rounding of the half-sides.
    for middle, spans in pieces.of(
        origin, [list(map(arb, x)) for x in np.diag(half * (1 + 2.0**-50)).tolist()]
    ):
        offsets = [x.range - c for x, c in zip(over(middle, spans), origin, strict=True)]
        if in_a_disc and sum(x.abs_lower() ** 2 for x in offsets) > _REACH**2:
            continue
        if not any(slope > 0 or slope < 0 for slope in _slope_balls(logit, middle, spans)):
            pieces.halve()


def _slope_balls(logit: Logit, centre: Sequence[Any], spans: Sequence[Sequence[Any]]) -> Sequence[Any]:
    found = logit(over(centre, spans))
    return found.slopes if isinstance(found, Enclosure) else [arb(0)] * len(spans)


def _slopes(logit: Logit, point: Sequence[Any], spans: Sequence[Sequence[Any]]) -> Any:
    """Roughly, and up to a factor."""
    return np.array([float(x) for x in _slope_balls(logit, point, [[y * _THIN for y in x] for x in spans])])
