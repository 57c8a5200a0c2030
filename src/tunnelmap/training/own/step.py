"""A user's own loss on a batch, as a module that can be traced and run like any model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.graph.tracing.state import undisturbed
from tunnelmap.graph.tracing.tracer import batch_for
from tunnelmap.models.building import Built, Stack, build, seeded
from tunnelmap.training.own.parts import own_methods, run_step, without_a_trainer
from tunnelmap.training.settings import TRAINING_STEP, Cell
from tunnelmap.user_code import cached_by_path, function_at

_POINTS_AT_ONCE = 2048

Value = TypeVar("Value")


class OwnStep(nn.Module):
    """Maps a batch's rows, each a point and then its target, to the batch's loss, once for each row.

    It takes over the `model`, which then runs without a `Trainer`. `asked` lists what it wanted of one.
    """

    def __init__(self, cell: Cell, model: nn.Module) -> None:
        super().__init__()
        self.model, self.is_method = model, cell.train.loss == TRAINING_STEP
        self.classes = 0 if cell.task.goal.is_regression else cell.data.classes
        self.has_whole_labels = has_whole_labels(cell)
        # Held here, all that the user's training can reach is found from this module.
        self.code = own_methods(model) if self.is_method else {"loss": function_at(cell.train.loss)}
        self.hyperparameters = dict(model.hparams) if self.is_method else {}  # type: ignore[arg-type]
        self.asked = without_a_trainer(model) if self.is_method else []
        if isinstance(model, Stack):
            # A column of logits would broadcast against the labels, to a square and without a word.
            model.flattens = True

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Any numbers give valid labels, as a trace runs on such."""
        labels = rows[:, -1].clone()
        if self.classes:
            labels = sum((labels > label + 0.5).long() for label in range(self.classes - 1))  # type: ignore[assignment]
        return rows[:, :-1].contiguous(), labels if self.has_whole_labels else labels.to(rows.dtype)

    def forward(self, rows: Tensor) -> Tensor:
        if self.is_method:
            result = run_step(self.code[TRAINING_STEP], self.batch(rows), self.asked)
        else:
            result = self.code["loss"](self.model, *self.batch(rows))
        loss = result["loss"] if self.is_method and isinstance(result, Mapping) else result
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.is_floating_point():
            got = f"a tensor of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else shown(loss)
            raise InputError(f"it must return one number, as a float tensor, got {got}")
        return loss.reshape(()).expand(len(rows))


def has_whole_labels(cell: Cell) -> bool:
    """A model with several scores gets whole numbers, and any other floats."""
    has_scores = cell.model.has_scores or (cell.model.path and cell.traces.evaluation.with_second)
    return bool(has_scores) and not cell.task.goal.is_regression


def within(of_the_model: Mapping[str, Value]) -> dict[str, Value]:
    """Things by the names of a model's tensors, under the names that those have in its `OwnStep`."""
    return {f"model.{name}": each for name, each in of_the_model.items()}


def new_step(cell: Cell, seed: int = 0) -> tuple[OwnStep, Built]:
    built = build(cell.model, cell.data.dim, seed)
    return OwnStep(cell, built.module), built


def own_losses(
    cell: Cell, seed: int | None, weights: NDArray[np.floating], parts: Sequence[Floats]
) -> list[float]:
    """In evaluation mode, on each of these sets of rows. They are NaN where that loss does not run so.

    The module is built under the `seed`. A loss that traces needs none, as it uses nothing that is drawn.
    """
    step, built = _kept_step(cell.shape, cell.model.path) if seed is None else new_step(cell, seed)
    built.load(torch.tensor([*weights.tolist(), cell.model.eps, cell.model.delta]))
    return _losses(step, parts)


def loss_is_storable(cell: Cell, seed: int, trained: Built) -> bool:
    """Whether `own_losses` gives what the trained module does, whose loss may use more than its tensors."""
    parts = [cell.task.draw(seed).train[: cell.batch_size].astype(float)]
    theirs, ours = (
        _losses(OwnStep(cell, trained.module), parts),
        own_losses(cell, seed, trained.vector(), parts),
    )
    return bool(np.allclose(theirs, ours, rtol=1e-4, atol=1e-7))


def _losses(step: OwnStep, parts: Sequence[Floats]) -> list[float]:
    if not getattr(step.model, "automatic_optimization", True):
        return [np.nan] * len(parts)
    with undisturbed(step), seeded(0), torch.enable_grad():
        return [_mean_loss(step, batch_for(step, rows)) for rows in parts]


def _mean_loss(step: OwnStep, rows: Tensor) -> float:
    batches = rows.tensor_split(-(-len(rows) // _POINTS_AT_ONCE))
    try:
        return float(torch.cat([step(each).detach() for each in batches]).double().mean())
    except Exception:
        # It may need a Trainer, or training mode, or a batch of the size that it trains on.
        return np.nan


@cached_by_path
def _kept_step(cell: Cell, _path: str) -> tuple[Any, Built]:
    return new_step(cell)
