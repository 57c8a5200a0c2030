"""A task's loss in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from tunnelmap.graph.tracing.heads import Head, own_output
from tunnelmap.graph.tracing.tracer import outputs_of
from tunnelmap.tasks.objective import of_tensors
from tunnelmap.training.settings import Cell


def for_the_loss(cell: Cell, result: object, points: int) -> Tensor:
    """What the cell's objective takes of its module's result, as (points, outputs)."""
    head = cell.traces.training.head if cell.model.blueprint else Head("output")
    columns = outputs_of(result, points)[head.name]
    columns = columns.to(torch.promote_types(columns.dtype, torch.float32))
    scores: Tensor = columns if cell.task.goal.is_regression else head.as_scores(columns, torch)
    return scores if head.scores else own_output(scores)[:, None]


def loss_of(cell: Cell, outputs: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    """The mean loss of the points or, with the reduction "none", each point's."""
    objective = cell.objective
    if (name := objective.loss.in_pytorch) and outputs.shape[-1] == 1:
        found: Tensor = getattr(functional, name)(outputs[..., 0], targets, reduction=reduction)
        return found
    losses: Tensor = of_tensors(objective.value, outputs, targets)
    return losses.mean() if reduction == "mean" else losses
