"""The distribution function Φ of a standard normal variable. GELU is z Φ(z).

With the density φ, Φ(z) = 1/2 + φ(z) Σ z^(2k+1) / (1 · 3 ⋯ (2k + 1)), whose terms all have one sign.
"""

import math
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.operations.elementary import exp
from tunnelmap.graph.operations.exponential import fast_exp, precise_exp
from tunnelmap.graph.operations.kinds import SLACK, Enclosed, Function, curved
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, polynomial, where

_PEAK = 1 / math.sqrt(2 * math.pi)
# Φ is within u of 0 or 1 from here on, and up to here the terms that are left out add less than u.
_FLAT = 8.3
_SERIES = tuple(1 / math.prod(range(1, 2 * k + 2, 2)) for k in range(100, -1, -1))
# Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8.
_TAIL, _TAIL_SCALE = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530), 0.2316419
# |Φ″| = |z| φ(z) is greatest at ±1.
_MOST_CURVATURE = 0.242


def _value(z: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(z))


def _fast(z: Lanes) -> Lanes:
    t = 1.0 / (abs(z) * _TAIL_SCALE + 1.0)
    tail = fast_exp(z * z * -0.5) * t * polynomial([_PEAK * each for each in _TAIL], t)
    return where(z > 0.0, 1.0 - tail, tail)


def _density(z: Lanes) -> Lanes:
    return exp(z * z * -0.5) * _PEAK


def _cdf(z: Lanes) -> Lanes:
    """Within 200 u: a product under 1/2, whose series errs by 302 u of itself and whose density by 56 u."""
    z = clipped(z, -_FLAT, _FLAT)
    return _density(z) * z * polynomial(_SERIES, z * z) + 0.5


def _enclose(low: Lanes, high: Lanes) -> Enclosed:
    steepest = _density(clipped(low, 0.0, high))
    concave, convex = (
        at_most(at_least(reach, 0.0) * steepest * 1.001, _MOST_CURVATURE) for reach in (high, -low)
    )
    return curved(low, high, (_cdf(low), _cdf(high)), steepest, (concave, convex), SLACK)


def _precise(z: Any) -> Any:
    intervals = z.ctx
    tiny = intervals.mpf(2) ** -intervals.prec
    if abs(z).b > 30:
        # Φ(−27) is under 2^-512.
        tail = intervals.mpf(2) ** -512
        return intervals.mpf([(1 - tail).a if z.a > 27 else 0, tail.b if z.b < -27 else 1])
    term, total, odd = z, z, 1
    # Once each term is under half of the one before, the rest add up to less than the last.
    while odd < 2 * (z**2).b or abs(term).b > (tiny * abs(total)).b:
        odd += 2
        term = term * z**2 / odd
        total += term
    total += term * intervals.mpf([-1, 1])
    return precise_exp(-(z**2) / 2) / intervals.sqrt(2 * intervals.pi) * total + 0.5


NORMAL_CDF = Function(
    name="normal_cdf",
    value=_value,
    on_tensor=lambda z: (z * -math.sqrt(0.5)).erfc() / 2,
    # The bounds of a product allow for more than the rounding of this constant.
    slope=lambda z, _: _PEAK * (-0.5 * (z * z)).apply("exp"),
    fast=_fast,
    enclose=_enclose,
    precise=_precise,
    is_nonnegative=True,
    is_rising=True,
)
