"""The batch order: a fresh uniform shuffle for each seed and epoch, the same in every engine."""

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.compiler import inline, kernel
from tunnelmap.models.seeding import Stream, generator

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0xD1342543DE82EF95)
_HALF = np.uint64(32)


def order_key(seed: int) -> int:
    return int(generator(seed, Stream.BATCH_ORDER).integers(2**63))


@inline
def _mix(z: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def shuffle(order: NDArray[np.int32], key: int, epoch: int, first: int, stride: int) -> None:
    """Shuffles the numbers first, first + stride, … by inside-out Fisher–Yates.

    The draws are the high half of a multiplicative generator that is seeded by key and epoch.
    """
    state = _mix(np.uint64(key) + np.uint64(epoch) * _GOLDEN) | np.uint64(1)
    for index in range(len(order)):
        state *= _MULTIPLIER
        place = ((state >> _HALF) * np.uint64(index + 1)) >> _HALF
        order[np.uint64(index)] = order[place]
        order[place] = first + index * stride


@kernel()
def batch_orders(keys: NDArray[np.int64], epoch: int, size: int) -> NDArray[np.int32]:
    orders = np.empty((len(keys), size), np.int32)
    for network, key in enumerate(keys):
        shuffle(orders[network], key, epoch, 0, 1)
    return orders
