"""From a seed to a vector of initial weights, and from a trained vector to the network that is judged."""

import functools
import json
import math

import numpy as np
from numpy.typing import NDArray

from tunnelmap.checks import InputError
from tunnelmap.graph.activations import StoredActivation
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing import formulas
from tunnelmap.models.domain import Frame
from tunnelmap.models.flow import NeuralODE
from tunnelmap.models.general import LOGIT, OWN_OUTPUT, GeneralNetwork
from tunnelmap.models.goals import goals
from tunnelmap.models.network import Floats, Network, unchecked
from tunnelmap.models.original import Original
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.models.settings import TRACED_ONE_BY_ONE, ModelSettings

NORM_EPS = 1e-5
# Fewer than for one module, since all the networks of a cell put the same graph to the test.
_CONFIRMING_POINTS = 1024


def initial_weights(model: ModelSettings, dim: int, seed: int) -> NDArray[np.float32]:
    """Outer layers as in `torch.nn.Linear`, blocks Xavier normal. A deeper network extends a shallower."""
    if model.is_general:
        from tunnelmap.models.traces import general_start

        return general_start(model, dim, seed).astype(np.float32)
    layout = model.layout(dim)
    flat = np.zeros(layout.size)
    parts = layout.split(flat)
    outer = generator(seed, Stream.OUTER_LAYERS)
    for part, fan_in in (
        (parts.w_in, dim),
        (parts.b_in, dim),
        (parts.w_out, model.width),
        (parts.b_out, model.width),
    ):
        # Drawn even for an absent input layer, so that the output layer is the same without one.
        part[:] = outer.uniform(-1, 1, (1, *part.shape[1:])) / math.sqrt(fan_in)
    for part, stream in ((parts.w, Stream.BLOCKS), (parts.w_tilde, Stream.TILDES)):
        if part.size:
            part[:] = generator(seed, stream).standard_normal(part.shape) / math.sqrt(sum(part.shape[1:]) / 2)
    parts.gain[:] = parts.variance[:] = 1
    for scaled in [flat[: layout.trainable]] if model.init_scope == "all" else [parts.w, parts.w_tilde]:
        scaled *= model.init_scale
    for name, values in json.loads(model.init_weights or "{}").items():
        getattr(parts, name).flat = values
    return flat.astype(np.float32)


@exact_subnormals()
def fold(flat: NDArray[np.float32], model: ModelSettings, frame: Frame, with_code: bool = False) -> Network:
    """The network in evaluation mode, as a function of the data's own coordinates.

    `with_code` says that the user's class is at hand, so that proofs are confirmed on it.
    """
    dim = frame.anchors.shape[1]
    if model.is_general:
        return _general(flat, model, frame, with_code and bool(model.path))
    parts = model.layout(dim).split(flat.astype(np.float64))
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
    return unchecked(
        NeuralODE if model.kind == "ode" else Network,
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
        goal=frame.goal,
        box=frame.box,
        anchors=frame.anchors.copy(),
        centre=np.full(dim, frame.centre),
        scale=np.full(dim, frame.scale),
    )


def _activation(model: ModelSettings) -> str:
    if not (model.blueprint and model.blueprint.graph):
        return model.activation
    name = StoredActivation(model.activation)
    name.graph = model.blueprint.graph
    return name


def _general(flat: NDArray[np.float32], model: ModelSettings, frame: Frame, with_code: bool) -> Network:
    assert model.blueprint is not None
    if len(flat) != model.blueprint.size:
        raise InputError(f"{model.name} has {model.blueprint.size} weights, and a stored network {len(flat)}")
    dim, graph, weights = (
        frame.anchors.shape[1],
        model.blueprint.graph,
        np.append(flat.astype(np.float64), [model.eps, model.delta]),
    )
    function, reason = functools.partial(_own_values, model, frame, weights), model.blueprint.reason
    has_two_columns = False
    if reason == TRACED_ONE_BY_ONE:
        from tunnelmap.models.traces import own_trace

        own = own_trace(model, dim, weights)
        graph, weights, reason, has_two_columns = own.graph, own.weights, own.reason, own.has_two_columns
    if graph and (np.any(frame.mean) or np.any(frame.spread != 1)):
        graph = _standardising(graph, len(weights))
        weights = np.concatenate([weights, np.full(dim, frame.mean), np.full(dim, frame.spread)])
    return GeneralNetwork(
        name=model.name,
        inputs=dim,
        graph=graph,
        weights=weights,
        function=None if graph else function,
        reason=reason,
        reads=OWN_OUTPUT if goals()[frame.goal].is_regression else LOGIT,
        head=model.blueprint.head,
        has_two_columns=has_two_columns,
        original=Original(function, weights, most_points=_CONFIRMING_POINTS) if graph and with_code else None,
        **{name: getattr(frame, name) for name in ("goal", "box", "anchors", "centre", "scale")},
    )


@functools.lru_cache(maxsize=16)
def _standardising(graph: Graph, start: int) -> Graph:
    """Takes (x − mean) / spread first, with the means and then the spreads as weights from `start` on."""
    mean, spread = formulas.weights(start + np.arange(2 * graph.dim).reshape(2, -1))
    return Graph.of(graph.dim, graph.scalars(list((np.array(leaves("input", graph.dim)) - mean) / spread)))


def _own_values(model: ModelSettings, frame: Frame, weights: Floats, points: Floats) -> Floats:
    from tunnelmap.models.traces import own_values

    return own_values(model, weights, (points - frame.mean) / frame.spread)
