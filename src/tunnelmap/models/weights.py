"""From a seed to a vector of initial weights, and from a trained vector to the network that is judged."""

import json
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.models.flow import NeuralODE
from tunnelmap.models.network import Floats, Network, unchecked
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.models.settings import ModelSettings

NORM_EPS = 1e-5
NORM_MOMENTUM = 0.1


class Frame(NamedTuple):
    """What a data set says of its networks. They were trained on (x − mean) / spread; see `Network`."""

    goal: str
    box: float
    anchors: Floats
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0
    mean: Floats | float = 0.0
    spread: Floats | float = 1.0


def initial_weights(model: ModelSettings, dim: int, seed: int) -> NDArray[np.float32]:
    """Outer layers as in `torch.nn.Linear`, blocks Xavier normal. A deeper network extends a shallower."""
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


def fold(flat: NDArray[np.float32], model: ModelSettings, frame: Frame) -> Network:
    """The network in evaluation mode, as a function of the data's own coordinates."""
    dim = frame.anchors.shape[1]
    parts = model.layout(dim).split(flat.astype(np.float64))
    w, b = parts.w, parts.b
    w_in, b_in = (parts.w_in[0], parts.b_in[0]) if model.input_layer else (np.eye(model.width, dim), 0.0)
    with np.errstate(all="ignore"):
        w_in = w_in / frame.spread
        b_in = b_in - (w_in * frame.mean).sum(axis=1)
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
        w_out=parts.w_out[0, 0],
        b_out=float(parts.b_out[0, 0]),
        block=model.block,
        activation=model.activation,
        input_layer=model.input_layer,
        w_tilde=parts.w_tilde if model.inner_width else None,
        b_tilde=parts.b_tilde if model.inner_width else None,
        goal=frame.goal,
        box=frame.box,
        anchors=frame.anchors.copy(),
        centre=np.full(dim, frame.centre),
        scale=np.full(dim, frame.scale),
    )
