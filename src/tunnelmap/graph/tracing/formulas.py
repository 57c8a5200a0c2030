"""The operations of tensor libraries in terms of a graph's own, on NumPy arrays of scalars.

Each is the same function of real numbers as the library's, and not an approximation of it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tunnelmap.graph import scalar
from tunnelmap.graph.scalar import OTHER_POINT, PARTIAL, VARIES, Scalar, added, dot, is_positive, lifted

# An array of scalars. Where one has no axes, NumPy hands back the scalar itself.
Array = Any
Axes = int | Sequence[int] | None


class UntraceableError(Exception):
    """An operation cannot be followed with the arguments that it was given."""


def each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def constants(values: Any) -> Array:
    return np.asarray(each(lifted, values), object)


def weights(numbers: Any, traits: int = 0) -> Array:
    return each(lambda number: Scalar("weight", (), number, traits), numbers)


def has_trait(trait: int, arrays: Iterable[Array]) -> bool:
    return any(x.traits & trait for array in arrays for x in array.flat)


def opaque(operands: Iterable[Array], reason: str, traits: int = VARIES | PARTIAL) -> Scalar:
    """The result of an operation on these arrays that cannot be followed."""
    sources = {x for array in operands for x in array.flat} - {OTHER_POINT}
    return Scalar("opaque", tuple(sorted(sources, key=lambda x: x.serial)), reason, traits)


def apply(function: str, x: Array) -> Array:
    return each(lambda z: lifted(z).apply(function), x)


def maximum(a: Array, b: Array, tie: float = 0.5) -> Array:
    return each(lambda x, y: scalar.maximum(x, y, tie), a, b)


def minimum(a: Array, b: Array, tie: float = 0.5) -> Array:
    return -maximum(-a, -b, tie)


def clamp(x: Array, least: Array = None, most: Array = None, tie: float = 1.0) -> Array:
    x = x if least is None else maximum(x, least, tie)
    return x if most is None else minimum(x, most, tie)


def greater(a: Array, b: Array) -> Array:
    return apply("step", a - b)


def sign(x: Array) -> Array:
    return apply("step", x) - apply("step", -x)


def where(condition: Array, a: Array, b: Array) -> Array:
    return each(scalar.select, condition, a, b)


def power(x: Array, exponent: Array) -> Array:
    return each(_raised, constants(x), constants(exponent))


def _raised(base: Scalar, by: Scalar) -> Scalar:
    if OTHER_POINT in (base, by):
        return OTHER_POINT
    is_fixed = by.op == "constant"
    if is_fixed and by.value < 0 and (2 * by.value).is_integer():
        return 1 / _raised(base, -by)
    if is_fixed and by.value.is_integer():
        return _times_power(scalar.ONE, base, int(by.value))
    # A root's slope is infinite at 0. ReLU and abs pass no gradient there, so it does no harm after them.
    has_a_root = is_fixed and (2 * by.value).is_integer()
    if has_a_root and (by.value < 1 or base.op in ("relu", "abs") or is_positive(base)):
        return _times_power(base.apply("sqrt"), base, int(by.value))
    if is_positive(base) or (is_fixed and by.value < 0):
        return (by * base.apply("log")).apply("exp")
    return Scalar("power", (base, by))


def _times_power(factor: Scalar, base: Scalar, exponent: int) -> Scalar:
    """By repeated squaring."""
    for bit in reversed(f"{exponent:b}"):
        factor, base = factor * base if bit == "1" else factor, base.apply("square")
    return factor


def leaky_relu(x: Array, slope: Array) -> Array:
    return each(
        lambda z, left, right: dot([(left, z), (1, right), (-left, right)]), x, slope, apply("relu", x)
    )


def elu(x: Array, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Array:
    if alpha == input_scale == 1:
        return scale * apply("elu", x)
    rise, fall = apply("relu", x), input_scale * minimum(x, 0.0, 1.0)
    return scale * (rise + alpha * (apply("elu", fall) if input_scale > 0 else apply("exp", fall) - 1))


def celu(x: Array, alpha: float = 1.0) -> Array:
    return alpha * apply("elu", x / alpha) if alpha > 0 else elu(x, alpha, 1.0, 1 / alpha)


def shrink(x: Array, width: float, bias: float = 0.0) -> Array:
    """0 within ±width, and beyond that x moved toward 0 by the bias."""
    if bias == width:
        return apply("relu", x - width) - apply("relu", -width - x)
    return where(greater(-width, x), x + bias, where(greater(x, width), x - bias, 0.0))


def sinh(x: Array) -> Array:
    return (apply("exp", x) - apply("exp", -x)) / 2


def cosh(x: Array) -> Array:
    return (apply("exp", x) + apply("exp", -x)) / 2


def silu(x: Array) -> Array:
    return x * apply("sigmoid", x)


def gelu(x: Array, approximate: str = "none") -> Array:
    if approximate == "none":
        return x * apply("normal_cdf", x)
    return x * apply("sigmoid", math.sqrt(8 / math.pi) * (x + 0.044715 * power(x, 3)))


def erf(x: Array) -> Array:
    return 2 * apply("normal_cdf", x * apply("sqrt", 2.0)) - 1


def mish(x: Array) -> Array:
    return x * apply("tanh", apply("softplus", x))


def log_sigmoid(x: Array) -> Array:
    return -apply("softplus", -x)


def log(x: Array) -> Array:
    """Of a sigmoid it stays finite where the sigmoid itself rounds to 0."""
    return each(lambda z: log_sigmoid(z.args[0]) if z.op == "sigmoid" else z.apply("log"), constants(x))


def log_add_exp(a: Array, b: Array, in_float32: bool = False) -> Array:
    """The form without kinks has better bounds, but in float32 it cancels where a is far below b."""
    if in_float32:
        return maximum(a, b) + apply("softplus", -apply("abs", a - b))
    return a + apply("softplus", b - a)


def matmul(a: Array, b: Array, offset: Array = 0.0) -> Array:
    """As NumPy's, plus an offset, with each entry as one operation."""
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    rows, columns = np.broadcast_arrays(left[..., :, None, :], np.swapaxes(right, -1, -2)[..., None, :, :])
    shape = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape
    offsets: Array = np.broadcast_to(np.asarray(offset, object), shape).reshape(rows.shape[:-1])
    found = np.empty(rows.shape[:-1], object)
    for index in np.ndindex(found.shape):
        found[index] = dot([(1.0, offsets[index]), *zip(columns[index], rows[index], strict=True)])
    return found.reshape(shape)


