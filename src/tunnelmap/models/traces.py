"""The graphs of a sweep's model, what a study keeps of them, and the identity of a user's class."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.tracing import doubts
from tunnelmap.graph.tracing.batch_sizes import batch_obstacle, telling_sizes
from tunnelmap.graph.tracing.heads import LOGIT
from tunnelmap.graph.tracing.memory import with_memory
from tunnelmap.graph.tracing.state import (
    counters_of,
    overlapping,
    set_mode,
    uncompiled,
    undisturbed,
    weights_of,
)
from tunnelmap.graph.tracing.tracer import TOO_LARGE, TRACED_POINTS, Trace, trace, trial_batch
from tunnelmap.models.building import Built, as_written, build, named_by, own_class, seeded
from tunnelmap.models.rehearsal import rehearsal
from tunnelmap.models.settings import (
    OWN_BLOCK,
    TRACED_ONE_BY_ONE,
    Blueprint,
    ModelSettings,
    without_training,
)
from tunnelmap.models.storable import check_storable
from tunnelmap.networks.formats.snapshot import Sampler, of_module
from tunnelmap.networks.meaning import fitting_doubt, seem_probabilities
from tunnelmap.networks.network import Network
from tunnelmap.networks.original import Original
from tunnelmap.networks.traced import OWN_OUTPUT, Traced, checked_trace
from tunnelmap.user_code import cached_by_path, package_of

# A class is identified at these, since the ε or δ of a cell may hide a part of it by being 0 or 1.
_TYPICAL = {"eps": 0.625, "delta": 0.25}


class Traces(NamedTuple):
    """A model in both modes. The first `trainable` of its `size` stored weights are trained.

    PyTorch gives no gradient to the `idle` ones among those, so its optimisers leave them as they are.
    """

    evaluation: Trace
    training: Trace
    size: int
    trainable: int
    idle: tuple[int, ...]


def traces_of(model: ModelSettings, dim: int) -> Traces:
    # Without its digest, which is made of these same traces.
    return _traces(replace(model.shape, graph=""), model.path, dim)


@cached_by_path
def _traces(model: ModelSettings, _path: str, dim: int) -> Traces:
    if model.path:
        _check_tensors_are_its_own(model, dim)
    module, numbering, _, size, trainable = build(model, dim)
    if model.path:
        _check_modes(model, module)
    evaluation, training = (_trace(model, module, dim, mode, numbering) for mode in (False, True))
    if model.path and not training.obstacle:
        training = training._replace(obstacle=batch_obstacle(module, dim, telling_sizes(module)))
    if model.path:
        training = with_memory(training, lambda: build(model, dim).module, package_of(model.path), dim)
    idle = tuple(int(k) for name in training.idle if name in numbering for k in numbering[name].flat)
    return Traces(evaluation, training, size, trainable, idle)


def _check_tensors_are_its_own(model: ModelSettings, dim: int) -> None:
    """Whatever training changes must be stored once, and must belong to one network."""
    module, other = (as_written(model, dim) for _ in range(2))
    if pair := overlapping(weights_of(module)):
        raise InputError(
            f"{model.name} has the tensors {pair[0]} and {pair[1]}, which share their storage; "
            "keep one of them, and use it twice in forward"
        )
    of_the_other = set(map(id, weights_of(other).values()))
    shared = {name: each for name, each in weights_of(module).items() if id(each) in of_the_other}
    if not (changing := [name for name, each in shared.items() if each.requires_grad]) and shared:
        before = {name: each.clone() for name, each in shared.items()}
        # A model that does not run is reported when it is traced.
        with undisturbed(module, training=True), suppress(Exception):
            module(trial_batch(module, TRACED_POINTS, dim))
            changing = [name for name, each in shared.items() if not each.equal(before[name])]
    if changing:
        raise InputError(
            f"{model.name} trains {changing[0]}, which is made outside its constructor, so all networks "
            "would share it; make that layer in the constructor, or give each a copy.deepcopy of it"
        )


def _check_modes(model: ModelSettings, module: Any) -> None:
    """An engine sets the mode at other times than a user's loop would, so nothing may count those."""
    with undisturbed(module, training=True):
        states = []
        for _ in range(2):
            set_mode(module, False)
            set_mode(module, True)
            states.append({place: repr(x) for place, x in counters_of(module).items()})
    if changed := [place for place, value in states[1].items() if states[0].get(place) != value]:
        raise InputError(
            f"{model.name} changes {changed[0]} whenever its mode is set; count steps in forward"
        )


