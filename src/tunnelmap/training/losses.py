"""The loss of a cell in PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tunnelmap.graph.tracing.heads import Head, own_output
from tunnelmap.graph.tracing.tracer import outputs_of
from tunnelmap.training.settings import Cell


def for_the_loss(cell: Cell, result: object, points: int) -> Tensor:
    """One number for each point, from the result of the cell's module: its logit, or a regression's value."""
    head = cell.traces.training.head if cell.model.blueprint else Head("output")
    columns = outputs_of(result, points)[head.name]
    columns = columns.to(torch.promote_types(columns.dtype, torch.float32))
    found: Tensor = own_output(columns) if cell.data.is_regression else head.logits(columns, torch)
    return found


def loss_of(cell: Cell) -> Callable[..., Tensor]:
    return functional.mse_loss if cell.data.is_regression else functional.binary_cross_entropy_with_logits
