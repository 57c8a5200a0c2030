"""The square, the square root and the reciprocal, of which other powers and division are made."""

import numpy as np

from tunnelmap.graph.operations.kinds import Enclosed, Function, between, curved, defined
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, sqrt, where

_NEAREST_TO_A_POLE = 1e-100


def _enclose_square(low: Lanes, high: Lanes) -> Enclosed:
    """z² − s z is convex, and never under −s²/4."""
    nearest, farthest, chord = clipped(low, 0.0, high), at_least(-low, high), low + high
    offsets = chord * chord * -0.25, at_least(low * (low - chord), high * (high - chord))
    return between(low, high, (nearest * nearest, farthest * farthest), chord, offsets)


SQUARE = Function(
    name="square",
    value=np.square,
    on_tensor=lambda z: z.square(),
    slope=lambda z, _: 2 * z,
    fast=lambda z: z * z,
    enclose=_enclose_square,
    precise=lambda z: z**2,
    is_nonnegative=True,
)


def _enclose_sqrt(low: Lanes, high: Lanes) -> Enclosed:
    """√z − s z is concave, and never over 1/(4s)."""
    first, last = sqrt(low), sqrt(high)
    chord = 1.0 / at_least(first + last, _NEAREST_TO_A_POLE)
    offsets = at_most(first - chord * low, last - chord * high), 0.25 / chord
    return defined(low >= 0.0, between(low, high, (first, last), chord, offsets, _NEAREST_TO_A_POLE))


SQRT = Function(
    name="sqrt",
    value=np.sqrt,
    on_tensor=lambda z: z.sqrt(),
    slope=lambda _, value: 0.5 / value,
    fast=sqrt,
    enclose=_enclose_sqrt,
    precise=lambda z: z.ctx.sqrt(z),
    is_nonnegative=True,
)


def _enclose_reciprocal(low: Lanes, high: Lanes) -> Enclosed:
    first, last, is_positive = 1.0 / low, 1.0 / high, low > _NEAREST_TO_A_POLE
    nearest = at_least(abs(first), abs(last))
    bend = 2.0 * nearest * nearest * nearest
    curvatures = where(is_positive, 0.0, bend), where(is_positive, bend, 0.0)
    is_clear = (is_positive | (high < -_NEAREST_TO_A_POLE)) & (nearest > _NEAREST_TO_A_POLE)
    return defined(is_clear, curved(low, high, (first, last), -first * last, curvatures))


RECIPROCAL = Function(
    name="reciprocal",
    value=np.reciprocal,
    on_tensor=lambda z: z.reciprocal(),
    slope=lambda _, value: -(value * value),
    fast=lambda z: 1.0 / z,
    enclose=_enclose_reciprocal,
    precise=lambda z: 1 / z,
)
