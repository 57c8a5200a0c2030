"""The kernel that proves, for a network of width 2, that its gradient is not zero on a box.

It follows the row vector v = w_out J_L ⋯ J_l back through the blocks, up to a positive factor. In the
plane that leaves one number to bound, so nothing is lost to the wrapping that blows intervals up: v is
a multiple of a + t a⊥, for an axis a and some t in an interval. The next row is linear in t, so its
two ends span the next cone. If all cones are narrower than a half-plane, v never vanishes.
"""

import numpy as np

from tunnelmap.graph.operations.elementary import SLACK
from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import Lanes, Slots, at_least, at_most, full_like, slots, where
from tunnelmap.models.network import Floats
from tunnelmap.proofs.bounds.affine import UNDERFLOW, Arrays

Vector = tuple[Lanes, Lanes]

# Covers the slopes' SLACK and under 512 roundings, relative to the sum of all absolute terms.
_ERROR = 4 * SLACK
_WIDEST = 1e6
_OVERFLOW = 1e150


def planar(network: Arrays) -> Arrays:
    """Width 1 gets a second unit, which nothing reads or writes."""
    if len(network.w_out) == 2:
        return network
    w_tilde = network.w_tilde if len(network.w_tilde) else np.ones((len(network.w), 1, 1))
    return network._replace(
        w=np.concatenate([network.w, np.zeros_like(network.w)], axis=2),
        w_tilde=np.concatenate([w_tilde, np.zeros_like(w_tilde)], axis=1),
        w_out=np.append(network.w_out, 0.0),
    )


@inline
def _weight(network: Arrays, block: int, unit: int, v: Vector) -> tuple[Lanes, Lanes]:
    """δ v · (column `unit` of W̃), and a bound on its terms for any v of this size."""
    first, second = (1.0, 0.0) if unit == 0 else (0.0, 1.0)
    if len(network.w_tilde):
        first, second = network.w_tilde[block, 0, unit], network.w_tilde[block, 1, unit]
    size = (abs(v[0]) + abs(v[1])) * (abs(first) + abs(second)) * abs(network.delta)
    return (v[0] * first + v[1] * second) * network.delta, size


@inline
def _image(network: Arrays, block: int, slopes: Slots, v: Vector) -> Vector:
    """v J at the middle of the slopes, scaled so that its greater entry is ±1."""
    x, y = v[0] * network.eps, v[1] * network.eps
    for unit in range(network.w.shape[1]):
        factor = _weight(network, block, unit, v)[0] * (slopes[2 * unit] + slopes[2 * unit + 1]) * 0.5
        x, y = x + factor * network.w[block, unit, 0], y + factor * network.w[block, unit, 1]
    size = at_least(at_least(abs(x), abs(y)), UNDERFLOW)
    return x / size, y / size


@inline
def _tilts(network: Arrays, block: int, slopes: Slots, v: Vector, axis: Vector) -> tuple[Lanes, Lanes, Lanes]:
    """Bounds on the t of v J about the axis, and whether they hold."""
    along = (v[0] * axis[0] + v[1] * axis[1]) * network.eps
    across = (v[1] * axis[0] - v[0] * axis[1]) * network.eps
    magnitude = (abs(v[0]) + abs(v[1])) * abs(network.eps)
    along_radius = across_radius = full_like(along, 0.0)
    for unit in range(network.w.shape[1]):
        w = network.w[block, unit, 0], network.w[block, unit, 1]
        weight, size = _weight(network, block, unit, v)
        p, q = weight * (axis[0] * w[0] + axis[1] * w[1]), weight * (axis[0] * w[1] - axis[1] * w[0])
        least, greatest = slopes[2 * unit], slopes[2 * unit + 1]
        middle, radius = (greatest + least) * 0.5, abs(greatest - least) * 0.5
        along, along_radius = along + p * middle, along_radius + abs(p) * radius
        across, across_radius = across + q * middle, across_radius + abs(q) * radius
        magnitude += (size + UNDERFLOW) * (abs(w[0]) + abs(w[1]))
    error = magnitude * _ERROR + UNDERFLOW
    near, far = along - along_radius - error, along + along_radius + error
    low, high = across - across_radius - error, across + across_radius + error
    holds = (near * _WIDEST > at_least(-low, high)) & (magnitude < _OVERFLOW)
    return low / where(low < 0.0, near, far), high / where(high > 0.0, near, far), holds


@kernel()
def never_vanishes(network: Arrays, slopes: Floats, proved: Floats) -> None:
    """Sets `proved` to 1 or 0 for each box, given slopes (rows, layers, units, 2, ROW) of at most 1."""
    for row in range(len(slopes)):
        low = high = full_like(slots(proved)[row], 0.0)
        axis, result = (low + network.w_out[0], low + network.w_out[1]), low + 1.0
        for block in range(len(network.w) - 1, -1, -1):
            bounds = slots(slopes[row, block + 1])
            first = axis[0] - low * axis[1], axis[1] + low * axis[0]
            second = axis[0] - high * axis[1], axis[1] + high * axis[0]
            one, other = _image(network, block, bounds, first), _image(network, block, bounds, second)
            axis = (one[0] + other[0]) * 0.5, (one[1] + other[1]) * 0.5
            low, high, holds = _tilts(network, block, bounds, first, axis)
            other_low, other_high, other_holds = _tilts(network, block, bounds, second, axis)
            low, high = at_most(low, other_low), at_least(high, other_high)
            result = where(holds & other_holds, result, 0.0)
        slots(proved)[row] = result
