"""Elementary functions in float64 lanes, with known errors.

They are built from correctly rounded operations alone, so no bound rests on the accuracy of a
system's maths library. Errors are in units of u = 2^-53.
"""

import math
from typing import Any

from tunnelmap.jit.lanes import Lanes, clipped, nearest, polynomial, power_of_two, split, where

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(12, -1, -1))
LOG_2 = 0.6931471805599453
# The first has 32 bits, so its product with an exponent is exact.
_LOG_2_PARTS = 0.6931471803691238, 1.9082149292705877e-10


def tanh(x: Lanes) -> Lanes:
    """Within 16 u, from tanh |x| = (1 − e) / (1 + e) with e = exp(−2|x|), which halves e's relative error."""
    e = exp(abs(x) * -2.0)
    size = (1.0 - e) / (1.0 + e)
    return where(x < 0.0, -size, size)


def log(x: Lanes, terms: int = len(_ATANH_SERIES)) -> Lanes:
    """For a normal x > 0, within (8 + 3 |log x|) u, from log m = 2 atanh((m − 1) / (m + 1)) near m = 1."""
    m, power = split(x)
    halve = m > math.sqrt(2.0)
    m, power = where(halve, m * 0.5, m), where(halve, power + 1.0, power)
    q = (m - 1.0) / (m + 1.0)
    return 2.0 * q * polynomial(_ATANH_SERIES[-terms:], q * q) + power * LOG_2


def exp(x: Lanes) -> Lanes:
    """For |x| ≤ 700 within 16 u, relatively, as 2^k exp r with |r| < 0.35. Beyond, x counts as ±700."""
    x = clipped(x, -700.0, 700.0)
    power = nearest(x * (1 / LOG_2))
    return polynomial(_EXP_SERIES, x - power * _LOG_2_PARTS[0] - power * _LOG_2_PARTS[1]) * power_of_two(
        power
    )


def sin(x: Lanes) -> Lanes:
    """Within (32 + 4 |x|) u, from the series at x less the nearest multiple of π."""
    turns = nearest(x * (1 / math.pi))
    rest = clipped(x - turns * math.pi, -2.0, 2.0)
    value = clipped(rest * polynomial(_SINE_SERIES, rest * rest), -1.0, 1.0)
    return where((nearest(turns * 0.5) * 2.0).equals(turns), value, -value)


def last_bits(x: Any) -> Any:
    """An mpmath interval, widened: mpmath truncates exp and log before it rounds outward."""
    intervals = x.ctx
    return x * (1 + intervals.mpf([-1, 1]) * intervals.mpf(2) ** (12 - intervals.prec))
