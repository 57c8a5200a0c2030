"""The forward and backward pass of each layer over one batch, for one network in each lane.

Arguments of type `Slots` have one entry a point of the batch. `upstream` holds the loss gradient
with respect to a layer's output, and is overwritten with that for its input. Where a layer takes two
passes, the first runs backward, so that each starts on what the last one left in the nearest cache.
"""

from typing import NamedTuple

from tunnelmap.graph.operations.kinds import BuiltIn
from tunnelmap.graph.operations.tanh import fast_tanh
from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, Slots, affine, at_least, column, full_like, transpose
from tunnelmap.training.codegen.blocks import Block, Pair

# From a block's input to its output is one long chain, and waiting for it would clog the processor's
# scheduler. So a forward loop finishes one point, activates the next and reads the one after that.
# What it reads beyond the batch is never used.
AHEAD = 2


class Layer(NamedTuple):
    """One block: its kind, its weights, and its stretch of the tape.

    The tape keeps what gives σ's slope in `memos`, σ itself in `values` if W̃ needs it, and with batch
    norm wh less a constant in `shifted`.
    """

    activation: BuiltIn
    block: Block
    eps: Lanes
    delta: Lanes
    w: Lanes
    tilde: Pair
    inputs: Slots
    shifted: Slots
    memos: Slots
    values: Slots
    outputs: Slots


@inline
def forward_input(
    activation: BuiltIn, w: Lanes, b: Lanes, points: Slots, memos: Slots, outputs: Slots, size: int
) -> None:
    for point in range(size):
        outputs[point], memos[point] = activation.fast(affine(w, points[point], b))


@inline
def pad_input(identity: Lanes, points: Slots, outputs: Slots, size: int) -> None:
    """Without an input layer, h is the point, followed by zeros."""
    for point in range(size):
        outputs[point] = affine(identity, points[point], -0.0)


@inline
def backward_input(
    activation: BuiltIn, w: Lanes, points: Slots, memos: Slots, upstream: Slots, size: int
) -> Pair:
    """The gradients of w and b."""
    dw, db = full_like(w, 0.0), full_like(upstream[0], 0.0)
    for point in range(size):
        dz = upstream[point] * activation.fast_slope(memos[point])
        dw += column(dz) * points[point]
        db += dz
    return dw, db


@inline
def backward_loss(
    w: Lanes, b: Lanes, inputs: Slots, targets: Slots, upstream: Slots, size: int, is_regression: bool
) -> Pair:
    """The output layer and the mean loss, whose derivative is 2 (y − target), or sigmoid(y) − target."""
    dw, db = full_like(w, 0.0), full_like(b, 0.0)
    half_w, half_b, back = w * 0.5, b * 0.5, transpose(w) / size
    for point in range(size):
        h = inputs[point]
        half = affine(half_w, h, half_b)
        if is_regression:
            error = half * 4.0 - targets[point] * 2.0
        else:
            error = fast_tanh(half) * 0.5 + (0.5 - targets[point])
        dw += column(error) * h
        db += error
        upstream[point] = affine(back, error, -0.0)
    return dw / size, db / size


@inline
def _finish(layer: Layer, point: int, activated: Pair) -> None:
    """h ← εh + δf, from σ and its memo."""
    h = layer.inputs[point]
    value, layer.memos[point] = activated
    if layer.block.has_tilde:
        layer.values[point] = value
    layer.outputs[point] = layer.eps * h + layer.delta * layer.block.residual(layer.tilde, value)


@inline
def _through_activation(layer: Layer, point: int, dh: Lanes, dtilde: Pair) -> tuple[Lanes, Pair]:
    """The gradient for the arguments of σ, without the factor δ, which is applied to the sums."""
    dvalue, dtilde = layer.block.pull_back(layer.tilde, dtilde, dh, layer.values + point)
    return dvalue * layer.activation.fast_slope(layer.memos[point]), dtilde


