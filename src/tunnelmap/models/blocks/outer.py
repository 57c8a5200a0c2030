"""The paper's main block, with the activation outermost in its residual."""

import torch
from torch import Tensor, nn

from tunnelmap.networks.blocks import block_step


class Outer(nn.Module):
    """h ← εh + δσ(Wh + b), where a batch norm may stand between the linear map and σ.

    ε and δ are buffers, so that one kernel can train networks that differ in them.
    """

    eps: Tensor
    delta: Tensor

    def __init__(
        self,
        width: int,
        eps: Tensor,
        delta: Tensor,
        batch_norm: bool,
        activation: nn.Module,
        inner_width: int = 0,
    ) -> None:
        super().__init__()
        units = inner_width or width
        self.register_buffer("eps", torch.as_tensor(eps))
        self.register_buffer("delta", torch.as_tensor(delta))
        # Batch norm has a shift of its own, and a bias in front of it would have no gradient.
        self.linear = nn.Linear(width, units, bias=not batch_norm)
        self.norm = nn.BatchNorm1d(units) if batch_norm else nn.Identity()
        self.activation = activation
        if not batch_norm:
            nn.init.zeros_(self.linear.bias)
        self.tilde: nn.Module | None = None

    def sums(self, h: Tensor) -> Tensor:
        """Wh + b, after the batch norm if there is one."""
        values: Tensor = self.norm(self.linear(h))
        return values

    def forward(self, h: Tensor) -> Tensor:
        after: Tensor = block_step(h, self.eps, self.delta, self.sums, self.activation, self.tilde)
        return after


BLOCK = Outer
