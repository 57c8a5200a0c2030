"""From a sweep's settings to a PyTorch module, and to the places of its tensors in the stored vector."""

import functools
import inspect
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.tracing.state import weights_of
from tunnelmap.graph.tracing.tracer import numbered
from tunnelmap.models.seeding import Stream, generator
from tunnelmap.models.settings import OFFERED, OWN_BLOCK, WHOLE, ModelSettings
from tunnelmap.networks.solver import fixed_steps
from tunnelmap.plugins import plugins
from tunnelmap.user_code import cached_by_path, function_at


class Built(NamedTuple):
    """A module, the numbers of its tensors' entries in the stored vector, and that vector as it was built.

    The first `trainable` of the `size` are trained. A built-in block's ε and δ have the next two numbers.
    """

    module: nn.Module
    numbering: dict[str, Any]
    start: Floats
    size: int
    trainable: int

    def load(self, weights: Tensor) -> None:
        """`weights` is the vector, followed by ε and δ. They go in place, where any views of them look."""
        tensors = weights_of(self.module)
        for name, numbers in self.numbering.items():
            tensors[name].detach().copy_(weights[torch.as_tensor(numbers)])

    def move(self, device: torch.device) -> None:
        """`Module.to` alone would give each holder of a shared buffer, such as ε, a copy of its own."""
        moved = {each: each.to(device) for each in self.module.buffers()}
        for name, each in list(self.module.named_buffers(remove_duplicate=False)):
            owner, _, last = name.rpartition(".")
            setattr(self.module.get_submodule(owner), last, moved[each])
        self.module.to(device)

    def vector(self) -> Floats:
        return _vector(weights_of(self.module), self.numbering, self.size)


def _vector(tensors: dict[str, Tensor], numbering: dict[str, Any], size: int) -> Floats:
    found = np.zeros(size + 2)
    for name, numbers in numbering.items():
        if name not in tensors:
            raise InputError(
                f"the model replaces its tensor {name} by one that a study cannot store; "
                "keep it with register_buffer, and detach what you assign to it"
            )
        found[numbers] = tensors[name].detach().cpu().numpy()
    return found[:size]


