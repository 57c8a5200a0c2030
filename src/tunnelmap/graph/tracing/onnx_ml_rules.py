"""What the operators compute in which scikit-learn's models are written. See `onnx_rules` for the form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing.formulas import Array, UntraceableError, apply


def _transformed(scores: Array, post_transform: str = "NONE", **_: Any) -> Array:
    if post_transform == "SOFTMAX":
        return f.softmax(scores, 1)
    return {"NONE": scores, "LOGISTIC": apply("sigmoid", scores)}[post_transform]


def _linear(x: Array, coefficients: list[float], intercepts: list[float], **options: Any) -> Array:
    matrix = np.reshape(coefficients, (-1, x.shape[1]))
    scores = f.matmul(x, f.constants(matrix.T), f.constants(intercepts))
    # Opposite rows give opposite scalars, in which form a pair of probabilities is known.
    if len(matrix) == 2 and not (matrix.sum(axis=0).any() or sum(intercepts)):
        scores = np.column_stack([-scores[:, 1], scores[:, 1]])
    return _transformed(scores, **options)


def _decision(x: Array, support_vectors: list[float], kernel_params: list[float], **options: Any) -> Array:
    """Of a support vector machine, with shape (points, 1)."""
    vectors, (gamma, shift, degree) = (
        f.constants(np.reshape(support_vectors, (-1, x.shape[1]))),
        kernel_params,
    )
    kind = options.get("kernel_type", "LINEAR")
    if kind == "RBF":
        kernels = apply("exp", -gamma * f.total(apply("square", x[:, None] - vectors), 2))
    else:
        products = f.matmul(x, vectors.T)
        scaled = gamma * products + shift
        kernels = {"LINEAR": products, "POLY": f.power(scaled, degree), "SIGMOID": apply("tanh", scaled)}[
            kind
        ]
    return f.matmul(kernels, f.constants(options["coefficients"])[:, None], f.constants(options["rho"]))


def _support_vector_scores(x: Array, **options: Any) -> Array:
    if "prob_a" in options:
        raise UntraceableError
    decision = _decision(x, **options)
    return _transformed(np.hstack([-decision, decision]), **options)


def _with_labels(scores: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    return lambda x, **options: (f.opaque([x], "it uses a classifier's label"), scores(x, **options))


def _normalizer(x: Array, norm: str = "MAX") -> Array:
    return x / f.maximum(f.norm(x, {"MAX": np.inf, "L1": 1, "L2": 2}[norm], 1, True), 1e-30)


RULES: dict[str, Callable[..., Array]] = {
    "Scaler": lambda x, offset, scale: (x - f.constants(offset)) * f.constants(scale),
    "Normalizer": _normalizer,
    "LinearRegressor": _linear,
    "LinearClassifier": _with_labels(_linear),
    "SVMRegressor": lambda x, **options: _transformed(_decision(x, **options), **options),
    "SVMClassifier": _with_labels(_support_vector_scores),
}
