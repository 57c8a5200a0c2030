"""The arguments of a kernel on a GPU, where each thread is a pack of one lane.

A thread's pointers are those of the first thread, moved by a step for each warp and for each thread
of its warp. So an argument reaches the GPU as `words`, with three numbers for each of its fields.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.extending import typeof_impl

from tunnelmap.jit.lowering import LanesType, SlotsType
from tunnelmap.jit.static import Static

WARP = 32


@dataclass(frozen=True)
class ThreadSlots:
    """A float32 tensor (slots, *shape, warps, WARP), which a thread receives as its own `Slots`.

    In memory the warps come first, so that the threads of one read and write neighbouring numbers.
    """

    array: Any


@dataclass(frozen=True)
class ThreadArray:
    """A tensor (warps, WARP, *shape), of which a thread receives its own contiguous part."""

    array: Any


@typeof_impl.register(ThreadSlots)
def _slots_type(value: ThreadSlots, _: Any) -> SlotsType:
    return SlotsType(LanesType(types.float32, 1, tuple(value.array.shape[1:-2])), pitch=WARP)


@typeof_impl.register(ThreadArray)
def _array_type(value: ThreadArray, _: Any) -> Any:
    element = getattr(types, str(value.array.dtype).removeprefix("torch."))
    return types.Array(element, value.array.ndim - 2, "C")


def words(value: Any) -> Iterator[int]:
    """In the order in which Numba passes the fields."""
    if isinstance(value, tuple):
        for part in value:
            yield from words(part)
    elif isinstance(value, ThreadSlots):
        yield from _pointer(value.array, value.array.stride()[-2:])
    elif isinstance(value, ThreadArray):
        own = value.array[0, 0]
        size = own.element_size()
        # The two zeros stand for the owner of the memory and the Python object.
        yield from words((0, 0, own.numel(), size))
        yield from _pointer(own, value.array.stride()[:2])
        yield from words((*own.shape, *(step * size for step in own.stride())))
    else:
        yield from (0 if isinstance(value, Static) else int(value), 0, 0)


def _pointer(tensor: Any, steps: tuple[int, int]) -> tuple[int, ...]:
    return tensor.data_ptr(), *(step * tensor.element_size() for step in steps)
