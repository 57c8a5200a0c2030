"""Softplus, log(1 + exp z) = max(z, 0) + log(2 / (1 + tanh |z/2|)). Its slope is the sigmoid."""

from typing import Any

import numpy as np

from tunnelmap.graph.operations.elementary import last_bits, log, tanh
from tunnelmap.graph.operations.kinds import SLACK, Enclosed, Function, between
from tunnelmap.graph.operations.tanh import TANH
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, polynomial, where

_FLAT = 16.0
_LEAST_SLOPE = 2.0**-53


def _fast(z: Lanes) -> Lanes:
    """A degree 5/6 rational minimax fit to log(1 + exp(−|z|)); within 4e-7 in float32."""
    a = at_most(abs(z), _FLAT)
    above = polynomial((9.1789104e-07, -5.032096e-05, 0.0010837398, -0.010888739, 0.0433217), a)
    below = polynomial((8.004672e-05, 0.0003273742, 0.005189133, 0.035080936, 0.15434578, 0.40750116, 1.0), a)
    return at_least(z, 0.0) + (_FLAT - a) * above / below


def _value_and_slope(z: Lanes) -> tuple[Lanes, Lanes]:
    size = tanh(abs(z) * 0.5)
    return at_least(z, 0.0) + log(at_least(2.0 / (1.0 + size), 1.0)), where(z < 0.0, -size, size) * 0.5 + 0.5


def _enclose(low: Lanes, high: Lanes) -> Enclosed:
    """For any s in (0, 1) the remainder is convex, and its least value anywhere is the entropy of s."""
    (least, flattest), (greatest, steepest) = _value_and_slope(low), _value_and_slope(high)
    chord = clipped((greatest - least) / at_least(high - low, 1e-300), flattest, steepest)
    chord = clipped(chord, _LEAST_SLOPE, 1.0 - _LEAST_SLOPE)
    top = at_least(least - chord * low, greatest - chord * high)
    bottom = at_most(chord * log(1.0 / chord) + (1.0 - chord) * log(1.0 / (1.0 - chord)), top)
    return between(low, high, (least, greatest), chord, (bottom, top), SLACK)


def _precise(z: Any) -> Any:
    return (z + abs(z)) / 2 + last_bits(z.ctx.log(2 / (1 + TANH.precise(abs(z) / 2))))


SOFTPLUS = Function(
    name="softplus",
    value=lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))),
    on_tensor=lambda z: z.logaddexp(z.new_zeros(())),
    slope=lambda z, _: z.apply("sigmoid"),
    fast=_fast,
    enclose=_enclose,
    precise=_precise,
    is_nonnegative=True,
    is_rising=True,
)
