"""Verifies one verdict from its evidence, which is not trusted.

The geometry is done exactly, in the cube ±1 that stands for the domain.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb
from scipy import ndimage

from tunnelmap.checker.balls import CannotCheckError, Enclosure
from tunnelmap.checker.evaluation import Logit, logit_function, patch_functions
from tunnelmap.checker.pieces import Pieces, RefutedError, moved, over
from tunnelmap.checker.stationary import check_stationary

_MOST_GRID_CELLS = 50_000_000
# The evidence is rounded to this grid, which takes back the rounding of its way out of the cube.
_GRID = 2.0**44


def check(network: Any, outcome: str, evidence: Any) -> None:
    """Returns if the outcome is confirmed, and raises a `RefutedError` or a `CannotCheckError` if not."""
    if outcome == "diverged":
        if np.isfinite(network.weights).all():
            raise CannotCheckError("its weights are finite, and it was its loss that was not")
        return None
    if network.goal == "separation":
        return _check_separation(network, outcome, evidence)
    if network.goal in ("saddle", "minimum"):
        return check_stationary(network, outcome, evidence)
    if network.goal != "enclosure":
        raise CannotCheckError(f"the checker has no proof for the goal {network.goal}")
    claim = _Claim(network)
    logits = [claim.logit(list(map(arb, anchor))) for anchor in network.anchors.tolist()]
    is_unfitted = any(each >= 0 for each in logits)
    if not is_unfitted and not all(each < 0 for each in logits):
        raise CannotCheckError("the logit at an anchor is too near 0")
    if is_unfitted != (outcome == "unfitted"):
        raise RefutedError("an anchor is predicted to be outer" if is_unfitted else "every anchor is inner")
    if outcome == "tunnel":
        claim.check_path(evidence.path)
    elif outcome == "closed" and network.dim == 2:
        claim.check_loops(evidence.loops)
    elif outcome == "closed":
        claim.check_walls(evidence.boxes)
    return None


def _check_separation(network: Any, outcome: str, evidence: Any) -> None:
    """The logit has the right sign on all of each patch, or the wrong one at the named parameters."""
    patches = patch_functions(network)
    if outcome == "closed":
        for (side, _), (function, ranges) in patches.items():
            centre, half = [(arb(a) + b) / 2 for a, b in ranges], [(arb(b) - a) / 2 for a, b in ranges]
            spans = [[x if axis == k else arb(0) for axis, x in enumerate(half)] for k in range(len(half))]
            _Claim(network, function).check_side(centre, spans, side == "inner")
        return
    if outcome != "tunnel" or evidence.patch not in patches:
        raise CannotCheckError("it rests on a certificate, and no wrong point was found")
    (function, ranges), parameters = patches[evidence.patch], evidence.parameters.tolist()
    if not all(low <= x <= high for x, (low, high) in zip(parameters, ranges, strict=True)):
        raise RefutedError("the wrong point does not lie on its patch")
    logit, is_inner = (
        _Claim(network, function).logit(list(map(arb, parameters))),
        evidence.patch[0] == "inner",
    )
    if logit < 0 if is_inner else logit >= 0:
        raise RefutedError(f"the point that should be wrong has the logit {float(logit):.3g}")
    if not (logit >= 0 if is_inner else logit < 0):
        raise CannotCheckError("the logit at the wrong point is too near 0")


class _Claim:
    """With a `patch`, the logit is that of its parameters."""

    def __init__(self, network: Any, patch: Callable[[Sequence[Any]], Sequence[Any]] = list) -> None:
        self._network, self._pieces, logit = network, Pieces(), logit_function(network)
        self.logit: Logit = lambda place: logit(patch(place))
        self._centre = list(map(arb, network.centre.tolist()))
        self._half = [arb(network.box) * each for each in network.scale.tolist()]
        self._anchors = [
            [
                (Fraction(x) - Fraction(c)) / (Fraction(network.box) * Fraction(s))
                for x, c, s in zip(anchor, network.centre, network.scale, strict=True)
            ]
            for anchor in network.anchors.tolist()
        ]

    def check_path(self, path: Any) -> None:
        """It leads from an anchor to the boundary, and the logit is negative all along it."""
        if path is None:
            raise CannotCheckError("the tunnel rests on a certificate, and is too thin to trace")
        places = self._in_cube(path)
        if not (path[0] == self._network.anchors).all(axis=1).any() or abs(places[-1]).max() < 1:
            raise RefutedError("the path does not lead from an anchor to the boundary")
        points = [list(map(arb, path[0].tolist())), *map(self._point, places[1:])]
        self._check_segments(points, inner=True)

    def check_loops(self, loops: Sequence[Any]) -> None:
        """One winds around each anchor within the domain, and the logit is nowhere negative on it."""
        closed = [self._in_cube(np.vstack([loop, loop[:1]])) for loop in loops]
        if not all(any(_winding(loop, anchor) for loop in closed) for anchor in self._anchors):
            raise RefutedError("an anchor has no loop around it")
        for loop in closed:
            self._check_segments(list(map(self._point, loop)), inner=False)

    def check_walls(self, walls: Any) -> None:
        """They cut the anchors off from the boundary, and the logit is nowhere negative on them."""
        corners = self._in_cube(np.zeros((0, 2, self._network.dim)) if walls is None else walls)
        cuts = [np.unique([-1, 1, *corners[..., axis].flat]) for axis in range(self._network.dim)]
        if math.prod(map(len, cuts)) > _MOST_GRID_CELLS:
            raise CannotCheckError("its walls are too fine")
        is_free = np.ones([len(each) - 1 for each in cuts], bool)
        for wall in corners:
            is_free[
                tuple(slice(*each.searchsorted(ends)) for each, ends in zip(cuts, wall.T, strict=True))
            ] = False
        parts, _ = ndimage.label(is_free)
        exposed = {part for axis in range(parts.ndim) for part in np.unique(parts.take([0, -1], axis))}
        for anchor in self._anchors:
            if (
                parts[
                    tuple(
                        sum(Fraction(cut) <= x for cut in each) - 1
                        for each, x in zip(cuts, anchor, strict=True)
                    )
                ]
                in exposed
            ):
                raise RefutedError("the walls do not cut an anchor off from the boundary")
        for low, high in corners:
            spans = np.diag(high - low) / 2
            self.check_side(
                self._point((low + high) / 2), [self._offset(each) for each in spans], inner=False
            )

    def _in_cube(self, points: Any) -> Any:
        network = self._network
        return (np.round((points - network.centre) / (network.box * network.scale) * _GRID) / _GRID).clip(
            -1, 1
        )

    def _offset(self, place: Any) -> list[Any]:
        return [half * x for half, x in zip(self._half, place.tolist(), strict=True)]

    def _point(self, place: Any) -> list[Any]:
        return moved(self._centre, self._offset(place), 1)

    def _check_segments(self, points: Iterable[list[Any]], inner: bool) -> None:
        for start, end in itertools.pairwise(points):
            span = [(b - a) / 2 for a, b in zip(start, end, strict=True)]
            self.check_side(moved(start, span, 1), [span], inner)

    def check_side(self, centre: list[Any], spans: list[list[Any]], inner: bool) -> None:
        """On centre + Σ tₖ spansₖ for all t in [−1, 1]. Where the balls do not tell, a span is halved."""
        for place, piece in self._pieces.of(centre, spans):
            logit = self.logit(over(place, piece))
            middle, whole = (
                (logit.middle, logit.tightest()) if isinstance(logit, Enclosure) else (logit, logit)
            )
            if middle >= 0 if inner else middle < 0:
                named = ", ".join(f"{float(x):.6g}" for x in place)
                raise RefutedError(
                    f"its evidence passes through ({named}), where the logit is {float(middle):.3g}"
                )
            if not (whole < 0 if inner else whole >= 0):
                self._pieces.halve()


def _winding(loop: Any, point: Sequence[Fraction]) -> int:
    corners, turns = [(Fraction(x) - point[0], Fraction(y) - point[1]) for x, y in loop.tolist()], 0
    for (x1, y1), (x2, y2) in itertools.pairwise(corners):
        side = x1 * y2 - x2 * y1
        turns += (y1 <= 0 < y2 and side > 0) - (y2 <= 0 < y1 and side < 0)
    return turns
