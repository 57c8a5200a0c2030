"""Traces a user's own loss, and compares the graph with that loss on the cell's real batches."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph, Node, on_arrays
from tunnelmap.graph.tracing.batch_sizes import batch_obstacle, telling_sizes
from tunnelmap.graph.tracing.loss_recorder import LossRecorder
from tunnelmap.graph.tracing.memory import with_memory
from tunnelmap.graph.tracing.state import undisturbed
from tunnelmap.graph.tracing.tracer import Trace, trace
from tunnelmap.models.building import seeded
from tunnelmap.training.own.step import new_step, within
from tunnelmap.training.settings import TRAINING_STEP, Cell
from tunnelmap.user_code import package_of

_TOLERANCE = 1e-4
# The weights are moved by this share to see how far rounding could move the loss.
_NUDGE = 1e-5


def traced_step(cell: Cell) -> tuple[Trace, tuple[int, ...]]:
    """The trace, and the numbers of the trainable weights that the loss gives no gradient."""
    found, numbering = _traced(cell, seed=0)
    if not found.obstacle:
        step, _ = new_step(cell)
        obstacle = batch_obstacle(step, cell.data.dim + 1, [*telling_sizes(step), *cell.batch_sizes])
        if step_graph(cell, seed=1) != found.graph:
            obstacle = "it depends on numbers that are drawn when the model is built"
            # Nor can one module stand for those of all the seeds.
            found = found._replace(is_pure=False)
        found = found._replace(obstacle=obstacle or _disagreement(cell, found.graph))
    package = package_of(cell.model.path if cell.train.loss == TRAINING_STEP else cell.train.loss)
    found = with_memory(found, lambda: new_step(cell)[0], package, cell.data.dim + 1)
    return found, tuple(int(k) for name in found.idle if name in numbering for k in numbering[name].flat)


def step_graph(cell: Cell, seed: int) -> Graph:
    return _traced(cell, seed)[0].graph


def _traced(cell: Cell, seed: int) -> tuple[Trace, dict[str, Any]]:
    (step, built), watcher = new_step(cell, seed), _Watcher()
    numbering = within(built.numbering)

    def call(rows: Tensor) -> Any:
        with watcher:
            return step(rows)

    with seeded(0):
        found = trace(call, step, cell.data.dim + 1, True, numbering, recorder=LossRecorder)
    if watcher.differentiates:
        found = found._replace(
            obstacle="it takes a gradient itself, as a gradient penalty does", is_pure=False
        )
    elif watcher.reads_a_gradient and step.is_method:
        # The trace is of a first step. In later ones, Lightning has not yet cleared the last gradients.
        found = found._replace(obstacle="it reads the gradients of the step before")
    return found, numbering


class _Watcher(TorchFunctionMode):
    """Notices a call of autograd or a use of `.grad`, and spares `one_hot` its look at the labels."""

    differentiates = reads_a_gradient = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.differentiates |= getattr(func, "__name__", "") in ("grad", "backward", "requires_grad_")
        self.reads_a_gradient |= getattr(func, "__self__", None) is Tensor.grad
        if func is functional.one_hot and args and (classes := [*args, kwargs.get("num_classes", -1)][1]) > 0:
            return (args[0][..., None] == torch.arange(classes)).long()
        return func(*args, **kwargs)


class _NothingDropped(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        return result.fill_(1) if "bernoulli" in func.name() else result


def _disagreement(cell: Cell, graph: Graph) -> str:
    """A trace follows the first or the last point, and cannot see that another one is treated otherwise."""
    (step, built), random = new_step(cell), np.random.default_rng(0)
    weights = np.append(built.start, [cell.model.eps, cell.model.delta])
    # Away from the start, at which a gate may be shut.
    weights[: built.trainable] += random.uniform(0, 0.25, built.trainable)
    weights = weights.astype(np.float32).astype(float)
    built.load(torch.tensor(weights))
    for size in cell.batch_sizes:
        rows = cell.task.draw(0).train[:size]
        with undisturbed(step, training=True), _NothingDropped():  # type: ignore[no-untyped-call]
            theirs = step(torch.tensor(rows))[0].item()
        ours = _value(graph, rows.astype(float), weights)
        nudged = _value(graph, rows.astype(float), weights * (1 + _NUDGE * random.normal(size=len(weights))))
        if not abs(ours - theirs) <= _TOLERANCE * abs(ours) + abs(nudged - ours):
            return f"on a batch of {size:,} points it gives {theirs:.6g}, and its trace {ours:.6g}"
    return ""


@np.errstate(all="ignore")
def _value(graph: Graph, rows: Floats, weights: Floats) -> float:
    """The loss of the batch, with nothing dropped out."""

    def apply(op: str, *operands: Any) -> Any:
        if op not in ("total", "first", "shifted"):
            return on_arrays(op, *operands)
        values = np.broadcast_to(operands[0], len(rows))
        return values.sum() if op == "total" else values[0] if op == "first" else values - values[0]

    known = {"count": Node("constant", (), len(rows)), "noise": Node("constant", (), 0.0)}
    fixed = Graph(graph.dim, tuple(known.get(node.op, node) for node in graph.nodes), graph.outputs)
    return float(np.mean(fixed.evaluate(rows.T, weights, np.float64, apply)[1]))
