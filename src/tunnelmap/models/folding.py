"""From a stored vector of weights to the network that is judged."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.activations import StoredActivation
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing import formulas
from tunnelmap.graph.tracing.heads import asked
from tunnelmap.models.layout import Weights
from tunnelmap.models.settings import TRACED_ONE_BY_ONE, ModelSettings
from tunnelmap.networks.blocks import Blocks
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.domain import Frame
from tunnelmap.networks.flow import Flow, NeuralODE
from tunnelmap.networks.network import Network
from tunnelmap.networks.original import Original
from tunnelmap.networks.traced import LOGIT, OWN_OUTPUT, Traced

Vectors = Sequence[NDArray[np.float32]]

NORM_EPS = 1e-5
# Fewer than for one module, since all the networks of a cell put the same graph to the test.
_CONFIRMING_POINTS = 1024


def fold(flat: NDArray[np.float32], model: ModelSettings, frame: Frame, with_code: bool = False) -> Network:
    """The network in evaluation mode, as a function of the data's own coordinates.

    `with_code` says that the user's class is at hand, so that proofs are confirmed on it.
    """
    return fold_all([flat], model, frame, with_code)[0]


def fold_all(flats: Vectors, model: ModelSettings, frame: Frame, with_code: bool = False) -> list[Network]:
    """The `fold` of each vector, for little more than the time of one."""
    count, kind = len(flats), NeuralODE if model.kind == "ode" else Network
    anchors = frame.anchors[None].repeat(count, axis=0)
    centres, scales = (np.full((count, anchors.shape[2]), each) for each in (frame.centre, frame.scale))
    place = {"goal": frame.goal, "box": frame.box, "patches": frame.patches}
    return [
        kind._unchecked(each, anchors=anchors[k], centre=centres[k], scale=scales[k], **place)
        for k, each in enumerate(computations(flats, model, frame, with_code))
    ]


@exact_subnormals()
def computations(
    flats: Vectors, model: ModelSettings, frame: Frame, with_code: bool = False
) -> Sequence[Computation]:
    """What the networks of `fold_all` compute."""
    layout = model.layout(frame.anchors.shape[1])
    if layout is None:
        return [_traced(flat, model, frame, with_code and bool(model.path)) for flat in flats]
    parts = layout.split(np.array(flats, np.float64).T)
    stacks = Weights(*(each.transpose(-1, *range(each.ndim - 1)) for each in parts))
    blocks = _blocks(stacks, model, frame)
    return list(map(Flow, blocks)) if model.kind == "ode" else blocks


@np.errstate(all="ignore")
def _blocks(parts: Weights[Floats], model: ModelSettings, frame: Frame) -> list[Blocks]:
    """Folds batch norm, the fixed factors and the data's standardisation into the matrices.

    Every part leads with an axis of networks.
    """
    count, dim = len(parts.w), frame.anchors.shape[1]
    w, b = model.scale_blocks * parts.w, parts.b
    if model.input_layer:
        w_in, b_in = parts.w_in[:, 0], parts.b_in[:, 0]
    else:
        w_in, b_in = np.tile(np.eye(model.width, dim), (count, 1, 1)), np.zeros((count, model.width))
    w_in = model.scale_input * w_in / frame.spread
    b_in = model.scale_input * b_in - (w_in * frame.mean).sum(axis=-1)
    if model.batch_norm:
        # An overflowed variance would fold to weights of zero, and hide that training diverged.
        scale = np.where(np.isfinite(parts.variance), parts.gain / np.sqrt(parts.variance + NORM_EPS), np.nan)
        w, b = w * scale[..., None], b - parts.mean * scale
    stacks = {"w_in": w_in, "b_in": b_in, "w": w, "b": b, "w_out": model.scale_output * parts.w_out[:, 0, 0]}
    if model.inner_width:
        stacks |= {"w_tilde": parts.w_tilde, "b_tilde": parts.b_tilde}
    shared: dict[str, Any] = {"eps": float(model.eps), "delta": float(model.delta), "block": model.block}
    shared |= {"activation": _activation(model), "input_layer": model.input_layer}
    return [
        Blocks(b_out=b_out, **shared, **{name: stack[k].copy() for name, stack in stacks.items()})
        for k, b_out in enumerate(parts.b_out[:, 0, 0].tolist())
    ]


def _activation(model: ModelSettings) -> str:
    if not (model.blueprint and model.blueprint.graph):
        return model.activation
    name = StoredActivation(model.activation)
    name.graph = model.blueprint.graph
    return name


def _traced(flat: NDArray[np.float32], model: ModelSettings, frame: Frame, with_code: bool) -> Traced:
    assert model.blueprint is not None
    if len(flat) != model.blueprint.size:
        raise InputError(f"{model.name} has {model.blueprint.size} weights, and a stored network {len(flat)}")
    dim, graph = frame.anchors.shape[1], model.blueprint.graph
    weights = np.append(flat.astype(np.float64), [model.eps, model.delta])
    function, reason = functools.partial(_own_values, model, frame, weights), model.blueprint.reason
    has_two_columns = False
    graph = asked(graph, frame.inner) if graph and model.has_scores else graph
    if reason == TRACED_ONE_BY_ONE:
        from tunnelmap.models.traces import own_trace

        own = own_trace(model, dim, weights, frame.inner)
        graph, weights, reason, has_two_columns = own.trace, own.weights, own.reason, own.has_two_columns
    if graph and (np.any(frame.mean) or np.any(frame.spread != 1)):
        graph = _standardising(graph, len(weights))
        weights = np.concatenate([weights, np.full(dim, frame.mean), np.full(dim, frame.spread)])
    return Traced(
        name=model.name,
        inputs=dim,
        trace=graph,
        numbers=weights,
        function=None if graph else function,
        obstacle=reason,
        reads=OWN_OUTPUT if frame.is_regression else LOGIT,
        head=model.blueprint.head._replace(inner=frame.inner),
        class_name=frame.inner_name,
        has_two_columns=has_two_columns,
        original=Original(function, weights, most_points=_CONFIRMING_POINTS) if graph and with_code else None,
    )


@functools.lru_cache(maxsize=16)
def _standardising(graph: Graph, start: int) -> Graph:
    """Takes (x − mean) / spread first, with the means and then the spreads as weights from `start` on."""
    mean, spread = formulas.weights(start + np.arange(2 * graph.dim).reshape(2, -1))
    return Graph.of(graph.dim, graph.scalars(list((np.array(leaves("input", graph.dim)) - mean) / spread)))


def _own_values(model: ModelSettings, frame: Frame, weights: Floats, points: Floats) -> Floats:
    from tunnelmap.models.traces import own_values

    return own_values(model, weights, (points - frame.mean) / frame.spread, frame.inner)
