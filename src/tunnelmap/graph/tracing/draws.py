"""Notices a model that steers PyTorch's random numbers. A graph takes every draw for a fresh one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# No model is likely to set this seed itself, which would then go unseen.
_UNUSUAL_SEED = 0x7C15_9E37_79B9


def steers_its_draws(step: Callable[[], object]) -> bool:
    """Whether the step draws from a generator of its own, or draws and also sets the global one."""
    torch.default_generator.manual_seed(_UNUSUAL_SEED)
    draws = _Draws()
    with draws:
        step()
    return draws.has_drawn and (draws.is_steered or draws.has_jumped())


class _Draws(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.has_drawn = self.is_steered = False
        self._state = _state()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def has_jumped(self) -> bool:
        """Whether the global generator is not where the last draw left it."""
        return _state() != self._state

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in getattr(func, "tags", ()):
            return func(*args, **kwargs)
        self.is_steered |= self.has_jumped() or kwargs.get("generator") is not None
        result = func(*args, **kwargs)
        self.has_drawn, self._state = True, _state()
        return result


def _state() -> list[int]:
    return torch.get_rng_state().tolist()
