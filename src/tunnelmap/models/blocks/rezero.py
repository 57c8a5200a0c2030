"""The block of "ReZero is All You Need: Fast Convergence at Large Depth"."""

import torch
from torch import Tensor, nn

from tunnelmap.models.blocks.outer import Outer
from tunnelmap.networks.blocks import block_step


class ReZero(Outer):
    """h ← εh + δgσ(Wh + b), with one trained number g that starts at 0."""

    def __init__(
        self, width: int, eps: Tensor, delta: Tensor, batch_norm: bool, activation: nn.Module
    ) -> None:
        super().__init__(width, eps, delta, batch_norm, activation)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, h: Tensor) -> Tensor:
        after: Tensor = block_step(h, self.eps, self.delta * self.gate, self.sums, self.activation)
        return after


BLOCK = ReZero
