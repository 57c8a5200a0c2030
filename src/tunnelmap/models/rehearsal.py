"""Records some steps of training, for a model whose graphs do not say all about how it trains.

The record is of operations and code, and not of their results, so it is the same on every processor.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tunnelmap.graph.tracing.memory import calls_of_python, makes_a_generator
from tunnelmap.graph.tracing.reach import Reach, is_users
from tunnelmap.graph.tracing.state import counters_of, set_mode, uncompiled
from tunnelmap.graph.tracing.texts import code_as_text, plain
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, outputs_of, trial_batch
from tunnelmap.models.building import seeded

# A model that counts its steps is recorded at these too, as it may act otherwise after a warm-up.
_LATER_STEPS = tuple(2**power for power in range(1, 12))


class Rehearsal(NamedTuple):
    """The operations and the user's functions that ran, and all the code and values that a model can reach.

    Nothing that ran is listed unless the model `is_repeatable`. It is not if it draws from a generator that
    is unseeded, or that outlives it.
    """

    ran: list[str]
    reached: list[str]
    is_repeatable: bool


def rehearsal(make: Callable[[], nn.Module], package: str, dim: int, output: str) -> Rehearsal:
    """It is done twice, since a first step may fill caches. A value that differs then is a counter.

    `make` gives a new module each time, and `package` is the user's own.
    """
    _, before, _ = _rehearsed(make(), package, dim, output, later_steps=())
    ran, reach, draws_afresh = _rehearsed(make(), package, dim, output, _LATER_STEPS)
    reached, have_like_generators = steady_part(before, reach)
    is_repeatable = have_like_generators and not draws_afresh
    return Rehearsal(ran if is_repeatable else [], reached, is_repeatable)


def steady_part(before: Reach, reach: Reach) -> tuple[list[str], bool]:
    """The code, and the values that two modules agree in. And whether they agree in their generators."""
    steady = {place: x for place, x in reach.values.items() if before.values.get(place) == x}
    is_repeatable = not any("random state" in place for place in reach.values.keys() - steady.keys())
    return sorted([*reach.code, *(f"{place}={_rounded(x)}" for place, x in steady.items())]), is_repeatable


def _rehearsed(
    module: nn.Module, package: str, dim: int, output: str, later_steps: Sequence[int]
) -> tuple[list[str], Reach, bool]:
    """What ran, what the module can reach, and whether it made a generator on the way."""
    batch, all_called = trial_batch(module, TRACED_POINTS, dim), set[CodeType]()

    def recorded_step() -> list[str]:
        module.zero_grad()
        with _Operations() as operations, calls_of_python() as called:
            result = outputs_of(module(batch), TRACED_POINTS)[output]
            # A backward pass that fails does so again in training, which reports it.
            with suppress(RuntimeError):
                result.sum().backward()
        all_called.update(called)
        own = {
            code_as_text(code) for code, name in called.items() if is_users(code.co_filename, name, package)
        }
        return [*operations.lines, *sorted(own)]

    with seeded(0), uncompiled(), torch.inference_mode(False), torch.enable_grad():
        set_mode(module, True)
        reach, counters = Reach(module, package), counters_of(module)
        ran = recorded_step()
        if counters_of(module) != counters:
            # A model may fail past the steps that it is written for, as when its schedule runs out.
            with suppress(Exception, SystemExit):
                for done, due in pairwise((1, *later_steps)):
                    for _ in range(done + 1, due):
                        module(batch)
                    ran += recorded_step()
    return ran, reach, makes_a_generator(all_called)


class _Operations(TorchDispatchMode):
    """Has a line for each operation. A tensor goes by its storage's number, and at first by its values."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lines: list[str] = []
        # Holding each storage keeps its address from being used again.
        self._storages: dict[int, tuple[int, Any]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.lines.append(f"{func} {' '.join(map(self._named, tree_leaves((args, kwargs))))}")
        result = func(*args, **kwargs or {})
        for each in tensors_in(result):
            self._is_new(each)
        return result

    def _is_new(self, tensor: Tensor) -> bool:
        storage = tensor.untyped_storage() if tensor.layout == torch.strided else None
        if storage is None or storage._cdata in self._storages:
            return False
        self._storages[storage._cdata] = len(self._storages), storage
        return True

    def _named(self, value: object) -> str:
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            return _rounded(value)
        if self._is_new(value):
            # Rounded, because processors differ in the last bits of a normal draw.
            return str([f"{x:.3g}" for x in value.detach().flatten().tolist()])
        return f"#{self._storages[value.untyped_storage()._cdata][0]}"


def _rounded(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else plain(value)
