"""ReLU, leaky ReLU and abs, which are linear on either side of 0, and their slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.graph.operations.kinds import Enclosed, Function, between, defined
from tunnelmap.graph.scalar import Scalar, dot
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, where

LEAK = 0.01


def _kinked(name: str, left: float, slope: Callable[[Scalar], Scalar], on_tensor: Any) -> Function:
    """For a `left` slope in [−1, 1)."""

    def value(z: Lanes) -> Lanes:
        return at_least(z, z * left if left else 0.0)

    def enclose(low: Lanes, high: Lanes) -> Enclosed:
        """f and its remainder are convex, and least at an end or at the point nearest to the kink."""
        nearest = clipped(low, 0.0, high)
        first, last, middle = value(low), value(high), value(nearest)
        flattest, steepest = where(low > 0.0, 1.0, low.like(left)), where(high < 0.0, left, low.like(1.0))
        chord = clipped((last - first) / at_least(high - low, 1e-300), flattest, steepest)
        top = at_least(first - chord * low, last - chord * high)
        bottom = at_most(middle - chord * nearest, top)
        return between(low, high, (at_most(first, middle), at_least(first, last)), chord, (bottom, top))

    return Function(
        name=name,
        value=lambda z: np.maximum(z, left * z if left else 0),
        on_tensor=on_tensor,
        slope=lambda z, _: slope(z),
        fast=value,
        enclose=enclose,
        precise=lambda z: (z + abs(z)) / 2 + (z - abs(z)) / 2 * left,
        is_nonnegative=left <= 0,
        is_rising=left > 0,
    )


RELU = _kinked("relu", 0.0, lambda z: z.apply("step"), lambda z: z.relu())
LEAKY_RELU = _kinked(
    "leaky_relu",
    LEAK,
    lambda z: dot([(LEAK, 1), (1 - LEAK, z.apply("step"))]),
    lambda z: z.where(z > 0, LEAK * z),
)
ABS = _kinked("abs", -1.0, lambda z: z.apply("step") - (-z).apply("step"), lambda z: z.abs())


def _fast_step(z: Lanes) -> Lanes:
    return where(z > 0.0, 1.0, z.like(0.0))


def _enclose_step(low: Lanes, high: Lanes) -> Enclosed:
    """At 0 both values count, so that a slope's bounds hold both sides of a kink."""
    least, greatest = _fast_step(low), 1.0 - _fast_step(-high)
    return Enclosed(least, greatest, low.like(0.0), (least + greatest) * 0.5, (greatest - least) * 0.5)


# 1 where z > 0, and 0 elsewhere. Comparisons are made of it.
STEP = Function(
    name="step",
    value=lambda z: np.maximum(np.sign(z), 0.0),
    on_tensor=lambda z: (z > 0).to(z.dtype),
    slope=lambda z, _: z.apply("impulse"),
    fast=_fast_step,
    enclose=_enclose_step,
    precise=lambda z: z.ctx.mpf([int(z.a > 0), int(z.b > 0)]),
    is_nonnegative=True,
)

# The slope of a step. It has no bounds at the jump, so nothing that needs continuity is proved across one.
IMPULSE = Function(
    name="impulse",
    value=np.zeros_like,
    on_tensor=lambda z: z.new_zeros(z.shape),
    slope=lambda _, value: value,
    fast=lambda z: z.like(0.0),
    enclose=lambda low, high: defined((low > 0.0) | (high < 0.0), Enclosed(*[low.like(0.0)] * 5)),
    precise=lambda z: z.ctx.mpf([0, "inf" if 0 in z else 0]),
    is_nonnegative=True,
)
