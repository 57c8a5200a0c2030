"""The `simd` engine: moves an ensemble through the kernel, one pack of lanes at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from tunnelmap.jit.compiler import float32_lanes
from tunnelmap.jit.lanes import LaneArray, aligned_zeros
from tunnelmap.networks.weights import Weights
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell
from tunnelmap.training.simd.kernel import Data, Pack, Schedule, State, Tape, train_pack

LANES = float32_lanes()


def train(ensemble: Ensemble, epochs: range) -> None:
    cell = ensemble.shape
    pack: Any = _empty_pack(cell)
    tensors = [getattr(ensemble, name).detach().numpy() for name in State._fields]
    train_orders = np.empty((LANES, cell.data.train_size), np.uint32)
    test_orders = np.tile(np.arange(cell.data.test_size, dtype=np.uint32), (LANES, 1))
    for start in range(0, len(ensemble), LANES):
        # Spare lanes of the last pack repeat its last network, and write the same result back.
        chosen = np.arange(start, start + LANES).clip(max=len(ensemble) - 1)
        for slots, tensor in zip(pack.state, tensors, strict=True):
            slots.array[:] = tensor[..., chosen]
        rows = ensemble.train_rows.numpy()[chosen], ensemble.test_rows.numpy()[chosen]
        with _subnormals_flushed():
            train_pack(
                pack,
                Data(*rows, ensemble.order_keys[chosen], train_orders, test_orders),
                epochs.start,
                epochs.stop,
            )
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


def _empty_pack(cell: Cell) -> Pack:
    def slots(*shape: int) -> Any:
        return LaneArray(aligned_zeros((*shape, LANES), np.float32))

    def views(flat: LaneArray) -> Any:
        return Weights(*map(LaneArray, layout.split(flat.array)))

    layout, batch = cell.layout, cell.batch_size
    depth, width = layout.depth, layout.width
    weights, gradient = slots(layout.size), slots(layout.size)
    return Pack(
        Schedule(
            depth=depth,
            batch_norm=layout.batch_norm,
            rollback=cell.train.protocol == "rollback",
            batch_size=batch,
            points_per_epoch=cell.points_per_epoch,
            trainable=layout.trainable,
            size=layout.size,
        ),
        State(
            weights=weights,
            first_moments=slots(layout.trainable),
            second_moments=slots(layout.trainable),
            best_weights=slots(layout.size),
            best_correct=slots(1),
            eps=slots(1),
            delta=slots(1),
            lr=slots(1),
        ),
        Tape(
            points=slots(batch, layout.dim),
            labels=slots(batch, 1),
            states=slots((depth + 1) * batch, width),
            shifted=slots(depth * batch, width),
            tanhs=slots(depth * batch, width),
            upstream=slots(batch, width),
            means=slots(depth, width),
            precisions=slots(depth, width),
            gradient=gradient,
        ),
        views(weights),
        views(gradient),
    )
