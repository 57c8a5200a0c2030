"""exp, its inverse, and ELU, which is exp z − 1 to the left of 0 and z to the right."""

import math
from typing import Any

import numpy as np

from tunnelmap.graph.operations.elementary import LOG_2, exp, last_bits, log
from tunnelmap.graph.operations.kinds import SLACK, UNDERFLOW, Enclosed, Function, curved, defined
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, nearest, polynomial, power_of_two, where

_FAST_SERIES = tuple(1 / math.factorial(k) for k in range(7, 0, -1))
_LEAST_NORMAL = float(np.finfo(np.float32).tiny)
# Beyond this, mpmath's exp would take ever longer.
_FAR = 1e6


def _fast_parts(z: Lanes) -> tuple[Lanes, Lanes]:
    """The e and p with exp z = 2 p (1 + e). Halved, p stays in range up to where exp overflows."""
    z = clipped(z, -88.0, 89.0)
    power = at_least(nearest(z * (1 / LOG_2)), -126.0)
    rest = z - power * 0.693359375 + power * 2.1219444e-4
    return rest * polynomial(_FAST_SERIES, rest), power_of_two(power - 1.0)


def fast_exp(z: Lanes) -> Lanes:
    """Within 2e-7, relatively, in float32. Under 2e-38 it is 0."""
    excess, power = _fast_parts(z)
    return (excess * 2.0 + 2.0) * power


def _enclose_exp(low: Lanes, high: Lanes) -> Enclosed:
    first, last = exp(low), exp(high)
    return defined(high < 700.0, curved(low, high, (first, last), first, (0.0, last)))


def precise_exp(z: Any) -> Any:
    if abs(z).b > _FAR:
        return z.ctx.mpf([0, z.ctx.mpf(2) ** -z.ctx.prec if z.b < -1e3 else "inf"])
    return z + 1 if z == 0 else last_bits(z.ctx.exp(z))


EXP = Function(
    name="exp",
    value=np.exp,
    on_tensor=lambda z: z.exp(),
    slope=lambda _, value: value,
    fast=fast_exp,
    enclose=_enclose_exp,
    precise=precise_exp,
    is_nonnegative=True,
    is_rising=True,
)


def _fast_log(z: Lanes) -> Lanes:
    finite = where(z < math.inf, log(z, terms=5), z)
    return where(z >= _LEAST_NORMAL, finite, where(z >= 0.0, -math.inf, z.like(math.nan)))


def _enclose_log(low: Lanes, high: Lanes) -> Enclosed:
    tangent = 1.0 / low
    enclosed = curved(low, high, (log(low), log(high)), tangent, (tangent * tangent, 0.0), SLACK)
    return defined(low > UNDERFLOW, enclosed)


LOG = Function(
    name="log",
    value=np.log,
    on_tensor=lambda z: z.log(),
    slope=lambda z, _: 1 / z,
    fast=_fast_log,
    enclose=_enclose_log,
    precise=lambda z: last_bits(z.ctx.log(z)),
    is_rising=True,
)


def _fast_elu(z: Lanes) -> Lanes:
    excess, power = _fast_parts(at_most(z, 0.0))
    return where(z > 0.0, z, excess * (power * 2.0) + (power * 2.0 - 1.0))


def _enclose_elu(low: Lanes, high: Lanes) -> Enclosed:
    flattest, steepest = exp(at_most(low, 0.0)), exp(at_most(high, 0.0))
    ends = where(low > 0.0, low, flattest - 1.0), where(high > 0.0, high, steepest - 1.0)
    return curved(low, high, ends, flattest, (0.0, where(low < 0.0, steepest, 0.0)), SLACK)


ELU = Function(
    name="elu",
    value=lambda z: np.maximum(z, 0) + np.expm1(np.minimum(z, 0)),
    on_tensor=lambda z: z.where(z > 0, z.clamp(max=0).expm1()),
    slope=lambda _, value: 1 - (-value).apply("relu"),
    fast=_fast_elu,
    enclose=_enclose_elu,
    precise=lambda z: (z + abs(z)) / 2 + (precise_exp((z - abs(z)) / 2) - 1),
    is_rising=True,
)
