"""The batch order: a fresh uniform shuffle for each seed and epoch, the same in every engine."""

import functools

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.code import ENTRY, INT32, INT64, Code, Memory
from tunnelmap.jit.lanes import Lanes
from tunnelmap.jit.targets import HostKernel
from tunnelmap.models.seeding import Stream, generator

_GOLDEN = 0x9E3779B97F4A7C15
_MULTIPLIER = 0xD1342543DE82EF95


def order_key(seed: int) -> int:
    return int(generator(seed, Stream.BATCH_ORDER).integers(2**63))


def mixed(key: Lanes, count: Lanes) -> Lanes:
    """The draw with that number from SplitMix64."""
    z = key + count * _GOLDEN
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def shuffle(order: Memory, size: Lanes, key: Lanes, epoch: Lanes, first: Lanes | int, stride: int) -> None:
    """Writes code that shuffles the numbers first, first + stride, … by inside-out Fisher–Yates.

    The draws are the high half of a multiplicative generator that is seeded by key and epoch.
    """
    state = order.code.variable(mixed(key, epoch) | 1)
    with order.code.loop(0, size) as index:
        state.set(state * _MULTIPLIER)
        place = ((state >> 32) * (index + 1)) >> 32
        order[index] = order[place]
        order[place] = index * stride + first


def batch_orders(keys: NDArray[np.int64], epoch: int, size: int) -> NDArray[np.int32]:
    keys, orders = np.ascontiguousarray(keys, np.int64), np.zeros((len(keys), size), np.int32)
    _kernel()(keys.ctypes.data, len(keys), epoch, size, orders.ctypes.data)
    return orders


@functools.cache
def _kernel() -> HostKernel:
    code = Code()
    with code.function(ENTRY, 5) as (keys, count, epoch, size, orders), code.loop(0, count) as network:
        shuffle(
            code.memory(orders, INT32) + network * size, size, code.memory(keys, INT64)[network], epoch, 0, 1
        )
    return HostKernel("batch_orders", code)
