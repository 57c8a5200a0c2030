"""One network as an ordinary PyTorch module, and the way back from modules whose form is known."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from tunnelmap.graph.operations import activation_named
from tunnelmap.graph.operations.piecewise import LEAK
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


def _linear(weight: Floats, bias: Floats) -> nn.Linear:
    # On the meta device the layer draws no initial weights, which leaves the user's random state alone.
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.tensor(weight)), nn.Parameter(torch.tensor(bias))
    return layer


def from_network(network: Network) -> ResNet:
    return ResNet(network).eval()


def as_network(module: nn.Module) -> Network | None:
    """The network that a module computes, if it came from `to_torch` or is a plain `nn.Sequential` MLP."""
    # A subclass, a hook or a replaced `forward` could compute anything.
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        return None
    for part in module.modules():
        if part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part):
            return None
    if type(module) is ResNet:
        return _from_resnet(module)
    return _from_sequence(list(module)) if type(module) is nn.Sequential else None


def in_evaluation_mode(module: nn.Module) -> nn.Module:
    """The module itself or a copy, so that the user's stays in the mode that it is in."""
    return copy.deepcopy(module).eval() if any(part.training for part in module.modules()) else module


def _weights(layer: Any) -> tuple[Floats, Floats]:
    weight = layer.weight.detach().cpu().double().numpy()
    return weight, np.zeros(len(weight)) if layer.bias is None else layer.bias.detach().cpu().double().numpy()


def _from_resnet(module: ResNet) -> Network | None:
    if any(
        type(layer) is not nn.Linear
        for layer in (module.input, *module.blocks, *module.tildes, module.output)
    ):
        return None
    template = module.template
    sizes = (template.depth, template.depth * (template.block == "canonical"), 1)
    if (len(module.blocks), len(module.tildes), len(module.output.weight)) != sizes:
        return None
    fields: dict[str, Any] = {"eps": module.eps, "delta": module.delta}
    fields["w_in"], fields["b_in"] = _weights(module.input)
    (fields["w_out"],), (fields["b_out"],) = _weights(module.output)
    for names, layers in ((("w", "b"), module.blocks), (("w_tilde", "b_tilde"), module.tildes)):
        if layers:
            fields.update(zip(names, zip(*map(_weights, layers), strict=True), strict=True))
    return replace(template, **fields)


def _activation_name(layer: nn.Module) -> str | None:
    if type(layer) is nn.LeakyReLU:
        return "leaky_relu" if layer.negative_slope == LEAK else None
    # nn.Softplus is left out: it turns linear at a threshold, so it is another function.
    return {nn.Tanh: "tanh", nn.Sigmoid: "sigmoid", nn.ReLU: "relu"}.get(type(layer))


def _from_sequence(layers: list[nn.Module]) -> Network | None:
    """An MLP is a network with ε = 0, once zeros pad all its layers to one width."""
    linears, names = layers[::2], set(map(_activation_name, layers[1::2]))
    if len(layers) % 2 == 0 or any(type(layer) is not nn.Linear for layer in linears):
        return None
    if len(names) != 1 or None in names:
        return None
    weights = list(map(_weights, linears))
    (w_in, b_in), *hidden, (w_out, b_out) = weights
    if len(w_out) != 1 or any(w.shape[1] != len(before) for (before, _), (w, _) in pairwise(weights)):
        return None
    width = max(len(bias) for bias in (b_in, *(b for _, b in hidden)))

    def padded(array: Floats) -> Floats:
        return np.pad(array, [(0, width - size) for size in array.shape])

    return Network.from_dict(
        {
            "activation": names.pop(),
            "eps": 0,
            "delta": 1,
            "w_in": np.pad(w_in, [(0, width - len(w_in)), (0, 0)]),
            "b_in": padded(b_in),
            "w": [padded(w) for w, _ in hidden],
            "b": [padded(b) for _, b in hidden],
            "w_out": padded(w_out[0]),
            "b_out": b_out[0],
        }
    )
