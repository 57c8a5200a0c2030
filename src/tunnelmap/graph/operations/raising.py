"""The operation `power`: x to the p, for x ≥ 0. Unlike exp(p log x), it has a value and bounds at x = 0."""

import math
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.operations.exponential import EXP, LOG
from tunnelmap.graph.operations.kinds import Enclosed, defined
from tunnelmap.graph.scalar import Scalar, select
from tunnelmap.jit.lanes import Lanes, at_least, where

# The least base whose logarithm is bounded.
_FLOOR = 1e-140


def value(x: Floats, p: Floats) -> Floats:
    return np.where(x < 0, np.nan, np.power(x, p))


def slopes(result: Scalar) -> list[Scalar]:
    """As in PyTorch, the slope along p is 0 where x is 0, and that along x is 0 where p is."""
    x, p = result.args
    lowered = p - 1 if p.op == "constant" else p - p.apply("abs").apply("step")
    return [p * Scalar("power", (x, lowered)), result * select(x.apply("step"), x, 1.0).apply("log")]


def fast(x: Lanes, p: Lanes) -> Lanes:
    at_zero = where(p > 0.0, 0.0, where(p < 0.0, math.inf, x.like(1.0)))
    return where(x.equals(0.0), at_zero, EXP.fast(p * LOG.fast(x)))


def precise(x: Any, p: Any) -> Any:
    if x.a == 0 and p.a > 0:
        return x.ctx.mpf([0, precise(x.b, p).b if x.b > 0 else 0])
    return EXP.precise(p * LOG.precise(x))


def _enclose_floored_log(low: Lanes, high: Lanes) -> Enclosed:
    enclosed = LOG.enclose(at_least(low, _FLOOR), at_least(high, _FLOOR))
    is_clear = low >= _FLOOR
    line_or_range = enclosed._replace(
        slope=where(is_clear, enclosed.slope, 0.0),
        offset=where(is_clear, enclosed.offset, enclosed.least),
        remainder=where(is_clear, enclosed.remainder, 2.0 * (enclosed.greatest - enclosed.least)),
    )
    return defined(low >= 0.0, line_or_range)


def _enclose_floored_share(low: Lanes, _: Lanes) -> Enclosed:
    least = where(low >= _FLOOR, 1.0, low.like(0.0))
    return Enclosed(least, low.like(1.0), low.like(0.0), (1.0 + least) * 0.5, (1.0 - least) * 0.5)


# Bounds take a power as share(x) · exp(p · log max(x, floor)). The share is 1 from the floor on. Below the
# floor it is some number from 0 to 1, provided that p is positive.
PARTS = {"floored_log": _enclose_floored_log, "floored_share": _enclose_floored_share}
