"""Whole epochs of forward pass, backward pass and optimiser, for a pack of one network in each lane."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.graph.operations.kinds import BuiltIn
from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import (
    Lanes,
    Slots,
    affine,
    column,
    full_like,
    gather,
    head,
    last,
    sqrt,
    transpose,
    where,
)
from tunnelmap.models.layout import Weights
from tunnelmap.models.weights import NORM_EPS, NORM_MOMENTUM
from tunnelmap.training.codegen import layers
from tunnelmap.training.codegen.blocks import Block
from tunnelmap.training.order import shuffle
from tunnelmap.training.settings import ADAM_BETAS, ADAM_EPS

_WORST_SCORE = float(np.finfo(np.float32).min)


class Schedule(NamedTuple):
    depth: int
    input_layer: bool
    is_regression: bool
    adam: bool
    batch_norm: bool
    rollback: bool
    batch_size: int
    points_per_epoch: int
    trainable: int
    size: int


class State(NamedTuple):
    """An `Ensemble`'s tensors of the same names, one network in each lane."""

    weights: Slots
    first_moments: Slots
    second_moments: Slots
    best_weights: Slots
    best_score: Slots
    eps: Slots
    delta: Slots
    lr: Slots


class Data(NamedTuple):
    """`rows` holds each distinct seed's points, flat. A lane's training rows start at its `firsts`.

    The `places` say, for each lane, where its points are in `rows`, in the order of the epoch.
    """

    rows: NDArray[np.float32]
    columns: int
    firsts: NDArray[np.int64]
    order_keys: NDArray[np.int64]
    train_places: NDArray[np.int32]
    test_places: NDArray[np.int32]


class Tape(NamedTuple):
    """A batch, and what its forward pass keeps for the backward pass, a whole batch to each layer."""

    row: Slots
    points: Slots
    targets: Slots
    input_memos: Slots
    states: Slots
    shifted: Slots
    memos: Slots
    values: Slots
    upstream: Slots
    means: Slots
    precisions: Slots
    gradient: Slots


class Pack(NamedTuple):
    """`weights` and `gradients` are views into `state.weights` and `tape.gradient`.

    `padding` is the identity matrix that stands in for an absent input layer.
    """

    activation: BuiltIn
    block: Block
    padding: Slots
    schedule: Schedule
    state: State
    tape: Tape
    weights: Weights[Slots]
    gradients: Weights[Slots]


@inline
def _shuffle(data: Data, epoch: int) -> None:
    places = data.train_places
    for lane, key in enumerate(data.order_keys):
        if lane and data.firsts[lane] == data.firsts[lane - 1]:
            for index in range(places.shape[1]):
                places[lane, index] = places[lane - 1, index]
        else:
            shuffle(places[lane], key, epoch, data.firsts[lane], data.columns)


@inline
def _gather(data: Data, places: NDArray[np.int32], start: int, size: int, tape: Tape) -> None:
    """Put each lane's own next points into the batch."""
    for point in range(size):
        row = gather(tape.row[0], data.rows, places, start + point)
        tape.points[point], tape.targets[point] = head(row), last(row)


@inline
def _layer(pack: Pack, index: int) -> layers.Layer:
    weights, tape, start = pack.weights, pack.tape, index * pack.schedule.batch_size
    if pack.block.has_tilde:
        tilde = weights.w_tilde[index], weights.b_tilde[index]
    else:
        tilde = full_like(transpose(weights.w[index]), 0.0), full_like(tape.states[0], 0.0)
    return layers.Layer(
        pack.activation,
        pack.block,
        pack.state.eps[0],
        pack.state.delta[0],
        weights.w[index],
        tilde,
        tape.states + start,
        tape.shifted + start,
        tape.memos + start,
        tape.values + start,
        tape.states + start + pack.schedule.batch_size,
    )


@inline
def _forward(pack: Pack, size: int, training: bool) -> None:
    weights, tape = pack.weights, pack.tape
    if pack.schedule.input_layer:
        layers.forward_input(
            pack.activation,
            weights.w_in[0],
            weights.b_in[0],
            tape.points,
            tape.input_memos,
            tape.states,
            size,
        )
    else:
        layers.pad_input(pack.padding[0], tape.points, tape.states, size)
    for index in range(pack.schedule.depth):
        layer = _layer(pack, index)
        w, b = layer.w, weights.b[index]
        if pack.schedule.batch_norm and training:
            _forward_with_batch_statistics(pack, layer, index, size)
            continue
        if pack.schedule.batch_norm:
            scale = weights.gain[index] / sqrt(weights.variance[index] + NORM_EPS)
            w, b = column(scale) * w, b - weights.mean[index] * scale
        layers.forward_block(layer, w, b, size)


@inline
def _forward_with_batch_statistics(pack: Pack, layer: layers.Layer, index: int, size: int) -> None:
    weights = pack.weights
    shift, mean, variance = layers.batch_statistics(layer, size)
    weights.mean[index] += (shift + mean - weights.mean[index]) * NORM_MOMENTUM
    weights.variance[index] += (variance * (size / (size - 1)) - weights.variance[index]) * NORM_MOMENTUM
    precision = 1.0 / sqrt(variance + NORM_EPS)
    pack.tape.means[index], pack.tape.precisions[index] = mean, precision
    scale = weights.gain[index] * precision
    layers.forward_normed_block(layer, scale, weights.b[index] - mean * scale, size)


