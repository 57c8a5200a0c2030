"""The `torch` engine: the model's own module, batched over the ensemble by `torch.vmap`, on any device."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tunnelmap.graph.tracing.heads import Head, own_output
from tunnelmap.graph.tracing.state import weights_of
from tunnelmap.graph.tracing.tracer import outputs_of
from tunnelmap.models.building import Built, build, seeded
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import ADAM_BETAS, ADAM_EPS


def train(ensemble: Ensemble, epochs: range) -> None:
    cell, models = ensemble.shape, _Models(ensemble)
    rows, test_rows = (
        torch.from_numpy(part[ensemble.sources]).to(ensemble.weights.device)
        for part in np.split(ensemble.rows, [cell.data.train_size], axis=1)
    )
    steps_per_epoch = math.ceil(cell.points_per_epoch / cell.batch_size)
    step_with = _adam_step if cell.train.optimizer == "adam" else _sgd_step
    for epoch in epochs:
        orders = batch_orders(ensemble.order_keys, epoch, cell.data.train_size)[:, : cell.points_per_epoch]
        shuffled = rows.take_along_dim(
            torch.from_numpy(orders.astype("int64")).to(rows.device)[..., None], dim=1
        )
        for step, batch in enumerate(shuffled.split(cell.batch_size, dim=1), epoch * steps_per_epoch + 1):
            step_with(ensemble, models.gradient(batch, step), step)
        if cell.train.protocol == "rollback":
            _keep_best(ensemble, models, test_rows)


class _PointsInnermost(TorchFunctionMode):
    """Keeps a feature's values side by side in memory, which for narrow layers is several times faster."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.batch_norm and args[0].ndim == 2:
            return func(args[0].T[None], *args[1:], **kwargs or {})[0].T
        if func is not functional.linear or kwargs or len(args) < 3 or (args[0].ndim, args[1].ndim) != (2, 2):
            return func(*args, **kwargs or {})
        points, weight, bias = args
        return (weight @ points.T if bias is None else weight @ points.T + bias[:, None]).T


