"""The batch order: a fresh uniform shuffle for each seed and epoch, the same in every engine."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.code import ENTRY, INT32, INT64, WARP, Code, Memory
from tunnelmap.jit.lanes import Lanes, bit_length, where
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
            place = _place(state, index)
            order[index] = order[place]
            order[place] = index * stride + first


def shuffle_in_a_warp(network: Shuffled, size: Lanes, epoch: Lanes, stride: int) -> None:
    """Writes code that gives the order of `shuffle`, with each thread taking one step of each round of 32.

    A step moves the number at a drawn place to the end, and puts its own number there.
    """
    (order, key, first), code = network, network.order.code
    thread, state = code.thread(), code.variable(mixed(key, epoch) | 1)
    with code.loop(0, thread + 1):
        state.set(state * _MULTIPLIER)
    with code.loop(0, size, WARP) as start:
        index = start + thread
        # A step beyond the end draws a place that no other has.
        place = where(index < size, _place(state, index), index)
        peers = code.threads_with(place, start + WARP)
        source = _source(code, place, peers, start.now())
        moved = code.variable((start - 1 - source) * stride + first)
        with code.when((source >= 0) & (source < start)):
            moved.set(order[source])
        code.synchronise()
        with code.when(index < size):
            order[index] = moved
        code.synchronise()
        # Of the steps that drew one place, the last leaves its number there.
        with code.when((index < size) & (peers >> thread).equals(1)):
            order[place] = index * stride + first
        code.synchronise()
        state.set(state * pow(_MULTIPLIER, WARP, 2**64))


def _source(code: Code, place: Lanes, peers: Lanes, start: Lanes) -> Lanes:
    """Where the number that a thread's step moves was before the round, or -1 - the thread that adds it.

    `peers` are the threads that drew the same `place`, and the round begins at the index `start`.
    """
    thread = code.thread()
    earlier = peers & ((code.integer(1) << thread) - 1)
    source = code.variable(where(earlier > 0, -bit_length(earlier), place))

    def is_moved_first() -> Lanes:
        """By the earlier step of this round that has the source for its index."""
        is_in_the_round: Lanes = (source >= start) & (source < start + thread)
        return is_in_the_round

    with code.repeat(lambda: code.threads_where(is_moved_first()) > 0):
        source.set(code.of_thread(source, where(is_moved_first(), source - start, thread)))
    return source.now()


def _place(state: Lanes, index: Lanes) -> Lanes:
    """Drawn from 0 to the index."""
    return ((state >> 32) * (index + 1)) >> 32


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
