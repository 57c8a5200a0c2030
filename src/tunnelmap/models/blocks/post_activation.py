"""The block of "Deep Residual Learning for Image Recognition", whose activation follows the sum."""

from torch import Tensor

from tunnelmap.models.blocks.outer import Outer


class PostActivation(Outer):
    """h ← σ(εh + δ(Wh + b))."""

    def forward(self, h: Tensor) -> Tensor:
        values: Tensor = self.activation(self.eps * h + self.delta * self.sums(h))
        return values


BLOCK = PostActivation
