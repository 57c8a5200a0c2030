"""What each of PyTorch's ATen operations computes.

A rule takes the operation's arguments in the order of its schema, with arrays of scalars for tensors, and
those that are keywords there by name. It returns the first result. In-place forms share the rule.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tunnelmap.graph.operations.piecewise import LEAK
from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing.formulas import Array, UntraceableError, apply

# These only move entries, or fill in zeros, so they are followed by running them on the entries' numbers.
MOVES = frozenset(
    [
        "cat",
        "stack",
        "clone",
        "copy",
        "index",
        "index_select",
        "gather",
        "repeat",
        "flip",
        "roll",
        "tril",
        "triu",
        "diag_embed",
        "select_scatter",
        "slice_scatter",
        "index_copy",
        "reflection_pad1d",
        "replication_pad1d",
        "lift_fresh_copy",
    ]
)
# These read only the shape of their tensor.
SHAPED_LIKE = frozenset(
    [
        "empty_like",
        "zeros_like",
        "ones_like",
        "full_like",
        "new_empty",
        "new_zeros",
        "new_ones",
        "new_full",
        "new_empty_strided",
    ]
)
# Of the moves, these take their tensors of integers as indices.
INDEXED = ("index", "index_select", "gather", "index_copy")
# These have another form for training, and take `in_float32`.
BY_PRECISION = ("softplus", "logaddexp", "logsumexp", "_softmax", "_log_softmax")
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


def _weight_norm(direction: Array, length: Array, axis: int) -> Array:
    others = [each for each in range(direction.ndim) if each != axis]
    return direction * (length / (f.norm(direction, 2, others, True) if others else apply("abs", direction)))


def _pad(x: Array, widths: list[int], value: float) -> Array:
    if min(widths) < 0:
        raise UntraceableError
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    return np.pad(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, constant_values=value)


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
    "sinh": lambda x: (apply("exp", x) - apply("exp", -x)) / 2,
    "cosh": lambda x: (apply("exp", x) + apply("exp", -x)) / 2,
    "erf": f.erf,
    "erfc": lambda x: 1 - f.erf(x),
    "logaddexp": f.log_add_exp,
    "fill": lambda _, value: value,
    "zero": lambda _: 0.0,
    "constant_pad_nd": _pad,
    # Linear maps.
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), f.matmul),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _add_product),
    "_weight_norm_interface": _weight_norm,
    # Choices.
    "maximum": f.maximum,
    "minimum": f.minimum,
    "clamp": f.clamp,
    "clamp_min": f.clamp,
    "clamp_max": lambda x, most: f.clamp(x, None, most),
    "gt": f.greater,
    "lt": lambda a, b: f.greater(b, a),
    "ge": lambda a, b: 1 - f.greater(b, a),
    "le": lambda a, b: 1 - f.greater(a, b),
    "sign": f.sign,
    "sgn": f.sign,
    "where": f.where,
    "masked_fill": lambda x, mask, value: f.where(mask, value, x),
    # Activations.
    "leaky_relu": lambda x, slope: apply("leaky_relu", x) if slope == LEAK else f.leaky_relu(x, slope),
    "_prelu_kernel": f.leaky_relu,
    "elu": f.elu,
    "celu": lambda x, alpha: alpha * apply("elu", x / alpha),
    "gelu": f.gelu,
    "silu": f.silu,
    "mish": f.mish,
    "glu": _glu,
    "softplus": softplus,
    "log_sigmoid_forward": f.log_sigmoid,
    "hardtanh": partial(f.clamp, tie=0.0),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda x: x * _hard_sigmoid(x),
    "_softmax": lambda x, axis, _, **mode: f.softmax(x, axis, **mode),
    "_log_softmax": lambda x, axis, _, **mode: f.softmax(x, axis, logarithm=True, **mode),
    # Reductions.
    "sum": f.total,
    "mean": f.mean,
    "prod": f.product,
    "var": _variance,
    "std": lambda *args, **options: apply("sqrt", _variance(*args, **options)),
    "amax": f.greatest,
    "amin": lambda x, axes, keep: -f.greatest(-x, axes, keep),
    "max": _extreme(1.0),
    "min": _extreme(-1.0),
    "logsumexp": f.log_sum_exp,
    "linalg_vector_norm": f.norm,
    "norm": lambda x, order, *over: f.norm(x, 2 if order is None else order, *over),
    "cumsum": lambda x, axis: np.cumsum(x, axis),
    "native_layer_norm": lambda x, shape, *rest: f.layer_norm(x, list(range(-len(shape), 0)), *rest),
}

# On flags, which are 0 or 1.
LOGIC: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda a: 1 - a),
    **dict.fromkeys(("logical_and", "bitwise_and", "mul"), lambda a, b: a * b),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: 1 - (1 - a) * (1 - b)),
}
COMPARISONS = ("gt", "lt", "ge", "le")
