"""The `simd` engine: moves an ensemble through the kernel, one pack of lanes at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tunnelmap.jit.compiler import float32_lanes
from tunnelmap.jit.lanes import GATHER_SLACK, LaneArray, aligned_zeros
from tunnelmap.networks.activations import BUILT_IN
from tunnelmap.networks.layout import Weights
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell
from tunnelmap.training.simd.blocks import BLOCKS
from tunnelmap.training.simd.kernel import Data, Pack, Schedule, State, Tape, train_pack

LANES = float32_lanes()


def train(ensemble: Ensemble, epochs: range) -> None:
    cell = ensemble.shape
    pack: Any = _empty_pack(cell)
    tensors = [getattr(ensemble, name).detach().numpy() for name in State._fields]
    for start in range(0, len(ensemble), LANES):
        # Spare lanes of the last pack repeat its last network, and write the same result back.
        chosen = np.arange(start, start + LANES).clip(max=len(ensemble) - 1)
        for slots, tensor in zip(pack.state, tensors, strict=True):
            slots.array[:] = tensor[..., chosen]
        data = _data(ensemble, chosen)
        with _subnormals_flushed():
            train_pack(pack, data, epochs.start, epochs.stop)
        for slots, tensor in zip(pack.state, tensors, strict=True):
            tensor[..., chosen] = slots.array.reshape(*tensor.shape[:-1], LANES)


def _data(ensemble: Ensemble, chosen: NDArray[np.int64]) -> Data:
    """Lanes with one seed share its points."""
    keys = ensemble.order_keys[chosen]
    _, distinct, sources = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.hstack([part.numpy()[chosen[distinct]] for part in (ensemble.train_rows, ensemble.test_rows)])
    _, count, columns = rows.shape
    firsts, train_size = sources * count * columns, ensemble.shape.data.train_size
    return Data(
        rows=np.pad(rows.ravel(), (0, GATHER_SLACK)),
        columns=columns,
        firsts=firsts,
        order_keys=keys,
        train_places=np.zeros((len(chosen), train_size), np.uint32),
        test_places=(firsts[:, None] + columns * np.arange(train_size, count)).astype(np.uint32),
    )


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
    depth, width, units = layout.depth, layout.width, layout.units
    weights, gradient = slots(layout.size), slots(layout.size)
    padding = slots(1, width, layout.dim)
    padding.array[:] = np.eye(width, layout.dim)[..., None]
    block = BLOCKS[cell.model.block]
    return Pack(
        BUILT_IN[cell.model.activation],
        block,
        padding,
        Schedule(
            depth=depth,
            input_layer=layout.input_layer,
            is_regression=cell.data.is_regression,
            adam=cell.train.optimizer == "adam",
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
            best_score=slots(1),
            eps=slots(1),
            delta=slots(1),
            lr=slots(1),
        ),
        Tape(
            row=slots(1, layout.dim + 1),
            points=slots(batch, layout.dim),
            targets=slots(batch, 1),
            input_memos=slots(batch, width),
            states=slots((depth + 1) * batch, width),
            shifted=slots(depth * batch, units),
            memos=slots(depth * batch, units),
            values=slots(depth * batch * block.has_tilde, units),
            upstream=slots(batch, width),
            means=slots(depth, units),
            precisions=slots(depth, units),
            gradient=gradient,
        ),
        views(weights),
        views(gradient),
    )
