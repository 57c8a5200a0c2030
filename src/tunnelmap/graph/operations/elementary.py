"""tanh and the logarithm in float64 lanes, with known errors.

They are built from correctly rounded operations alone, so no bound rests on the accuracy of a
system's maths library. Errors are in units of u = 2^-53.
"""

import math
from typing import Any

from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, at_most, exponent, full_like, mantissa, where

# 512 u: more than the absolute error of these, and of the bounds that activations make of them.
SLACK = 2.0**-44

_SATURATION = 20.0
_DOUBLINGS = 8
_EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(11, 0, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))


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


def last_bits(x: Any) -> Any:
    """An mpmath interval, widened: mpmath truncates exp and log before it rounds outward."""
    intervals = x.ctx
    return x * (1 + intervals.mpf([-1, 1]) * intervals.mpf(2) ** (12 - intervals.prec))
