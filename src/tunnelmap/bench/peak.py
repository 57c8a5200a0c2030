"""How near the `simd` kernel comes to the most multiply-adds that a core can do."""

import time

import numpy as np

from tunnelmap.jit.code import ENTRY, FLOAT32, Code, vector
from tunnelmap.jit.lanes import aligned_zeros
from tunnelmap.jit.targets import HostKernel, float32_lanes
from tunnelmap.training.settings import Cell

# Enough to hide a multiply-add's latency, and few enough for AVX2's registers.
_CHAINS = 12
_ROUNDS = 5_000_000
# Two clamps, a square, eight multiply-adds, a product and a quotient.
_TANH = 13


def peak_rate() -> float:
    """Float32 multiply-adds a second on one core, in the best of a few runs."""
    code, chains = Code(), aligned_zeros((_CHAINS * float32_lanes(),), np.float32)
    with code.function(ENTRY, 2) as (address, rounds):
        memory = code.memory(address, vector(FLOAT32, float32_lanes()))
        values = [code.variable(memory[chain]) for chain in range(_CHAINS)]
        with code.loop(0, rounds):
            for each in values:
                each.set(each * 0.5 + 1.0)
        for chain, each in enumerate(values):
            memory[chain] = each
    multiply_add, seconds = HostKernel("peak", code), []
    for _ in range(10):
        began = time.perf_counter()
        multiply_add(chains.ctypes.data, _ROUNDS)
        seconds.append(time.perf_counter() - began)
    return chains.size * _ROUNDS / min(seconds)


def operations(cell: Cell) -> int:
    """The arithmetic of training one network of outer tanh blocks with batch norm.

    A multiply-add is one operation, as is anything else that takes its place in the processor.
    """
    n, dim = cell.model.width, cell.data.dim
    statistics, forward, backward = n * n + 2 * n, (3 + _TANH) * n, 2 * n * n + 8 * n
    input_layer, loss = 2 * n * dim + (3 + _TANH) * n, 3 * n + 3 + _TANH
    each = cell.model.depth * (statistics + forward + backward) + input_layer + loss
    return each * cell.points_per_epoch * cell.train.epochs
