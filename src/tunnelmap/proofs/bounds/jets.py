"""The kernel that bounds a network's gradient and Hessian over boxes, by the chain rule on intervals.

The bounds on the arguments of σ come from `affine`. A unit is a run of (low, high) slots: its first
derivatives, then its second ones row by row. Every operation rounds outward.
"""

import numpy as np

from tunnelmap.graph.operations.elementary import SLACK
from tunnelmap.graph.operations.kinds import BuiltIn, Range
from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import ROW, Lanes, Slots, at_least, at_most, full_like, slots, where
from tunnelmap.models.network import Floats
from tunnelmap.proofs.bounds.affine import UNDERFLOW, Arrays, Step, step_count, step_of

_ROUNDING = 2.0**-51
# Products of three entries below this stay finite.
_OVERFLOW = 1e100


@inline
def _outward(low: Lanes, high: Lanes) -> Range:
    return low - (abs(low) * _ROUNDING + UNDERFLOW), high + (abs(high) * _ROUNDING + UNDERFLOW)


@inline
def _plus(x: Range, y: Range) -> Range:
    return _outward(x[0] + y[0], x[1] + y[1])


@inline
def _scaled(x: Range, factor: float) -> Range:
    low, high = x if factor >= 0 else (x[1], x[0])
    return _outward(low * factor, high * factor)


@inline
def _times(x: Range, y: Range) -> Range:
    a, b, c, d = x[0] * y[0], x[0] * y[1], x[1] * y[0], x[1] * y[1]
    return _outward(at_most(at_most(a, b), at_most(c, d)), at_least(at_least(a, b), at_least(c, d)))


@inline
def _entry(unit: Slots, k: int) -> Range:
    return unit[2 * k], unit[2 * k + 1]


@inline
def _store(unit: Slots, k: int, x: Range) -> Lanes:
    """Returns the entry's magnitude, for the watch on overflow."""
    unit[2 * k], unit[2 * k + 1] = x
    return abs(x[0]) + abs(x[1])


@inline
def _combine(z: Slots, weights: Floats, units: Floats) -> Lanes:
    total = full_like(z[0], 0.0)
    for k in range(units.shape[1]):
        x = _scaled(_entry(slots(units[0]), k), weights[0])
        for j in range(1, len(weights)):
            x = _plus(x, _scaled(_entry(slots(units[j]), k), weights[j]))
        total += _store(z, k, x)
    return total


@inline
def _chain(activation: BuiltIn, z: Slots, argument: Range, dim: int) -> None:
    """The derivatives of z become those of σ(z)."""
    least, greatest = activation.slope_bounds(*argument)
    slope = at_least(least - SLACK, 0.0), greatest + SLACK
    least, greatest = activation.curvature_bounds(*argument)  # type: ignore[misc]
    curvature, k = (least - SLACK, greatest + SLACK), dim
    for a in range(dim):
        for b in range(a, dim):
            bend = _times(curvature, _times(_entry(z, a), _entry(z, b)))
            _store(z, k, _plus(_times(slope, _entry(z, k)), bend))
            k += 1
    for a in range(dim):
        _store(z, a, _times(slope, _entry(z, a)))


@inline
def _take(activation: BuiltIn, step: Step, scratch: Floats, arguments: Slots, dim: int) -> Lanes:
    total = full_like(arguments[0], 0.0)
    for i in range(len(step.w)):
        total += _combine(slots(scratch[2, i]), step.w[i], scratch[step.source])
    for i in range(len(step.w)):
        h, z = slots(scratch[step.target, i]), slots(scratch[2, i])
        if step.activates:
            _chain(activation, z, _entry(arguments, i), dim)
        for k in range(scratch.shape[2]):
            x = _scaled(_entry(z, k), step.delta)
            total += _store(h, k, _plus(x, _scaled(_entry(h, k), step.eps)) if step.eps else x)
    return total


@kernel(variant=lambda activation, *_: activation)
def differentiate(
    activation: BuiltIn, network: Arrays, arguments: Floats, scratch: Floats, derivatives: Floats
) -> None:
    """Fills `derivatives` (rows, entries, 2, ROW), for an activation that is smooth and increasing.

    `scratch` is (3, units, entries, 2, ROW).
    """
    dim, entries = network.w_in.shape[1], derivatives.shape[1]
    for row in range(len(arguments)):
        for j in range(dim):
            for k in range(2 * entries):
                slots(scratch[0, j])[k] = 1.0 if k // 2 == j else 0.0
        logit = slots(derivatives[row])
        total = full_like(logit[0], 0.0)
        for index in range(step_count(network)):
            step = step_of(network, index)
            total += _take(activation, step, scratch, slots(arguments[row, step.layer]), dim)
        finite = total + _combine(logit, network.w_out, scratch[0]) < _OVERFLOW
        for k in range(entries):
            _store(logit, k, (where(finite, logit[2 * k], -np.inf), where(finite, logit[2 * k + 1], np.inf)))


def entries_shape(dim: int) -> tuple[int, int, int]:
    return dim + dim * (dim + 1) // 2, 2, ROW
