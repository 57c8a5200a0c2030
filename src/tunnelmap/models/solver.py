"""Solves a neural ODE with torchdiffeq. Time is counted in blocks, so the field is (ε − 1) h + δ f(h)."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint_adjoint

from tunnelmap.graph.activations import activation_named
from tunnelmap.models.module import ResNet
from tunnelmap.models.network import Floats, Network

_SOLVER: dict[str, Any] = {
    "method": "dopri5",
    "rtol": 1e-7,
    "atol": 1e-8,
    # In the maximum norm, every point keeps to the tolerance and not just their mean.
    "options": {"max_num_steps": 500, "norm": lambda error: error.abs().max()},
    "adjoint_options": {"max_num_steps": 5000},
}


class Flow(ResNet):
    def block(self, layer: int, h: Tensor) -> Tensor:
        own = [*self.blocks[layer].parameters(), *(self.tildes[layer].parameters() if self.tildes else ())]
        times = h.new_tensor([0.0, 1.0])
        states: Tensor = odeint_adjoint(partial(self._field, layer), h, times, adjoint_params=own, **_SOLVER)
        return states[-1]

    def _field(self, layer: int, _: Tensor, h: Tensor) -> Tensor:
        return (self.eps - 1) * h + self.delta * self.residual(layer, h)


@torch.no_grad()
def logits(network: Network, points: Floats) -> Floats:
    # A raster's boxes share their corners.
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    try:
        return (
            np.asarray(Flow(network)(torch.tensor(distinct)))[places.ravel()] if len(points) else np.zeros(0)
        )
    except AssertionError:
        # That is how torchdiffeq says that its steps ran out or underflowed, or that the state overflowed.
        return np.full(len(points), np.nan)


@torch.enable_grad()
def jacobians(network: Network, points: Floats) -> Floats:
    """(depth, points, width, width)."""
    module, found = (
        Flow(network).requires_grad_(False),
        np.full((network.depth, len(points), *[network.width] * 2), np.nan),
    )
    h = module.input(torch.tensor(points))
    h = activation_named(network.activation).on_tensor(h) if network.input_layer else h
    with suppress(AssertionError):
        for layer in range(network.depth):
            h = module.block(layer, before := h.detach().requires_grad_())
            for row, values in enumerate(h.T):
                (found[layer, :, row],) = torch.autograd.grad(values.sum(), before, retain_graph=True)
    return found
