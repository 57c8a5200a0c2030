"""What each ONNX operator computes.

A rule takes the operator's inputs, as arrays of scalars or None where one is left out, and its attributes
by name. It returns the first output, or a tuple of outputs.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing import onnx_ml_rules
from tunnelmap.graph.tracing.formulas import Array, UntraceableError, apply

# These only move the entries of the inputs at these places, so they run on the entries' numbers.
MOVES = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Trilu"), (0,)),
    **dict.fromkeys(("Split", "Slice", "Gather", "GatherND", "GatherElements", "Expand", "Tile"), (0,)),
    **dict.fromkeys(("SplitToSequence", "SequenceAt", "ConcatFromSequence"), (0,)),
    **dict.fromkeys(("ArrayFeatureExtractor", "ZipMap"), (0,)),
    **dict.fromkeys(("Pad", "ScatterND", "ScatterElements"), (0, 2)),
    **dict.fromkeys(("Concat", "SequenceConstruct"), range(2**31)),
    "SequenceInsert": (0, 1),
}
# These read only the shape of their input.
SHAPES = ("Shape", "Size", "SequenceLength")
# These keep whole numbers whole, as in 2 * (x > 0).
ON_WHOLE_NUMBERS = ("Add", "Sub", "Mul", "Neg", "Abs", "Where", "ReduceSum")


def rule_for(operator: str, version: int) -> Callable[..., Array]:
    """Before operator set 13, a softmax is over all the axes from its own on."""
    if operator.endswith("Softmax") and version < 13:
        return partial(_softmax_of_rows, logarithm=operator == "LogSoftmax")
    return RULES[operator]


def _numbers(x: Array) -> list[Any]:
    if any(each.op != "constant" for each in x.flat):
        raise UntraceableError
    return [each.value for each in x.flat]


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    def rule(x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
        axes = list(map(int, _numbers(axes))) if isinstance(axes, np.ndarray) else axes
        if noop_with_empty_axes and not axes:
            return function(x[..., None], axes=-1)
        return function(x, axes=axes, keep=bool(keepdims))

    return rule


def _gemm(a: Array, b: Array, c: Array = None, alpha: float = 1.0, beta: float = 1.0, **flags: int) -> Array:
    a, b = a.swapaxes(-1, -2) if flags.get("transA") and a.ndim > 1 else a, b.T if flags.get("transB") else b
    return f.matmul(a, b * alpha, 0.0 if c is None else c * beta)


def _softmax_of_rows(x: Array, axis: int = 1, logarithm: bool = False) -> Array:
    return f.softmax(x.reshape(*x.shape[:axis], -1), -1, logarithm).reshape(x.shape)


def _cumulative_sum(x: Array, axis: Array, exclusive: int = 0, reverse: int = 0) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    along = int(_numbers(axis)[0])
    terms = np.moveaxis(x, along, 0)[order]
    terms = np.concatenate([f.constants(np.zeros(terms[:1].shape)), terms[:-1]]) if exclusive else terms
    return np.moveaxis(np.cumsum(terms, 0)[order], 0, along)


def _convolution(x: Array, kernels: Array, bias: Array = None, **options: Any) -> Array:
    ones = [1] * (x.ndim - 2)
    strides, dilations = options.get("strides", ones), options.get("dilations", ones)
    pads, rule = np.reshape(options.get("pads", [0, 0] * len(ones)), (2, -1)).T, options.get("auto_pad", "")
    if rule.startswith("SAME"):
        sizes, spans = np.array(x.shape[2:]), (np.array(kernels.shape[2:]) - 1) * dilations + 1
        missing = ((-(-sizes // strides) - 1) * strides + spans - sizes).clip(min=0)
        pads = np.column_stack([missing // 2, missing - missing // 2])[
            :, :: 1 if rule == "SAME_UPPER" else -1
        ]
    return f.convolved(x, kernels, bias, strides, pads.tolist(), dilations, options.get("group", 1))


def _batch_norm(
    *inputs: Array, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0
) -> Array:
    if training_mode:
        raise UntraceableError
    return f.batch_norm(*inputs, eps=epsilon)  # type: ignore[misc]


def _layer_norm(x: Array, gain: Array, bias: Array = None, axis: int = -1, **more: Any) -> Array:
    return f.layer_norm(x, list(range(axis % x.ndim, x.ndim)), gain, bias, more.get("epsilon", 1e-5))


def _rms_norm(x: Array, gain: Array, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    return x / apply("sqrt", f.mean(x * x, list(range(axis % x.ndim, x.ndim)), True) + epsilon) * gain


def _group_norm(
    x: Array, gain: Array, bias: Array, num_groups: int = 0, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    """Without a number of groups it is instance norm. In operator set 18, a group has one gain."""
    gain, bias = (each.repeat(x.shape[1] // len(each)) for each in (gain, bias))
    return f.group_norm(x, num_groups or x.shape[1], gain, bias, epsilon)


def _hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return f.clamp(alpha * x + beta, 0, 1)


_SAME_NAME = ("Tanh", "Sigmoid", "Relu", "Abs", "Exp", "Log", "Sin", "Cos", "Sqrt", "Reciprocal", "Softplus")

_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: partial(apply, name.lower()) for name in _SAME_NAME},
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Neg": lambda x: -x,
    "Sum": lambda *terms: reduce(np.add, terms),
    "Pow": f.power,
    "Erf": f.erf,
    "Expm1": lambda x: apply("exp", x) - 1,
    "Log1p": lambda x: apply("log", x + 1),
    "Erfc": lambda x: 1 - f.erf(x),
    "Sinh": f.sinh,
    "Cosh": f.cosh,
    "Max": lambda *terms: reduce(f.maximum, terms),
    "Min": lambda *terms: reduce(f.minimum, terms),
    "Mean": lambda *terms: reduce(np.add, terms) / len(terms),
    "Greater": f.greater,
    "Less": lambda a, b: f.greater(b, a),
    "GreaterOrEqual": lambda a, b: 1 - f.greater(b, a),
    "LessOrEqual": lambda a, b: 1 - f.greater(a, b),
    "Not": lambda a: 1 - a,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: 1 - (1 - a) * (1 - b),
    "Sign": f.sign,
    "Where": f.where,
    "LeakyRelu": lambda x, alpha=0.01: f.leaky_relu(x, alpha),
    "ThresholdedRelu": lambda x, alpha=1.0: f.where(f.greater(x, alpha), x, 0.0),
    "Shrink": lambda x, lambd=0.5, bias=0.0: f.shrink(x, lambd, bias),
    "Celu": f.celu,
    "Elu": f.elu,
    "Selu": lambda x, alpha=1.6732631921768188, gamma=1.0507010221481323: f.elu(x, alpha, gamma),
    "Gelu": f.gelu,
    "Mish": f.mish,
    "Swish": lambda x, alpha=1.0: x * apply("sigmoid", alpha * x),
    "Softsign": lambda x: x / (1 + apply("abs", x)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Clip": lambda x, min=None, max=None: f.clamp(x, min, max),
}
ELEMENTWISE = frozenset(_ELEMENTWISE)

RULES: dict[str, Callable[..., Array]] = {
    **_ELEMENTWISE,
    "PRelu": f.leaky_relu,
    "Einsum": lambda *arrays, equation: np.einsum(equation, *arrays),
    "MatMul": f.matmul,
    "Gemm": _gemm,
    "Conv": _convolution,
    "CumSum": _cumulative_sum,
    "Softmax": lambda x, axis=-1: f.softmax(x, axis),
    "LogSoftmax": lambda x, axis=-1: f.softmax(x, axis, logarithm=True),
    "Dropout": lambda x, *_, **__: x,
    "LpNormalization": lambda x, axis=-1, p=2: x / f.norm(x, p, axis, True),
    "RMSNormalization": _rms_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "ReduceSum": _reduction(f.total),
    "ReduceMean": _reduction(f.mean),
    "ReduceProd": _reduction(f.product),
    "ReduceMax": _reduction(f.greatest),
    "ReduceMin": _reduction(f.least),
    "ReduceL1": _reduction(partial(f.norm, order=1)),
    "ReduceL2": _reduction(f.norm),
    "ReduceSumSquare": _reduction(lambda x, **over: f.total(x * x, **over)),
    "ReduceLogSum": _reduction(lambda x, **over: apply("log", f.total(x, **over))),
    "ReduceLogSumExp": _reduction(f.log_sum_exp),
    **onnx_ml_rules.RULES,
}
