"""Takes in a model from an ONNX file."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tunnelmap.checks import InputError, checked_path, first_line, whole
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing.heads import Head, own_output, suspected
from tunnelmap.graph.tracing.onnx_tracer import trace
from tunnelmap.models.general import GeneralNetwork, checked_against
from tunnelmap.models.network import Floats, Network
from tunnelmap.schema import MAX_DIM

_MAX_BYTES = 2**26
_MAX_BATCH = 4096
_OPEN_BATCHES = (11, 13)


class BatchNormalization(OpRun):
    """In place of the evaluator's own, which for operator sets 9 to 13 mixes in the batch's statistics."""

    def _run(
        self, x: Any, *parts: Any, epsilon: float = 1e-5, training_mode: int = 0, **_: Any
    ) -> tuple[Any]:
        if training_mode or len(self.onnx_node.output) > 1:
            raise InputError("its batch norm is in training mode; export it in evaluation mode")
        gain, bias, mean, variance = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in parts)
        return (((x - mean) / np.sqrt(variance + epsilon) * gain + bias).astype(x.dtype),)


@dataclass(frozen=True, eq=False)
class _Model:
    """`batch` is the number of points that the file is fixed to, or 0."""

    evaluator: Any
    source: str
    dtype: Any
    batch: int
    head: Head | None = None

    @np.errstate(all="ignore")
    def run(self, points: Floats) -> dict[str, Any]:
        return dict(self.evaluator.run(None, {self.source: points.astype(self.dtype)}, intermediate=True))

    @np.errstate(all="ignore")
    def __call__(self, points: Floats) -> Floats:
        assert self.head is not None
        size = self.batch or max(len(points), 2)
        batches = np.resize(points, (-(-len(points) // size), size, points.shape[1]))
        columns = np.vstack([self.run(each)[self.head.name].reshape(size, -1) for each in batches])[
            : len(points)
        ]
        return np.array([self.head.logits(columns, np), own_output(columns.astype(float))], float)


@exact_subnormals()
def of_file(given: str | os.PathLike[str], dim: int | None) -> Network:
    path = checked_path("path", given, "file")
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"it must be under {_MAX_BYTES // 2**20} MiB")
        return _network(
            onnx.inliner.inline_local_functions(onnx.load(path, format="protobuf")), path.name, dim
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path} is not an ONNX model that can be run: {first_line(error)}") from None


def _network(proto: Any, name: str, dim: int | None) -> Network:
    onnx.checker.check_model(proto)
    stored = {each.name for each in proto.graph.initializer}
    inputs = [each for each in proto.graph.input if each.name not in stored]
    if len(inputs) != 1 or len(inputs[0].type.tensor_type.shape.dim) != 2:
        raise InputError("the model must have one input, of shape (N, dim)")
    kind = inputs[0].type.tensor_type
    batch, own_dim = (each.dim_value for each in kind.shape.dim)
    if not (dim or own_dim) or (dim and own_dim and dim != own_dim):
        raise InputError(f"its input dimension is {f'{own_dim}, not {dim}' if own_dim else 'open; give dim'}")
    dim, batch = (
        whole("the input dimension", dim or own_dim, 1, MAX_DIM),
        whole("its batch", batch, 0, _MAX_BATCH),
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
    if dtype.kind != "f":
        raise InputError(f"its input must be of floats, got {dtype}")
    model = _Model(ReferenceEvaluator(proto, new_ops=[BatchNormalization]), inputs[0].name, dtype, batch)
    (graph, head, weights), (other, *_) = (
        trace(proto, model.run(np.ones((batch or size, dim))), model.source, followed)
        for size, followed in zip(_OPEN_BATCHES, (0, -1), strict=True)
    )
    reason = (
        graph.obstacle or graph.excess or "its result for a point depends on the batch" * (graph != other)
    )
    network = GeneralNetwork(
        name=name,
        inputs=dim,
        weights=weights,
        function=replace(model, head=head),
        reason=reason,
        may_be=suspected(head, graph),
    )
    return network if reason else checked_against(replace(network, graph=graph), float(np.finfo(dtype).eps))