@cached_by_path
def obstacle_at(model: ModelSettings, _path: str, dim: int, batch_sizes: tuple[int, ...]) -> str:
    """Why the graph of a user's class cannot stand for it on a cell's own batches, if it cannot."""
    return batch_obstacle(build(model, dim).module, dim, batch_sizes)


def _trace(
    model: ModelSettings, module: Any, dim: int, training: bool, numbering: dict[str, Any], once: bool = False
) -> Trace:
    try:
        # Seeded, or a layer that is skipped at random would give another graph each time.
        with seeded(0):
            traced = trace(module, module, dim, training, numbering, model.has_scores, once=once)
    except InputError as error:
        raise InputError(f"{model.name}: {error}") from None
    if model.has_scores and traced.head.scores != model.classes:
        raise InputError(
            f"{model.name} must give a score for each of the data's {model.classes} classes, "
            f"and gives {traced.head.scores}"
        )
    if excess := traced.graph.excess or TOO_LARGE * (traced.obstacle == TOO_LARGE):
        raise InputError(f"{model.name} is too large: {excess}")
    return traced


def graph_of(model: ModelSettings, built: Built, dim: int, training: bool) -> Graph:
    """That of one module of the model, as `traces_of` would find it."""
    return _trace(model, built.module, dim, training, built.numbering, once=True).graph


def blueprint_of(model: ModelSettings, dim: int) -> Blueprint:
    return _blueprint(model.shape, model.path, dim)


@cached_by_path
def _blueprint(model: ModelSettings, _path: str, dim: int) -> Blueprint:
    traces = traces_of(model, dim)
    traced = traces.evaluation
    if model.layout(dim):
        activation = activation_named(model.activation)
        return Blueprint(traces.size, activation.graph, activation.reason, traced.head)
    if not traces.trainable:
        raise InputError(f"{model.name} has no parameter to train")
    if model.path:
        try_one_step(model, dim)
    built = build(model, dim)
    start = built.start
    _check_weights_stay(model, built)
    built.load(torch.tensor([*start, model.eps, model.delta]))
    original = Original(_sampler(built, traced), np.append(start, [model.eps, model.delta]))
    graph = traced.with_second or traced.graph
    checked = checked_trace(model.name, graph, traced.head, traced.obstacle, original)
    if _seems_a_probability(checked, graph, traces.trainable):
        raise InputError(
            f"{model.name} seems to return probabilities; end it in a sigmoid or a softmax, or return logits"
        )
    if checked.trace:
        return Blueprint(traces.size, traced.graph, "", traced.head)
    traces_alone = (
        traced.obstacle and not trace(built.module, built.module, dim, several=model.has_scores).obstacle
    )
    return Blueprint(traces.size, None, TRACED_ONE_BY_ONE if traces_alone else checked.reason, traced.head)


def try_one_step(model: ModelSettings, dim: int) -> None:
    built = build(model, dim)
    set_mode(built.module, True)

    def move() -> None:
        """As an optimiser does, which leaves behind whatever was computed from the weights."""
        moved = built.vector() + 0.125 * (np.arange(built.size) < built.trainable)
        built.load(torch.tensor([*moved, model.eps, model.delta]))

    move()
    with seeded(0), uncompiled():
        built.module(trial_batch(built.module, TRACED_POINTS, dim))
    move()
    check_storable(model, dim, built, traces_of(model, dim).evaluation)


def _check_weights_stay(model: ModelSettings, built: Built) -> None:
    """Tried away from the start, where an adapter that is merged is 0 and a clamp changes nothing."""
    large = 1e6 * (-1.0) ** np.arange(built.size)
    for weights, training in product((built.start + 0.125, large, -large), (False, True)):
        built.load(torch.tensor([*weights, model.eps, model.delta]))
        before = built.vector()
        with undisturbed(built.module, training):
            if not np.array_equal(built.vector(), before, equal_nan=True):
                raise InputError(f"{model.name} changes its weights with its mode, so they cannot be stored")