class _Models:
    """Runs the ensemble's module on each network's weights: all at once where that is sure to be the same."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, cell = ensemble, ensemble.shape
        traces = cell.traces if cell.model.blueprint else None
        self._head = traces.training.head if traces else Head("output")
        self._is_pure = not traces or (traces.training.is_pure and traces.evaluation.is_pure)
        if not ensemble.own_modules:
            members = ensemble.members[: 1 if self._is_pure else None]
            ensemble.own_modules += [build(cell.model, cell.data.dim, seed) for _, seed in members]
        for each in ensemble.own_modules:
            each.module.to(ensemble.weights.device)

    def gradient(self, batch: Tensor, step: int) -> Tensor:
        """Of the mean loss on the batch (networks, points, columns). This updates running statistics."""
        ensemble, cell = self._ensemble, self._ensemble.shape
        loss = functional.mse_loss if cell.data.is_regression else functional.binary_cross_entropy_with_logits
        gradient = torch.zeros_like(ensemble.first_moments)
        with torch.enable_grad():
            for networks, outputs, tensors in self._run(batch[..., :-1], True, step):
                losses = loss(outputs, batch[networks, :, -1], reduction="none")
                if losses.requires_grad:
                    losses.mean(dim=1).sum().backward()
                for rows, each in tensors:
                    if each.grad is not None:
                        gradient[rows, networks] = each.grad.reshape(len(outputs), -1).T
                        each.grad = None
                    elif rows.start >= cell.trainable and rows.start < cell.size:
                        ensemble.weights.data[rows, networks] = each.detach().reshape(len(outputs), -1).T
        if cell.model.block == "canonical" and cell.model.batch_norm:
            # The next batch norm cancels b̃ but for the skip. A sum would leave noise for Adam to magnify.
            places = cell.layout.split(np.arange(cell.size)).b_tilde
            for layer in reversed(range(cell.model.depth - 1)):
                gradient[places[layer]] = gradient[places[layer + 1]] * ensemble.eps
        return gradient

    def outputs(self, points: Tensor) -> Tensor:
        return torch.cat([outputs for _, outputs, _ in self._run(points, False, 0)])

    def _run(
        self, points: Tensor, training: bool, step: int
    ) -> Iterator[tuple[slice, Tensor, list[tuple[slice, Tensor]]]]:
        """For some networks at a time: what the loss takes of them, and their tensors with their rows."""
        ensemble = self._ensemble
        weights = torch.vstack([ensemble.weights.detach(), ensemble.eps, ensemble.delta])
        for index, built in enumerate(ensemble.own_modules):
            module, rows = built.module.train(training), _rows(built)
            if self._is_pure:
                networks, tensors = slice(None), {}
                for name, own in rows.items():
                    stacked = weights[own].T.reshape(len(ensemble), *built.numbering[name].shape).contiguous()
                    tensors[name] = stacked.clone().requires_grad_(own.start < built.trainable)
                # A user's code may view a tensor in ways that another order in memory does not allow.
                with nullcontext() if ensemble.shape.model.path else _PointsInnermost():
                    outputs = torch.vmap(partial(self._call, module))(tensors, points)
            else:
                built.load(weights[:, index])
                with seeded((int(ensemble.order_keys[index]) + step) % 2**32, weights.device):
                    outputs = self._call(module, {}, points[index])[None]
                networks, tensors = slice(index, index + 1), weights_of(module)
            yield networks, outputs, [(own, tensors[name]) for name, own in rows.items()]

    def _call(self, module: nn.Module, tensors: dict[str, Tensor], points: Tensor) -> Tensor:
        result = functional_call(module, tensors, points) if tensors else module(points)
        columns = outputs_of(result, len(points))[self._head.name].float()
        is_regression = self._ensemble.shape.data.is_regression
        found: Tensor = own_output(columns) if is_regression else self._head.logits(columns, torch)
        return found


def _rows(built: Built) -> dict[str, slice]:
    """Each tensor's entries lie side by side in the stored vector."""
    return {name: slice(int(x.flat[0]), int(x.flat[-1]) + 1) for name, x in built.numbering.items() if x.size}


@torch.no_grad()
def _sgd_step(ensemble: Ensemble, gradient: Tensor, step: int) -> None:
    ensemble.weights[: len(gradient)] -= ensemble.lr * gradient


@torch.no_grad()
def _adam_step(ensemble: Ensemble, gradient: Tensor, step: int) -> None:
    """`torch.optim.Adam`, but for a learning rate that differs between the networks."""
    beta1, beta2 = ADAM_BETAS
    first = ensemble.first_moments.lerp_(gradient, 1 - beta1)
    second = ensemble.second_moments.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
    scale = second.sqrt() / math.sqrt(1 - beta2**step) + ADAM_EPS
    ensemble.weights[: len(gradient)] -= ensemble.lr / (1 - beta1**step) * first / scale


@torch.no_grad()
def _keep_best(ensemble: Ensemble, models: _Models, rows: Tensor) -> None:
    logits = models.outputs(rows[..., :-1])
    if ensemble.shape.data.is_regression:
        score = -(logits - rows[..., -1]).square().sum(dim=1)
    else:
        score = torch.where(rows[..., -1] > 0.5, logits >= 0, logits < 0).sum(dim=1).float()
    # The first epoch is kept whatever its score, so that a network that diverged in it shows as such.
    score = score.nan_to_num(nan=torch.finfo(score.dtype).min)
    improved = score > ensemble.best_score
    ensemble.best_score.copy_(torch.where(improved, score, ensemble.best_score))
    ensemble.best_weights.copy_(torch.where(improved, ensemble.weights, ensemble.best_weights))
    ensemble.weights.copy_(ensemble.best_weights)
