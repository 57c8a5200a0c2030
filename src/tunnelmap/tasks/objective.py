"""What a task asks of a network's outputs: a loss to train on, and a score to compare epochs by."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph, on_arrays, on_tensors
from tunnelmap.graph.scalar import ONE, Scalar, dot, leaves, maximum, select
from tunnelmap.graph.tracing.heads import scores_in
from tunnelmap.tasks.losses.loss import Loss

# A function of one point's outputs and target.
Formula = Callable[[Sequence[Scalar], Scalar], Scalar]


class Objective(NamedTuple):
    """Its formulas take a model's logit, or its own output in a regression, or a score for each class."""

    loss: Loss
    is_regression: bool
    classes: int = 2

    def outputs_in(self, results: Sequence[Scalar]) -> tuple[list[Scalar], list[Scalar]]:
        """Splits the results of a model's trace into what the formulas take, and the updated weights."""
        if self.classes > 2:
            return scores_in(list(results[: self.classes]))[1], list(results[self.classes :])
        logit, own, *updates = results
        return [own if self.is_regression else logit], updates

    def value(self, outputs: Sequence[Scalar], target: Scalar) -> Scalar:
        """The loss of one point."""
        if len(outputs) == 1:
            return self.loss.value(outputs[0], target)
        return self.loss.of_scores(outputs, _flags(target, len(outputs)))

    def descent(self, outputs: Sequence[Scalar], target: Scalar) -> tuple[Scalar, Scalar]:
        """Where the backward pass of one point's loss starts, and the adjoint there."""
        if len(outputs) == 1:
            return outputs[0], self.loss.slope(outputs[0], target)
        return self.value(outputs, target), ONE

    def score(self, outputs: Sequence[Scalar], target: Scalar) -> Scalar:
        """The greater the better: minus the loss of a regression, and otherwise the `correctness`."""
        return -self.value(outputs, target) if self.is_regression else correctness(outputs, target)

    @property
    def metrics(self) -> dict[str, Formula]:
        """The formulas whose means over the points are reported, by name."""
        return {"loss": self.value} | ({} if self.is_regression else {"accuracy": correctness})


@functools.cache
def objective_of(loss: Loss, is_regression: bool, classes: int) -> Objective:
    """The graph of a formula is kept by its method, and methods of two equal objects differ."""
    return Objective(loss, is_regression, classes)


def correctness(outputs: Sequence[Scalar], target: Scalar) -> Scalar:
    """1 if the point is put in its class, and else 0.

    A logit of exactly 0 means the outer class. Of several scores, the class's own must exceed all others.
    """
    if len(outputs) > 1:
        pairs = list(zip(_flags(target, len(outputs)), outputs, strict=True))
        own = dot(pairs)
        leads = (select(flag, -1.0, score - own) for flag, score in pairs)
        return (-functools.reduce(maximum, leads)).apply("step")
    (logit,) = outputs
    is_inner = (-logit).apply("step")
    # The second factor is 1 for every logit from 0 up, and keeps a NaN from counting as outer.
    is_outer = (1 - is_inner) * (logit + 1).apply("step")
    has_outer_target = (target - 0.5).apply("step")
    return dot([(has_outer_target, is_outer), (1 - has_outer_target, is_inner)])


def _flags(target: Scalar, classes: int) -> list[Scalar]:
    """1 for the target's class, and 0 for each other."""
    return [1 - (target - label).apply("abs").apply("step") for label in range(classes)]


@np.errstate(all="ignore")
def of_arrays(formula: Formula, outputs: Floats, targets: Floats) -> Floats:
    """The formula's value for each point, from outputs (..., points, count). It is NaN where an output is."""
    graph = _graph_of(formula, outputs.shape[-1])
    return np.asarray(graph.evaluate([*np.moveaxis(outputs, -1, 0), targets], (), np.float64, on_arrays)[0])


def of_tensors(formula: Formula, outputs: Any, targets: Any) -> Any:
    """The same in PyTorch, where there may be further axes in front."""
    graph, columns = _graph_of(formula, outputs.shape[-1]), [*outputs.unbind(-1), targets.to(outputs)]
    return graph.evaluate(columns, (), outputs.new_tensor, on_tensors)[0]


@functools.cache
def _graph_of(formula: Formula, count: int) -> Graph:
    *outputs, target = leaves("input", count + 1)
    return Graph.of(count + 1, [formula(outputs, target)])
