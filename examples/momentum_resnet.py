"""Does momentum let a narrow ResNet close the region where the plain one cannot?

A Momentum ResNet carries a velocity from block to block: v ← γv + (1 − γ)f(h), and h ← h + αv. A block of a
sweep passes on h alone, so this is a whole model. With γ = 0 it is the plain ResNet.

Run it with `python examples/momentum_resnet.py`. Further arguments are settings, such as `seeds=512`.
"""

import sys

import torch
from torch import nn

import tunnelmap as tm


class MomentumResNet(nn.Module):
    def __init__(self, alpha, gamma, depth=10, width=2):
        super().__init__()
        self.alpha, self.gamma = alpha, gamma
        self.input, self.output = nn.Linear(2, width), nn.Linear(width, 1)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))

    def forward(self, points):
        h = self.input(points).tanh()
        velocity = torch.zeros_like(h)
        for layer in self.layers:
            velocity = self.gamma * velocity + (1 - self.gamma) * layer(h).tanh()
            h = h + self.alpha * velocity
        return self.output(h)


study = tm.sweep(
    "seeds=64",
    *sys.argv[1:],
    model={"_target_": MomentumResNet, "args": {"alpha": [0.03, 0.1, 0.3, 1], "gamma": [0.0, 0.5, 0.9]}},
    out="runs/momentum",
)
print(tm.compare(study.networks, "gamma", 0, 0.9).round(3).to_string(index=False))
tm.plot_phases(study.networks, y="gamma").savefig("runs/momentum.png", dpi=200)
