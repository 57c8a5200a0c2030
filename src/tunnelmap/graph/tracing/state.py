"""What a module holds, and how to run it without leaving a mark on it."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tunnelmap.errors import InputError
from tunnelmap.graph.tracing.reach import OF_EVERY_MODULE, Reach


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that are trained, then the others, the buffers and the tensors that are attributes."""
    groups: tuple[dict[str, Tensor], ...] = ({}, {}, {}, {})
    for prefix, part in module.named_modules():
        attributes = {key: x for key, x in vars(part).items() if key not in OF_EVERY_MODULE}
        own = part._parameters, part._buffers, attributes
        for rank, (key, x) in ((rank, item) for rank, each in enumerate(own, 1) for item in each.items()):
            if isinstance(x, Tensor) and (rank < 3 or x.grad_fn is None):
                groups[0 if rank == 1 and x.requires_grad else rank][f"{prefix}.{key}" if prefix else key] = x
    found = groups[0] | groups[1] | groups[2] | groups[3]
    if any(map(nn.parameter.is_lazy, found.values())):
        raise InputError("the model has a lazy layer without weights; give its sizes, or run it once first")
    names = {id(x): name for name, x in reversed(found.items())}
    return {name: x for name, x in found.items() if names[id(x)] == name and x.layout == torch.strided}


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in tensors_of(module).items() if x.is_floating_point()}


def overlapping(tensors: dict[str, Tensor]) -> tuple[str, str] | None:
    """The names of two tensors that have an entry in the same memory, if any have."""
    owners: dict[int, dict[int, str]] = {}
    for name, each in tensors.items():
        storage = each.untyped_storage()
        numbers = torch.arange(storage.nbytes() // each.element_size())
        places = numbers.as_strided(each.shape, each.stride(), each.storage_offset()).flatten().tolist()
        taken = owners.setdefault(storage._cdata, {})
        if other := next(filter(None, map(taken.get, places)), None):
            return other, name
        taken.update(dict.fromkeys(places, name))
    return None


def flattened(weights: dict[str, Tensor]) -> Any:
    """A float64 copy, as one vector."""
    return np.concatenate([[], *(x.detach().cpu().double().numpy().ravel() for x in weights.values())])


def content_hash(tensor: Tensor) -> int:
    """Equal, within one process, for dense tensors with the same entries."""
    return hash(tensor.detach().cpu().to(torch.complex128).resolve_conj().numpy().tobytes())


def plain_state(module: nn.Module) -> dict[str, Any]:
    """What a model could count its steps with, or draw from, unseen by PyTorch."""
    numbers = {place: x for place, x in Reach(module).values.items() if isinstance(x, int | float) and x == x}
    return numbers | generator_states()


def counters_of(module: nn.Module) -> dict[str, Any]:
    """The single numbers that the module holds, but for batch norm's own count."""
    numbers = {place: x for place, x in plain_state(module).items() if place.startswith("its attribute")}
    single = {name: x for name, x in tensors_of(module).items() if x.numel() == 1}
    return numbers | {
        f"its tensor {name}": x.item() for name, x in single.items() if "num_batches" not in name
    }


def frozen_in(module: nn.Module) -> set[str]:
    return {name for name, each in module.named_parameters() if not each.requires_grad}


def generator_states() -> dict[str, Any]:
    _, key, position, *_ = np.random.get_state()
    of_numpy = np.asarray(key).tobytes(), int(position)
    return {"Python's random state": random.getstate(), "NumPy's random state": of_numpy}


def uncompiled() -> AbstractContextManager[Any]:
    """Runs what `torch.compile` has wrapped as it is written. Without its compiler loaded, nothing is."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def set_mode(module: nn.Module, training: bool) -> None:
    """An exported program refuses to change its mode, and stays as it was exported."""
    with suppress(NotImplementedError):
        # A class may override either of the two.
        (module.train if training else module.eval)()
        return
    module.training = training
    for child in module.children():
        set_mode(child, training)


@contextmanager
def undisturbed(module: nn.Module, training: bool = False) -> Iterator[None]:
    """Puts the module in a mode, and afterwards restores its attributes, its tensors and the random state.

    A copy would not do: `copy.deepcopy` refuses a module that holds a tensor with a history.
    """
    parts = [(part, dict(vars(part)), getattr(part, "training", False)) for part in module.modules()]
    containers = [
        # Most are a layer's empty tables of hooks.
        (each, copy.copy(each) if each else ())
        for _, own, _ in parts
        for each in own.values()
        if isinstance(each, list | dict)
    ]
    tensors = [(each, each.detach().clone()) for each in tensors_of(module).values()]
    flags = [(each, each.requires_grad) for each in module.parameters()]
    generators = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]), uncompiled():
            set_mode(module, training)
            yield
    finally:
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        for part, own, was_training in parts:
            vars(part).clear()
            vars(part).update(own)
            part.training = was_training
        for each, content in containers:
            each.clear()
            (each.extend if isinstance(each, list) else each.update)(content)
        for parameter, was_trained in flags:
            if parameter.requires_grad != was_trained:
                parameter.requires_grad_(was_trained)
        for tensor, values in tensors:
            if tensor.shape != values.shape:
                tensor.data = values
            elif not torch.equal(tensor, values):
                tensor.data.copy_(values)
