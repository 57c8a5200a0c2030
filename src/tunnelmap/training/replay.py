"""Tests whether a user's class is the one that stored networks were trained from, without training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tunnelmap.graph.tracing.state import set_mode, uncompiled, weights_of
from tunnelmap.models.building import Built, build, seeded
from tunnelmap.training.ensemble import starts_alike
from tunnelmap.training.losses import for_the_loss, loss_of
from tunnelmap.training.settings import Cell

_MOST_NETWORKS = 4
# A smaller gradient may be nothing but rounding, as that of a bias before a batch norm is.
_NOTICEABLE = 1e-4


def could_have_trained(cell: Cell, rows: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the cell's class has the start, the moving tensors and the loss of these stored networks."""
    if len(rows[0]["weights"]) != cell.size:
        return False
    sound = [row for row in rows if np.isfinite([row["train_loss"], *row["weights"]]).all()]
    return all(starts_alike(cell, row) for row in rows[:1]) and all(
        _has_its_loss(cell, row) and _moves_alike(cell, row) for row in sound[:_MOST_NETWORKS]
    )


def _has_its_loss(cell: Cell, row: Mapping[str, Any]) -> bool:
    loss, _ = _loss(cell, row["seed"], row["weights"], training=False)
    # A probability that rounds to 0 or 1 has no finite logit in float32.
    return not loss.isfinite() or bool(np.isclose(loss.item(), row["train_loss"], rtol=1e-3, atol=1e-6))


def _moves_alike(cell: Cell, row: Mapping[str, Any]) -> bool:
    """A parameter that has moved must be one that is trained, and one with a gradient must have moved."""
    has_moved = np.not_equal(row["weights"], row["initial_weights"])
    if not has_moved.any():
        return True
    loss, built = _loss(cell, row["seed"], row["initial_weights"], training=True)
    is_updated: NDArray[np.bool_] = built.vector() != np.array(row["initial_weights"])
    if loss.requires_grad:
        loss.backward()
    tensors = weights_of(built.module)
    for name, numbers in built.numbering.items():
        gradient = tensors[name].grad
        if has_moved[numbers].any():
            # A layer that is skipped at random may have no gradient in this step.
            is_spared = np.isin(numbers, cell.idle).all() or not tensors[name].requires_grad
            if is_spared and isinstance(tensors[name], torch.nn.Parameter) and not is_updated[numbers].any():
                return False
        elif gradient is not None and gradient.abs().sum() > _NOTICEABLE:
            return False
    return True


def _loss(cell: Cell, seed: int, weights: Sequence[float], training: bool) -> tuple[Tensor, Built]:
    """On the seed's training points, and the module that gave it."""
    built, rows = build(cell.model, cell.data.dim, seed), torch.tensor(cell.task.draw(seed)[0])
    built.load(torch.tensor([*weights, cell.model.eps, cell.model.delta]))
    set_mode(built.module, training)
    with seeded(0), uncompiled(), torch.set_grad_enabled(training):
        outputs = for_the_loss(cell, built.module(rows[:, :-1]), len(rows))
        return loss_of(cell, outputs.float(), rows[:, -1]), built
