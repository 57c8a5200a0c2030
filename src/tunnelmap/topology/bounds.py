"""Bounds on a network over boxes by affine arithmetic, one box in each vector lane.

A unit's value is enclosed twice: by a form c + Σ a_k η_k over shared noise symbols |η_k| ≤ 1, and
by a plain interval. Each input has a symbol, and each activation adds one that takes its remainder
and all rounding error of its layer. Forms are tight on small boxes, intervals on large ones, and
every step works on the intersection. `docs/method.md` has the error analysis.
"""

from typing import NamedTuple

import numpy as np

from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import ROW, Lanes, Slots, aligned_zeros, at_least, at_most, full_like, slots, where
from tunnelmap.networks.network import Floats, Network
from tunnelmap.topology.elementary import SLACK, chord, slope_range, tanh

_UNDERFLOW = 1e-150
_OVERFLOW = 1e150

# A unit is a run of slots: these four, then its form's centre and coefficients.
_LOW, _HIGH, _MAGNITUDE, _ERROR, _CENTRE = range(5)


class _Arrays(NamedTuple):
    eps: float
    delta: float
    w_in: Floats
    b_in: Floats
    w: Floats
    b: Floats
    w_out: Floats
    b_out: float


class _Units(NamedTuple):
    first: Slots
    stride: int
    rounding: float


class Enclosure:
    """Bounds on one network with finite weights, over cubes centre ± radius."""

    def __init__(self, network: Network) -> None:
        self._network = _Arrays(*(getattr(network, name) for name in _Arrays._fields))
        stride = _CENTRE + 1 + network.dim + network.width * (network.depth + 1)
        self._scratch = aligned_zeros((2, max(network.width, network.dim), stride, ROW), np.float64)
        self._slopes = np.empty((network.depth + 1, network.width, 2, ROW))

    def logits(self, centres: Floats, radius: float) -> tuple[Floats, Floats]:
        """A lower and an upper bound for each cube, infinite where the arithmetic could overflow."""
        count, dim = centres.shape
        padded = np.empty((dim, count + -count % ROW))
        padded[:, :count], padded[:, count:] = centres.T, centres[0, :, None]
        logits = np.empty((2, padded.shape[1]))
        self._slopes[:] = [[1.0], [0.0]]
        _bound(self._network, padded, float(radius), self._scratch, logits, self._slopes)
        return logits[0, :count], logits[1, :count]

    def slopes(self, centres: Floats, radius: float) -> tuple[Floats, Floats]:
        """The least and greatest slope (depth, width) of each block's tanh over all the cubes."""
        low, _ = self.logits(centres, radius)
        slack = SLACK if np.isfinite(low).all() else 1.0
        least, greatest = self._slopes[1:, :, 0].min(axis=-1), self._slopes[1:, :, 1].max(axis=-1)
        return np.fmax(least - slack, 0), np.fmin(greatest + slack, 1)


@inline
def _unit(units: _Units, index: int) -> Slots:
    return units.first + index * units.stride


@inline
def _combine(z: Slots, weights: Floats, bias: float, units: _Units, terms: int) -> None:
    """z = weights · units + bias, where forms have `terms` entries. z's interval is the intersection."""
    form = z + _CENTRE
    low = high = full_like(z[_LOW], bias)
    magnitude = abs(low)
    form[0] = low
    for k in range(1, terms):
        form[k] = 0.0
    for j in range(len(weights)):
        weight, h = weights[j], _unit(units, j)
        for k in range(terms):
            form[k] += h[_CENTRE + k] * weight
        low += h[_LOW if weight >= 0 else _HIGH] * weight
        high += h[_HIGH if weight >= 0 else _LOW] * weight
        magnitude += h[_MAGNITUDE] * abs(weight)
    error = magnitude * units.rounding + _UNDERFLOW
    spread = error
    for k in range(1, terms):
        spread += abs(form[k])
    z[_LOW] = at_least(low - error, form[0] - spread)
    z[_HIGH] = at_most(high + error, form[0] + spread)
    z[_MAGNITUDE], z[_ERROR] = magnitude, error


