"""Notices a model that takes another path on a batch of another size, which no trace of one batch shows."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from tunnelmap.graph.tracing.reach import Reach
from tunnelmap.graph.tracing.state import undisturbed
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, trial_batch

_USUAL_SIZES = (2, 64, 256, 8192)
_MOST_NAMED_SIZES = 16


def telling_sizes(module: nn.Module) -> list[int]:
    """Some sizes from small to large, and those beside the numbers that the module's code names."""
    named = sorted(x for x in Reach(module).whole_numbers if TRACED_POINTS < x < max(_USUAL_SIZES))
    return [*_USUAL_SIZES, *(x + step for x in named[:_MOST_NAMED_SIZES] for step in (-1, 0, 1))]


def batch_obstacle(module: nn.Module, dim: int, sizes: Iterable[int]) -> str:
    """Why a graph for training cannot stand for the module on batches of these sizes, if it cannot."""
    traced = _calls(module, dim, TRACED_POINTS)
    for size in sizes:
        calls = _calls(module, dim, size)
        if len(calls) != len(traced) or not all(map(_is_alike, traced, calls, [size] * len(calls))):
            return f"it computes otherwise on a batch of {size:,} points than on one of {TRACED_POINTS}"
    return ""


def _is_alike(traced: object, other: object, size: int) -> bool:
    """A whole number may grow with the batch, as the size of a shape does."""
    if isinstance(traced, int) and isinstance(other, int) and traced * size == other * TRACED_POINTS:
        return True
    return repr(traced) == repr(other)


def _calls(module: nn.Module, dim: int, size: int) -> list[object]:
    batch = trial_batch(module, size, dim)
    calls = Calls()
    with undisturbed(module, training=True), torch.inference_mode(False), calls:
        try:
            module(batch)
        except (Exception, SystemExit) as error:
            calls.words.append(type(error).__name__)
    return calls.words


class Calls(TorchFunctionMode):
    """Lists the name of each function of PyTorch that is called, and the plain numbers that it is given."""

    def __init__(self) -> None:
        super().__init__()
        self.words: list[object] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = (*args, *(kwargs or {}).values())
        self.words += [getattr(func, "__name__", ""), *(x for x in given if isinstance(x, int | float))]
        return func(*args, **kwargs or {})
