"""tanh, and the sigmoid as (1 + tanh(z/2)) / 2."""

from typing import Any

import numpy as np

from tunnelmap.graph.operations.elementary import last_bits, log, tanh
from tunnelmap.graph.operations.kinds import SLACK, Enclosed, Function
from tunnelmap.jit.lanes import Lanes, at_least, at_most, clipped, polynomial, sqrt, tame_quotient, where

# The fit is exactly 1 here, with and without fused multiply-adds, so saturated units have slope 0.
_SATURATION = 8.004292
_ABOVE = (0.017820025, 25.745274, 4210.307, 158649.72, 1180368.9)
# After a leading 1, which saves the processor a register and a step.
_BELOW = (401.7276, 30863.203, 552105.94, 1180368.9)
_LEAST_SLOPE = 2.0**-60


def _fast(x: Lanes, scale: float = 1.0) -> Lanes:
    """scale · tanh(scale · x) for a power of two, by a degree 9/8 rational fit; within 4e-7 in float32."""
    x = clipped(x, -_SATURATION / scale, _SATURATION / scale)
    # Both polynomials are in (scale · x)², and are divided by its leading factor.
    square, stretch = x * x, round(1 / scale) ** 2
    above = polynomial([each * stretch**k / stretch for k, each in enumerate(_ABOVE)], square)
    first, *others = (each * stretch**k for k, each in enumerate(_BELOW, 1))
    below = polynomial([square + first, *others], square)
    return tame_quotient(x * above, below)


def _enclose(low: Lanes, high: Lanes) -> Enclosed:
    """This holds for any s in (0, 1], so rounding in the chord's slope costs nothing but tightness.

    The remainder tanh z − s z is extreme at the ends or at the turning points ±atanh √(1 − s). If
    rounding moves a turning point out of the interval, an end is so near it that they agree to u².
    """
    least, greatest = tanh(low), tanh(high)
    far, near = at_least(-least, greatest), at_least(at_least(least, -greatest), 0.0)
    chord = clipped((greatest - least) / at_least(high - low, 1e-300), 1.0 - far * far, 1.0 - near * near)
    chord = at_least(chord, _LEAST_SLOPE)
    height = sqrt(1.0 - chord)
    turn = 0.5 * log((1.0 + height) * (1.0 + height) / chord)
    peak = height - chord * turn
    at_low, at_high = least - chord * low, greatest - chord * high
    top, bottom = at_least(at_low, at_high), at_most(at_low, at_high)
    top = where((low <= turn) & (turn <= high), at_least(top, peak), top)
    bottom = where((low <= -turn) & (-turn <= high), at_most(bottom, -peak), bottom)
    remainder = (top - bottom) * 0.5 + (chord * at_least(-low, high) + 1.0) * SLACK
    return Enclosed(least - SLACK, greatest + SLACK, chord, (top + bottom) * 0.5, remainder)


def _precise(z: Any) -> Any:
    intervals = z.ctx
    if abs(z).b > 1e6:
        # exp would take ever longer; tanh is monotone, and beyond 1e3 it is ±1 to all these bits.
        near_one = 1 - intervals.mpf(2) ** -intervals.prec
        return intervals.mpf([near_one.a if z.a > 1e3 else -1, -near_one.a if z.b < -1e3 else 1])
    return z if z == 0 else 1 - 2 / (last_bits(intervals.exp(2 * z)) + 1)


TANH = Function(
    name="tanh",
    value=np.tanh,
    on_tensor=lambda z: z.tanh(),
    slope=lambda _, value: 1 - value * value,
    fast=_fast,
    enclose=_enclose,
    precise=_precise,
    is_rising=True,
)


def _enclose_sigmoid(low: Lanes, high: Lanes) -> Enclosed:
    """The slack of tanh has room for these few roundings."""
    least, greatest, chord, offset, remainder = _enclose(low * 0.5, high * 0.5)
    return Enclosed(
        least * 0.5 + 0.5, greatest * 0.5 + 0.5, chord * 0.25, offset * 0.5 + 0.5, remainder * 0.5
    )


SIGMOID = Function(
    name="sigmoid",
    value=lambda z: np.exp(np.minimum(z, 0)) / (1 + np.exp(-abs(z))),
    on_tensor=lambda z: z.sigmoid(),
    # With the value in it once, intervals bound this tightly.
    slope=lambda _, value: 0.25 - (value - 0.5).apply("square"),
    fast=lambda z: _fast(z, 0.5) + 0.5,
    enclose=_enclose_sigmoid,
    precise=lambda z: (1 + _precise(z / 2)) / 2,
    is_nonnegative=True,
    is_rising=True,
)
