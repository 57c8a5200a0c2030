"""A task's loss in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from tunnelmap.graph.tracing.heads import Head, own_output
from tunnelmap.graph.tracing.tracer import outputs_of
from tunnelmap.tasks.objective import of_tensors
from tunnelmap.training.settings import Cell


def for_the_loss(cell: Cell, result: object, points: int) -> Tensor:
    """One number for each point, from the result of the cell's module: its logit, or a regression's value."""
    head = cell.traces.training.head if cell.model.blueprint else Head("output")
    columns = outputs_of(result, points)[head.name]
    columns = columns.to(torch.promote_types(columns.dtype, torch.float32))
    found: Tensor = own_output(columns) if cell.task.goal.is_regression else head.logits(columns, torch)
    return found


def loss_of(cell: Cell, outputs: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    """The mean loss of the points or, with the reduction "none", each point's."""
    loss = cell.task.objective.loss
    if loss.in_pytorch:
        found: Tensor = getattr(functional, loss.in_pytorch)(outputs, targets, reduction=reduction)
        return found
    losses: Tensor = of_tensors(loss.value, outputs, targets)
    return losses.mean() if reduction == "mean" else losses
