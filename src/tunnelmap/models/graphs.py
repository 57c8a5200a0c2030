"""The graph of a network of any kind, which is all that the proofs know of it."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.graph.activations import Activation, activation_named
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph, only
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.tracing import formulas
from tunnelmap.models.general import GeneralNetwork
from tunnelmap.models.network import Floats, Network, run_layers, unchecked

_WEIGHTS = ("eps", "delta", "w_in", "b_in", "w", "b", "w_out", "b_out", "w_tilde", "b_tilde")


class Computation(NamedTuple):
    graph: Graph
    weights: Floats


def why_sampled(network: Network) -> str:
    """Why a network has no graph; empty if it has one."""
    if isinstance(network, GeneralNetwork):
        return network.reason
    if network.is_flow:
        return "it is a neural ODE, which only a numerical solver can evaluate"
    reason = activation_named(network.activation).reason
    return reason and f"its activation {network.activation} does not trace: {reason}"


def logit_of(network: Network) -> Computation:
    """With the logit as the one output."""
    if isinstance(network, GeneralNetwork):
        assert network.graph is not None
        return Computation(only(network.graph, network.reads), network.weights)
    return _of_blocks(network, slopes=False)


def slopes_of(network: Network) -> Computation:
    """For the paper's blocks: the outputs are the logit, and then σ′ at each unit, layer by layer."""
    return _of_blocks(network, slopes=True)


def _of_blocks(network: Network, slopes: bool) -> Computation:
    assert not network.is_flow
    parts = [part for name in _WEIGHTS if (part := getattr(network, name)) is not None]
    activation, shapes = (
        activation_named(network.activation),
        tuple(getattr(part, "shape", ()) for part in parts),
    )
    return Computation(
        _graph(shapes, activation, network.input_layer, slopes), np.concatenate(parts, axis=None)
    )


@functools.lru_cache(maxsize=32)
def _graph(
    shapes: tuple[tuple[int, ...], ...], activation: Activation, input_layer: bool, slopes: bool
) -> Graph:
    """One graph serves all networks of a shape, since even ε and δ are among its weights."""
    network = unchecked(
        Network, input_layer=input_layer, **dict(zip(_WEIGHTS, _leaves(shapes), strict=False))
    )
    inputs = np.array(leaves("input", network.dim))[:, None]
    activate = functools.partial(formulas.each, activation.on_scalar)
    sums, states = zip(*run_layers(network, inputs, formulas.matmul, activate), strict=True)
    results = [formulas.matmul(network.w_out, states[-1], network.b_out)[0]]
    if slopes:
        (z,) = leaves("input", 1)
        slope = Graph.of(1, gradient(activation.on_scalar(z), [z]))
        results += [slope.scalars([each])[0] for layer in sums for each in layer.flat]
    return Graph.of(network.dim, results)


def _leaves(shapes: tuple[tuple[int, ...], ...]) -> Iterator[Any]:
    start = 0
    for shape in shapes:
        size = int(np.prod(shape))
        yield formulas.weights(start + np.arange(size).reshape(shape))
        start += size
