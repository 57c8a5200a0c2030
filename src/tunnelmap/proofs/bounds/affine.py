"""The kernel that bounds a network over boxes by affine arithmetic, one box in each vector lane.

A unit's value is enclosed twice: by a form c + Σ a_k η_k over shared noise symbols |η_k| ≤ 1, and
by a plain interval. Each input has a symbol, and each step adds one a unit that takes its remainder
and all rounding error. Forms are tight on small boxes, intervals on large ones, and every step
works on the intersection. `docs/proofs.md` has the error analysis.
"""

from typing import NamedTuple

import numpy as np

from tunnelmap.graph.operations.elementary import SLACK
from tunnelmap.graph.operations.kinds import BuiltIn
from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import ROW, Lanes, Slots, at_least, at_most, full_like, slots, where
from tunnelmap.models.network import Floats, Network

UNDERFLOW = 1e-150
_OVERFLOW = 1e150

# A unit is a run of slots: these four, then its form's centre and coefficients.
_LOW, _HIGH, _MAGNITUDE, _ERROR, _CENTRE = range(5)


class Arrays(NamedTuple):
    """A network for the kernels. With outer blocks, `w_tilde` and `b_tilde` have no layers."""

    eps: float
    delta: float
    input_layer: bool
    w_in: Floats
    b_in: Floats
    w: Floats
    b: Floats
    w_out: Floats
    b_out: float
    w_tilde: Floats
    b_tilde: Floats


def arrays_of(network: Network) -> Arrays:
    fields = {name: getattr(network, name) for name in Arrays._fields}
    if network.block == "outer":
        fields.update(w_tilde=np.empty((0, 0, 0)), b_tilde=np.empty((0, 0)))
    return Arrays(**fields)


class Step(NamedTuple):
    """target ← eps target + delta σ(w source + b), without the σ unless `activates`.

    Source and target are 0 for the state h, and 1 for the inner units of a canonical block.
    """

    w: Floats
    b: Floats
    eps: float
    delta: float
    activates: bool
    source: int
    target: int
    layer: int


@inline
def step_count(network: Arrays) -> int:
    return 1 + len(network.w) + len(network.w_tilde)


@inline
def step_of(network: Arrays, index: int) -> Step:
    """The input layer is layer 0, and a canonical block takes two steps."""
    if index == 0:
        return Step(network.w_in, network.b_in, 0.0, 1.0, network.input_layer, 0, 0, 0)
    eps, delta = network.eps, network.delta
    if len(network.w_tilde) == 0:
        return Step(network.w[index - 1], network.b[index - 1], eps, delta, True, 0, 0, index)
    block = (index - 1) // 2
    if index % 2:
        return Step(network.w[block], network.b[block], 0.0, 1.0, True, 0, 1, block + 1)
    return Step(network.w_tilde[block], network.b_tilde[block], eps, delta, False, 1, 0, block + 1)


def scratch_shape(network: Network) -> tuple[int, ...]:
    """Room for the state, the inner units and the sums."""
    inner = network.w.shape[1]
    symbols = (
        network.dim + network.width + network.depth * (inner + network.width * (network.block != "outer"))
    )
    return 3, max(network.width, network.dim, inner), _CENTRE + 1 + symbols, ROW


class _Units(NamedTuple):
    first: Slots
    stride: int
    rounding: float


@inline
def _unit(units: _Units, index: int) -> Slots:
    return units.first + index * units.stride


@inline
def _combine(z: Slots, weights: Floats, bias: float, units: _Units, terms: int) -> None:
    """z = weights · units + bias, where forms have `terms` entries. z's interval is the intersection."""
    form = z + _CENTRE
    low = high = full_like(z[_LOW], bias)
    magnitude = abs(low)
    for j in range(len(weights)):
        weight, h = weights[j], _unit(units, j)
        if j == 0:
            for k in range(terms):
                form[k] = h[_CENTRE + k] * weight
        else:
            for k in range(terms):
                form[k] += h[_CENTRE + k] * weight
        low += h[_LOW if weight >= 0 else _HIGH] * weight
        high += h[_HIGH if weight >= 0 else _LOW] * weight
        magnitude += h[_MAGNITUDE] * abs(weight)
    form[0] += bias
    error = magnitude * units.rounding + UNDERFLOW
    spread = error
    for k in range(1, terms):
        spread += abs(form[k])
    z[_LOW] = at_least(low - error, form[0] - spread)
    z[_HIGH] = at_most(high + error, form[0] + spread)
    z[_MAGNITUDE], z[_ERROR] = magnitude, error


