"""tanh and its linear enclosure in float64 lanes, with known errors.

They are built from correctly rounded operations alone, so no bound rests on the accuracy of a
system's maths library. Errors are in units of u = 2^-53.
"""

import math

from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, at_least, at_most, exponent, full_like, mantissa, sqrt, where

# 512 u: over twice the absolute error of anything in this module.
SLACK = 2.0**-44

_SATURATION = 20.0
_DOUBLINGS = 8
_EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(11, 0, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
_LEAST_SLOPE = 2.0**-60


@inline
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    value = full_like(x, coefficients[0])
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@inline
def tanh(x: Lanes) -> Lanes:
    """Within 64 u, from tanh |x| = −e / (e + 2) with e = expm1(−2|x|).

    The series at 1/256 of the argument is within 4 u, relatively. Each doubling e ← e(e + 2) adds
    2 u and, as e ≤ 0, amplifies nothing. The quotient at most doubles those 20 u, and adds 2 u.
    """
    y = at_most(abs(x), _SATURATION) * (-2.0 / 2**_DOUBLINGS)
    e = y * _polynomial(_EXPM1_SERIES, y)
    for _ in range(_DOUBLINGS):
        e = e * (e + 2.0)
    negative = e / (e + 2.0)
    return where(x < 0.0, negative, -negative)


@inline
def log(x: Lanes) -> Lanes:
    """For 1 ≤ x ≤ 2^64, within (8 + 3 log x) u, from log m = 2 atanh((m − 1) / (m + 1)) near m = 1."""
    m, power = mantissa(x), exponent(x)
    halve = m > math.sqrt(2.0)
    m, power = where(halve, m * 0.5, m), where(halve, power + 1.0, power)
    q = (m - 1.0) / (m + 1.0)
    return 2.0 * q * _polynomial(_ATANH_SERIES, q * q) + power * 0.6931471805599453


@inline
def slope_range(tanh_low: Lanes, tanh_high: Lanes) -> tuple[Lanes, Lanes]:
    """The least and greatest of 1 − t² for t between the two values."""
    farthest = at_least(-tanh_low, tanh_high)
    nearest = at_least(at_least(tanh_low, -tanh_high), 0.0)
    return 1.0 - farthest * farthest, 1.0 - nearest * nearest


@inline
def chord(low: Lanes, high: Lanes, tanh_low: Lanes, tanh_high: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(s, m, r) with |tanh z − s z − m| ≤ r + SLACK (1 + s max |z|) for all z in [low, high].

    This holds for any s in (0, 1], so rounding in the chord's slope costs nothing but tightness.
    The remainder tanh z − s z is extreme at the ends or at the turning points ±atanh √(1 − s). If
    rounding moves a turning point out of the interval, an end is so near it that they agree to u².
    """
    least, greatest = slope_range(tanh_low, tanh_high)
    slope = (tanh_high - tanh_low) / at_least(high - low, 1e-300)
    slope = at_least(at_most(at_least(slope, least), greatest), _LEAST_SLOPE)
    height = sqrt(1.0 - slope)
    turn = 0.5 * log((1.0 + height) * (1.0 + height) / slope)
    peak = height - slope * turn
    at_low, at_high = tanh_low - slope * low, tanh_high - slope * high
    top, bottom = at_least(at_low, at_high), at_most(at_low, at_high)
    top = where((low <= turn) & (turn <= high), at_least(top, peak), top)
    bottom = where((low <= -turn) & (-turn <= high), at_most(bottom, -peak), bottom)
    return slope, (top + bottom) * 0.5, (top - bottom) * 0.5
