"""What each ONNX operator computes.

A rule takes the operator's inputs, as arrays of scalars or None where one is left out, and its attributes
by name. It returns the first output.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing.formulas import Array, UntraceableError, apply

# These only move the entries of their first input, or for Concat of all, so they run on the entries' numbers.
MOVES = frozenset(
    [
        "Identity",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Concat",
        "Split",
        "Slice",
        "Gather",
        "GatherND",
        "GatherElements",
        "Expand",
        "Tile",
    ]
)
# These read only the shape of their input.
SHAPES = frozenset(("Shape", "Size"))


def _numbers(x: Array) -> list[Any]:
    if any(each.op != "constant" for each in x.flat):
        raise UntraceableError
    return [each.value for each in x.flat]


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    def rule(x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
        axes = list(map(int, _numbers(axes))) if isinstance(axes, np.ndarray) else axes
        if noop_with_empty_axes and not axes:
            raise UntraceableError
        return function(x, axes=axes, keep=bool(keepdims))

    return rule


def _gemm(a: Array, b: Array, c: Array = None, alpha: float = 1.0, beta: float = 1.0, **flags: int) -> Array:
    a, b = a.T if flags.get("transA") else a, b.T if flags.get("transB") else b
    return f.matmul(a, b * alpha, 0.0 if c is None else c * beta)


def _softmax(x: Array, axis: int = -1, logarithm: bool = False) -> Array:
    # Operator sets differ on what other shapes and axes mean.
    if x.ndim != 2 or axis not in (1, -1):
        raise UntraceableError
    return f.softmax(x, axis, logarithm)


def _batch_norm(
    *inputs: Array, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0
) -> Array:
    if training_mode:
        raise UntraceableError
    return f.batch_norm(*inputs, eps=epsilon)  # type: ignore[misc]


def _layer_norm(x: Array, gain: Array, bias: Array = None, axis: int = -1, **more: Any) -> Array:
    return f.layer_norm(x, list(range(axis % x.ndim, x.ndim)), gain, bias, more.get("epsilon", 1e-5))


def _dropout(x: Array, ratio: Any = None, training: Array = None, seed: int = 0) -> Array:
    if training is not None and any(_numbers(training)):
        raise UntraceableError
    return x


def _pad(x: Array, widths: Array, value: Array = None, axes: Array = None, mode: str = "constant") -> Array:
    pairs = np.reshape(_numbers(widths), (2, -1)).T.astype(int)
    if mode != "constant" or axes is not None or (pairs < 0).any():
        raise UntraceableError
    return np.pad(x, pairs, constant_values=0.0 if value is None else _numbers(value)[0])


def _hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return f.clamp(alpha * x + beta, 0, 1)


_SAME_NAME = ("Tanh", "Sigmoid", "Relu", "Abs", "Exp", "Log", "Sin", "Cos", "Sqrt", "Reciprocal", "Softplus")

RULES: dict[str, Callable[..., Array]] = {
    **{name: partial(apply, name.lower()) for name in _SAME_NAME},
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Neg": lambda x: -x,
    "Sum": lambda *terms: reduce(np.add, terms),
    "Pow": f.power,
    "Erf": f.erf,
    "Einsum": lambda *arrays, equation: np.einsum(equation, *arrays),
    "Pad": _pad,
    "MatMul": f.matmul,
    "Gemm": _gemm,
    "Max": lambda *terms: reduce(f.maximum, terms),
    "Min": lambda *terms: reduce(f.minimum, terms),
    "Clip": lambda x, min=None, max=None: f.clamp(x, min, max),
    "Greater": f.greater,
    "Less": lambda a, b: f.greater(b, a),
    "GreaterOrEqual": lambda a, b: 1 - f.greater(b, a),
    "LessOrEqual": lambda a, b: 1 - f.greater(a, b),
    "Not": lambda a: 1 - a,
    "And": lambda a, b: a * b,
    "Sign": f.sign,
    "Where": f.where,
    "LeakyRelu": lambda x, alpha=0.01: f.leaky_relu(x, alpha),
    "PRelu": f.leaky_relu,
    "Elu": f.elu,
    "Selu": lambda x, alpha=1.6732631921768188, gamma=1.0507010221481323: f.elu(x, alpha, gamma),
    "Gelu": f.gelu,
    "Mish": f.mish,
    "Swish": lambda x, alpha=1.0: x * apply("sigmoid", alpha * x),
    "Softsign": lambda x: x / (1 + apply("abs", x)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Softmax": _softmax,
    "LogSoftmax": partial(_softmax, logarithm=True),
    "Dropout": _dropout,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "ReduceSum": _reduction(f.total),
    "ReduceMean": _reduction(f.mean),
    "ReduceProd": _reduction(f.product),
    "ReduceMax": _reduction(f.greatest),
    "ReduceMin": _reduction(lambda x, **over: -f.greatest(-x, **over)),
    "ReduceL1": _reduction(partial(f.norm, order=1)),
    "ReduceL2": _reduction(f.norm),
    "ReduceSumSquare": _reduction(lambda x, **over: f.total(x * x, **over)),
    "ReduceLogSumExp": _reduction(f.log_sum_exp),
}
