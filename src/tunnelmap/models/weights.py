"""A model's vector of weights: how it starts under a seed, and where its blocks' matrices lie."""

import functools
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats, Ids
from tunnelmap.models.distributions import normal, uniform
from tunnelmap.models.layout import Layout, layout_of
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.models.settings import WHOLE, ModelSettings
from tunnelmap.user_code import cached_by_path


def initial_weights(model: ModelSettings, dim: int, seed: int, built: Any = None) -> NDArray[np.float32]:
    """Outer layers as in `torch.nn.Linear`, blocks Xavier normal. A deeper network extends a shallower.

    A user's class is `built` under the seed, unless that has been done.
    """
    layout = model.layout(dim)
    if layout is None:
        return _of_a_module(model, dim, seed, built).astype(np.float32)
    flat = _drawn(layout, seed)
    parts = layout.split(flat)
    for scaled in [flat[: layout.trainable]] if model.init_scope == "all" else [parts.w, parts.w_tilde]:
        scaled *= model.init_scale
    for name, values in json.loads(model.init_weights or "{}").items():
        getattr(parts, name).flat = values
    return flat.astype(np.float32)


def _drawn(layout: Layout, seed: int) -> Floats:
    flat = np.zeros(layout.size)
    parts = layout.split(flat)
    outer = generator(seed, Stream.OUTER_LAYERS)
    for part, fan_in in (
        (parts.w_in, layout.dim),
        (parts.b_in, layout.dim),
        (parts.w_out, layout.width),
        (parts.b_out, layout.width),
    ):
        # Drawn even for an absent input layer, so that the output layer is the same without one.
        part[:] = uniform(outer, -1, 1, (1, *part.shape[1:])) / math.sqrt(fan_in)
    for part, stream in ((parts.w, Stream.BLOCKS), (parts.w_tilde, Stream.TILDES)):
        if part.size:
            part[:] = normal(generator(seed, stream), part.shape) / math.sqrt(sum(part.shape[1:]) / 2)
    parts.gain[:] = parts.variance[:] = 1
    return flat


@functools.lru_cache(maxsize=64)
def block_matrices(model: ModelSettings, dim: int) -> Ids:
    """Where the entries of each built-in block's W lie in the vector, as (blocks, rows, columns)."""
    if layout := model.layout(dim):
        return layout.split(np.arange(layout.size)).w
    numbering = _built_once(model, dim).numbering
    return np.array([numbering[f"blocks.{block}.linear.weight"] for block in range(model.depth)])


def _of_a_module(model: ModelSettings, dim: int, seed: int, built: Any) -> Floats:
    """The outer layers, and a built-in block's matrices, are the paper's model's under the same seed."""
    from tunnelmap.models.building import build

    built = built or (build(model, dim, seed) if model.path else _built_once(model.shape, dim))
    flat: Floats = built.start.copy()
    if model.block != WHOLE:
        depth, inner_width = 0 if model.path else model.depth, model.inner_width or model.width
        paper = layout_of(dim, model.width, inner_width, depth, False, model.input_layer)
        parts = paper.split(_drawn(paper, seed).astype(np.float32))
        drawn: dict[str, Any] = {"input.weight": parts.w_in, "input.bias": parts.b_in}
        drawn |= {"output.weight": parts.w_out, "output.bias": parts.b_out}
        if model.has_scores:
            # As `torch.nn.Linear` draws them, and with the same first rows for any number of classes.
            rows = uniform(generator(seed, Stream.SCORES), -1, 1, (model.classes, model.width + 1))
            rows /= math.sqrt(model.width)
            drawn |= {"output.weight": rows[:, :-1], "output.bias": rows[:, -1]}
        for layer in range(paper.depth):
            drawn |= {
                f"blocks.{layer}.linear.weight": parts.w[layer],
                f"blocks.{layer}.gate.weight": parts.w_tilde[layer],
                f"blocks.{layer}.tilde.weight": parts.w_tilde[layer],
            }
        for name in drawn.keys() & built.numbering.keys():
            flat[built.numbering[name].ravel()] = drawn[name].ravel()
    for name, numbers in built.numbering.items() if model.init_scale != 1 else ():
        is_block_matrix = numbers.ndim > 1 and (model.block == WHOLE or name.startswith("blocks."))
        if is_block_matrix or model.init_scope == "all":
            flat[numbers[numbers < built.trainable]] *= model.init_scale
    return flat


@cached_by_path
def _built_once(model: ModelSettings, dim: int) -> Any:
    from tunnelmap.models.building import build

    return build(model, dim)
