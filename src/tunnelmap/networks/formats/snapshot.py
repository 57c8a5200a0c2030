"""Takes in a user's PyTorch model, as the network that it computes now."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from tunnelmap import progress
from tunnelmap.arguments import whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.tracing.heads import Head, candidates, wrong_call
from tunnelmap.graph.tracing.state import flattened, undisturbed, weights_of
from tunnelmap.graph.tracing.tracer import batch_for, outputs_of, trace
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.formats.modules import GraphModule, ResNet, as_network
from tunnelmap.networks.original import Original
from tunnelmap.networks.traced import checked_trace
from tunnelmap.schema import MAX_DIM

# A layer's results for a batch of sampled points hold about this many numbers at most.
_NUMBERS_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Sampler:
    """Runs a model with the given `weights` in place of its own. It gives the head's `readings`."""

    call: Callable[[Any], Any]
    module: nn.Module
    head: Head
    weights: dict[str, torch.Tensor]

    def __call__(self, points: Floats) -> Floats:
        with undisturbed(self.module), torch.no_grad():
            tensors = weights_of(self.module)
            for name, each in tensors.items():
                wanted = self.weights.get(name, each)
                if wanted.shape == each.shape and not wanted.equal(each):
                    each.data.copy_(wanted)
            widest = max((size for each in tensors.values() for size in each.shape), default=1)
            parts = np.array_split(points, 1 + len(points) * widest // _NUMBERS_AT_ONCE)
            return np.hstack(list(map(self._readings, parts)))

    def _readings(self, points: Floats) -> Floats:
        # A batch of one may be squeezed to nothing, or refused.
        batch = batch_for(self.module, np.vstack([points, points[:2], points[:1]]))
        columns = outputs_of(self.call(batch), len(batch))[self.head.name][: len(points)].cpu()
        return self.head.readings(columns.to(torch.promote_types(columns.dtype, torch.float32)).numpy())


@exact_subnormals()
@progress.shown("tracing the model")
def of_module(model: Any, dim: int | None, inner: int | None = None) -> tuple[Computation, Any]:
    """What the model computes, and the `Network` whose `to_torch` made it, or None."""
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    module = getattr(model, "__self__", model)
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a PyTorch module or a method of one, got {type(model).__name__}")
    if batch := _fixed_batch(module):
        model = partial(_in_batches, model, batch)
    several = inner is not None
    template = module.template if isinstance(module, ResNet | GraphModule) else None
    if dim is None:
        dim = template.dim if template else _input_dimension(model, module, several)
    dim = whole("the input dimension", dim, 1, MAX_DIM)
    template = template if template and template.dim == dim else None
    traced = trace(model, module, dim, several=several)
    head = traced.head.asking(inner)
    if isinstance(module, ResNet) and (known := as_network(module)):
        # Only the trace can tell whether the module still computes what its weights suggest.
        twin = known.to_torch()
        weights = (flattened(weights_of(each)).tobytes() for each in (module, twin))
        if traced == trace(twin, twin, known.dim) and not traced.obstacle and len(set(weights)) == 1:
            return known.computation, known
    # A module may change its weights with its mode, as one that merges an adapter does.
    with undisturbed(module):
        weights_now = {name: each.detach().clone() for name, each in weights_of(module).items()}
    precision = max(torch.finfo(batch_for(module, []).dtype).eps, Original.precision)
    original = Original(Sampler(model, module, head, weights_now), flattened(weights_now), precision)
    if batch:
        original = original.in_batches_of(batch)
    name = type(getattr(module, "_orig_mod", module)).__name__
    graph = traced.with_second or traced.graph
    return checked_trace(name, graph, head, traced.obstacle, original, template and template.domain), template


def _fixed_batch(module: nn.Module) -> int:
    """The number of points that an exported program is fixed to, or 0."""
    inputs = module.graph.find_nodes(op="placeholder") if isinstance(module, torch.fx.GraphModule) else ()
    shape: Any = getattr(inputs[0].meta.get("val"), "shape", ()) if inputs else ()
    return shape[0] if len(shape) == 2 and isinstance(shape[0], int) else 0


def _in_batches(model: Any, size: int, points: Tensor) -> Any:
    """The last batch is filled up with the second point, which no trace follows."""
    padded = torch.cat([points, points[1:2].expand(-len(points) % size, -1)])

    def joined(*parts: Any) -> Any:
        if not (isinstance(parts[0], Tensor) and (size == 1 or parts[0].shape[:1] == (size,))):
            return None
        return torch.cat([each.reshape(size, -1) for each in parts])[: len(points)]

    return tree_map(joined, *map(model, padded.split(size)))


def _input_dimension(model: Any, module: nn.Module, several: bool) -> int:
    """The one dimension in which the model runs, or the least if further coordinates are ignored."""
    causes, running = {}, []
    for dim in range(1, MAX_DIM + 1):
        try:
            with undisturbed(module), torch.no_grad():
                outputs = outputs_of(model(batch_for(module, np.ones((11, dim)))), 11)
            candidates({name: each.shape[1] for name, each in outputs.items()}, several)
            running.append(dim)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            causes[dim] = cause_of(error)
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
        least, most = (trace(model, module, dim, several=several).graph for dim in (running[0], running[-1]))
        if running[0] > 1 and least.nodes == most.nodes:
            return running[0]
    raise InputError(
        f"the model runs on points of dimension {', '.join(map(str, running))}; give the right one as dim="
    )
