"""What each of PyTorch's ATen operations computes.

A rule takes the operation's arguments in the order of its schema, with arrays of scalars for tensors, and
those that are keywords there by name. It returns the first result, or a tuple of results.
In-place forms share the rule.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tunnelmap.graph.operations.piecewise import LEAK
from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing.formulas import Array, UntraceableError, apply

# These only move entries, or fill in a number, so they are followed by running them on the entries' numbers.
MOVES = frozenset(
    [
        *("cat", "stack", "clone", "lift_fresh_copy", "repeat", "flip", "roll", "tril", "triu"),
        *("diag_embed", "diagonal_copy", "block_diag", "select_scatter", "slice_scatter"),
        *("index", "index_select", "gather", "take", "index_copy", "index_put", "index_fill", "scatter"),
        *("constant_pad_nd", "reflection_pad1d", "reflection_pad2d", "reflection_pad3d"),
        *("replication_pad1d", "replication_pad2d", "replication_pad3d"),
    ]
)
COPIES: dict[str, Callable[..., Array]] = {"_to_copy": lambda x: x, "copy": lambda _, source, __: source}
# These read only the shape or the type of their tensor. A `detach` shows in how its result is used.
IGNORED = frozenset(
    [
        *("empty_like", "zeros_like", "ones_like", "full_like", "detach", "_assert_tensor_metadata"),
        *("new_empty", "new_zeros", "new_ones", "new_full", "new_empty_strided"),
    ]
)
UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm", "_native_batch_norm_legit")
# These keep whole numbers whole, as in 2 * (x > 0).
ON_WHOLE_NUMBERS = ("add", "sub", "rsub", "mul", "neg", "abs", "sum", "cumsum", "where", "masked_fill")
# These have another form for training, and take `in_float32`.
BY_PRECISION = ("softplus", "logaddexp", "logsumexp", "_softmax", "_log_softmax", "std", "std_mean")
# Past this threshold, softplus differs from z by less than float32 resolves.
_UNSEEN_THRESHOLD = 17


def _divide(a: Array, b: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode:
        raise UntraceableError
    return a / b


def softplus(x: Array, beta: float, threshold: float, in_float32: bool = False) -> Array:
    """PyTorch's is z itself past the threshold, and so has a small jump there."""
    z = x * beta
    value = apply("softplus", z)
    if threshold < math.inf and not (in_float32 and threshold >= _UNSEEN_THRESHOLD):
        value = value - f.greater(z, threshold) * apply("softplus", -f.maximum(z, threshold))
    return value / beta


def _extreme(sign: float) -> Callable[..., Array]:
    def rule(x: Array, other: Any = None, keep: bool = False) -> Array:
        if isinstance(other, np.ndarray):
            return sign * f.maximum(sign * x, sign * other)
        return sign * f.greatest(sign * x, other, keep, 0.5 if other is None else 1.0)

    return rule


def _variance(x: Array, axes: f.Axes = None, correction: float | None = None, keepdim: bool = False) -> Array:
    return f.variance(x, axes, keepdim, 1 if correction is None else correction)


def _deviation(x: Array, axes: f.Axes = None, in_float32: bool = False, **options: Any) -> Array:
    variance = _variance(x, axes, **options)
    return f.root(variance) if in_float32 else apply("sqrt", variance)