@inline
def _backward(pack: Pack, size: int) -> None:
    schedule, weights, gradients, tape = pack.schedule, pack.weights, pack.gradients, pack.tape
    final = tape.states + schedule.depth * schedule.batch_size
    gradients.w_out[0], gradients.b_out[0] = layers.backward_loss(
        weights.w_out[0], weights.b_out[0], final, tape.targets, tape.upstream, size, schedule.is_regression
    )
    for index in range(schedule.depth - 1, -1, -1):
        layer = _layer(pack, index)
        if schedule.batch_norm:
            gradients.w[index], gradients.b[index], gradients.gain[index], dtilde = (
                layers.backward_normed_block(
                    layer, weights.gain[index], tape.means[index], tape.precisions[index], tape.upstream, size
                )
            )
        else:
            gradients.w[index], gradients.b[index], dtilde = layers.backward_block(layer, tape.upstream, size)
        if pack.block.has_tilde:
            gradients.w_tilde[index], gradients.b_tilde[index] = (
                dtilde[0] * layer.delta,
                dtilde[1] * layer.delta,
            )
            if schedule.batch_norm and index < schedule.depth - 1:
                # The next batch norm cancels b̃ but for the skip. A sum would leave noise for Adam to magnify.
                gradients.b_tilde[index] = gradients.b_tilde[index + 1] * layer.eps
    if schedule.input_layer:
        gradients.w_in[0], gradients.b_in[0] = layers.backward_input(
            pack.activation, weights.w_in[0], tape.points, tape.input_memos, tape.upstream, size
        )


@inline
def _sgd_step(pack: Pack) -> None:
    for index in range(pack.schedule.trainable):
        pack.state.weights[index] -= pack.state.lr[0] * pack.tape.gradient[index]


@inline
def _power(base: float, exponent: int) -> float:
    """By squaring, as a GPU has no maths library to call."""
    result = 1.0
    while exponent:
        result, base, exponent = result * base if exponent & 1 else result, base * base, exponent >> 1
    return result


@inline
def _adam_step(pack: Pack, step: int) -> None:
    state, (beta1, beta2) = pack.state, ADAM_BETAS
    rate = state.lr[0] / (1 - _power(beta1, step))
    correction = 1.0 / sqrt(full_like(rate, 1 - _power(beta2, step)))
    for index in range(pack.schedule.trainable):
        gradient = pack.tape.gradient[index]
        first = state.first_moments[index] * beta1 + gradient * (1 - beta1)
        second = state.second_moments[index] * beta2 + gradient * (1 - beta2) * gradient
        state.first_moments[index], state.second_moments[index] = first, second
        state.weights[index] -= rate * first / (sqrt(second) * correction + ADAM_EPS)


@inline
def _score(pack: Pack, size: int) -> Lanes:
    """Of the batch in evaluation mode: the points classified correctly, or minus the squared error."""
    weights, tape = pack.weights, pack.tape
    _forward(pack, size, False)
    final, score = (
        tape.states + pack.schedule.depth * pack.schedule.batch_size,
        full_like(weights.b_out[0], 0.0),
    )
    for point in range(size):
        logit, target = affine(weights.w_out[0], final[point], weights.b_out[0]), tape.targets[point]
        if pack.schedule.is_regression:
            score -= (logit - target) * (logit - target)
        else:
            score += where(logit >= 0.0, target, where(logit < 0.0, 1.0 - target, 0.0))
    return score


@inline
def _keep_best(pack: Pack, data: Data) -> None:
    state, count, batch_size = pack.state, data.test_places.shape[1], pack.schedule.batch_size
    score = full_like(pack.weights.b_out[0], 0.0)
    for start in range(0, count, batch_size):
        size = min(batch_size, count - start)
        _gather(data, data.test_places, start, size, pack.tape)
        score += _score(pack, size)
    # The first epoch is kept whatever its score, so that a network that diverged in it shows as such.
    score = where(score > _WORST_SCORE, score, _WORST_SCORE)
    improved = score > state.best_score[0]
    state.best_score[0] = where(improved, score, state.best_score[0])
    for index in range(pack.schedule.size):
        kept = where(improved, state.weights[index], state.best_weights[index])
        state.weights[index], state.best_weights[index] = kept, kept


def _variant(pack: Any, *_: object) -> Hashable:
    return pack.activation, pack.block, pack.padding.array.shape, pack.weights.w.array.shape[1:]


@kernel(variant=_variant)
def train_pack(pack: Pack, data: Data, first_epoch: int, end_epoch: int) -> None:
    count, batch_size = pack.schedule.points_per_epoch, pack.schedule.batch_size
    step = first_epoch * ((count + batch_size - 1) // batch_size)
    for epoch in range(first_epoch, end_epoch):
        _shuffle(data, epoch)
        for start in range(0, count, batch_size):
            size = min(batch_size, count - start)
            step += 1
            _gather(data, data.train_places, start, size, pack.tape)
            _forward(pack, size, True)
            _backward(pack, size)
            if pack.schedule.adam:
                _adam_step(pack, step)
            else:
                _sgd_step(pack)
        if pack.schedule.rollback:
            _keep_best(pack, data)
