"""Takes in a user's PyTorch model, as the network that it computes now."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from tunnelmap.checks import InputError, first_line, whole
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing.heads import Head, own_output, suspected, wrong_call
from tunnelmap.graph.tracing.state import flattened, undisturbed, weights_of
from tunnelmap.graph.tracing.tracer import batch_for, outputs_of, trace
from tunnelmap.models.general import GeneralNetwork, checked_against
from tunnelmap.models.module import GraphModule, ResNet, as_network
from tunnelmap.models.network import Floats, Network, is_finite
from tunnelmap.schema import MAX_DIM

_PLACE = ("goal", "box", "anchors", "centre", "scale", "data")


@dataclass(frozen=True, eq=False)
class Sampler:
    """Runs a model with the given `weights` in place of its own. It gives the logits and its own output."""

    call: Callable[[Any], Any]
    module: nn.Module
    head: Head
    weights: dict[str, torch.Tensor]

    def __call__(self, points: Floats) -> Floats:
        # A batch of one may be squeezed to nothing, or refused.
        batch = batch_for(self.module, np.vstack([points, points[:2], points[:1]]))
        with undisturbed(self.module), torch.no_grad():
            for name, each in weights_of(self.module).items():
                wanted = self.weights.get(name, each)
                if wanted.shape == each.shape and not wanted.equal(each):
                    each.data.copy_(wanted)
            columns = outputs_of(self.call(batch), len(batch))[self.head.name][: len(points)].cpu().clone()
        return np.array([self.head.logits(columns, torch).double(), own_output(columns.double())])


@exact_subnormals()
def of_module(model: Any, dim: int | None) -> Network:
    module = getattr(model, "__self__", model)
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a PyTorch module or a method of one, got {type(model).__name__}")
    template = module.template if isinstance(module, ResNet | GraphModule) else None
    if dim is None:
        dim = template.dim if template else _input_dimension(model, module)
    traced = trace(model, module, dim := whole("the input dimension", dim, 1, MAX_DIM))
    if isinstance(module, ResNet) and (known := as_network(module)):
        # Only the trace can tell whether the module still computes what its weights suggest.
        twin = known.to_torch()
        weights = (flattened(weights_of(each)).tobytes() for each in (module, twin))
        if traced == trace(twin, twin, known.dim) and not traced.obstacle and len(set(weights)) == 1:
            return known
    # A module may change its weights with its mode, as one that merges an adapter does.
    with undisturbed(module):
        weights_now = {name: each.detach().clone() for name, each in weights_of(module).items()}
    network = GeneralNetwork(
        name=type(module).__name__,
        inputs=dim,
        weights=flattened(weights_now),
        function=Sampler(model, module, traced.head, weights_now),
        reason=traced.obstacle,
        may_be=suspected(traced.head, traced.graph),
        **{name: getattr(template, name) for name in _PLACE if template and template.dim == dim},
    )
    if traced.obstacle:
        return network
    network = replace(network, graph=traced.graph)
    if not is_finite(network) and not all(each.isfinite().all() for each in module.parameters()):
        return replace(network, function=None)
    precision = torch.finfo(batch_for(module, []).dtype).eps
    return checked_against(network, precision)


def _input_dimension(model: Any, module: nn.Module) -> int:
    """The one dimension in which the model runs, or the least if further coordinates are ignored."""
    causes, running = {}, []
    for dim in range(1, MAX_DIM + 1):
        try:
            with undisturbed(module), torch.no_grad():
                outputs_of(model(batch_for(module, np.ones((11, dim)))), 11)
            running.append(dim)
        except InputError:
            raise
        except Exception as error:
            causes[dim] = first_line(error)
    if not running:
        likely = next((each.in_features for each in module.modules() if isinstance(each, nn.Linear)), 2)
        if likely > MAX_DIM:
            raise InputError(
                f"the input dimension must be at most {MAX_DIM}, and the model runs on none such"
            )
        raise InputError(wrong_call(likely, causes[likely]))
    # One coordinate can be broadcast to any number of them.
    if len(running) == 1 or (running[0], len(running)) == (1, 2):
        return running[-1]
    with suppress(InputError):
        least, most = (trace(model, module, dim).graph for dim in (running[0], running[-1]))
        if running[0] > 1 and least.nodes == most.nodes:
            return running[0]
    raise InputError(
        f"the model runs on points of dimension {', '.join(map(str, running))}; give the right one as dim="
    )
