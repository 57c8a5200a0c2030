"""The `simd` engine: moves an ensemble through the kernel, one pack of lanes at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from tunnelmap.jit.compiler import float32_lanes
from tunnelmap.jit.lanes import LaneArray, aligned_zeros
from tunnelmap.training.codegen.kernel import State, train_pack
from tunnelmap.training.codegen.pack import data_of, empty_pack
from tunnelmap.training.ensemble import Ensemble

LANES = float32_lanes()


def train(ensemble: Ensemble, epochs: range) -> None:
    pack = empty_pack(ensemble.shape, lambda shape: aligned_zeros((*shape, LANES), np.float32), LaneArray)
    tensors = [getattr(ensemble, name).detach().numpy() for name in State._fields]
    for start in range(0, len(ensemble), LANES):
        # Spare lanes of the last pack repeat its last network, and write the same result back.
        chosen = np.arange(start, start + LANES).clip(max=len(ensemble) - 1)
        for slots, tensor in zip(pack.state, tensors, strict=True):
            slots.array[:] = tensor[..., chosen]
        with _subnormals_flushed():
            train_pack(pack, data_of(ensemble, chosen), epochs.start, epochs.stop)
        for slots, tensor in zip(pack.state, tensors, strict=True):
            tensor[..., chosen] = slots.array.reshape(*tensor.shape[:-1], LANES)


@contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """Vanishing gradients pass through the subnormal range, which some processors take a slow path for."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
