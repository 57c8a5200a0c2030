"""The default cell, and a gated one, in JAX: one compiled scan over the steps, mapped over networks."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunnelmap.models.weights import NORM_EPS
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import ADAM_BETAS, ADAM_EPS
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import Cell


def trainer(ensemble: Ensemble, epochs: int) -> Callable[[], Any]:
    """A function that returns the trained weights (networks, size).

    To JAX's advantage, the batches are drawn beforehand, the short last one of an epoch is filled from
    its start, and no running statistics are kept.
    """
    cell, (beta1, beta2) = ensemble.shape, ADAM_BETAS
    model, size = cell.model, cell.data.train_size

    def loss(flat: Any, batch: Any) -> Any:
        parts = cell.layout.split(flat)
        h = jnp.tanh(_product(parts.w_in[0], batch[:-1]) + parts.b_in[0][:, None])
        for w, gain, b in zip(parts.w, parts.gain, parts.b, strict=True):
            z = _product(w, h)
            z -= z.mean(axis=1, keepdims=True)
            scale = gain * jax.lax.rsqrt((z * z).mean(axis=1) + NORM_EPS)
            h = model.eps * h + model.delta * jnp.tanh(z * scale[:, None] + b[:, None])
        logits = _product(parts.w_out[0], h)[0] + parts.b_out[0]
        return (jnp.logaddexp(0, logits) - logits * batch[-1]).mean()

    def step(state: Any, batch: Any) -> Any:
        flat, first, second, count = state
        gradient = jax.grad(loss)(flat, batch)
        first, second = beta1 * first + (1 - beta1) * gradient, beta2 * second + (1 - beta2) * gradient**2
        move = first / (1 - beta1**count) / (jnp.sqrt(second / (1 - beta2**count)) + ADAM_EPS)
        return (flat - cell.train.lr * move, first, second, count + 1), None

    @jax.jit
    @jax.vmap
    def fit(flat: Any, batches: Any) -> Any:
        return jax.lax.scan(step, (flat, 0 * flat, 0 * flat, 1.0), batches)[0][0]

    places = np.arange(size + -size % cell.batch_size) % size
    orders = np.hstack([batch_orders(ensemble.order_keys, epoch, size)[:, places] for epoch in range(epochs)])
    rows = ensemble.rows[ensemble.sources[:, None], orders]
    batches = jnp.asarray(rows.reshape(len(ensemble), -1, cell.batch_size, rows.shape[-1]).swapaxes(2, 3))
    start = jnp.asarray(ensemble.weights.T)
    return lambda: fit(start, batches).block_until_ready()


def gated_trainer(networks: int, depth: int, epochs: int) -> Callable[[], Any]:
    """A function that trains networks of `own_models.Gated` blocks.

    To JAX's advantage, all networks share batches that are drawn beforehand, and Adam has no bias correction.
    """
    cell, random, (beta1, beta2) = Cell(), np.random.default_rng(0), ADAM_BETAS

    def loss(weights: Any, batch: Any) -> Any:
        def linear(name: str, layer: int, h: Any) -> Any:
            return _product(weights[name][layer], h) + weights[f"{name}_bias"][layer, :, None]

        h = jnp.tanh(linear("input", 0, batch[:-1]))
        for layer in range(depth):
            h += jax.nn.sigmoid(linear("gate", layer, h)) * jnp.tanh(linear("value", layer, h))
        logits = linear("output", 0, h)[0]
        return (jnp.logaddexp(0, logits) - logits * batch[-1]).mean()

    def step(state: Any, batch: Any) -> Any:
        weights, first, second = state
        gradient = jax.vmap(jax.grad(loss), (0, None))(weights, batch)
        first = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, first, gradient)
        second = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, second, gradient)
        moves = jax.tree.map(lambda m, v: cell.train.lr * m / (jnp.sqrt(v) + ADAM_EPS), first, second)
        return (jax.tree.map(jnp.subtract, weights, moves), first, second), None

    shapes = {"input": (1, 2, 2), "gate": (depth, 2, 2), "value": (depth, 2, 2), "output": (1, 1, 2)}
    shapes |= {f"{name}_bias": shape[:2] for name, shape in shapes.items()}
    start = {
        name: jnp.asarray(random.uniform(-0.7, 0.7, (networks, *x)), "float32") for name, x in shapes.items()
    }
    rows, zeros = cell.data.draw(0).train, jax.tree.map(jnp.zeros_like, start)
    steps = epochs * -(-len(rows) // cell.batch_size)
    batches = jnp.asarray(rows[random.integers(0, len(rows), (steps, cell.batch_size))].mT)
    fit = jax.jit(lambda weights: jax.lax.scan(step, (weights, zeros, zeros), batches)[0][0])
    return lambda: jax.block_until_ready(fit(start))


def _product(w: Any, h: Any) -> Any:
    """Spelt out, which for so few columns is faster than a matrix product."""
    return sum(w[:, column, None] * h[column] for column in range(w.shape[1]))
