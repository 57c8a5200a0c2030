"""How near the `simd` kernel comes to the most multiply-adds that a core can do."""

import time

import numpy as np

from tunnelmap.jit.compiler import float32_lanes, kernel
from tunnelmap.jit.lanes import LaneArray, Slots, aligned_zeros
from tunnelmap.training.settings import Cell

# Enough to hide a multiply-add's latency, and few enough for AVX2's registers.
_CHAINS = 12
_ROUNDS = 5_000_000
# Two clamps, a square, eight multiply-adds, a product and a quotient.
_TANH = 13


@kernel()
def _multiply_add(chains: Slots, rounds: int) -> None:
    values = chains[0]
    for _ in range(rounds):
        values = values * 0.5 + 1.0
    chains[0] = values


def peak_rate() -> float:
    """Float32 multiply-adds a second on one core, in the best of a few runs."""
    chains = LaneArray(aligned_zeros((1, _CHAINS, float32_lanes()), np.float32))
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        _multiply_add(chains, _ROUNDS)  # type: ignore[arg-type]
        seconds.append(time.perf_counter() - began)
    return chains.array.size * _ROUNDS / min(seconds)


def operations(cell: Cell) -> int:
    """The arithmetic of training one network of outer tanh blocks with batch norm, counted in `layers`.

    A multiply-add is one operation, as is anything else that takes its place in the processor.
    """
    n, dim = cell.model.width, cell.data.dim
    statistics, forward, backward = n * n + 2 * n, (3 + _TANH) * n, 2 * n * n + 8 * n
    input_layer, loss = 2 * n * dim + (3 + _TANH) * n, 3 * n + 3 + _TANH
    each = cell.model.depth * (statistics + forward + backward) + input_layer + loss
    return each * cell.points_per_epoch * cell.train.epochs
