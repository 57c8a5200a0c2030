"""The paper's canonical block, which maps its activations back to the state linearly."""

from torch import Tensor, nn

from tunnelmap.models.blocks.outer import Outer


class Canonical(Outer):
    """h ← εh + δ(W̃σ(Wh + b) + b̃)."""

    def __init__(
        self,
        width: int,
        eps: Tensor,
        delta: Tensor,
        batch_norm: bool,
        activation: nn.Module,
        inner_width: int,
    ) -> None:
        super().__init__(width, eps, delta, batch_norm, activation, inner_width)
        self.tilde = nn.Linear(inner_width, width)


BLOCK = Canonical
