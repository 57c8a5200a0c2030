"""A network's logit on the checker's numbers, read from its weights or from its graph as plain data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from flint import arb

from tunnelmap.checker.balls import CannotCheckError, applied, raised

Logit = Callable[[Sequence[Any]], Any]

_GATES = {"gelu": "normal_cdf", "silu": "sigmoid"}


def logit_function(network: Any) -> Logit:
    """The paper's blocks are read from their weights, so that their graph is not taken on trust."""
    if network.blocks:
        names = ("w_in", "b_in", "w", "b", "w_out", "b_out", "w_tilde", "b_tilde")
        parts = {name: _exact(getattr(network, name)) for name in names if getattr(network, name) is not None}
        return partial(_of_blocks, network, parts)
    if network.graph is None:
        raise CannotCheckError(
            "the checker has no integrator" if network.is_flow else "the model has no graph"
        )
    model = network.computation
    return partial(_of_graph, model.trace, model.trace.outputs[model.reads], _exact(network.weights))


def patch_functions(network: Any) -> dict[tuple[str, int], tuple[Callable[..., list[Any]], Any]]:
    """By its side and its place, each patch's function and ranges. The linked spheres are written anew."""
    if network.patches is None:
        ranges = [(0, 3.1416)] * (network.dim // 2 - 1) + [(-3.1416, 3.1416)]
        return {(side, 0): (partial(_on_a_linked_sphere, side), ranges) for side in ("inner", "outer")}
    return {
        (side, index): (partial(_on_a_patch, patch.graph), patch.ranges)
        for side, own in zip(("inner", "outer"), network.patches, strict=True)
        for index, patch in enumerate(own)
    }


def _on_a_patch(graph: Any, parameters: Sequence[Any]) -> list[Any]:
    return [_of_graph(graph, output, [], parameters) for output in graph.outputs]


def _on_a_linked_sphere(side: str, angles: Sequence[Any]) -> list[Any]:
    radius, heights = arb(1), []
    for angle in angles[:-1]:
        heights.append(applied("cos", angle) * radius)
        radius = applied("sin", angle) * radius
    first, others = applied("cos", angles[-1]) * radius, [applied("sin", angles[-1]) * radius, *heights]
    zeros = [arb(0)] * len(angles)
    return [first + arb(-0.5), *others, *zeros] if side == "inner" else [first + arb(0.5), *zeros, *others]


def _exact(numbers: Any) -> Any:
    return [_exact(each) for each in numbers] if getattr(numbers, "ndim", 0) else arb(float(numbers))


def _of_blocks(network: Any, parts: dict[str, Any], point: Sequence[Any]) -> Any:
    def affine(matrix: Any, state: Sequence[Any], bias: Any) -> list[Any]:
        return [_dot(row, state) + shift for row, shift in zip(matrix, bias, strict=True)]

    state = affine(parts["w_in"], point, parts["b_in"])
    state = [_activated(network.activation, z) for z in state] if network.input_layer else state
    for block, (matrix, bias) in enumerate(zip(parts["w"], parts["b"], strict=True)):
        residual = [_activated(network.activation, z) for z in affine(matrix, state, bias)]
        if "w_tilde" in parts:
            residual = affine(parts["w_tilde"][block], residual, parts["b_tilde"][block])
        state = [h * arb(network.eps) + f * arb(network.delta) for h, f in zip(state, residual, strict=True)]
    return _dot(parts["w_out"], state) + parts["b_out"]


def _activated(name: str, z: Any) -> Any:
    if graph := getattr(name, "graph", None):
        return _of_graph(graph, graph.outputs[0], [], [z])
    return z * applied(_GATES[name], z) if name in _GATES else applied(name, z)


def _dot(left: Sequence[Any], right: Sequence[Any]) -> Any:
    first, *rest = (b * a for a, b in zip(left, right, strict=True))
    return sum(rest, first)


def _of_graph(graph: Any, output: int, weights: Sequence[Any], point: Sequence[Any]) -> Any:
    values: list[Any] = []
    for op, places, value in graph.nodes[: output + 1]:
        args = [values[place] for place in places]
        if op in ("constant", "input", "weight"):
            values.append(
                arb(value) if op == "constant" else (point if op == "input" else weights)[int(value)]
            )
        elif op == "dot":
            values.append(_dot(args[0::2], args[1::2]))
        elif op == "maximum":
            values.append(args[1] + applied("relu", args[0] + args[1] * -1))
        elif op == "power":
            values.append(raised(*args))
        elif op == "select":
            values.append(args[2] + args[0] * (args[1] + args[2] * -1))
        else:
            values.append(applied(op, *args))
    return values[output]
