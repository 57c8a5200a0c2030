"""Traces an ONNX model. ONNX's reference evaluator gives every shape, and runs what only moves entries."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tunnelmap.graph.graph import MAX_PRODUCTS, Graph
from tunnelmap.graph.operations.kinds import Floats
from tunnelmap.graph.scalar import OTHER_POINT, Scalar, leaves
from tunnelmap.graph.tracing import formulas, heads, onnx_rules
from tunnelmap.graph.tracing.formulas import Array, UntraceableError
from tunnelmap.graph.tracing.heads import Head


def trace(model: Any, values: dict[str, Any], source: str, followed: int) -> tuple[Graph, Head, Floats]:
    """The graph, its head and its weights, from every tensor's `values` in a run on the input `source`."""
    points, dim = values[source].shape
    arrays = {source: np.full((points, dim), OTHER_POINT)}
    arrays[source][followed] = leaves("input", dim)
    weights: list[float] = []
    stored = [each.name for each in model.graph.initializer]
    is_large = sum(values[name].size for name in stored) > MAX_PRODUCTS
    for name in stored:
        # Single numbers stay constants, in which form exponents and heads are known.
        if values[name].dtype.kind == "f" and values[name].ndim and not is_large:
            numbers = len(weights) + np.arange(values[name].size).reshape(values[name].shape)
            arrays[name] = formulas.weights(numbers)
            weights += values[name].ravel().tolist()
    for node in model.graph.node:
        has_branches = any(each.g.node or each.graphs for each in node.attribute)
        is_varying = has_branches or "Random" in node.op_type or any(name in arrays for name in node.input)
        if is_varying and node.op_type not in onnx_rules.SHAPES:
            found = [] if is_large else _outputs(model, node, arrays, values)
            reason = f"it uses the operator {node.op_type}, which has no rule"
            reason = f"it has over {MAX_PRODUCTS:,} weights, which is the limit" if is_large else reason
            operands = (arrays[name] for name in node.input if name in arrays)
            found += [formulas.opaque(operands, reason)] * len(node.output)
            for name, result in zip(node.output, found, strict=False):
                if name and isinstance(values[name], np.ndarray | np.generic):
                    arrays[name] = np.broadcast_to(formulas.constants(result), values[name].shape)
    outputs = {
        name: _array(name, arrays, values).reshape(points, -1)[followed]
        for name in (each.name for each in model.graph.output)
        if np.asarray(values[name]).dtype.kind == "f" and heads.columns_in(values[name].shape, points)
    }
    if not any(len(each) <= 2 for each in outputs.values()):
        raise ValueError("none of its outputs has one logit or two scores for each point")
    head, logit, own = heads.chosen(outputs)
    return Graph.of(dim, [logit, own]), head, np.array(weights)


def _array(name: str, arrays: dict[str, Array], values: dict[str, Any]) -> Array:
    return arrays[name] if name in arrays else formulas.constants(np.asarray(values[name], float))


def _outputs(model: Any, node: Any, arrays: dict[str, Array], values: dict[str, Any]) -> list[Array]:
    """As many as can be followed."""
    if node.domain not in ("", "ai.onnx"):
        return []
    if node.op_type in onnx_rules.MOVES:
        return _moved(model, node, arrays, values)
    if node.op_type in ("Cast", "CastLike"):
        before, after = (np.asarray(values[name]).dtype for name in (node.input[0], node.output[0]))
        return [_array(node.input[0], arrays, values)] * (after.kind == "f" or before == after)
    if node.op_type not in onnx_rules.RULES or np.asarray(values[node.output[0]]).dtype.kind not in "fb":
        return []
    options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    options = {name: each.decode() if isinstance(each, bytes) else each for name, each in options.items()}
    inputs = [_array(name, arrays, values) if name else None for name in node.input]
    try:
        return [onnx_rules.RULES[node.op_type](*inputs, **options)]
    except (UntraceableError, TypeError):
        # The second is an attribute that the rule does not know.
        return []


def _moved(model: Any, node: Any, arrays: dict[str, Array], values: dict[str, Any]) -> list[Array]:
    moving = node.input if node.op_type == "Concat" else node.input[:1]
    if any(name in arrays for name in node.input[len(moving) :]):
        return []
    feeds, entries = {name: values[name] for name in node.input if name}, list[Scalar]()
    for name in moving:
        feeds[name] = len(entries) + np.arange(values[name].size).reshape(values[name].shape)
        entries += list(_array(name, arrays, values).flat)
    opsets = {each.domain: each.version for each in model.opset_import}
    results: Any = ReferenceEvaluator(node, opsets=opsets).run(None, feeds)
    return [np.array(entries, object)[numbers] for numbers in results]
