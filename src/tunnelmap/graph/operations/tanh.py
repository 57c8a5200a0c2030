"""tanh."""

from typing import Any

import numpy as np

from tunnelmap.graph.operations.elementary import last_bits, log, tanh
from tunnelmap.graph.operations.kinds import BuiltIn, Enclosed, Floats, Range
from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, at_least, at_most, sqrt, where

# The fit below is exactly 1 here, with and without fused multiply-adds, so saturated units have slope 0.
_SATURATION = 8.077412
_LEAST_SLOPE = 2.0**-60
# tanh'' = −2t(1 − t²) with t = tanh z turns at t = ±1/√3.
_TURN = 3**-0.5


def slope(z: Floats) -> Floats:
    small = np.exp(-2 * abs(z))
    return np.asarray(4 * small / (1 + small) ** 2)


@inline
def fast_tanh(x: Lanes) -> Lanes:
    """A degree 9/8 rational minimax fit; within 4e-7 in float32."""
    x = at_least(at_most(x, _SATURATION), -_SATURATION)
    s = x * x
    p = (((s * 1.5096996e-08 + 2.181121e-05) * s + 0.0035669417) * s + 0.1344069) * s + 1.0
    q = (((s * 8.471928e-07 + 0.00034034072) * s + 0.026147084) * s + 0.46774018) * s + 1.0
    return x * p / q


@inline
def fast(z: Lanes) -> tuple[Lanes, Lanes]:
    value = fast_tanh(z)
    return value, value


@inline
def slope_at(value: Lanes) -> Lanes:
    return 1.0 - value * value


@inline
def _slopes_between(least: Lanes, greatest: Lanes) -> Range:
    return slope_at(at_least(-least, greatest)), slope_at(at_least(at_least(least, -greatest), 0.0))


@inline
def enclose(low: Lanes, high: Lanes) -> Enclosed:
    """This holds for any s in (0, 1], so rounding in the chord's slope costs nothing but tightness.

    The remainder tanh z − s z is extreme at the ends or at the turning points ±atanh √(1 − s). If
    rounding moves a turning point out of the interval, an end is so near it that they agree to u².
    """
    least, greatest = tanh(low), tanh(high)
    flattest, steepest = _slopes_between(least, greatest)
    chord = (greatest - least) / at_least(high - low, 1e-300)
    chord = at_least(at_most(at_least(chord, flattest), steepest), _LEAST_SLOPE)
    height = sqrt(1.0 - chord)
    turn = 0.5 * log((1.0 + height) * (1.0 + height) / chord)
    peak = height - chord * turn
    at_low, at_high = least - chord * low, greatest - chord * high
    top, bottom = at_least(at_low, at_high), at_most(at_low, at_high)
    top = where((low <= turn) & (turn <= high), at_least(top, peak), top)
    bottom = where((low <= -turn) & (-turn <= high), at_most(bottom, -peak), bottom)
    return least, greatest, chord, (top + bottom) * 0.5, (top - bottom) * 0.5


@inline
def slope_bounds(low: Lanes, high: Lanes) -> Range:
    return _slopes_between(tanh(low), tanh(high))


@inline
def _curvature_at(value: Lanes) -> Lanes:
    return -2.0 * value * slope_at(value)


@inline
def curvature_bounds(low: Lanes, high: Lanes) -> Range:
    """Extreme at an end, or at the point of the interval that is nearest to a turn."""
    least, greatest = tanh(low), tanh(high)
    first, last = _curvature_at(least), _curvature_at(greatest)
    trough = _curvature_at(at_most(at_least(least, _TURN), greatest))
    crest = _curvature_at(at_most(at_least(least, -_TURN), greatest))
    return at_most(at_most(first, last), trough), at_least(at_least(first, last), crest)


def precise(z: Any) -> Any:
    intervals = z.ctx
    if abs(z).b > 1e6:
        # exp would take ever longer; tanh is monotone, and beyond 1e3 it is ±1 to all these bits.
        near_one = 1 - intervals.mpf(2) ** -intervals.prec
        return intervals.mpf([near_one.a if z.a > 1e3 else -1, -near_one.a if z.b < -1e3 else 1])
    return z if z == 0 else 1 - 2 / (last_bits(intervals.exp(2 * z)) + 1)


TANH = BuiltIn(
    name="tanh",
    value=np.tanh,
    slope=slope,
    on_tensor=lambda z: z.tanh(),
    least_slope=0.0,
    greatest_slope=1.0,
    slope_never_zero=True,
    bounded=True,
    fast=fast,
    fast_slope=slope_at,
    enclose=enclose,
    slope_bounds=slope_bounds,
    curvature_bounds=curvature_bounds,
    precise=precise,
)