def _seems_a_probability(model: Traced, graph: Graph, trainable: int) -> bool:
    """A last layer without a bias may start with positive weights by chance, and then train past 0."""
    if model.head.scores:
        return model.head.kind == LOGIT and seem_probabilities(model, Network(computation=model))
    if not fitting_doubt(model, Network(computation=model)):
        return False
    flipped = np.append(-model.weights[:trainable], model.weights[trainable:])
    is_even = abs(sum(doubts.last_sum(graph, model.weights).factors) - 1) < 1e-3
    return is_even or not doubts.last_sum(graph, flipped).is_linear_layer


def _sampler(built: Built, traced: Trace, inner: int = 0) -> Sampler:
    return Sampler(built.module, built.module, traced.head._replace(inner=inner), {})


def digest(model: ModelSettings, dim: int) -> str:
    """It changes with an edit to the class, and not with a new name.

    It is of the graphs and of seed 0's starting weights. Where those do not settle how the model trains, a
    dash and a digest of the rest follow.
    """
    return _digest(replace(typical(model), graph=""), model.path, dim)


def typical(model: ModelSettings) -> ModelSettings:
    """The shape at which a user's code is identified. A block that is not given ε or δ needs no other."""
    named = named_by(own_class(model.path)) if model.block == OWN_BLOCK else set()
    return replace(model.shape, **{name: x for name, x in _TYPICAL.items() if name in named})  # type: ignore[arg-type]


@cached_by_path
def _digest(model: ModelSettings, _path: str, dim: int) -> str:
    traces, first = traces_of(model, dim), build(model, dim)
    if not np.array_equal(first.start, build(model, dim).start, equal_nan=True):
        raise InputError(
            f"{model.name} starts differently under one seed; draw with torch's global generator"
        )
    numbers = first.start.tolist()
    if traces.evaluation.obstacle:
        # The graph misses a part of the model, for which some of its values stand.
        points = np.sin(np.arange(4.0 * dim)).reshape(4, dim)
        numbers += _sampler(first, traces.evaluation)(points)[OWN_OUTPUT].tolist()
    # Rounded, because processors differ in the last bits of a normal draw.
    content = [traces.evaluation.graph.digest, traces.training.graph.digest, [f"{x:.3g}" for x in numbers]]
    if traces.training.obstacle or traces.evaluation.obstacle:
        rehearsed = rehearsal(
            lambda: build(model, dim).module, package_of(model.path), dim, traces.training.head.name
        )
        rest: list[object] = [traces.trainable, rehearsed]
        if not rehearsed.is_repeatable:
            # The graph of training holds whatever was drawn when it was traced.
            del content[1]
    elif traces.trainable + len(traces.training.updated) < traces.size:
        rest = [traces.trainable]
    else:
        return hashed(content)
    return f"{hashed(content)}-{hashed(rest)[:8]}"


def hashed(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def own_values(model: ModelSettings, weights: Floats, points: Floats, inner: int = 0) -> Floats:
    """The readings of a stored network's own module. This needs the user's code."""
    dim = points.shape[1]
    built = _loaded(model, dim, weights)
    return _sampler(built, traces_of(model, dim).evaluation, inner)(points)


def own_trace(model: ModelSettings, dim: int, weights: Floats, inner: int = 0) -> Traced:
    """A stored network, traced for its own weights alone. This needs the user's code."""
    traced, _ = of_module(_loaded(model, dim, weights).module, dim, inner if model.has_scores else None)
    assert isinstance(traced, Traced)
    return traced


def _loaded(model: ModelSettings, dim: int, weights: Floats) -> Built:
    built = _built_for_running(model.shape, model.path, model.known_by, dim)
    built.load(torch.tensor(weights))
    return built


@cached_by_path
def _built_for_running(model: ModelSettings, path: str, known_by: str, dim: int) -> Built:
    """A class that only trains in another way still gives the same values."""
    if path and without_training(digest(model, dim)) != without_training(known_by or model.graph):
        raise InputError(
            f"{path} has changed since it was swept, and it does not trace; restore it to run its networks"
        )
    return build(model, dim)
