"""Whole epochs of forward pass, backward pass and Adam, for a pack of one network in each lane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.jit.lanes import Lanes, Slots, affine, column, copy_to_lane, full_like, sqrt, where
from tunnelmap.networks.weights import NORM_EPS, NORM_MOMENTUM, Weights
from tunnelmap.training.order import shuffle
from tunnelmap.training.settings import ADAM_BETAS, ADAM_EPS
from tunnelmap.training.simd import layers


class Schedule(NamedTuple):
    depth: int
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
    best_correct: Slots
    eps: Slots
    delta: Slots
    lr: Slots


class Data(NamedTuple):
    """One network along the first axis."""

    train_rows: NDArray[np.float32]
    test_rows: NDArray[np.float32]
    order_keys: NDArray[np.int64]
    train_orders: NDArray[np.uint32]
    test_orders: NDArray[np.uint32]


class Tape(NamedTuple):
    """A batch, and what its forward pass keeps for the backward pass, a whole batch to each layer."""

    points: Slots
    labels: Slots
    states: Slots
    shifted: Slots
    tanhs: Slots
    upstream: Slots
    means: Slots
    precisions: Slots
    gradient: Slots


class Pack(NamedTuple):
    """`weights` and `gradients` are views into `state.weights` and `tape.gradient`."""

    schedule: Schedule
    state: State
    tape: Tape
    weights: Weights[Slots]
    gradients: Weights[Slots]


@inline
def _gather(rows: NDArray[np.float32], orders: NDArray[np.uint32], start: int, size: int, tape: Tape) -> None:
    """Put each lane's own next points into the batch."""
    _, count, columns = rows.shape
    for lane in range(len(rows)):
        for point in range(size):
            first = (lane * count + orders[lane, np.uint64(start + point)]) * columns
            copy_to_lane(tape.points + point, lane, rows, first)
            copy_to_lane(tape.labels + point, lane, rows, first + columns - 1)


@inline
def _forward(pack: Pack, size: int) -> None:
    weights, tape, stride = pack.weights, pack.tape, pack.schedule.batch_size
    eps, delta = pack.state.eps[0], pack.state.delta[0]
    layers.forward_input(weights.w_in[0], weights.b_in[0], tape.points, tape.states, size)
    for layer in range(pack.schedule.depth):
        w, b = weights.w[layer], weights.b[layer]
        inputs, shifted, tanhs = (
            tape.states + layer * stride,
            tape.shifted + layer * stride,
            tape.tanhs + layer * stride,
        )
        if not pack.schedule.batch_norm:
            layers.forward_block(w, b, eps, delta, inputs, tanhs, inputs + stride, size)
            continue
        shift, mean, variance = layers.batch_statistics(w, inputs, shifted, size)
        weights.mean[layer] += (shift + mean - weights.mean[layer]) * NORM_MOMENTUM
        weights.variance[layer] += (variance * (size / (size - 1)) - weights.variance[layer]) * NORM_MOMENTUM
        precision = 1.0 / sqrt(variance + NORM_EPS)
        tape.means[layer], tape.precisions[layer] = mean, precision
        scale = weights.gain[layer] * precision
        layers.forward_normed_block(
            scale, b - mean * scale, eps, delta, inputs, shifted, tanhs, inputs + stride, size
        )


