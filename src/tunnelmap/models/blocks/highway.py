"""The block of "Highway Networks"."""

from torch import Tensor, nn

from tunnelmap.models.blocks.outer import Outer


class Highway(Outer):
    """h ← ε(1 − T)h + δTσ(Wh + b), with the gate T = sigmoid(Vh + c). c starts at −1, to favour the skip."""

    def __init__(
        self, width: int, eps: Tensor, delta: Tensor, batch_norm: bool, activation: nn.Module
    ) -> None:
        super().__init__(width, eps, delta, batch_norm, activation)
        self.gate = nn.Linear(width, width)
        nn.init.constant_(self.gate.bias, -1.0)

    def forward(self, h: Tensor) -> Tensor:
        step, skip = self.delta * self.activation(self.sums(h)), self.eps * h
        mixed: Tensor = skip + self.gate(h).sigmoid() * (step - skip)
        return mixed


BLOCK = Highway
