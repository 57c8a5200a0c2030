"""The batch order: a fresh uniform shuffle for each seed and epoch, the same in every engine."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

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


class Shuffled(NamedTuple):
    """Where a network's order goes, the key of its seed, and the number that stands for its first point."""

    order: Memory
    key: Lanes
    first: Lanes | int


def shuffle(networks: Sequence[Shuffled], size: Lanes, epoch: Lanes, stride: int) -> None:
    """Writes code that shuffles each network's numbers first, first + stride, … by inside-out Fisher–Yates.

    The draws are the high half of a multiplicative generator that is seeded by key and epoch. Each draw waits
    for the last, so the networks take turns.
    """
    code = networks[0].order.code
    states = [code.variable(mixed(each.key, epoch) | 1) for each in networks]
    with code.loop(0, size) as index:
        for (order, _, first), state in zip(networks, states, strict=True):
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
        own = Shuffled(code.memory(orders, INT32) + network * size, code.memory(keys, INT64)[network], 0)
        shuffle([own], size, epoch, 1)
    return HostKernel("batch_orders", code)
