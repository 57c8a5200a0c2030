"""The proved sign of the logit at one point."""

from typing import Any

from mpmath.ctx_iv import MPIntervalContext

from tunnelmap.networks.network import Floats, Network
from tunnelmap.topology.bounds import Enclosure

_BITS = 512


def is_inner(network: Network, enclosure: Enclosure, point: Floats) -> bool | None:
    """Whether the logit is negative; None when even 512 bits do not tell."""
    (low,), (high,) = enclosure.logits(point[None], 0.0)
    if low < 0 <= high:
        logit = _precise_logit(network, point)
        low, high = logit.a, logit.b
    return None if low < 0 <= high else bool(high < 0)


def _precise_logit(network: Network, point: Floats) -> Any:
    """An interval that stays a point while the arithmetic is exact, as for a logit of exactly 0."""
    intervals = MPIntervalContext()
    intervals.prec = _BITS

    def affine(weights: Floats, bias: float, h: list[Any]) -> Any:
        return sum(
            (x * float(weight) for x, weight in zip(h, weights, strict=True)), intervals.mpf(float(bias))
        )

    def tanh_of(z: Any) -> Any:
        if abs(z).b > 1e6:
            # exp would take ever longer; tanh is monotone, and beyond 1e3 it is ±1 to all these bits.
            near_one = 1 - intervals.mpf(2) ** -_BITS
            return intervals.mpf([near_one.a if z.a > 1e3 else -1, -near_one.a if z.b < -1e3 else 1])
        # mpmath truncates exp before it rounds outward, so its interval can miss by a last bit.
        widening = 1 + intervals.mpf([-1, 1]) * intervals.mpf(2) ** (12 - _BITS)
        return z if z == 0 else 1 - 2 / (intervals.exp(2 * z) * widening + 1)

    def layer(w: Floats, b: Floats, h: list[Any]) -> list[Any]:
        return [tanh_of(affine(row, bias, h)) for row, bias in zip(w, b, strict=True)]

    h = layer(network.w_in, network.b_in, [intervals.mpf(float(x)) for x in point])
    for w, b in zip(network.w, network.b, strict=True):
        h = [x * network.eps + step * network.delta for x, step in zip(h, layer(w, b, h), strict=True)]
    return affine(network.w_out, network.b_out, h)
