"""ReLU, leaky ReLU and abs: z to the right of 0, and a multiple of z to the left."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.graph.operations.kinds import BuiltIn, Enclosed, Range
from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, at_least, at_most, full_like, where

LEAK = 0.01


def _kinked(name: str, left: float, at_kink: float, on_tensor: Callable[[Any], Any]) -> BuiltIn:
    """For a `left` slope in [−1, 1)."""

    @inline
    def value(z: Lanes) -> Lanes:
        return at_least(z, z * left)

    @inline
    def fast(z: Lanes) -> tuple[Lanes, Lanes]:
        return value(z), z

    @inline
    def fast_slope(z: Lanes) -> Lanes:
        return where(z > 0.0, 1.0, where(z < 0.0, left, full_like(z, at_kink)))

    @inline
    def slope_bounds(low: Lanes, high: Lanes) -> Range:
        return where(low > 0.0, 1.0, full_like(low, left)), where(high < 0.0, left, full_like(low, 1.0))

    @inline
    def enclose(low: Lanes, high: Lanes) -> Enclosed:
        """σ and its remainder are convex, and least at an end or at the point nearest to the kink."""
        nearest = at_most(at_least(low, 0.0), high)
        first, last, middle = value(low), value(high), value(nearest)
        flattest, steepest = slope_bounds(low, high)
        chord = at_most(at_least((last - first) / at_least(high - low, 1e-300), flattest), steepest)
        top = at_least(first - chord * low, last - chord * high)
        bottom = at_most(middle - chord * nearest, top)
        least = at_most(first, middle)
        return least, at_least(first, last), chord, (top + bottom) * 0.5, (top - bottom) * 0.5

    return BuiltIn(
        name=name,
        value=lambda z: np.maximum(z, left * z),
        slope=lambda z: np.select([z > 0, z < 0, z == 0], [1.0, left, at_kink], np.nan),
        on_tensor=on_tensor,
        least_slope=left,
        greatest_slope=1.0,
        slope_never_zero=left > 0,
        bounded=False,
        fast=fast,
        fast_slope=fast_slope,
        enclose=enclose,
        slope_bounds=slope_bounds,
        curvature_bounds=None,
        precise=lambda z: (z + abs(z)) / 2 + (z - abs(z)) / 2 * left,
    )


RELU = _kinked("relu", 0.0, 0.0, lambda z: z.relu())
LEAKY_RELU = _kinked("leaky_relu", LEAK, LEAK, lambda z: z.where(z > 0, LEAK * z))
ABS = _kinked("abs", -1.0, 0.0, lambda z: z.abs())
