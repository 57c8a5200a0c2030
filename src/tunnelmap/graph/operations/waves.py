"""The sine and the cosine."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.graph.operations.elementary import last_bits, sin
from tunnelmap.graph.operations.kinds import SLACK, Enclosed, Function, curved
from tunnelmap.jit.code import FLOAT64
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, nearest, polynomial, where

_FAST_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1))


def _fast(z: Lanes, phase: float) -> Lanes:
    """sin(z + phase), within 3e-7 in float32 for |z| up to 1e8. The multiple of π is taken in float64."""
    wide = z.to(FLOAT64) + phase
    turns = nearest(wide * (1 / math.pi))
    rest = wide - turns * math.pi
    rest = clipped(where((nearest(turns * 0.5) * 2.0).equals(turns), rest, -rest).to(z.element), -1.6, 1.6)
    return rest * polynomial(_FAST_SERIES, rest * rest)


def _enclosing(phase: float) -> Callable[[Lanes, Lanes], Enclosed]:
    def enclose(low: Lanes, high: Lanes) -> Enclosed:
        """f″ is −f. Less than π holds one turning point at most, and none if the ends slope the same way."""
        first, last = sin(low + phase), sin(high + phase)
        leaving, arriving = sin(low + (phase + math.pi / 2)), sin(high + (phase + math.pi / 2))
        width, error = high - low, (at_least(-low, high) + 1.0) * SLACK
        is_monotone = (at_most(leaving, arriving) > error) | (at_least(leaving, arriving) < -error)
        sag = where(is_monotone & (width < 3.0), 0.0, width * width * 0.125)
        least, greatest = (
            at_least(at_most(first, last) - sag, -1.0),
            at_most(at_least(first, last) + sag, 1.0),
        )
        curvatures = at_least(greatest + error, 0.0), at_least(error - least, 0.0)
        return curved(low, high, (first, last), leaving, curvatures, error, (least, greatest))

    return enclose


def _precise(name: str) -> Callable[[Any], Any]:
    return lambda z: last_bits(getattr(z.ctx, name)(z)) if abs(z).b < 1e300 else z.ctx.mpf([-1, 1])


SIN = Function(
    name="sin",
    value=np.sin,
    on_tensor=lambda z: z.sin(),
    slope=lambda z, _: z.apply("cos"),
    fast=lambda z: _fast(z, 0.0),
    enclose=_enclosing(0.0),
    precise=_precise("sin"),
)

COS = Function(
    name="cos",
    value=np.cos,
    on_tensor=lambda z: z.cos(),
    slope=lambda z, _: -z.apply("sin"),
    fast=lambda z: _fast(z, math.pi / 2),
    enclose=_enclosing(math.pi / 2),
    precise=_precise("cos"),
)