@inline
def _zeros_like(pair: Pair) -> Pair:
    return full_like(pair[0], 0.0), full_like(pair[1], 0.0)


@inline
def forward_block(layer: Layer, w: Lanes, b: Lanes, size: int) -> None:
    activated, z = layer.activation.fast(affine(w, layer.inputs[0], b)), affine(w, layer.inputs[1], b)
    for point in range(size):
        _finish(layer, point, activated)
        activated, z = layer.activation.fast(z), affine(w, layer.inputs[point + AHEAD], b)


@inline
def backward_block(layer: Layer, upstream: Slots, size: int) -> tuple[Lanes, Lanes, Pair]:
    """The gradients of w and b, and that of (W̃, b̃) without its factor δ."""
    dw, db, dtilde = full_like(layer.w, 0.0), full_like(layer.memos[0], 0.0), _zeros_like(layer.tilde)
    back = transpose(layer.w) * layer.delta
    for point in range(size):
        dh = upstream[point]
        dz, dtilde = _through_activation(layer, point, dh, dtilde)
        dw += column(dz) * layer.inputs[point]
        db += dz
        upstream[point] = affine(back, dz, layer.eps * dh)
    return dw * layer.delta, db * layer.delta, dtilde


@inline
def batch_statistics(layer: Layer, size: int) -> tuple[Lanes, Lanes, Lanes]:
    """Stores wh − shift for each point. Returns the shift, and the mean and variance of what it stored.

    The shift is the first point's value, which lets one pass find the variance without cancellation.
    """
    shift = affine(layer.w, layer.inputs[0], -0.0)
    total, squares = full_like(shift, 0.0), full_like(shift, 0.0)
    for point in range(size - 1, -1, -1):
        z = affine(layer.w, layer.inputs[point], -shift)
        layer.shifted[point] = z
        total += z
        squares += z * z
    mean = total / size
    return shift, mean, at_least(squares / size - mean * mean, 0.0)


@inline
def forward_normed_block(layer: Layer, scale: Lanes, offset: Lanes, size: int) -> None:
    """σ takes scale z + offset, for the z that `batch_statistics` stored."""
    activated, z = layer.activation.fast(layer.shifted[0] * scale + offset), layer.shifted[1] * scale + offset
    for point in range(size):
        _finish(layer, point, activated)
        activated, z = layer.activation.fast(z), layer.shifted[point + AHEAD] * scale + offset


@inline
def backward_normed_block(
    layer: Layer, gain: Lanes, mean: Lanes, precision: Lanes, upstream: Slots, size: int
) -> tuple[Lanes, Lanes, Lanes, Pair]:
    """As `backward_block`, with the gain's gradient third. `precision` is r = 1/√(variance + 1e-5).

    With u from `_through_activation` and ẑ = r (z − mean): dz = δ gain r (u − E[u] − ẑ E[u ẑ]).
    """
    shifted, kept, dtilde = layer.shifted, layer.memos, _zeros_like(layer.tilde)
    total, moment = full_like(gain, 0.0), full_like(gain, 0.0)
    for point in range(size - 1, -1, -1):
        u, dtilde = _through_activation(layer, point, upstream[point], dtilde)
        kept[point] = u
        total += u
        moment += u * shifted[point]
    moment = (moment - total * mean) * precision
    tilt = moment * precision / size
    level = total / size - tilt * mean
    factor = column(gain * precision * layer.delta)
    dw, back = full_like(layer.w, 0.0), transpose(factor * layer.w)
    # The dz sum to zero, so measuring h from the first point changes dw only by removing rounding noise.
    origin = layer.inputs[0]
    for point in range(size):
        dz = kept[point] - level - tilt * shifted[point]
        dw += column(dz) * (layer.inputs[point] - origin)
        upstream[point] = affine(back, dz, layer.eps * upstream[point])
    return factor * dw, total * layer.delta, moment * layer.delta, dtilde
