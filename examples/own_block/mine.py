from torch import nn


class Gate(nn.Module):
    def __init__(self, width, eps, delta):
        super().__init__()
        self.eps, self.delta = eps, delta
        self.value, self.gate = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, h):
        return self.eps * h + self.delta * self.gate(h).sigmoid() * self.value(h).tanh()
