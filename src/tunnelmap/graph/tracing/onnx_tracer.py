"""Traces an ONNX model. ONNX's reference evaluator gives every shape, and runs what only moves entries."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import MAX_PRODUCTS, Graph
from tunnelmap.graph.scalar import OTHER_POINT, VARIES, ZERO, Scalar, leaves
from tunnelmap.graph.tracing import formulas, heads, onnx_rules
from tunnelmap.graph.tracing.agreement import Agreement, Step
from tunnelmap.graph.tracing.formulas import Array, UntraceableError
from tunnelmap.graph.tracing.heads import Head

# One of the evaluator's nodes, which can be run on its own.
OpRun = Any

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Traced(NamedTuple):
    """The graph's outputs are the logit, the model's own output and, where that has two columns, the second.

    Of several scores they are the columns. The results of all the model's nodes take about `bytes_each` for
    a point.
    """

    graph: Graph
    head: Head
    weights: Floats
    bytes_each: int


@np.errstate(all="ignore")
def trace(
    evaluator: Any, source: str, batch: Any, points: int, followed: int, several: bool = False
) -> Traced:
    """Follows one of the `points` in the `batch`, which is the model's input `source`."""
    dim, walk = batch.size // points, Walk(float(np.finfo(batch.dtype).eps))
    inputs = np.full((points, dim), OTHER_POINT)
    inputs[followed] = leaves("input", dim, VARIES)
    walk.values[source], walk.scalars[source] = batch, inputs.reshape(batch.shape)
    if sum(each.size for each in evaluator.rt_inits_.values()) > MAX_PRODUCTS:
        walk.obstacle = f"it has over {MAX_PRODUCTS:,} weights, which is the limit"
    walk.through(evaluator)
    outputs = {
        name: walk.read(name).reshape(points, -1)[followed]
        for name in evaluator.output_names
        if _kind(value := walk.values[name]) == "f" and (points == 1 or heads.columns_in(value.shape, points))
    }
    if not outputs:
        raise ValueError("none of its outputs has a logit or scores for each point")
    try:
        head, judged = heads.chosen(outputs, several)
    except ValueError as error:
        raise InputError(str(error)) from None
    graph = (not several and heads.with_second(dim, judged, outputs[head.name])) or Graph.of(dim, judged)
    results = (walk.values[name] for name in walk.scalars.keys() - evaluator.rt_inits_.keys())
    size = sum(getattr(each, "nbytes", 0) for value in results for each in _arrays_in(value))
    return Traced(graph, head, np.array(walk.weights), size // points)


class Walk:
    """Runs a model's nodes in turn, and keeps the `scalars` of the `values` that are not constants.

    A sequence has a list of arrays. Nothing with fewer bits than `precision` stands for is followed, and
    nothing at all if there is an `obstacle`.
    """

    def __init__(self, precision: float) -> None:
        self.values: dict[str, Any] = {"": None}
        self.scalars: dict[str, Array] = {}
        self.weights: list[float] = []
        self.obstacle = ""
        self._precision, self._agreement = precision, Agreement()

    def read(self, name: str) -> Array:
        if name in self.scalars:
            return self.scalars[name]
        return _each_array(lambda x: formulas.constants(np.asarray(x, float)), self.values[name])

    def through(self, evaluator: Any) -> None:
        for name, value in evaluator.rt_inits_.items():
            self.values[name] = value
            # Single numbers stay constants, in which form heads are known.
            if _kind(value) == "f" and value.ndim and not self.obstacle:
                numbers = len(self.weights) + np.arange(value.size).reshape(value.shape)
                self.scalars[name] = formulas.weights(numbers)
                self.weights += value.ravel().tolist()
        for node in evaluator.rt_nodes_:
            if node.op_type == "If" and not self._varies(node.input):
                self._branch(node)
            else:
                self._node(node)

    def _varies(self, names: Sequence[str]) -> bool:
        arrays = (x for name in names if name in self.scalars for x in _arrays_in(self.scalars[name]))
        return formulas.has_trait(VARIES, arrays)

    def _branch(self, node: Any) -> None:
        branch = node.then_branch if self.values[node.input[0]].item() else node.else_branch
        self.through(branch)
        for outer, inner in zip(node.output, branch.output_names, strict=True):
            self.values[outer] = self.values[inner]
            if inner in self.scalars:
                self.scalars[outer] = self.scalars[inner]

    def _node(self, node: OpRun) -> None:
        context = {"context": self.values} if node.need_context() else {}
        results = node.run(*(self.values[name] for name in node.input), **context)
        self.values |= {name: each for name, each in zip(node.output, results, strict=False) if name}
        sources = [name for name in node.input if name in self.scalars]
        # What a node draws, or reads in a graph of its own, does not show in its inputs.
        is_open = node.has_subgraph or node.op_type.startswith(_RANDOM) or self._is_dropping(node)
        if not (sources or is_open) or (
            node.op_type in onnx_rules.SHAPES and self._has_a_fixed_shape(sources)
        ):
            return
        is_fixed = not (is_open or self._varies(sources))
        try:
            if self._is_dropping(node):
                raise UntraceableError("it uses the operator Dropout in training mode")
            if is_open or self.obstacle or (is_fixed and _kind(results[0]) in "bi"):
                raise UntraceableError(self.obstacle)
            found, reason = list(self._followed(node, results[0])), ""
        except UntraceableError as error:
            found, reason = [], str(error)
        if not is_fixed and len(found) < len(results):
            operands = [each for name in sources for each in _arrays_in(self.scalars[name])]
            unknown = formulas.opaque(
                operands, reason or f"it uses the operator {node.op_type}, which has no rule"
            )
            found += [unknown] * len(results)
        for name, scalars, value in zip(node.output, found, results, strict=False):
            if name:
                self.scalars[name] = _shaped_like(value, scalars)

    def _is_dropping(self, node: OpRun) -> bool:
        return node.op_type == "Dropout" and any(np.any(self.values[name]) for name in node.input[2:])

    def _has_a_fixed_shape(self, names: Sequence[str]) -> bool:
        """The shape of what could not be followed may depend on the values."""
        entries = (x for name in names for array in _arrays_in(self.scalars[name]) for x in array.flat)
        return all(x.op != "opaque" or x is OTHER_POINT for x in entries)

    def _followed(self, node: OpRun, result: Any) -> Sequence[Array]:
        """The scalars of the first outputs."""
        first = np.asarray(next(iter(_arrays_in(result)), None))
        if node.domain not in _DOMAINS or first.dtype.kind in "OUS":
            raise UntraceableError
        if node.op_type in ("Cast", "CastLike") and not _keeps_values(self.values[node.input[0]], result):
            raise UntraceableError(f"it casts to {result.dtype}, which does not keep its values")
        if _kind(first) == "f" and np.finfo(first.dtype).eps > self._precision:
            raise UntraceableError(f"it rounds to {first.dtype}, which has fewer bits than its input")
        if node.op_type in ("Cast", "CastLike"):
            return [self.read(node.input[0])]
        if node.op_type in onnx_rules.MOVES:
            return self._moved(node)
        is_counting = _kind(first) == "i" and node.op_type in onnx_rules.ON_WHOLE_NUMBERS
        is_typed = _kind(first) in "fb" or is_counting or node.op_type.endswith("Classifier")
        if node.op_type not in onnx_rules.RULES or not is_typed:
            raise UntraceableError
        try:
            step = self._step(node)
            found, is_right = step.follow(step.operands), self._agreement.holds(step)
        except Exception:
            raise UntraceableError(f"its arguments to the operator {node.op_type} have no rule") from None
        if not is_right:
            raise UntraceableError(f"the rule for the operator {node.op_type} does not give ONNX's values")
        return found

    def _step(self, node: OpRun) -> Step:
        rule = onnx_rules.rule_for(node.op_type, node.run_params["opsets"][node.domain])
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.onnx_node.attribute}
        options = {name: each.decode() if isinstance(each, bytes) else each for name, each in options.items()}
        names = list(dict.fromkeys(filter(None, node.input)))
        operands, likes = [self.read(name) for name in names], [self.values[name] for name in names]
        if node.op_type == "Pow" and not self._varies(node.input[1:]):
            # A negative base has a power only for an exponent that is known to be whole.
            operands[-1] = formulas.constants(likes[-1].astype(float))

        def in_place(replacements: Sequence[Any]) -> list[Any]:
            return [replacements[names.index(name)] if name else None for name in node.input]

        def follow(arrays: Sequence[Array]) -> Sequence[Array]:
            found = rule(*in_place(arrays), **options)
            return found if isinstance(found, tuple) else [found]

        def compute(values: Sequence[Floats]) -> list[Floats]:
            typed = [
                x if _kind(like) == "f" else x.astype(like.dtype)
                for x, like in zip(values, likes, strict=True)
            ]
            results = node.run(*in_place(typed))
            return [each.astype(float) if _kind(each) != "?" else np.zeros(each.shape) for each in results]

        key = node.op_type, repr(options), tuple(names.index(name) if name else None for name in node.input)
        return Step(
            key, operands, list(map(_kind, likes)), follow, compute, node.op_type in onnx_rules.ELEMENTWISE
        )

    def _moved(self, node: OpRun) -> list[Array]:
        """Runs the operator on the numbers of its entries. It fills in zeros, or a value among its inputs."""
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.onnx_node.attribute}
        if attributes.get("reduction", b"none") != b"none":
            raise UntraceableError(f"its arguments to the operator {node.op_type} have no rule")
        # An old Pad has the value as an attribute, so the entries' numbers start beyond it.
        fill = attributes.get("value", 0.0)
        entries = {0.0: ZERO, fill: formulas.constants(fill).item()}
        start = -1.0 if fill > 0 else 1.0

        def numbered(array: Array) -> Floats:
            numbers = start * (len(entries) + np.arange(array.size, dtype=float))
            entries.update(zip(numbers.tolist(), array.flat, strict=True))
            return numbers.reshape(array.shape)

        moving = [
            name if place in onnx_rules.MOVES[node.op_type] else "" for place, name in enumerate(node.input)
        ]
        if self._varies([name for name, moved in zip(node.input, moving, strict=True) if not moved]):
            raise UntraceableError(f"it uses the operator {node.op_type} with indices that depend on values")
        inputs = [
            _each_array(numbered, self.read(name)) if moved else self.values[name]
            for name, moved in zip(node.input, moving, strict=True)
        ]
        return [_each_array(lambda x: formulas.each(entries.get, x), each) for each in node.run(*inputs)]


def _kind(value: Any) -> str:
    """Of an array: f for NumPy's own floats, i for int64, b for flags, and otherwise a question mark."""
    dtype = value.dtype if isinstance(value, np.ndarray) else None
    return {"float16": "f", "float32": "f", "float64": "f", "int64": "i", "bool": "b"}.get(str(dtype), "?")


def _keeps_values(source: Any, target: Any) -> bool:
    return _kind(target) == "f" or _kind(source) == "b" or source.dtype == target.dtype


def _arrays_in(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _each_array(function: Callable[[Any], Any], value: Any) -> Any:
    return [function(each) for each in value] if isinstance(value, list) else function(value)


def _shaped_like(value: Any, scalars: Array) -> Array:
    """One scalar may stand for all of a value, whatever kind of thing that is."""
    if isinstance(value, list) and not isinstance(scalars, Scalar):
        return [_shaped_like(*pair) for pair in zip(value, scalars, strict=True)]
    if isinstance(value, list) and value:
        return [_shaped_like(each, scalars) for each in value]
    return np.broadcast_to(formulas.constants(scalars), getattr(value, "shape", ()))
