"""The default cell, and a gated one, in the fastest JAX that we could write.

It is one compiled scan over the steps, with the gradient mapped over networks, and batch norm differentiated
by hand. To JAX's advantage, all networks share batches that are drawn beforehand, the short last one of an
epoch is filled from its start, and no running statistics are kept.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunnelmap.models.folding import NORM_EPS
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import ADAM_BETAS, ADAM_EPS
from tunnelmap.training.order import batch_orders


def trainer(ensemble: Ensemble, epochs: int, is_gated: bool = False) -> Callable[[], Any]:
    """A function that returns the trained weights by name, on the batches of the ensemble's first network.

    A gated block has four rows of weights, of which the last two make the gate.
    """
    cell, (beta1, beta2) = ensemble.cell, ADAM_BETAS

    def loss(weights: Any, batch: Any) -> Any:
        h = jnp.tanh(weights["w_in"][0] @ batch[:-1] + weights["b_in"].T)
        for layer, (w, b) in enumerate(zip(weights["w"], weights["b"][..., None], strict=True)):
            if is_gated:
                z = w @ h + b
                h += jnp.tanh(z[:2]) * jax.nn.sigmoid(z[2:])
            else:
                h += _activated(w @ h, weights["gain"][layer, :, None], b)
        logits = weights["w_out"][0, 0] @ h + weights["b_out"][0]
        return (jax.nn.softplus(logits) - logits * batch[-1]).mean()

    def step(state: Any, batch: Any) -> Any:
        weights, first, second, count = state
        gradient = jax.vmap(jax.grad(loss), (0, None))(weights, batch)
        first = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, first, gradient)
        second = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, second, gradient)
        rate, correction = cell.train.lr / (1 - beta1**count), 1 / (1 - beta2**count)
        weights = jax.tree.map(
            lambda x, m, v: x - rate * m / (jnp.sqrt(v * correction) + ADAM_EPS), weights, first, second
        )
        return (weights, first, second, count + 1), None

    assert cell.layout is not None
    parts = cell.layout.split(ensemble.weights)._asdict()
    if is_gated:
        parts |= {name: np.concatenate([parts[name]] * 2, axis=1) for name in ("w", "b")}
    names = ["w_in", "b_in", "w", "b", "w_out", "b_out", *["gain"] * (not is_gated)]
    start = {name: jnp.asarray(np.moveaxis(parts[name], -1, 0)) for name in names}
    size, zeros = cell.data.train_size, jax.tree.map(jnp.zeros_like, start)
    places = np.arange(size + -size % cell.batch_size) % size
    order = [batch_orders(ensemble.order_keys[:1], epoch, size)[0, places] for epoch in range(epochs)]
    batches = jnp.asarray(ensemble.rows[ensemble.sources[0], np.reshape(order, (-1, cell.batch_size))].mT)
    fit = jax.jit(lambda weights: jax.lax.scan(step, (weights, zeros, zeros, 1.0), batches)[0][0])
    return lambda: jax.block_until_ready(fit(start))


def _forward(z: Any, gain: Any, b: Any) -> Any:
    z -= z.mean(axis=1, keepdims=True)
    scale = jax.lax.rsqrt((z * z).mean(axis=1, keepdims=True) + NORM_EPS)
    value = jnp.tanh((normed := z * scale) * gain + b)
    return value, (normed, value, scale * gain)


def _backward(kept: Any, adjoint: Any) -> Any:
    normed, value, factor = kept
    adjoint *= 1 - value * value
    of_b, of_gain = adjoint.sum(axis=1, keepdims=True), (adjoint * normed).sum(axis=1, keepdims=True)
    return factor * (adjoint - (of_b + normed * of_gain) / normed.shape[1]), of_gain, of_b


_activated = jax.custom_vjp(lambda z, gain, b: _forward(z, gain, b)[0])
_activated.defvjp(_forward, _backward)
