"""The graphs of a sweep's model, its starting weights where it is not the paper's, and its identity."""

import hashlib
import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from tunnelmap.checks import InputError
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.imported import cached_by_path
from tunnelmap.graph.tracing.heads import suspected
from tunnelmap.graph.tracing.state import undisturbed
from tunnelmap.graph.tracing.tracer import TOO_LARGE, Trace, trace
from tunnelmap.models.building import Built, build
from tunnelmap.models.general import GeneralNetwork, checked_against, likely_threshold
from tunnelmap.models.network import Floats
from tunnelmap.models.settings import OWN_BLOCK, WHOLE, Blueprint, ModelSettings
from tunnelmap.models.snapshot import Sampler
from tunnelmap.models.weights import initial_weights

# A class is identified at these, since the ε or δ of a cell may hide a part of it by being 0 or 1.
_TYPICAL = {"eps": 0.625, "delta": 0.25}


class Traces(NamedTuple):
    """A model in both modes. The first `trainable` of its `size` stored weights are trained."""

    evaluation: Trace
    training: Trace
    size: int
    trainable: int


def traces_of(model: ModelSettings, dim: int) -> Traces:
    return _traces(model.shape, model.path, dim)


@cached_by_path
def _traces(model: ModelSettings, _path: str, dim: int) -> Traces:
    module, numbering, _, size, trainable = build(model, dim)
    evaluation, training = (_trace(model, module, dim, mode, numbering) for mode in (False, True))
    return Traces(evaluation, training, size, trainable)


def _trace(model: ModelSettings, module: Any, dim: int, training: bool, numbering: dict[str, Any]) -> Trace:
    try:
        traced = trace(module, module, dim, training, numbering)
    except InputError as error:
        raise InputError(f"{model.name}: {error}") from None
    if excess := traced.graph.excess or TOO_LARGE * (traced.obstacle == TOO_LARGE):
        raise InputError(f"{model.name} is too large: {excess}")
    return traced


def completed(model: ModelSettings, dim: int) -> ModelSettings:
    """With the model's blueprint and, for a user's class, its digest. Refuses what could not be swept."""
    model = replace(model, graph=digest(model, dim) if model.path else "")
    return replace(model, blueprint=_blueprint(model.shape, model.path, dim))


@cached_by_path
def _blueprint(model: ModelSettings, _path: str, dim: int) -> Blueprint:
    traces = traces_of(model, dim)
    traced = traces.evaluation
    if not model.is_general:
        activation = activation_named(model.activation)
        return Blueprint(traces.size, activation.graph, activation.reason, traced.head)
    if not traces.trainable:
        raise InputError(f"{model.name} has no parameter to train")
    built = build(model, dim)
    # Not at the start, where an adapter that is merged in evaluation mode is 0.
    start = built.start
    built.load(torch.tensor([*start + 0.125, model.eps, model.delta]))
    moved = built.vector()
    with undisturbed(built.module):
        if not np.array_equal(built.vector(), moved, equal_nan=True):
            raise InputError(f"{model.name} changes its weights with its mode, so they cannot be stored")
    built.load(torch.tensor([*start, model.eps, model.delta]))
    network = GeneralNetwork(
        name=model.name,
        inputs=dim,
        weights=np.append(start, [model.eps, model.delta]),
        function=_sampler(built, traced),
        reason=traced.obstacle,
        may_be=suspected(traced.head, traced.graph),
    )
    if likely_threshold(network):
        raise InputError(f"{model.name} seems to return probabilities; end it in a sigmoid, or return logits")
    if not traced.obstacle:
        network = checked_against(replace(network, graph=traced.graph), 0.0)
    return Blueprint(traces.size, network.graph, network.reason, traced.head)


def _sampler(built: Built, traced: Any) -> Sampler:
    return Sampler(built.module, built.module, traced.head, {})


def digest(model: ModelSettings, dim: int) -> str:
    """Of the graphs and of seed 0's starting weights, so that an edit changes it and a new name does not."""
    typical = replace(model.shape, graph="", **_TYPICAL if model.block == OWN_BLOCK else {})  # type: ignore[arg-type]
    return _digest(typical, model.path, dim)


@cached_by_path
def _digest(model: ModelSettings, _path: str, dim: int) -> str:
    traces, first, second = traces_of(model, dim), build(model, dim), build(model, dim, seed=1)
    if second.size == first.size:
        second.load(torch.tensor([*first.start, model.eps, model.delta]))
    if _trace(model, second.module, dim, False, second.numbering).graph != traces.evaluation.graph:
        raise InputError(
            f"{model.name} draws numbers when it is built that are not among its float parameters or "
            "buffers, so they could not be stored; keep them with register_buffer"
        )
    if not np.array_equal(first.start, build(model, dim).start, equal_nan=True):
        raise InputError(
            f"{model.name} starts differently under one seed; draw with torch's global generator"
        )
    numbers = first.start.tolist()
    if traces.evaluation.obstacle:
        # The graph misses a part of the model, for which some of its values stand.
        numbers += _sampler(first, traces.evaluation)(np.sin(np.arange(4.0 * dim)).reshape(4, dim))[
            1
        ].tolist()
    # Rounded, because processors differ in the last bits of a normal draw.
    content = [traces.evaluation.graph.digest, traces.training.graph.digest, [f"{x:.3g}" for x in numbers]]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def general_start(model: ModelSettings, dim: int, seed: int) -> Floats:
    """The outer layers, and a built-in block's matrices, are the paper's model's under the same seed."""
    built = build(model, dim, seed) if model.path else _built_once(model.shape, dim)
    flat = built.start.copy()
    if model.block != WHOLE:
        paper = ModelSettings(
            depth=0 if model.path else model.depth, width=model.width, input_layer=model.input_layer
        )
        paper = replace(paper, block="canonical", inner_width=model.width)
        parts = paper.layout(dim).split(initial_weights(paper, dim, seed))
        drawn = {"input.weight": parts.w_in, "input.bias": parts.b_in}
        drawn |= {"output.weight": parts.w_out, "output.bias": parts.b_out}
        for layer in range(paper.depth):
            drawn |= {
                f"blocks.{layer}.linear.weight": parts.w[layer],
                f"blocks.{layer}.gate.weight": parts.w_tilde[layer],
            }
        for name in drawn.keys() & built.numbering.keys():
            flat[built.numbering[name].ravel()] = drawn[name].ravel()
    for name, numbers in built.numbering.items() if model.init_scale != 1 else ():
        is_block_matrix = numbers.ndim > 1 and (model.block == WHOLE or name.startswith("blocks."))
        if is_block_matrix or model.init_scope == "all":
            flat[numbers[numbers < built.trainable]] *= model.init_scale
    return flat


_built_once = cached_by_path(build)


def sampled(model: ModelSettings, weights: Floats, points: Floats) -> Floats:
    """The logits and the own output of a stored network that has no graph. This needs the user's code."""
    built = _built_for_sampling(model.shape, model.path, dim := points.shape[1])
    built.load(torch.tensor(weights))
    return _sampler(built, traces_of(model, dim).evaluation)(points)


@cached_by_path
def _built_for_sampling(model: ModelSettings, path: str, dim: int) -> Built:
    if path and digest(model, dim) != model.graph:
        raise InputError(
            f"{path} has changed since it was swept, and it does not trace; restore it to run its networks"
        )
    return build(model, dim)
