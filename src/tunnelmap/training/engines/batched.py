"""The `torch` engine: the model's own module, batched over the ensemble by `torch.vmap`, on any device."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tunnelmap.graph.tracing.state import set_mode, uncompiled, weights_of
from tunnelmap.models.building import Built, build, seeded
from tunnelmap.models.storable import check_storable
from tunnelmap.tasks.objective import of_tensors
from tunnelmap.training.bounding import matrices_of, shrinking
from tunnelmap.training.ensemble import STATE, Ensemble
from tunnelmap.training.losses import for_the_loss, loss_of
from tunnelmap.training.optimisers import ADAM_BETAS, Rates, Rule, Step, Update, clipping, steps_in
from tunnelmap.training.order import batch_orders
from tunnelmap.training.own.recipe import is_pure
from tunnelmap.training.own.step import OwnStep, loss_is_storable, within
from tunnelmap.training.settings import Cell

_MATHS = SimpleNamespace(sqrt=torch.sqrt, at_most=torch.clamp_max)


def train(ensemble: Ensemble, epochs: range, device: str = "cpu") -> None:
    for name, tensor in vars(trained_state(ensemble, epochs, device)).items():
        getattr(ensemble, name)[:] = tensor.cpu().numpy()


@torch.no_grad()
def trained_state(ensemble: Ensemble, epochs: range, device: str) -> SimpleNamespace:
    """The ensemble's `STATE` after these epochs, as tensors on the device."""
    arrays = {name: getattr(ensemble, name) for name in (*STATE, "skipped")}
    state = SimpleNamespace(**{name: torch.tensor(each, device=device) for name, each in arrays.items()})
    cell, models = ensemble.cell, _Models(ensemble, state)
    rows, test_rows = (
        torch.from_numpy(part[ensemble.sources]).to(device)
        for part in np.split(ensemble.rows, [cell.data.train_size], axis=1)
    )
    rule, matrices = Rule.of(cell), torch.tensor(matrices_of(cell), device=device)
    for epoch in epochs:
        orders = batch_orders(ensemble.order_keys, epoch, cell.data.train_size)[:, : cell.points_per_epoch]
        shuffled = rows.take_along_dim(torch.from_numpy(orders.astype("int64")).to(device)[..., None], dim=1)
        steps = torch.tensor(steps_in(cell, range(epoch, epoch + 1))[:, 0], device=device)
        for number, (batch, step) in enumerate(
            zip(shuffled.split(cell.batch_size, dim=1), steps, strict=True), epoch * len(steps) + 1
        ):
            gradient, has_none = models.gradient(batch, number)
            if cell.model.path or cell.train.recipe:
                _step_some(state, rule, gradient, Step(*step), number, has_none)
            else:
                _step(state, rule, gradient, Step(*step))
            if rule.bounded:
                _bound(state, matrices)
        if cell.train.protocol == "rollback":
            _keep_best(state, cell, models.outputs(test_rows[..., :-1]), test_rows[..., -1])
    models.check_storable()
    return state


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

    def __init__(self, ensemble: Ensemble, state: SimpleNamespace) -> None:
        self._ensemble, self._state, cell = ensemble, state, ensemble.cell
        self._is_pure = is_pure(cell)
        if not ensemble.own_modules:
            members = ensemble.members[: 1 if self._is_pure else None]
            ensemble.own_modules += [build(cell.model, cell.data.dim, each.seed) for each in members]
        self._steps = [OwnStep(cell, each.module) for each in ensemble.own_modules if cell.train.recipe]
        for each in ensemble.own_modules:
            each.move(state.weights.device)

    def gradient(self, batch: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Of the mean loss on the batch (networks, points, columns), and which weights have none.

        This updates running statistics.
        """
        state, cell = self._state, self._ensemble.cell
        gradient = torch.zeros_like(state.first_moments)
        has_none = torch.ones_like(gradient, dtype=torch.bool)
        with torch.enable_grad():
            for networks, outputs, tensors in self._run(
                batch if self._steps else batch[..., :-1], True, step
            ):
                targets = batch[networks, :, -1]
                losses = outputs if self._steps else loss_of(cell, outputs, targets, reduction="none")
                if losses.requires_grad:
                    losses.mean(dim=1).sum().backward()
                for rows, each in tensors:
                    if each.grad is not None:
                        gradient[rows, networks] = each.grad.reshape(len(outputs), -1).T
                        has_none[rows, networks], each.grad = False, None
                    # A forward pass that is not pure may write to a parameter too, as weight clipping does.
                    if cell.trainable * self._is_pure <= rows.start < cell.size:
                        state.weights[rows, networks] = each.detach().reshape(len(outputs), -1).T
        if cell.model.block == "canonical" and cell.model.batch_norm and not self._steps:
            # The next batch norm cancels b̃ but for the skip. A sum would leave noise for Adam to magnify.
            numbering = self._ensemble.own_modules[0].numbering
            places = [numbering[f"blocks.{layer}.tilde.bias"] for layer in range(cell.model.depth)]
            for layer in reversed(range(cell.model.depth - 1)):
                gradient[places[layer]] = gradient[places[layer + 1]] * state.channels[0]
        return gradient, has_none

    def check_storable(self) -> None:
        ensemble, cell = self._ensemble, self._ensemble.cell
        for index, built in enumerate(() if self._is_pure else ensemble.own_modules):
            if cell.model.path or cell.train.recipe:
                check_storable(cell.model, cell.data.dim, built, cell.traces.evaluation)
            own, seed, _ = ensemble.members[index]
            if cell.train.recipe and not loss_is_storable(own, seed, built):
                ensemble.without_a_loss.add(index)

    def outputs(self, points: Tensor) -> Tensor:
        return torch.cat([outputs for _, outputs, _ in self._run(points, False, 0)])

    def _run(
        self, points: Tensor, training: bool, step: int
    ) -> Iterator[tuple[slice, Tensor, list[tuple[slice, Tensor]]]]:
        """For some networks at a time: what the loss takes of them, and their tensors with their rows.

        In training with a user's own loss, the points end in their targets, and give that loss itself.
        """
        ensemble = self._ensemble
        weights = torch.vstack([self._state.weights, self._state.channels])
        for index, built in enumerate(ensemble.own_modules):
            module, rows = built.module, _rows(built)
            set_mode(module, training)
            called = self._steps[index] if self._steps and training else module
            if self._is_pure:
                networks, tensors = slice(None), {}
                for name, own in rows.items():
                    stacked = weights[own].T.reshape(len(ensemble), *built.numbering[name].shape).contiguous()
                    tensors[name] = stacked.clone().requires_grad_(own.start < built.trainable)
                # A user's code may view a tensor in ways that another order in memory does not allow.
                with nullcontext() if ensemble.cell.model.path or self._steps else _PointsInnermost():
                    outputs = torch.vmap(partial(self._call, called))(tensors, points)
            else:
                built.load(weights[:, index])
                with seeded((int(ensemble.order_keys[index]) + step) % 2**32, weights.device):
                    outputs = self._call(called, {}, points[index])[None]
                networks, tensors = slice(index, index + 1), weights_of(module)
            yield networks, outputs, [(own, tensors[name]) for name, own in rows.items()]

    def _call(self, module: nn.Module, tensors: dict[str, Tensor], points: Tensor) -> Tensor:
        is_step = isinstance(module, OwnStep)
        with uncompiled():
            result = (
                functional_call(module, within(tensors) if is_step else tensors, points)
                if tensors
                else module(points)
            )
        return (result if is_step else for_the_loss(self._ensemble.cell, result, len(points))).float()


def _rows(built: Built) -> dict[str, slice]:
    """Each tensor's entries lie side by side in the stored vector."""
    return {name: slice(int(x.flat[0]), int(x.flat[-1]) + 1) for name, x in built.numbering.items() if x.size}


def _step(state: SimpleNamespace, rule: Rule, gradient: Tensor, step: Step) -> None:
    rates = Rates(*state.rates)
    factor = clipping(rates, _MATHS, gradient.square().sum(dim=0)) if rule.clips else None
    update = Update(rule, rates, step, _MATHS, factor)
    trained = state.weights[: len(gradient)]
    trained[:], state.first_moments, state.second_moments = update(
        trained, gradient, state.first_moments, state.second_moments
    )


def _step_some(
    state: SimpleNamespace, rule: Rule, gradient: Tensor, step: Step, number: int, has_none: Tensor
) -> None:
    """`torch.optim` passes over a weight without a gradient, and does not count that step for it."""
    state.skipped += has_none
    taken = number - state.skipped.double()
    before = state.weights[: len(gradient)].clone(), state.first_moments, state.second_moments
    first_bias, second_bias = ((1 - beta**taken).float() for beta in ADAM_BETAS)
    _step(state, rule, gradient, step._replace(first_bias=first_bias, second_bias=second_bias))
    for now, old in zip((state.weights, state.first_moments, state.second_moments), before, strict=True):
        now[: len(old)] = old.where(has_none, now[: len(old)])


def _bound(state: SimpleNamespace, places: Tensor) -> None:
    matrices = state.weights[places].movedim(-1, 1)
    norms = torch.linalg.matrix_norm(matrices.nan_to_num(), ord=2)
    state.weights[places] *= shrinking(norms, state.limit[0])[:, None, None]


def _keep_best(state: SimpleNamespace, cell: Cell, outputs: Tensor, targets: Tensor) -> None:
    score = of_tensors(cell.objective.score, outputs, targets).sum(dim=1)
    # The first epoch is kept whatever its score, so that a network that diverged in it shows as such.
    score = score.nan_to_num(nan=torch.finfo(score.dtype).min)
    improved = score > state.best_score
    state.best_score = torch.where(improved, score, state.best_score)
    state.best_weights = torch.where(improved, state.weights, state.best_weights)
    state.weights.copy_(state.best_weights)
