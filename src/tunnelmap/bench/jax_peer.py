"""The default cell as one would write it in JAX: one compiled scan over the steps, mapped over networks."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunnelmap.models.weights import NORM_EPS
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import ADAM_BETAS, ADAM_EPS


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
    start = jnp.asarray(ensemble.weights.detach().numpy().T)
    return lambda: fit(start, batches).block_until_ready()


def _product(w: Any, h: Any) -> Any:
    """Spelt out, which for so few columns is faster than a matrix product."""
    return sum(w[:, column, None] * h[column] for column in range(w.shape[1]))