@inline
def _backward(pack: Pack, size: int) -> None:
    weights, gradients, tape = pack.weights, pack.gradients, pack.tape
    depth, stride = pack.schedule.depth, pack.schedule.batch_size
    eps, delta = pack.state.eps[0], pack.state.delta[0]
    gradients.w_out[0], gradients.b_out[0] = layers.backward_loss(
        weights.w_out[0], weights.b_out[0], tape.states + depth * stride, tape.labels, tape.upstream, size
    )
    for layer in range(depth - 1, -1, -1):
        w = weights.w[layer]
        inputs, shifted, tanhs = (
            tape.states + layer * stride,
            tape.shifted + layer * stride,
            tape.tanhs + layer * stride,
        )
        if pack.schedule.batch_norm:
            gain, mean, precision = weights.gain[layer], tape.means[layer], tape.precisions[layer]
            gradients.w[layer], gradients.b[layer], gradients.gain[layer] = layers.backward_normed_block(
                w, gain, mean, precision, eps, delta, inputs, shifted, tanhs, tape.upstream, size
            )
        else:
            gradients.w[layer], gradients.b[layer] = layers.backward_block(
                w, eps, delta, inputs, tanhs, tape.upstream, size
            )
    gradients.w_in[0], gradients.b_in[0] = layers.backward_input(
        weights.w_in[0], tape.points, tape.states, tape.upstream, size
    )


@inline
def _adam_step(pack: Pack, step: int) -> None:
    state, (beta1, beta2) = pack.state, ADAM_BETAS
    rate, correction = state.lr[0] / (1 - beta1**step), 1 / np.sqrt(1 - beta2**step)
    for index in range(pack.schedule.trainable):
        gradient = pack.tape.gradient[index]
        first = state.first_moments[index] * beta1 + gradient * (1 - beta1)
        second = state.second_moments[index] * beta2 + gradient * (1 - beta2) * gradient
        state.first_moments[index], state.second_moments[index] = first, second
        state.weights[index] -= rate * first / (sqrt(second) * correction + ADAM_EPS)


@inline
def _count_correct(pack: Pack, size: int) -> Lanes:
    """The batch's points that are classified correctly in evaluation mode."""
    weights, tape, eps, delta = pack.weights, pack.tape, pack.state.eps[0], pack.state.delta[0]
    layers.forward_input(weights.w_in[0], weights.b_in[0], tape.points, tape.states, size)
    for layer in range(pack.schedule.depth):
        w, b = weights.w[layer], weights.b[layer]
        if pack.schedule.batch_norm:
            scale = weights.gain[layer] / sqrt(weights.variance[layer] + NORM_EPS)
            w, b = column(scale) * w, b - weights.mean[layer] * scale
        layers.forward_block(w, b, eps, delta, tape.states, tape.tanhs, tape.states, size)
    correct = full_like(weights.b_out[0], 0.0)
    for point in range(size):
        logit, label = affine(weights.w_out[0], tape.states[point], weights.b_out[0]), tape.labels[point]
        correct += where(logit >= 0.0, label, where(logit < 0.0, 1.0 - label, 0.0))
    return correct


@inline
def _keep_best(pack: Pack, data: Data) -> None:
    state, count, batch_size = pack.state, data.test_rows.shape[1], pack.schedule.batch_size
    correct = full_like(pack.weights.b_out[0], 0.0)
    for start in range(0, count, batch_size):
        size = min(batch_size, count - start)
        _gather(data.test_rows, data.test_orders, start, size, pack.tape)
        correct += _count_correct(pack, size)
    improved = correct > state.best_correct[0]
    state.best_correct[0] = where(improved, correct, state.best_correct[0])
    for index in range(pack.schedule.size):
        kept = where(improved, state.weights[index], state.best_weights[index])
        state.weights[index], state.best_weights[index] = kept, kept


@kernel(variant=lambda pack, *_: pack.weights.w_in.array.shape)
def train_pack(pack: Pack, data: Data, first_epoch: int, end_epoch: int) -> None:
    count, batch_size = pack.schedule.points_per_epoch, pack.schedule.batch_size
    step = first_epoch * ((count + batch_size - 1) // batch_size)
    for epoch in range(first_epoch, end_epoch):
        for lane, key in enumerate(data.order_keys):
            shuffle(data.train_orders[lane], key, epoch)
        for start in range(0, count, batch_size):
            size = min(batch_size, count - start)
            step += 1
            _gather(data.train_rows, data.train_orders, start, size, pack.tape)
            _forward(pack, size)
            _backward(pack, size)
            _adam_step(pack, step)
        if pack.schedule.rollback:
            _keep_best(pack, data)
