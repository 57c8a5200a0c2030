"""A network as an ordinary PyTorch module, and the way back."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.graph import on_tensors, only
from tunnelmap.networks.blocks import Blocks, block_step
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.traced import Traced


class ResNet(nn.Module):
    """The paper's blocks. `template` is the `Network` that they came from, whose place a snapshot gets."""

    def __init__(self, blocks: Blocks, template: Any = None) -> None:
        super().__init__()
        self.template, self.eps, self.delta = template, blocks.eps, blocks.delta
        self._activation, self._input_layer = blocks.activation, blocks.input_layer
        self.input = _linear(blocks.w_in, blocks.b_in).requires_grad_(blocks.input_layer)
        self.blocks = nn.ModuleList(map(_linear, blocks.w, blocks.b))
        self.tildes = nn.ModuleList()
        if blocks.w_tilde is not None and blocks.b_tilde is not None:
            self.tildes.extend(map(_linear, blocks.w_tilde, blocks.b_tilde))
        self.output = _linear(blocks.w_out[None], np.array([blocks.b_out]))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        h = self.first_state(points)
        for layer in range(len(self.blocks)):
            h = self.block(layer, h)
        logits: torch.Tensor = self.output(h)
        return logits.squeeze(-1)

    def first_state(self, points: torch.Tensor) -> torch.Tensor:
        h: torch.Tensor = self.input(points.to(self.input.weight.dtype))
        return activation_named(self._activation).on_tensor(h) if self._input_layer else h

    def block(self, layer: int, h: torch.Tensor) -> torch.Tensor:
        return self.step(layer, h, self.eps)

    def step(self, layer: int, h: torch.Tensor, eps: float) -> torch.Tensor:
        """That block, with this weight on its skip channel."""
        activate = activation_named(self._activation).on_tensor
        tilde = self.tildes[layer] if self.tildes else None
        after: torch.Tensor = block_step(h, eps, self.delta, self.blocks[layer], activate, tilde)
        return after


class GraphModule(nn.Module):
    """Evaluates a graph, whose weights are the module's one parameter. `template` is as for `ResNet`."""

    def __init__(self, computation: Computation, template: Any) -> None:
        super().__init__()
        self.template, self.graph = template, computation.graph_for("to_torch")
        if isinstance(computation, Traced) and computation.trace:
            # The network's own graph may leave out weights that are 0 now.
            self.graph = only(computation.trace, computation.reads)
        self.weights = nn.Parameter(torch.tensor(computation.weights))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        inputs, weights = points.to(self.weights.dtype).unbind(-1), self.weights.unbind()
        (logits,) = self.graph.evaluate(inputs, weights, self.weights.new_tensor, on_tensors)
        return torch.broadcast_to(logits, points.shape[:-1])


def _linear(weight: Floats, bias: Floats) -> nn.Linear:
    # On the meta device the layer draws no initial weights, which leaves the user's random state alone.
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.tensor(weight)), nn.Parameter(torch.tensor(bias))
    return layer


def as_network(module: ResNet) -> Any:
    """The `Network` that a module's weights suggest, or None unless they still have the shapes of one."""
    with suppress(InputError, AttributeError, ValueError):
        fields: dict[str, Any] = {"eps": module.eps, "delta": module.delta}
        fields["w_in"], fields["b_in"] = _weights(module.input)
        (fields["w_out"],), (fields["b_out"],) = _weights(module.output)
        for names, layers in ((("w", "b"), module.blocks), (("w_tilde", "b_tilde"), module.tildes)):
            if layers:
                fields.update(zip(names, zip(*map(_weights, layers), strict=True), strict=True))
        return replace(module.template, **fields)
    return None


def _weights(layer: Any) -> tuple[Floats, Floats]:
    return layer.weight.detach().cpu().double().numpy(), layer.bias.detach().cpu().double().numpy()
