"""The `torch` engine: the whole ensemble in plain batched PyTorch, on any device."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tunnelmap.graph.operations import activation_named
from tunnelmap.models.weights import NORM_EPS, NORM_MOMENTUM
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import ADAM_BETAS, ADAM_EPS


def train(ensemble: Ensemble, epochs: range) -> None:
    cell = ensemble.shape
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
        for step, batch in enumerate(
            shuffled.mT.contiguous().split(cell.batch_size, dim=2), epoch * steps_per_epoch + 1
        ):
            step_with(ensemble, _gradient(ensemble, batch), step)
        if cell.train.protocol == "rollback":
            _keep_best(ensemble, test_rows.mT)


def _logits(ensemble: Ensemble, weights: Tensor, points: Tensor, training: bool) -> Tensor:
    """Logits (networks, batch) of points (networks, dim, batch). Training updates the running statistics."""
    layout, count = ensemble.shape.layout, len(ensemble)
    parts = layout.split(weights)
    running = layout.split(ensemble.weights.detach())
    eps, delta = ensemble.eps[:, None], ensemble.delta[:, None]
    # With units ahead of networks, batch norm's channels are in the order of the stored statistics.
    h, activate = points.transpose(0, 1), activation_named(ensemble.shape.model.activation).on_tensor
    if layout.input_layer:
        h = activate(_product(parts.w_in[0], h) + parts.b_in[0, ..., None])
    else:
        h = functional.pad(h, (0, 0, 0, 0, 0, layout.width - layout.dim))
    gains, w_tildes, b_tildes = parts.gain.unbind(), parts.w_tilde.unbind(), parts.b_tilde.unbind()
    ws, bs = parts.w.unbind(), parts.b.unbind()

    def residual(layer: int, h: Tensor) -> Tensor:
        z, b = _product(ws[layer], h), bs[layer]
        if layout.batch_norm:
            mean, variance = running.mean[layer].view(-1), running.variance[layer].view(-1)
            z = z.reshape(1, layout.units * count, -1)
            z = functional.batch_norm(
                z, mean, variance, gains[layer].flatten(), b.flatten(), training, NORM_MOMENTUM, NORM_EPS
            ).reshape(layout.units, count, -1)
        else:
            z = z + b[..., None]
        if layout.inner_width:
            return _product(w_tildes[layer], activate(z)) + b_tildes[layer][..., None]
        return activate(z)

    def field(layer: int, _: Tensor, h: Tensor) -> Tensor:
        return torch.addcmul((eps - 1) * h, delta, residual(layer, h))

    for layer in range(layout.depth):
        if steps := ensemble.shape.model.solver_steps:
            from torchdiffeq import odeint

            # Fixed steps, since adaptive ones would make each network depend on its company.
            h = odeint(partial(field, layer), h, torch.linspace(0, 1, steps + 1).to(h), method="rk4")[-1]
        else:
            h = torch.addcmul(eps * h, delta, residual(layer, h))
    return (_product(parts.w_out[0], h) + parts.b_out[0, ..., None])[0]


def _product(w: Tensor, h: Tensor) -> Tensor:
    """Each network's matrix (rows, columns, networks) times its points (columns, networks, batch)."""
    if w.shape[1] > 4:
        return torch.bmm(w.permute(2, 0, 1), h.transpose(0, 1)).transpose(0, 1)
    # For so few columns, a matrix product spends more on set-up than on arithmetic.
    terms = zip(w[..., None].unbind(1), h.unbind(), strict=True)
    total = torch.mul(*next(terms))
    for weights, inputs in terms:
        total = torch.addcmul(total, weights, inputs)
    return total


def _gradient(ensemble: Ensemble, batch: Tensor) -> Tensor:
    layout, is_regression = ensemble.shape.layout, ensemble.shape.data.is_regression
    loss = functional.mse_loss if is_regression else functional.binary_cross_entropy_with_logits
    # A copy, because autograd refuses views of a tensor whose running statistics change in place.
    weights = ensemble.weights.detach().clone().requires_grad_()
    with torch.enable_grad():
        logits = _logits(ensemble, weights, batch[:, :-1], training=True)
        (gradient,) = torch.autograd.grad(
            loss(logits, batch[:, -1], reduction="none").mean(dim=1).sum(), weights
        )
    if layout.batch_norm and layout.inner_width:
        # The next batch norm cancels b̃ but for the skip. A sum would leave noise for Adam to magnify.
        b_tilde = layout.split(gradient).b_tilde
        for layer in reversed(range(layout.depth - 1)):
            b_tilde[layer] = b_tilde[layer + 1] * ensemble.eps
    return gradient[: layout.trainable]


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
def _keep_best(ensemble: Ensemble, rows: Tensor) -> None:
    logits = _logits(ensemble, ensemble.weights, rows[:, :-1], training=False)
    if ensemble.shape.data.is_regression:
        score = -(logits - rows[:, -1]).square().sum(dim=1)
    else:
        score = torch.where(rows[:, -1] > 0.5, logits >= 0, logits < 0).sum(dim=1).float()
    # The first epoch is kept whatever its score, so that a network that diverged in it shows as such.
    score = score.nan_to_num(nan=torch.finfo(score.dtype).min)
    improved = score > ensemble.best_score
    ensemble.best_score.copy_(torch.where(improved, score, ensemble.best_score))
    ensemble.best_weights.copy_(torch.where(improved, ensemble.weights, ensemble.best_weights))
    ensemble.weights.copy_(ensemble.best_weights)
