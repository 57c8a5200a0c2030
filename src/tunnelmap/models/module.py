"""A network as an ordinary PyTorch module, and the way back."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from tunnelmap.checks import InputError
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.graph import Graph, on_tensors
from tunnelmap.models.general import GeneralNetwork
from tunnelmap.models.network import Floats, Network


class ResNet(nn.Module):
    """`template` holds everything of the network but the weights, which are the module's own."""

    def __init__(self, template: Network) -> None:
        super().__init__()
        self.template, self.eps, self.delta = template, template.eps, template.delta
        self.input = _linear(template.w_in, template.b_in).requires_grad_(template.input_layer)
        self.blocks = nn.ModuleList(map(_linear, template.w, template.b))
        self.tildes = nn.ModuleList()
        if template.w_tilde is not None and template.b_tilde is not None:
            self.tildes.extend(map(_linear, template.w_tilde, template.b_tilde))
        self.output = _linear(template.w_out[None], np.array([template.b_out]))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        activate = activation_named(self.template.activation).on_tensor
        h = self.input(points.to(self.input.weight.dtype))
        h = activate(h) if self.template.input_layer else h
        for layer in range(len(self.blocks)):
            h = self.block(layer, h)
        logits: torch.Tensor = self.output(h)
        return logits.squeeze(-1)

    def block(self, layer: int, h: torch.Tensor) -> torch.Tensor:
        return self.eps * h + self.delta * self.residual(layer, h)

    def residual(self, layer: int, h: torch.Tensor) -> torch.Tensor:
        values = activation_named(self.template.activation).on_tensor(self.blocks[layer](h))
        return self.tildes[layer](values) if self.tildes else values


class GraphModule(nn.Module):
    """Evaluates a graph, whose weights are the module's one parameter."""

    def __init__(self, template: GeneralNetwork, graph: Graph) -> None:
        super().__init__()
        self.template, self.graph = template, graph
        self.weights = nn.Parameter(torch.tensor(template.weights))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        inputs, weights = points.to(self.weights.dtype).unbind(-1), self.weights.unbind()
        (logits,) = self.graph.evaluate(inputs, weights, self.weights.new_tensor, on_tensors)
        return torch.broadcast_to(logits, points.shape[:-1])


def _linear(weight: Floats, bias: Floats) -> nn.Linear:
    # On the meta device the layer draws no initial weights, which leaves the user's random state alone.
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.tensor(weight)), nn.Parameter(torch.tensor(bias))
    return layer


def from_network(network: Network) -> ResNet:
    return ResNet(network).eval()


def as_network(module: ResNet) -> Network | None:
    """The network that a module's weights suggest, if they still have the shapes of one."""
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
