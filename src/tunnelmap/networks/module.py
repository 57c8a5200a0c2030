"""One network as an ordinary PyTorch module."""

import torch
from torch import nn

from tunnelmap.networks.network import Network


class ResNet(nn.Module):
    def __init__(self, dim: int, width: int, depth: int, eps: float, delta: float, batch_norm: bool) -> None:
        super().__init__()
        self.eps, self.delta = eps, delta
        self.input = nn.Linear(dim, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width))
            if batch_norm
            else nn.Linear(width, width)
            for _ in range(depth)
        )
        self.output = nn.Linear(width, 1)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        h = torch.tanh(self.input(points.to(self.input.weight.dtype)))
        for block in self.blocks:
            h = self.eps * h + self.delta * torch.tanh(block(h))
        logits: torch.Tensor = self.output(h)
        return logits.squeeze(-1)


def from_network(network: Network) -> ResNet:
    state = {
        "input.weight": network.w_in,
        "input.bias": network.b_in,
        **{f"blocks.{index}.weight": w for index, w in enumerate(network.w)},
        **{f"blocks.{index}.bias": b for index, b in enumerate(network.b)},
        "output.weight": network.w_out[None],
        "output.bias": [network.b_out],
    }
    # On the meta device the layers draw no initial weights, which leaves the user's random state alone.
    with torch.device("meta"):
        module = ResNet(
            network.dim, network.width, network.depth, network.eps, network.delta, batch_norm=False
        )
    module.load_state_dict({k: torch.tensor(v, dtype=torch.float64) for k, v in state.items()}, assign=True)
    return module.eval()
