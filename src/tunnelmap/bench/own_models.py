"""Models as a user would write them, for the benchmark."""

import torch
from torch import Tensor, nn


class Plain(nn.Module):
    """The default cell."""

    def __init__(self, depth: int = 10, eps: float = 1.0, delta: float = 1.0) -> None:
        super().__init__()
        self.eps, self.delta = eps, delta
        self.input, self.output = nn.Linear(2, 2), nn.Linear(2, 1)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)) for _ in range(depth))

    def states(self, points: Tensor) -> list[Tensor]:
        found = [torch.tanh(self.input(points))]
        for block in self.blocks:
            found.append(self.eps * found[-1] + self.delta * torch.tanh(block(found[-1])))
        return found

    def forward(self, points: Tensor) -> Tensor:
        return torch.squeeze(self.output(self.states(points)[-1]), -1)


class Gated(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        return h + torch.sigmoid(self.gate(h)) * torch.tanh(self.value(h))
