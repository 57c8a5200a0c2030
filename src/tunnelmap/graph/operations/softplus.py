"""Softplus, log(1 + exp z) = max(z, 0) + log(2 / (1 + tanh |z/2|)). Its slope is the sigmoid."""

from typing import Any

import numpy as np

from tunnelmap.graph.operations import sigmoid, tanh
from tunnelmap.graph.operations.elementary import last_bits, log
from tunnelmap.graph.operations.elementary import tanh as exact_tanh
from tunnelmap.graph.operations.kinds import BuiltIn, Enclosed, Range
from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, at_least, at_most

_FLAT = 16.0
_LEAST_SLOPE = 2.0**-53


@inline
def fast(z: Lanes) -> tuple[Lanes, Lanes]:
    """A degree 5/6 rational minimax fit to log(1 + exp(−|z|)); within 4e-7 in float32."""
    a = at_most(abs(z), _FLAT)
    p = (((a * 9.1789104e-07 - 5.032096e-05) * a + 0.0010837398) * a - 0.010888739) * a + 0.0433217
    q = (((a * 8.004672e-05 + 0.0003273742) * a + 0.005189133) * a + 0.035080936) * a + 0.15434578
    return at_least(z, 0.0) + (_FLAT - a) * p / ((q * a + 0.40750116) * a + 1.0), z


@inline
def _softplus(z: Lanes) -> Lanes:
    return at_least(z, 0.0) + log(at_least(2.0 / (1.0 + exact_tanh(abs(z) * 0.5)), 1.0))


@inline
def slope_bounds(low: Lanes, high: Lanes) -> Range:
    return exact_tanh(low * 0.5) * 0.5 + 0.5, exact_tanh(high * 0.5) * 0.5 + 0.5


@inline
def enclose(low: Lanes, high: Lanes) -> Enclosed:
    """For any s in (0, 1) the remainder is convex, and its least value anywhere is the entropy of s."""
    least, greatest = _softplus(low), _softplus(high)
    flattest, steepest = slope_bounds(low, high)
    chord = at_most(at_least((greatest - least) / at_least(high - low, 1e-300), flattest), steepest)
    chord = at_most(at_least(chord, _LEAST_SLOPE), 1.0 - _LEAST_SLOPE)
    top = at_least(least - chord * low, greatest - chord * high)
    bottom = at_most(chord * log(1.0 / chord) + (1.0 - chord) * log(1.0 / (1.0 - chord)), top)
    return least, greatest, chord, (top + bottom) * 0.5, (top - bottom) * 0.5


def precise(z: Any) -> Any:
    return (z + abs(z)) / 2 + last_bits(z.ctx.log(2 / (1 + tanh.precise(abs(z) / 2))))


SOFTPLUS = BuiltIn(
    name="softplus",
    value=lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))),
    slope=sigmoid.SIGMOID.value,
    on_tensor=lambda z: z.logaddexp(z.new_zeros(())),
    least_slope=0.0,
    greatest_slope=1.0,
    slope_never_zero=True,
    bounded=False,
    fast=fast,
    fast_slope=sigmoid.fast_sigmoid,
    enclose=enclose,
    slope_bounds=slope_bounds,
    curvature_bounds=sigmoid.slope_bounds,
    precise=precise,
)
