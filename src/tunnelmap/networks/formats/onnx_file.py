"""Takes in a model from an ONNX file."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import external_data_helper

from tunnelmap import progress
from tunnelmap.arguments import checked_path, whole
from tunnelmap.errors import InputError, first_line, shown
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing.onnx_tracer import trace
from tunnelmap.machine import collector_paused
from tunnelmap.networks.formats.onnx_runner import Runner, check, evaluator_of
from tunnelmap.networks.original import Original
from tunnelmap.networks.traced import Traced, checked_trace
from tunnelmap.schema import MAX_DIM

_MAX_BYTES = 2**26
_MAX_BATCH = 4096
_OPEN_BATCHES = (11, 13)
# The evaluator keeps every node's result until it is done with a batch.
_BYTES_AT_ONCE = 2**27


@exact_subnormals()
@progress.shown("tracing the model")
@collector_paused()
def of_file(given: str | os.PathLike[str], dim: int | None, inner: int | None = None) -> Traced:
    path = checked_path("path", given, "file")
    try:
        model = onnx.inliner.inline_local_functions(_loaded(path))
        _order_scores(model)
        return _traced(model, path.name, dim, inner)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path} is not an ONNX model that can be run: {first_line(error)}") from None


def _loaded(path: Path) -> Any:
    """With the weights that it keeps in other files."""
    size = path.stat().st_size
    if size <= _MAX_BYTES:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in filter(
            external_data_helper.uses_external_data, external_data_helper._get_all_tensors(model)
        ):
            place = external_data_helper.ExternalDataInfo(tensor)
            size += place.length or (path.parent / place.location).stat().st_size
    if size > _MAX_BYTES:
        raise InputError(
            f"it must be under {_MAX_BYTES // 2**20} MiB, with the weights that it keeps in other files"
        )
    external_data_helper.load_external_data_for_model(model, str(path.parent))
    check(model)
    return model


def _order_scores(model: Any) -> None:
    """An SVMClassifier without probabilities gives its first class where its second score is the greater."""
    makers = {name: node for node in model.graph.node for name in node.output}
    for output in model.graph.output:
        name = output.name
        while name in makers and makers[name].op_type in ("Cast", "Identity", "ZipMap"):
            name = makers[name].input[0]
        node: Any = makers.get(name)
        is_scores = node and node.op_type == "SVMClassifier" and name == node.output[1]
        if is_scores and all(each.name != "prob_a" for each in node.attribute):
            if any(len(x.ints) + len(x.strings) > 2 for x in node.attribute if "classlabels" in x.name):
                raise InputError("its SVMClassifier has a score for each pair of classes, not for each class")
            model.graph.node.append(onnx.helper.make_node("Neg", [output.name], [f"-{output.name}"]))
            output.name = f"-{output.name}"


def _traced(model: Any, name: str, dim: int | None, inner: int | None = None) -> Traced:
    stored = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in stored]
    if len(inputs) != 1 or not inputs[0].type.tensor_type.shape.dim:
        names = shown([each.name for each in inputs])
        raise InputError(f"the model must have one input, of shape (N, dim), got {names}")
    source, kind = inputs[0].name, inputs[0].type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
    if dtype.kind != "f":
        raise InputError(f"its input must be of floats, got {dtype}")
    batch, dim, shape = _layout([max(0, each.dim_value) for each in kind.shape.dim], dim)
    evaluator = evaluator_of(model)

    def traced(points: int, followed: int) -> Any:
        ones = np.ones(points * dim, dtype).reshape(shape)
        return trace(evaluator, source, ones, points, followed, several=inner is not None)

    graph, head, weights, bytes_each = traced(batch or _OPEN_BATCHES[0], 0)
    head, obstacle = head.asking(inner), graph.obstacle or graph.excess
    if not obstacle and batch != 1 and traced(batch or _OPEN_BATCHES[1], -1).graph != graph:
        obstacle = "its result for a point depends on the batch"
    runner = Runner(evaluator, source, dtype, shape, batch or 1 + _BYTES_AT_ONCE // bytes_each, head)
    original = Original(runner, weights, max(float(np.finfo(dtype).eps), Original.precision))
    return checked_trace(name, graph, head, obstacle, original.in_batches_of(runner.batch))


def _layout(sizes: list[int], dim: int | None) -> tuple[int, int, tuple[int, ...]]:
    """From the input's sizes, with 0 for an open one: its fixed batch or 0, its dimension and its shape.

    A vector of fixed length is one point. In any other input, the first axis is that of the points.
    """
    is_one_point = len(sizes) == 1 and sizes[0] > 0
    batch, *rest = [1, *sizes] if is_one_point else sizes
    own_dim = math.prod(rest)
    if dim and own_dim and dim != own_dim:
        raise InputError(f"its input dimension is {own_dim}, not {dim}")
    if not own_dim and len(rest) > 1:
        raise InputError("its input may leave open the size of only its first axis, unless it has two")
    if not (dim or own_dim):
        raise InputError("its input dimension is open; give dim")
    dim = whole("the input dimension", dim or own_dim, 1, MAX_DIM)
    shape = (dim,) if is_one_point else (batch or -1, *(each or dim for each in rest))
    return whole("its batch", batch, 0, _MAX_BATCH), dim, shape
