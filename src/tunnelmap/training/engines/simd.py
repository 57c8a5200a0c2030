"""The `simd` engine: moves an ensemble through the kernel, one pack of lanes at a time."""

import functools
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from tunnelmap.graph.subnormals import flushing
from tunnelmap.jit.lanes import aligned_zeros
from tunnelmap.jit.targets import HostKernel, float32_lanes
from tunnelmap.training.codegen.kernel import kernel_code
from tunnelmap.training.codegen.pack import Pack
from tunnelmap.training.codegen.passes import Body
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import Rule

LANES = float32_lanes()


def train(ensemble: Ensemble, epochs: range, device: str = "cpu", threads: int = 1) -> None:
    """The result does not depend on the number of `threads`. A sweep has a process for each core instead."""
    pack = Pack(ensemble, epochs)
    kernel = _kernel(pack.plan.bodies, pack.rule, ensemble.cell.data.dim, LANES)
    starts = range(0, len(ensemble), LANES)
    stops = [epochs.start, *(epoch for epoch in epochs[1:] if epoch in ensemble.snapshots), epochs.stop]

    def advance(start: int) -> None:
        slots = aligned_zeros((pack.header.slots, LANES), np.float32)
        # Spare lanes of the last pack repeat its last network, and write the same result back.
        chosen = np.arange(start, start + LANES).clip(max=len(ensemble) - 1)
        slots[: len(pack.state)] = pack.state[:, chosen]
        arrays = slots, pack.table, *(data := pack.data(chosen)), pack.places(data)
        addresses = [each.ctypes.data for each in arrays]
        for first, end in pairwise(stops):
            # Vanishing gradients pass through the subnormal range, where some processors are slow.
            with flushing(True):
                kernel(*addresses, first, end)
            if end in ensemble.snapshots:
                ensemble.snapshots[end][chosen] = slots[: len(ensemble.weights)].T
        pack.state[:, chosen] = slots[: len(pack.state)]

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(advance, starts))
    pack.store()


@functools.lru_cache(maxsize=64)
def _kernel(bodies: tuple[Body, ...], rule: Rule, dim: int, lanes: int) -> HostKernel:
    return HostKernel("training", kernel_code(bodies, rule, dim, lanes))