def convolved(
    x: Array, kernels: Array, bias: Array, strides: Any, pads: Any, dilations: Any, groups: int
) -> Array:
    """x is (points, channels, *space). `pads` has the zeros before and after each axis of the space."""
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=0.0)
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernels.shape[2:], dilations, strict=True)]
    windows: Array = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    steps = [slice(None, None, each) for each in (*strides, *dilations)]
    # Each row has the channels and the window of one point at one place.
    rows = np.moveaxis(windows[(..., *steps)], 1, x.ndim - 1)
    places = rows.shape[: x.ndim - 1]
    columns = kernels.reshape(groups, len(kernels) // groups, -1).swapaxes(1, 2)
    offsets = 0.0 if bias is None else bias.reshape(groups, 1, -1)
    sums = matmul(rows.reshape(*places, groups, 1, -1), columns, offsets)
    return np.moveaxis(sums.reshape(*places, -1), -1, 1)


def reduced(combine: Callable[[Array], Scalar], x: Array, axes: Axes = None, keep: bool = False) -> Array:
    """No axes stand for all of them."""
    x = np.asarray(x, object)
    chosen = (
        sorted(axis % max(1, x.ndim) for axis in np.ravel(axes).tolist())
        if axes not in (None, [], ())
        else None
    )
    chosen = list(range(x.ndim)) if chosen is None else chosen[: x.ndim]
    moved = np.moveaxis(x, chosen, range(x.ndim - len(chosen), x.ndim))
    found = np.empty(moved.shape[: x.ndim - len(chosen)], object)
    for index in np.ndindex(found.shape):
        found[index] = combine(moved[(*index, ...)].ravel())
    return np.expand_dims(found, chosen) if keep else found


def total(x: Array, axes: Axes = None, keep: bool = False) -> Array:
    return reduced(added, x, axes, keep)


def mean(x: Array, axes: Axes = None, keep: bool = False, fewer: float = 0) -> Array:
    return reduced(lambda values: added(values) / (len(values) - fewer), x, axes, keep)


def variance(x: Array, axes: Axes = None, keep: bool = False, fewer: float = 0) -> Array:
    return mean(apply("square", x - mean(x, axes, True)), axes, keep, fewer)


def product(x: Array, axes: Axes = None, keep: bool = False) -> Array:
    return reduced(lambda values: reduce(Scalar.__mul__, values, scalar.ONE), x, axes, keep)


def greatest(x: Array, axes: Axes = None, keep: bool = False, tie: float = 0.5) -> Array:
    return reduced(lambda values: reduce(lambda a, b: scalar.maximum(a, b, tie), values), x, axes, keep)


def least(x: Array, axes: Axes = None, keep: bool = False) -> Array:
    return -greatest(-x, axes, keep)


def log_sum_exp(x: Array, axes: Axes = None, keep: bool = False, in_float32: bool = False) -> Array:
    def combined(values: Array) -> Array:
        terms = [z for z in values if not _is_masked(z)] or values
        return reduce(partial(log_add_exp, in_float32=in_float32), terms)

    return reduced(combined, x, axes, keep)


def _is_masked(z: Scalar) -> bool:
    return z.is_constant(-math.inf)


def norm(x: Array, order: float = 2, axes: Axes = None, keep: bool = False) -> Array:
    if math.isinf(order):
        return (greatest if order > 0 else least)(apply("abs", x), axes, keep)
    if order == 0:
        return total(apply("step", apply("abs", x)), axes, keep)
    powers = total(power(x if order == 2 else apply("abs", x), order), axes, keep)
    return root(powers, order)


def root(x: Array, order: float = 2) -> Array:
    """The maximum changes no value. It gives the slope of 0 at 0 that PyTorch's norms and deviations have."""
    return power(maximum(x, 0.0, tie=0.0), 1 / order)


def softmax(x: Array, axis: int, logarithm: bool = False, in_float32: bool = False) -> Array:
    """Of two scores it is a sigmoid, in which form it is known as a model's head."""
    is_masked = np.asarray(each(_is_masked, x), bool)
    if x.ndim and x.shape[axis] == 2 and not is_masked.any():
        lead = np.take(x, [1], axis) - np.take(x, [0], axis)
        leads = np.concatenate([-lead, lead], axis)
        return log_sigmoid(leads) if logarithm else apply("sigmoid", leads)
    logs = x - log_sum_exp(x, axis, True, in_float32)
    if logarithm:
        return logs
    return np.where(is_masked & ~is_masked.all(axis, keepdims=True), constants(0.0), apply("exp", logs))


def _or(value: Array, default: float) -> Array:
    return default if value is None else value


def layer_norm(x: Array, axes: Axes, gain: Array, bias: Array, eps: float) -> Array:
    centred = x - mean(x, axes, True)
    spread = apply("sqrt", mean(apply("square", centred), axes, True) + eps)
    return centred / spread * _or(gain, 1.0) + _or(bias, 0.0)


def group_norm(x: Array, groups: int, gain: Array, bias: Array, eps: float) -> Array:
    """x is (points, channels, ...), and the gain and the bias have a number for each channel."""
    standard = layer_norm(x.reshape(len(x), groups, -1), 2, None, None, eps).reshape(x.shape)
    return np.moveaxis(np.moveaxis(standard, 1, -1) * _or(gain, 1.0) + _or(bias, 0.0), -1, 1)


def batch_norm(x: Array, gain: Array, bias: Array, centre: Array, spread: Array, eps: float) -> Array:
    """With the given mean and variance of each channel, which is axis 1."""
    scale = _or(gain, 1.0) / apply("sqrt", spread + eps)
    offset = _or(bias, 0.0) - centre * scale
    return np.moveaxis(np.moveaxis(x, 1, -1) * scale + offset, -1, 1)


def batch_statistics(x: Array) -> tuple[Array, Array, Array, Array]:
    """For x of shape (points, channels): x less a shift, the shift, and the mean and variance of the former.

    The shift is the first point's value, which lets one pass find the variance without cancellation.
    """
    followed = [row for row in x if OTHER_POINT not in list(row)] if x.ndim == 2 else []
    if len(followed) != 1:
        raise UntraceableError
    # A channel that is the same for all points, as a padded one is, has nothing left after the shift.
    varies = np.array([OTHER_POINT in list(channel) for channel in x.T])
    zero: Any = constants(0.0)
    shifted, share = np.where(varies, apply("shifted", x), zero), 1 / Scalar("count")
    own = next(row for row in shifted if OTHER_POINT not in list(row))
    sums: Array = np.where(varies, apply("total", np.array([own, own * own])), zero)
    centre, squares = sums * share
    shift = np.where(varies, apply("first", followed[0]), followed[0])
    return shifted, shift, centre, maximum(squares - centre * centre, 0.0, 1.0)