class _Activation(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.function = activation_named(name).on_tensor

    def forward(self, z: Tensor) -> Tensor:
        return self.function(z)


def _scaled_argument(factor: float, _: nn.Module, arguments: tuple[Tensor]) -> Tensor:
    return factor * arguments[0]


def _scaled_result(factor: float, _: nn.Module, __: object, result: Tensor) -> Tensor:
    return factor * result


class Stack(nn.Module):
    """The input layer, the blocks and the output layer. A neural ODE follows each block for unit time.

    It gives a column for each score, or N logits if it `flattens` a single column.
    """

    flattens = False

    def __init__(self, model: ModelSettings, dim: int, blocks: list[nn.Module]) -> None:
        super().__init__()
        self.input = nn.Linear(dim, model.width) if model.input_layer else None
        self.output = nn.Linear(model.width, model.classes if model.has_scores else 1)
        self.activation, self.blocks = _Activation(model.activation), nn.ModuleList(blocks)
        self.padding, self.solver_steps = model.width - dim, model.solver_steps
        # Scaling what a linear map takes scales its matrix, and scaling what it gives scales its bias too.
        if self.input and model.scale_input != 1:
            self.input.register_forward_hook(functools.partial(_scaled_result, model.scale_input))
        scaled = [(block.linear, model.scale_blocks) for block in blocks] if model.scale_blocks != 1 else []
        if model.scale_output != 1:
            scaled.append((self.output, model.scale_output))
        for layer, factor in scaled:
            layer.register_forward_pre_hook(functools.partial(_scaled_argument, factor))  # type: ignore[union-attr]

    def forward(self, points: Tensor) -> Tensor:
        h = self.activation(self.input(points)) if self.input else functional.pad(points, (0, self.padding))
        for block in self.blocks:
            after = fixed_steps(block, h, self.solver_steps) if self.solver_steps else block(h)
            if not torch.is_tensor(after) or after.shape != h.shape:
                raise InputError(_wrong_result(h, after))
            h = after
        logits: Tensor = self.output(h)
        return logits.squeeze(1) if self.flattens else logits


def _wrong_result(h: Tensor, after: object) -> str:
    wanted = f"a block must return h's shape (N, {h.shape[1]})"
    if isinstance(after, Tensor):
        return f"{wanted}, got shape {tuple(after.shape)} for N = {len(h)}"
    hint = "; to carry more from block to block, write the whole model, and name it as model._target_"
    return f"{wanted}, got {type(after).__name__}{hint * isinstance(after, tuple | list | dict)}"


def as_written(model: ModelSettings, dim: int, seed: int = 0) -> nn.Module:
    """The module that the constructors give under the seed, whose tensors may be the user's own."""
    try:
        with seeded(int(generator(seed, Stream.OWN_CODE).integers(2**32))):
            return _whole(model) if model.block == WHOLE else Stack(model, dim, _blocks(model))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{model.path} cannot be built: {type(error).__name__}: {cause_of(error)}") from None


def build(model: ModelSettings, dim: int, seed: int = 0) -> Built:
    """A user's class has the starting weights that its constructor draws under the seed."""
    module = as_written(model, dim, seed)
    weights = weights_of(module)
    if any(each.dtype != torch.float32 for each in weights.values()):
        weights = weights_of(module.float())
    borrowed = _not_its_own(replace(model.shape, graph=""), model.path, dim) if model.path else ()
    for name in weights.keys() & borrowed:
        weights[name].data = weights[name].data.clone()
    channels = [] if model.path else ["blocks.0.eps", "blocks.0.delta"]
    stored = {name: each for name, each in weights.items() if name not in channels}
    size = sum(each.numel() for each in stored.values())
    layout = model.layout(dim)
    numbering = layout.numbering(stored) if layout else numbered(stored)
    numbering |= {name: np.array(size + rank) for rank, name in enumerate(channels)}
    trained = (x for x in weights.values() if isinstance(x, nn.Parameter) and x.requires_grad)
    return Built(
        module, numbering, _vector(weights, numbering, size), size, sum(each.numel() for each in trained)
    )


@cached_by_path
def _not_its_own(model: ModelSettings, _path: str, dim: int) -> set[str]:
    """The tensors that cannot be written in place. With `nn.Parameter(start)`, that would change `start`."""
    first, second = (weights_of(as_written(model, dim)) for _ in range(2))
    memory = {each.data_ptr() for each in second.values()}
    return {name for name, each in first.items() if each.data_ptr() in memory or 0 in each.stride()}


def own_class(path: str) -> Callable[..., nn.Module]:
    found = function_at(path)
    if isinstance(found, nn.Module):
        raise InputError(f"{path} must be a class of module, or a function that makes one")
    return found  # type: ignore[no-any-return]


@functools.cache
def named_by(constructor: Any) -> set[str]:
    return set(inspect.signature(constructor).parameters)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds the global generators that a user's code may draw from, and puts the host's back afterwards."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    torch.default_generator.manual_seed(seed)
    if device and device.type == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


def _whole(model: ModelSettings) -> nn.Module:
    return _checked(own_class(model.path)(**json.loads(model.args or "{}")), model)


def _blocks(model: ModelSettings) -> list[nn.Module]:
    is_own = model.block == OWN_BLOCK
    constructor: Any = (
        own_class(model.path) if is_own else plugins("tunnelmap.models.blocks", "BLOCK")[model.block]
    )
    offered = {name: getattr(model, name, None) for name in (*OFFERED, *["inner_width"] * (not is_own))}
    offered["activation"] = _Activation(model.activation)
    if not is_own:
        offered |= {"eps": torch.tensor(float(model.eps)), "delta": torch.tensor(float(model.delta))}
    named, args = named_by(constructor), json.loads(model.args or "{}")
    each_block = (
        {k: x for k, x in (offered | {"index": at}).items() if k in named} for at in range(model.depth)
    )
    return [_checked(constructor(width=model.width, **given, **args), model) for given in each_block]


def _checked(module: object, model: ModelSettings) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise InputError(f"{model.path} must make a torch.nn.Module, got {type(module).__name__}")
    return module
