"""Notices a model that remembers its earlier steps of training, which no trace of one step shows.

If a step does the same after other steps as at first, and leaves all as it found it, so does every later one.
"""

import io
import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tunnelmap.graph.tracing.batch_sizes import Calls
from tunnelmap.graph.tracing.draws import steers_its_draws
from tunnelmap.graph.tracing.reach import OF_EVERY_MODULE, Reach, entries_of, is_a_collection, spoken
from tunnelmap.graph.tracing.state import content_hash, tensors_of, undisturbed
from tunnelmap.graph.tracing.texts import plain
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, Trace, outputs_of, trial_batch

# How far a snapshot follows attributes and entries beyond what the code names.
_DEPTH = 3
# Methods that are written in C, such as an iterator's `__next__` or a list's `pop`.
_BOUND = BuiltinMethodType | MethodWrapperType
# A step is repeated so often, or less if it would take over so many calls of PyTorch in all.
_MOST_STEPS, _MOST_CALLS = 1024, 2**13


class Snapshot:
    """What is held by the objects that a module's code can reach, but for the module's own `tensors`."""

    def __init__(
        self, module: nn.Module, package: str, tensors: Mapping[str, Tensor], every_method: bool = False
    ) -> None:
        reach = Reach(module, package, every_method)
        self.content = {place: repr(value) for place, value in reach.values.items()}
        owners = [
            (place, getattr(each, "__self__", None))
            for place, each in reach.objects
            if isinstance(each, _BOUND)
        ]
        objects = [*reach.objects, *((f"the owner of {place}", each) for place, each in owners)]
        # What an iterator has left cannot be seen.
        self.iterators = {
            id(each): place
            for place, each in objects
            if isinstance(each, Iterator) and not isinstance(each, io.IOBase)
        }
        own = set(map(id, tensors.values()))
        # Holding the objects keeps their addresses from being used again.
        self._objects, self._seen = objects, own | {id(each) for _, each in objects}
        for place, each in objects:
            if id(each) not in own:
                self._look_into(place, each, _DEPTH)
        for name, each in tensors.items():
            self._look_into(f"an attribute of its tensor {name}", vars(each), _DEPTH)

    def changes(self, later: "Snapshot") -> list[str]:
        places = {*self.content, *later.content}
        return sorted(
            (x for x in places if self.content.get(x) != later.content.get(x)), key=lambda x: (len(x), x)
        )

    def _look_into(self, place: str, value: Any, depth: int) -> None:
        if isinstance(value, Tensor) and value.layout == torch.strided:
            self.content[place] = repr(content_hash(value))
        elif isinstance(value, np.ndarray):
            self.content[place] = repr(hash(value.tobytes()))
        elif isinstance(value, str | bytes) or not (is_a_collection(value) or hasattr(value, "__dict__")):
            self.content[place] = plain(value)
        elif depth and not isinstance(value, type | ModuleType | FunctionType | MethodType):
            held = [
                (f"{place}[{plain(key)}]", x)
                for key, x in (entries_of(value) if is_a_collection(value) else ())
            ]
            attributes = getattr(value, "__dict__", {}).items()
            held += [(f"{place}.{name}", x) for name, x in attributes if name not in OF_EVERY_MODULE]
            for inner, each in held:
                if id(each) not in self._seen and hasattr(each, "__class__"):
                    self._look_into(inner, each, depth - 1)


@contextmanager
def calls_of_python() -> Iterator[dict[CodeType, object]]:
    """Collects the code of each function that runs within it, with the name of its module."""
    called: dict[CodeType, object] = {}

    def notice(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            called[frame.f_code] = frame.f_globals.get("__name__")

    before = sys.getprofile()
    sys.setprofile(notice)
    try:
        yield called
    finally:
        sys.setprofile(before if callable(before) else None)


def makes_a_generator(called: Collection[CodeType]) -> bool:
    """NumPy gets the seed of an unseeded generator from Python's `SystemRandom`."""
    makers: tuple[Any, ...] = random.Random.seed, random.SystemRandom.getrandbits, random.SystemRandom.random
    return any(each.__code__ in called for each in makers)


def with_memory(first_step: Trace, make: Callable[[], nn.Module], package: str, dim: int) -> Trace:
    """The trace of training, which neither a kernel nor PyTorch's batching may use if the model remembers.

    `make` gives a new module, and `package` is the user's own.
    """
    may_be_used = first_step.is_pure or not first_step.obstacle
    if may_be_used and (obstacle := _obstacle(make(), package, dim)):
        return first_step._replace(obstacle=obstacle, is_pure=False)
    return first_step


def _obstacle(module: nn.Module, package: str, dim: int) -> str:
    """Why a graph of the module's first step of training cannot stand for the later ones, if it cannot."""
    batch, tensors = trial_batch(module, TRACED_POINTS, dim), tensors_of(module)

    if place := _view_in(Reach(module, package), tensors.values()):
        return f"{spoken(place)} is a view of one of its tensors"

    def results(points: Tensor) -> str:
        torch.default_generator.manual_seed(0)
        return repr([each.tolist() for each in tensors_in(outputs_of(module(points.clone()), TRACED_POINTS))])

    def step(points: Tensor) -> tuple[str, list[str]]:
        with Calls() as calls:
            found = results(points)
        return found, list(map(repr, calls.words))

    with undisturbed(module, training=True), torch.inference_mode(False), torch.enable_grad():
        with calls_of_python() as called:
            first, snapshots = step(batch), []
        if makes_a_generator(called):
            return "it draws from a generator that it makes as it runs"
        try:
            if steers_its_draws(lambda: module(batch.clone())):
                return "it sets PyTorch's random state, or draws from a generator of its own"
            step(-batch.flip(0))
            is_steady = True
            for _ in range(2):
                is_steady &= step(batch) == first
                snapshots.append(Snapshot(module, package, tensors))
            if changed := snapshots[0].changes(snapshots[1]) or list(snapshots[0].iterators.values()):
                return f"it changes {spoken(changed[0])} as it runs"
            # A count that no snapshot shows may still end a warm-up.
            later = range(min(_MOST_STEPS, _MOST_CALLS // len(first[1])))
            is_steady = is_steady and all(results(batch) == first[0] for _ in later) and step(batch) == first
        except (Exception, SystemExit) as error:
            return f"it raises {type(error).__name__} in a later step"
    return "it computes otherwise after other steps than in its first" * (not is_steady)


def _view_in(reach: Reach, tensors: Collection[Tensor]) -> str:
    """Where the code holds another tensor, or an array, in the memory of one of these."""
    own = set(map(id, tensors))
    memory = {each.untyped_storage().data_ptr() for each in tensors if each.numel()}
    for place, each in reach.objects:
        source: Any = each
        while isinstance(source, np.ndarray):
            source = source.base
        is_another = isinstance(source, Tensor) and id(each) not in own and source.layout == torch.strided
        if is_another and source.untyped_storage().data_ptr() in memory:
            return place
    return ""
