"""The logit and its gradient at one point in 512-bit intervals, for where float64 is too coarse."""

import functools
from typing import Any

import numpy as np
from mpmath.ctx_iv import MPIntervalContext

from tunnelmap.arrays import Floats
from tunnelmap.graph.operations import FUNCTIONS, raising
from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.bounds.program import Bounds

_BITS = 512
_STEP = 2.0**-200


def is_inner(network: Network, bounds: NetworkBounds, point: Floats, level: float) -> bool | None:
    """Whether the logit is below the level; None when even 512 bits do not tell."""
    low, high = bounds.at(point)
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
    intervals, graph, weights = _intervals(), network.computation.graph_for("a proof"), network.weights
    inputs = [intervals.mpf(float(x)) + _STEP * (axis == stepped_axis) for axis, x in enumerate(point)]
    try:
        (logit,) = graph.evaluate(
            inputs, list(map(intervals.mpf, weights.tolist())), intervals.mpf, on_intervals
        )
    except (ValueError, ArithmeticError):
        # An argument has left its function's domain.
        return intervals.mpf(["-inf", "inf"])
    return logit


def on_intervals(op: str, z: Any, *others: Any) -> Any:
    if op == "select":
        return others[0] if z == 1 else others[1] if z == 0 else z * others[0] + (1 - z) * others[1]
    if op == "maximum":
        return z.ctx.mpf([max(z.a, others[0].a), max(z.b, others[0].b)])
    return raising.precise(z, *others) if op == "power" else FUNCTIONS[op].precise(z)
