"""From a stored vector of weights to the network that is judged."""

import functools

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
from tunnelmap.networks.domain import Frame
from tunnelmap.networks.flow import NeuralODE
from tunnelmap.networks.network import Network
from tunnelmap.networks.original import Original
from tunnelmap.networks.traced import LOGIT, OWN_OUTPUT, Traced

NORM_EPS = 1e-5
# Fewer than for one module, since all the networks of a cell put the same graph to the test.
_CONFIRMING_POINTS = 1024


@exact_subnormals()
def fold(flat: NDArray[np.float32], model: ModelSettings, frame: Frame, with_code: bool = False) -> Network:
    """The network in evaluation mode, as a function of the data's own coordinates.

    `with_code` says that the user's class is at hand, so that proofs are confirmed on it.
    """
    dim = frame.anchors.shape[1]
    place = {"goal": frame.goal, "box": frame.box, "anchors": frame.anchors.copy(), "patches": frame.patches}
    place |= {"centre": np.full(dim, frame.centre), "scale": np.full(dim, frame.scale)}
    layout = model.layout(dim)
    if layout is None:
        return Network._unchecked(_traced(flat, model, frame, with_code and bool(model.path)), **place)
    kind = NeuralODE if model.kind == "ode" else Network
    return kind._unchecked(
        kind._computing(_blocks(layout.split(flat.astype(np.float64)), model, frame)), **place
    )


def _blocks(parts: Weights[Floats], model: ModelSettings, frame: Frame) -> Blocks:
    """Folds batch norm, the fixed factors and the data's standardisation into the matrices."""
    dim = frame.anchors.shape[1]
    w, b = model.scale_blocks * parts.w, parts.b
    w_in, b_in = (parts.w_in[0], parts.b_in[0]) if model.input_layer else (np.eye(model.width, dim), 0.0)
    with np.errstate(all="ignore"):
        w_in = model.scale_input * w_in / frame.spread
        b_in = model.scale_input * b_in - (w_in * frame.mean).sum(axis=1)
        if model.batch_norm:
            # An overflowed variance would fold to weights of zero, and hide that training diverged.
            scale = np.where(
                np.isfinite(parts.variance), parts.gain / np.sqrt(parts.variance + NORM_EPS), np.nan
            )
            w, b = w * scale[..., None], b - parts.mean * scale
    return Blocks(
        eps=float(model.eps),
        delta=float(model.delta),
        w_in=w_in,
        b_in=b_in,
        w=w,
        b=b,
        w_out=model.scale_output * parts.w_out[0, 0],
        b_out=float(parts.b_out[0, 0]),
        block=model.block,
        activation=_activation(model),
        input_layer=model.input_layer,
        w_tilde=parts.w_tilde if model.inner_width else None,
        b_tilde=parts.b_tilde if model.inner_width else None,
    )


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
