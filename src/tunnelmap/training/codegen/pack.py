"""The memory that the kernel works in, for the CPU and the GPU alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.jit.lanes import GATHER_SLACK
from tunnelmap.models.layout import Weights
from tunnelmap.training.codegen.blocks import BLOCKS
from tunnelmap.training.codegen.kernel import Data, Pack, Schedule, State, Tape
from tunnelmap.training.codegen.layers import AHEAD
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell


def empty_pack(cell: Cell, zeros: Callable[[tuple[int, ...]], Any], as_slots: Callable[[Any], Any]) -> Any:
    """`zeros` makes an array of the given shape, with the axes of the lanes after it."""

    def slots(*shape: int) -> Any:
        return as_slots(zeros(shape))

    def views(flat: Any) -> Any:
        return Weights(*map(as_slots, layout.split(flat.array)))

    layout, batch = cell.layout, cell.batch_size
    depth, width, units = layout.depth, layout.width, layout.units
    weights, gradient = slots(layout.size), slots(layout.size)
    padding = slots(1, width, layout.dim)
    for axis in range(min(width, layout.dim)):
        padding.array[0, axis, axis] = 1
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
            states=slots((depth + 1) * batch + AHEAD, width),
            shifted=slots(depth * batch + AHEAD, units),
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


def data_of(ensemble: Ensemble, chosen: NDArray[np.int64]) -> Data:
    """For one lane to each of the chosen networks. Lanes with one seed share its points."""
    distinct, sources = np.unique(ensemble.sources[chosen], return_inverse=True)
    rows = ensemble.rows[distinct]
    _, count, columns = rows.shape
    firsts, train_size = sources * count * columns, ensemble.shape.data.train_size
    return Data(
        rows=np.pad(rows.ravel(), (0, GATHER_SLACK)),
        columns=columns,
        firsts=firsts,
        order_keys=ensemble.order_keys[chosen],
        train_places=np.zeros((len(chosen), train_size), np.int32),
        test_places=(firsts[:, None] + columns * np.arange(train_size, count)).astype(np.int32),
    )
