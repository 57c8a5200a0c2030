"""Runs an ONNX model with ONNX's reference evaluator, mended where that is wrong or lacks an operator."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.tracing.heads import Head


class BatchNormalization(OpRun):
    """The evaluator's own mixes in the batch's statistics, for operator sets 9 to 13."""

    def _run(
        self, x: Any, *parts: Any, epsilon: float = 1e-5, training_mode: int = 0, **_: Any
    ) -> tuple[Any]:
        if training_mode or len(self.onnx_node.output) > 1:
            raise InputError("its batch norm is in training mode; export it in evaluation mode")
        gain, bias, mean, variance = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in parts)
        return (((x - mean) / np.sqrt(variance + epsilon) * gain + bias).astype(x.dtype),)


class Softplus(OpRun):
    """The evaluator's own overflows where the result does not."""

    def _run(self, x: Any) -> tuple[Any]:
        return (np.logaddexp(x, x.dtype.type(0)),)


class LogSoftmax(OpRun):
    """As it was before operator set 13: over all the axes from its own on."""

    def _run(self, x: Any, **_: Any) -> tuple[Any]:
        axis = next((each.i for each in self.onnx_node.attribute if each.name == "axis"), 1)
        rows = x.reshape(*x.shape[:axis], -1)
        rows = rows - rows.max(axis=-1, keepdims=True)
        return ((rows - np.logaddexp.reduce(rows, axis=-1, keepdims=True)).reshape(x.shape),)


class Softmax(LogSoftmax):
    def _run(self, x: Any, **_: Any) -> tuple[Any]:
        return (np.exp(super()._run(x)[0]),)


class ZipMap(OpRun):
    """It would put each class's name to its column. The columns are kept as they are."""

    op_domain = "ai.onnx.ml"

    def _run(self, x: Any, **_: Any) -> tuple[Any]:
        return (x,)


class Erfc(OpRun):
    def _run(self, x: Any) -> tuple[Any]:
        return (np.vectorize(math.erfc, [x.dtype])(x),)


class Expm1(OpRun):
    def _run(self, x: Any) -> tuple[Any]:
        return (np.expm1(x),)


def check(model: Any) -> None:
    """Keras writes Erfc and Expm1 also into operator sets that lack them. They are checked as an Exp."""
    plain = copy.deepcopy(model)
    for node in plain.graph.node:
        node.op_type = "Exp" if node.op_type in ("Erfc", "Expm1") else node.op_type
    onnx.checker.check_model(plain)


def evaluator_of(model: Any) -> Any:
    is_old = any(each.domain in ("", "ai.onnx") and each.version < 13 for each in model.opset_import)
    mended = [BatchNormalization, Softplus, ZipMap, Erfc, Expm1, *([LogSoftmax, Softmax] if is_old else [])]
    return ReferenceEvaluator(model, new_ops=mended)


@dataclass(frozen=True, eq=False)
class Runner:
    """Gives the `head`'s readings at any points.

    Attributes:
        evaluator: The model's.
        source: The name of its input.
        dtype: The type of that input.
        shape: The shape of that input, with -1 for the points unless their number is fixed.
        batch: The number of points that it is fixed to, or else the most that it should get at once.
        head: The output that is read.
    """

    evaluator: Any
    source: str
    dtype: Any
    shape: tuple[int, ...]
    batch: int
    head: Head

    @np.errstate(all="ignore")
    def __call__(self, points: Floats) -> Floats:
        size = max(2, min(self.batch, len(points))) if -1 in self.shape else self.batch
        batches = np.resize(points.astype(self.dtype), (-(-len(points) // size), size * points.shape[1]))
        results = (
            self.evaluator.run([self.head.name], {self.source: x.reshape(self.shape)}) for x in batches
        )
        return self.head.readings(np.vstack([each.reshape(size, -1) for (each,) in results])[: len(points)])