def _with_mean(spread: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    return lambda x, axes, **options: (spread(x, axes, **options), f.mean(x, axes, options["keepdim"]))


def _weight_norm(direction: Array, length: Array, axis: int) -> Array:
    others = [each for each in range(direction.ndim) if each != axis]
    return direction * (length / (f.norm(direction, 2, others, True) if others else apply("abs", direction)))


def _trilinear(a: Array, b: Array, c: Array, *axes: Any) -> Array:
    """The product of three arrays, each with its list of new axes, summed over the fourth list."""
    first, second, third = (np.expand_dims(x, tuple(new)) for x, new in zip((a, b, c), axes, strict=False))
    return f.total(first * third * second, axes[3])


def _distances(a: Array, b: Array, order: float = 2, _: object = None) -> Array:
    return f.norm(a[..., :, None, :] - b[..., None, :, :], order, -1)


def _convolution(x: Array, kernels: Array, bias: Array, *options: Any) -> Array:
    *by_axis, is_transposed, _, groups = options
    if is_transposed:
        raise UntraceableError
    strides, pads, dilations = (np.broadcast_to(each, x.ndim - 2).tolist() for each in by_axis)
    return f.convolved(x, kernels, bias, strides, [(each, each) for each in pads], dilations, groups)


def _group_norm(x: Array, gain: Array, bias: Array, *options: Any) -> Array:
    *_, groups, eps = options
    return f.group_norm(x, groups, gain, bias, eps)


def _log_odds(x: Array) -> Array:
    return f.log(x) - f.log(1 - x)


def _glu(x: Array, axis: int) -> Array:
    value, gate = np.split(x, 2, axis)
    return value * apply("sigmoid", gate)


def _hard_sigmoid(x: Array) -> Array:
    return f.clamp(x + 3, 0, 6, tie=0.0) / 6


def _add_product(offset: Array, a: Array, b: Array, beta: float, alpha: float) -> Array:
    return f.matmul(a, b * alpha, offset * beta)


_SAME_NAME = ("tanh", "sigmoid", "relu", "abs", "exp", "sin", "cos", "sqrt", "reciprocal")

RULES: dict[str, Callable[..., Array]] = {
    **{name: partial(apply, name) for name in _SAME_NAME},
    # Arithmetic.
    "add": lambda a, b, alpha: a + alpha * b,
    "sub": lambda a, b, alpha: a - alpha * b,
    "rsub": lambda a, b, alpha: b - alpha * a,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "neg": lambda x: -x,
    "addcmul": lambda x, a, b, value: x + value * (a * b),
    "addcdiv": lambda x, a, b, value: x + value * (a / b),
    "lerp": lambda a, b, share: a + share * (b - a),
    "pow": f.power,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    "expm1": lambda x: apply("exp", x) - 1,
    "log": f.log,
    "log1p": lambda x: apply("log", x + 1),
    "log2": lambda x: apply("log", x) / apply("log", 2.0),
    "log10": lambda x: apply("log", x) / apply("log", 10.0),
    "exp2": lambda x: f.power(2.0, x),
    "sinh": f.sinh,
    "cosh": f.cosh,
    "erf": f.erf,
    "erfc": lambda x: 1 - f.erf(x),
    "logit": lambda x, eps: _log_odds(x if eps is None else f.clamp(x, eps, 1 - eps)),
    "logaddexp": f.log_add_exp,
    "fill": lambda _, value: value,
    "zero": lambda _: 0.0,
    # Linear maps.
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot"), f.matmul),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _add_product),
    "_weight_norm_interface": _weight_norm,
    "addr": lambda x, a, b, **factors: _add_product(x, a[:, None], b[None], **factors),
    "addbmm": lambda x, a, b, **factors: _add_product(x, np.hstack(a), np.vstack(b), **factors),
    "_trilinear": _trilinear,
    "convolution": _convolution,
    # Choices.
    "maximum": f.maximum,
    "minimum": f.minimum,
    "clamp": f.clamp,
    "clamp_min": f.clamp,
    "clamp_max": lambda x, most: f.clamp(x, None, most),
    "sign": f.sign,
    "sgn": f.sign,
    "where": f.where,
    "masked_fill": lambda x, mask, value: f.where(mask, value, x),
    # Activations.
    "leaky_relu": lambda x, slope: apply("leaky_relu", x) if slope == LEAK else f.leaky_relu(x, slope),
    "_prelu_kernel": f.leaky_relu,
    "elu": f.elu,
    "celu": f.celu,
    "gelu": f.gelu,
    "silu": f.silu,
    "mish": f.mish,
    "glu": _glu,
    "softplus": softplus,
    "log_sigmoid_forward": f.log_sigmoid,
    "hardtanh": partial(f.clamp, tie=0.0),
    "hardshrink": f.shrink,
    "softshrink": lambda x, width: f.shrink(x, width, width),
    "threshold": lambda x, least, value: f.where(f.greater(x, least), x, value),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda x: x * _hard_sigmoid(x),
    "_softmax": lambda x, axis, _, **mode: f.softmax(x, axis, **mode),
    "_log_softmax": lambda x, axis, _, **mode: f.softmax(x, axis, logarithm=True, **mode),
    # Reductions.
    "sum": f.total,
    "mean": f.mean,
    "prod": f.product,
    "var": _variance,
    "std": _deviation,
    "var_mean": _with_mean(_variance),
    "std_mean": _with_mean(_deviation),
    "amax": f.greatest,
    "amin": f.least,
    "max": _extreme(1.0),
    "min": _extreme(-1.0),
    "logsumexp": f.log_sum_exp,
    "linalg_vector_norm": f.norm,
    "norm": lambda x, order, *over: f.norm(x, 2 if order is None else order, *over),
    **dict.fromkeys(("_cdist_forward", "_euclidean_dist"), _distances),
    "dist": lambda a, b, order: f.norm(a - b, order),
    "cumsum": lambda x, axis: np.cumsum(x, axis) if x.ndim else x,
    # Layers. A batch norm that takes the batch's statistics is the recorder's.
    "native_layer_norm": lambda x, shape, *rest: f.layer_norm(x, list(range(-len(shape), 0)), *rest),
    "native_group_norm": _group_norm,
    **dict.fromkeys(
        (*BATCH_NORMS, "_native_batch_norm_legit_no_training"),
        lambda *args: f.batch_norm(*args[:5], args[-1]),  # type: ignore[call-arg]
    ),
}

COMPARISONS: dict[str, Callable[..., Array]] = {
    "gt": f.greater,
    "lt": lambda a, b: f.greater(b, a),
    "ge": lambda a, b: 1 - f.greater(b, a),
    "le": lambda a, b: 1 - f.greater(a, b),
}

# On flags, which are 0 or 1.
LOGIC: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda a: 1 - a),
    **dict.fromkeys(("logical_and", "bitwise_and", "mul"), lambda a, b: a * b),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: 1 - (1 - a) * (1 - b)),
}