@inline
def _activate(activation: BuiltIn, step: Step, h: Slots, z: Slots, terms: int, rounding: float) -> Lanes:
    """h ← εh + δσ(z). Returns the coefficient of the new symbol."""
    eps, delta, zero = step.eps, step.delta, full_like(z[_LOW], 0.0)
    if step.activates:
        least, greatest, slope, offset, remainder = activation.enclose(z[_LOW], z[_HIGH])
    else:
        least, greatest, slope, offset, remainder = z[_LOW], z[_HIGH], zero + 1.0, zero, zero
    gain, magnitude = slope * delta, zero
    h[_CENTRE] = h[_CENTRE] * eps + z[_CENTRE] * gain + offset * delta
    for k in range(_CENTRE + 1, _CENTRE + terms):
        h[k] = h[k] * eps + z[k] * gain
        magnitude += abs(h[k])
    reach = slope * z[_MAGNITUDE] if activation.bounded else z[_MAGNITUDE]
    error = (h[_MAGNITUDE] * abs(eps) + (reach + 1.0) * abs(delta)) * (rounding + SLACK) + UNDERFLOW
    fresh = (remainder + abs(slope) * z[_ERROR]) * abs(delta) + error
    skip_low, skip_high = (h[_LOW], h[_HIGH]) if eps >= 0 else (h[_HIGH], h[_LOW])
    step_low, step_high = (least, greatest) if delta >= 0 else (greatest, least)
    h[_LOW] = skip_low * eps + step_low * delta - error
    h[_HIGH] = skip_high * eps + step_high * delta + error
    h[_MAGNITUDE] = at_least(abs(h[_CENTRE]) + magnitude + fresh, at_least(-h[_LOW], h[_HIGH]))
    return fresh


@inline
def _clear(units: _Units, count: int, first: int, end: int) -> None:
    for i in range(count):
        for k in range(first, end):
            _unit(units, i)[k] = 0.0


@inline
def _take(activation: BuiltIn, step: Step, source: _Units, target: _Units, sums: _Units, terms: int) -> Lanes:
    """Take a step, which leaves the arguments of σ in `sums`. Returns the sum of all magnitudes."""
    count, width = step.w.shape
    for i in range(count):
        _combine(_unit(sums, i), step.w[i], step.b[i], source, terms)
    if step.target:
        _clear(target, count, 0, _CENTRE + terms)
        _clear(source, width, _CENTRE + terms, _CENTRE + terms + count)
    _clear(target, count, _CENTRE + terms, _CENTRE + terms + count)
    total = full_like(sums.first[0], 0.0)
    for i in range(count):
        h, z = _unit(target, i), _unit(sums, i)
        h[_CENTRE + terms + i] = _activate(activation, step, h, z, terms, sums.rounding)
        total += h[_MAGNITUDE] + z[_MAGNITUDE]
    return total


@inline
def _start(state: Floats, centres: Floats, radii: Floats, row: int) -> None:
    """The first units become the coordinates of a row of boxes, and the rest zero. The last box repeats."""
    count, dim = centres.shape
    units = _Units(slots(state), state.shape[1], 0.0)
    _clear(units, len(state), 0, _CENTRE + 1 + dim)
    for j in range(dim):
        for lane in range(ROW):
            box = min(row * ROW + lane, count - 1)
            state[j, _CENTRE, lane] = centres[box, j]
            state[j, _CENTRE + 1 + j, lane] = radii[min(box, len(radii) - 1), j]
        h = _unit(units, j)
        centre, radius = h[_CENTRE], h[_CENTRE + 1 + j]
        h[_LOW], h[_HIGH], h[_MAGNITUDE] = centre - radius, centre + radius, abs(centre) + radius


@kernel(variant=lambda activation, *_: activation)
def bound(
    activation: BuiltIn,
    network: Arrays,
    centres: Floats,
    radii: Floats,
    scratch: Floats,
    logits: Floats,
    arguments: Floats,
) -> None:
    """Fills `logits` (2, boxes), and `arguments` (rows, layers, units, 2, ROW) of σ if that has rows.

    `radii` has a row for each box, or one for all.
    """
    stride = scratch.shape[2]
    # A step's sums have under `stride` terms, and round by under 2 stride 2^-53 of their magnitude.
    rounding = (stride + 8) * 2.0**-51
    sums = _Units(slots(scratch[2]), stride, rounding)
    for row in range(logits.shape[1] // ROW):
        _start(scratch[0], centres, radii, row)
        terms, total = 1 + centres.shape[1], full_like(sums.first[0], 0.0)
        for index in range(step_count(network)):
            step = step_of(network, index)
            source = _Units(slots(scratch[step.source]), stride, rounding)
            target = _Units(slots(scratch[step.target]), stride, rounding)
            total += _take(activation, step, source, target, sums, terms)
            terms += len(step.w)
            if len(arguments) and step.activates:
                ends = slots(arguments[row, step.layer])
                for i in range(len(step.w)):
                    ends[2 * i], ends[2 * i + 1] = _unit(sums, i)[_LOW], _unit(sums, i)[_HIGH]
        logit = sums.first
        _combine(logit, network.w_out, network.b_out, _Units(slots(scratch[0]), stride, rounding), terms)
        finite = total + logit[_MAGNITUDE] < _OVERFLOW
        slots(logits[0])[row] = where(finite, logit[_LOW], -np.inf)
        slots(logits[1])[row] = where(finite, logit[_HIGH], np.inf)


@kernel(variant=lambda activation, *_: activation)
def slopes_of(activation: BuiltIn, arguments: Floats) -> None:
    """Turns bounds on the arguments of σ, in place, into bounds on its slopes, to within SLACK."""
    ends = slots(arguments)
    for k in range(0, arguments.size // ROW, 2):
        ends[k], ends[k + 1] = activation.slope_bounds(ends[k], ends[k + 1])
