"""The logit and its gradient at one point in 512-bit intervals, for where float64 is too coarse."""

import functools
from typing import Any

import numpy as np
from mpmath.ctx_iv import MPIntervalContext

from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.models.network import Floats, Network
from tunnelmap.proofs.bounds.network import Bounds, NetworkBounds

_BITS = 512
_STEP = 2.0**-200


def is_inner(network: Network, enclosure: NetworkBounds, point: Floats, level: float) -> bool | None:
    """Whether the logit is below the level; None when even 512 bits do not tell."""
    (low,), (high,) = enclosure.logits(point[None], 0.0)
    if low < level <= high:
        logit = _precise_logit(network, point)
        low, high = logit.a, logit.b
    return None if low < level <= high else bool(high < level)


def precise_gradient(network: Network, point: Floats, hessian: Bounds) -> Bounds:
    """From difference quotients, which err by less than their step times a bound on the Hessian nearby."""
    here, error = _precise_logit(network, point), _STEP * np.abs(hessian).max()
    quotients = [(_precise_logit(network, point, axis) - here) / _STEP for axis in range(len(point))]
    low, high = (np.array([[float(getattr(each, end)) for each in quotients]]) for end in "ab")
    return Bounds(
        low - (abs(low) * 2.0**-50 + error + 1e-300), high + (abs(high) * 2.0**-50 + error + 1e-300)
    )


@functools.cache
def _intervals() -> Any:
    intervals = MPIntervalContext()
    intervals.prec = _BITS
    return intervals


def _precise_logit(network: Network, point: Floats, stepped_axis: int | None = None) -> Any:
    """An interval that stays a point while the arithmetic is exact, as for a logit of exactly 0."""
    intervals, activate = _intervals(), BUILT_IN[network.activation].precise

    def affine(weights: Floats, bias: float, h: list[Any]) -> Any:
        return sum(
            (x * float(weight) for x, weight in zip(h, weights, strict=True)), intervals.mpf(float(bias))
        )

    def layer(w: Floats, b: Floats, h: list[Any], activates: bool = True) -> list[Any]:
        sums = [affine(row, bias, h) for row, bias in zip(w, b, strict=True)]
        return list(map(activate, sums)) if activates else sums

    inputs = [intervals.mpf(float(x)) + _STEP * (axis == stepped_axis) for axis, x in enumerate(point)]
    h = layer(network.w_in, network.b_in, inputs, network.input_layer)
    for index, (w, b) in enumerate(zip(network.w, network.b, strict=True)):
        residual = layer(w, b, h)
        if network.w_tilde is not None and network.b_tilde is not None:
            residual = layer(network.w_tilde[index], network.b_tilde[index], residual, activates=False)
        h = [x * network.eps + step * network.delta for x, step in zip(h, residual, strict=True)]
    return affine(network.w_out, network.b_out, h)
