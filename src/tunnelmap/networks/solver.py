"""Solves a neural ODE. Time is counted in blocks, so the field is a block's result less its argument.

A trained flow is evaluated by torchdiffeq's adaptive solver, which keeps to a tolerance. Training takes
fixed steps, since adaptive ones would make a network depend on the others that train with it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tunnelmap.arrays import Floats
from tunnelmap.networks.blocks import Blocks
from tunnelmap.networks.formats.modules import ResNet

_SOLVER: dict[str, Any] = {
    "method": "dopri5",
    "rtol": 1e-7,
    "atol": 1e-8,
    # In the maximum norm, every point keeps to the tolerance and not just their mean.
    "options": {"max_num_steps": 500, "norm": lambda error: error.abs().max()},
    "adjoint_options": {"max_num_steps": 5000},
}


def fixed_steps(block: Callable[[Tensor], Tensor], h: Tensor, steps: int) -> Tensor:
    """Follows a block's field for unit time, by Kutta's 3/8 rule."""

    def move(state: Tensor) -> Tensor:
        return torch.sub(block(state), state) / steps

    for _ in range(steps):
        first = move(h)
        second = move(h + first / 3)
        third = move(h + second - first / 3)
        h = h + (first + 3 * (second + third) + move(h + first - second + third)) / 8
    return h


class FlowModule(ResNet):
    """Follows each block's field adaptively, and finds gradients by the adjoint method."""

    def block(self, layer: int, h: Tensor) -> Tensor:
        from torchdiffeq import odeint_adjoint

        own = [*self.blocks[layer].parameters(), *(self.tildes[layer].parameters() if self.tildes else ())]
        times = h.new_tensor([0.0, 1.0])
        states: Tensor = odeint_adjoint(partial(self._field, layer), h, times, adjoint_params=own, **_SOLVER)
        return states[-1]

    def _field(self, layer: int, _: Tensor, h: Tensor) -> Tensor:
        return self.step(layer, h, self.eps - 1)


@torch.no_grad()
def logits(blocks: Blocks, points: Floats) -> Floats:
    if not len(points):
        return np.zeros(0)
    # A raster's boxes share their corners.
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    try:
        return np.asarray(FlowModule(blocks)(torch.tensor(distinct)))[places.ravel()]
    except AssertionError:
        # That is how torchdiffeq says that its steps ran out or underflowed, or that the state overflowed.
        return np.full(len(points), np.nan)


@torch.enable_grad()
def jacobians(blocks: Blocks, points: Floats) -> Floats:
    """Those of the flow across each block, as (depth, points, width, width), and NaN from a failure on."""
    module = FlowModule(blocks).requires_grad_(False)
    found = np.full((blocks.depth, len(points), blocks.width, blocks.width), np.nan)
    h = module.first_state(torch.tensor(points))
    with suppress(AssertionError):
        for layer in range(blocks.depth):
            before = h.detach().requires_grad_()
            h = module.block(layer, before)
            for row, values in enumerate(h.T):
                (found[layer, :, row],) = torch.autograd.grad(values.sum(), before, retain_graph=True)
    return found