@inline
def _activate(
    h: Slots, z: Slots, eps: float, delta: float, terms: int, rounding: float
) -> tuple[Lanes, Lanes, Lanes]:
    """h ← εh + δ tanh z. Returns the coefficient of the new symbol, and the range of tanh z."""
    tanh_low, tanh_high = tanh(z[_LOW]), tanh(z[_HIGH])
    slope, offset, remainder = chord(z[_LOW], z[_HIGH], tanh_low, tanh_high)
    gain = slope * delta
    magnitude = full_like(gain, 0.0)
    h[_CENTRE] = h[_CENTRE] * eps + z[_CENTRE] * gain + offset * delta
    for k in range(_CENTRE + 1, _CENTRE + terms):
        h[k] = h[k] * eps + z[k] * gain
        magnitude += abs(h[k])
    scale = h[_MAGNITUDE] * abs(eps) + (slope * z[_MAGNITUDE] + 1.0) * abs(delta)
    error = scale * (rounding + SLACK) + _UNDERFLOW
    fresh = (remainder + slope * z[_ERROR]) * abs(delta) + error
    skip_low, skip_high = (h[_LOW], h[_HIGH]) if eps >= 0 else (h[_HIGH], h[_LOW])
    step_low, step_high = (tanh_low, tanh_high) if delta >= 0 else (tanh_high, tanh_low)
    h[_LOW] = skip_low * eps + step_low * delta - error
    h[_HIGH] = skip_high * eps + step_high * delta + error
    h[_MAGNITUDE] = at_least(abs(h[_CENTRE]) + magnitude + fresh, at_least(-h[_LOW], h[_HIGH]))
    return fresh, tanh_low, tanh_high


@inline
def _layer(
    state: _Units, sums: _Units, w: Floats, b: Floats, eps: float, delta: float, terms: int, slopes: Slots
) -> Lanes:
    """h ← εh + δ tanh(w h + b). Widens the (least, greatest) pairs in `slopes`; sums the magnitudes."""
    width = len(w)
    for i in range(width):
        _combine(_unit(sums, i), w[i], b[i], state, terms)
    total = full_like(slopes[0], 0.0)
    for i in range(width):
        h, z = _unit(state, i), _unit(sums, i)
        fresh, tanh_low, tanh_high = _activate(h, z, eps, delta, terms, state.rounding)
        for j in range(width):
            h[_CENTRE + terms + j] = 0.0
        h[_CENTRE + terms + i] = fresh
        total += h[_MAGNITUDE] + z[_MAGNITUDE]
        least, greatest = slope_range(tanh_low, tanh_high)
        slopes[2 * i] = at_most(slopes[2 * i], least)
        slopes[2 * i + 1] = at_least(slopes[2 * i + 1], greatest)
    return total


@inline
def _start(state: _Units, units: int, centres: Floats, row: int, radius: float) -> None:
    """The first units become the coordinates of a row of boxes, and the rest zero."""
    dim = len(centres)
    for j in range(units):
        h = _unit(state, j)
        for k in range(_CENTRE + 1 + dim):
            h[k] = 0.0
        if j < dim:
            centre = slots(centres[j])[row]
            h[_CENTRE], h[_CENTRE + 1 + j] = centre, radius
            h[_LOW], h[_HIGH], h[_MAGNITUDE] = centre - radius, centre + radius, abs(centre) + radius


@kernel()
def _bound(
    network: _Arrays, centres: Floats, radius: float, scratch: Floats, logits: Floats, slopes: Floats
) -> None:
    width, dim = network.w_in.shape
    _, units, stride, _ = scratch.shape
    # A layer's sums have under `stride` terms, and round by under 2 stride 2^-53 of their magnitude.
    rounding = (stride + 8) * 2.0**-51
    state, sums = _Units(slots(scratch[0]), stride, rounding), _Units(slots(scratch[1]), stride, rounding)
    for row in range(centres.shape[1] // ROW):
        _start(state, units, centres, row, radius)
        terms, total = 1 + dim, full_like(sums.first[0], 0.0)
        for layer in range(len(network.w) + 1):
            w, b, eps, delta = network.w_in, network.b_in, 0.0, 1.0
            if layer > 0:
                w, b, eps, delta = network.w[layer - 1], network.b[layer - 1], network.eps, network.delta
            total += _layer(state, sums, w, b, eps, delta, terms, slots(slopes[layer]))
            terms += width
        logit = sums.first
        _combine(logit, network.w_out, network.b_out, state, terms)
        finite = total + logit[_MAGNITUDE] < _OVERFLOW
        slots(logits[0])[row] = where(finite, logit[_LOW], -np.inf)
        slots(logits[1])[row] = where(finite, logit[_HIGH], np.inf)
