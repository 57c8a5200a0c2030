"""The forward and backward pass of each layer over one batch, for one network in each lane.

Arguments of type `Slots` have one entry a point of the batch. `upstream` holds the loss gradient
with respect to a layer's output, and is overwritten with that for its input.
"""

from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, Slots, affine, at_least, at_most, column, full_like, transpose

# The fit below is exactly 1 here, with and without fused multiply-adds, so saturated units have slope 0.
_SATURATION = 8.077412


@inline
def tanh(x: Lanes) -> Lanes:
    """A degree 9/8 rational minimax fit; within 4e-7 in float32."""
    x = at_least(at_most(x, _SATURATION), -_SATURATION)
    s = x * x
    p = (((s * 1.5096996e-08 + 2.181121e-05) * s + 0.0035669417) * s + 0.1344069) * s + 1.0
    q = (((s * 8.471928e-07 + 0.00034034072) * s + 0.026147084) * s + 0.46774018) * s + 1.0
    return x * p / q


@inline
def tanh_slope(value: Lanes) -> Lanes:
    return 1.0 - value * value


@inline
def forward_input(w: Lanes, b: Lanes, points: Slots, outputs: Slots, size: int) -> None:
    for point in range(size):
        outputs[point] = tanh(affine(w, points[point], b))


@inline
def backward_input(
    w: Lanes, points: Slots, outputs: Slots, upstream: Slots, size: int
) -> tuple[Lanes, Lanes]:
    """The gradients of w and b."""
    dw, db = full_like(w, 0.0), full_like(upstream[0], 0.0)
    for point in range(size):
        dz = upstream[point] * tanh_slope(outputs[point])
        dw += column(dz) * points[point]
        db += dz
    return dw, db


@inline
def backward_loss(
    w: Lanes, b: Lanes, inputs: Slots, labels: Slots, upstream: Slots, size: int
) -> tuple[Lanes, Lanes]:
    """The output layer with mean binary cross-entropy, whose derivative is sigmoid(logit) − label."""
    dw, db = full_like(w, 0.0), full_like(b, 0.0)
    half_w, half_b, back = w * 0.5, b * 0.5, transpose(w) / size
    for point in range(size):
        h = inputs[point]
        error = tanh(affine(half_w, h, half_b)) * 0.5 + (0.5 - labels[point])
        dw += column(error) * h
        db += error
        upstream[point] = affine(back, error, -0.0)
    return dw / size, db / size


@inline
def forward_block(
    w: Lanes, b: Lanes, eps: Lanes, delta: Lanes, inputs: Slots, tanhs: Slots, outputs: Slots, size: int
) -> None:
    """h ← εh + δ tanh(wh + b)."""
    for point in range(size):
        h = inputs[point]
        t = tanh(affine(w, h, b))
        tanhs[point], outputs[point] = t, eps * h + delta * t


@inline
def backward_block(
    w: Lanes, eps: Lanes, delta: Lanes, inputs: Slots, tanhs: Slots, upstream: Slots, size: int
) -> tuple[Lanes, Lanes]:
    """The gradients of w and b. The factor δ is applied to the sums, outside the loop."""
    dw, db = full_like(w, 0.0), full_like(upstream[0], 0.0)
    back = transpose(w) * delta
    for point in range(size):
        dh = upstream[point]
        dz = dh * tanh_slope(tanhs[point])
        dw += column(dz) * inputs[point]
        db += dz
        upstream[point] = affine(back, dz, eps * dh)
    return dw * delta, db * delta


@inline
def batch_statistics(w: Lanes, inputs: Slots, shifted: Slots, size: int) -> tuple[Lanes, Lanes, Lanes]:
    """Stores wh − shift for each point. Returns the shift, and the mean and variance of what it stored.

    The shift is the first point's value, which lets one pass find the variance without cancellation.
    """
    shift = affine(w, inputs[0], -0.0)
    total = squares = full_like(shift, 0.0)
    for point in range(size):
        z = affine(w, inputs[point], -shift)
        shifted[point] = z
        total += z
        squares += z * z
    mean = total / size
    return shift, mean, at_least(squares / size - mean * mean, 0.0)


@inline
def forward_normed_block(
    scale: Lanes,
    offset: Lanes,
    eps: Lanes,
    delta: Lanes,
    inputs: Slots,
    shifted: Slots,
    tanhs: Slots,
    outputs: Slots,
    size: int,
) -> None:
    """h ← εh + δ tanh(scale z + offset), for the z that `batch_statistics` stored."""
    for point in range(size):
        t = tanh(shifted[point] * scale + offset)
        tanhs[point], outputs[point] = t, eps * inputs[point] + delta * t


@inline
def backward_normed_block(
    w: Lanes,
    gain: Lanes,
    mean: Lanes,
    precision: Lanes,
    eps: Lanes,
    delta: Lanes,
    inputs: Slots,
    shifted: Slots,
    tanhs: Slots,
    upstream: Slots,
    size: int,
) -> tuple[Lanes, Lanes, Lanes]:
    """The gradients of w, b and the gain. `precision` is r = 1/√(variance + 1e-5); `tanhs` is spoilt.

    With u = dh (1 − t²) and ẑ = r (z − mean): dz = δ gain r (u − E[u] − ẑ E[u ẑ]).
    """
    total = moment = full_like(gain, 0.0)
    for point in range(size):
        u = upstream[point] * tanh_slope(tanhs[point])
        tanhs[point] = u
        total += u
        moment += u * shifted[point]
    moment = (moment - total * mean) * precision
    tilt = moment * precision / size
    level = total / size - tilt * mean
    factor = column(gain * precision * delta)
    dw, back = full_like(w, 0.0), transpose(factor * w)
    # The dz sum to zero, so measuring h from the first point changes dw only by removing rounding noise.
    origin = inputs[0]
    for point in range(size):
        dz = tanhs[point] - level - tilt * shifted[point]
        dw += column(dz) * (inputs[point] - origin)
        upstream[point] = affine(back, dz, eps * upstream[point])
    return factor * dw, total * delta, moment * delta
