"""What a task asks of a network's output: a loss to train on, and a score to compare epochs by."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph, on_arrays, on_tensors
from tunnelmap.graph.scalar import Scalar, dot, leaves
from tunnelmap.tasks.losses.loss import Loss

# A function of one point's output and target.
Formula = Callable[[Scalar, Scalar], Scalar]


class Objective(NamedTuple):
    """The loss takes a model's logit or, if the task `is_regression`, its own output."""

    loss: Loss
    is_regression: bool

    def score(self, output: Scalar, target: Scalar) -> Scalar:
        """The greater the better: minus the loss of a regression, and otherwise the `correctness`."""
        return -self.loss.value(output, target) if self.is_regression else correctness(output, target)

    @property
    def metrics(self) -> dict[str, Formula]:
        """The formulas whose means over the points are reported, by name."""
        return {"loss": self.loss.value} | ({} if self.is_regression else {"accuracy": correctness})


def correctness(logit: Scalar, target: Scalar) -> Scalar:
    """1 if the point is put in its class, and else 0. A logit of exactly 0 means the outer class."""
    is_inner = (-logit).apply("step")
    # The second factor is 1 for every logit from 0 up, and keeps a NaN from counting as outer.
    is_outer = (1 - is_inner) * (logit + 1).apply("step")
    has_outer_target = (target - 0.5).apply("step")
    return dot([(has_outer_target, is_outer), (1 - has_outer_target, is_inner)])


@np.errstate(all="ignore")
def of_arrays(formula: Formula, outputs: Floats, targets: Floats) -> Floats:
    """The formula's value for each point. It is NaN where the output is."""
    return np.asarray(_graph_of(formula).evaluate([outputs, targets], (), np.float64, on_arrays)[0])


def of_tensors(formula: Formula, outputs: Any, targets: Any) -> Any:
    """The formula's value for each point, in PyTorch."""
    return _graph_of(formula).evaluate([outputs, targets], (), outputs.new_tensor, on_tensors)[0]


@functools.cache
def _graph_of(formula: Formula) -> Graph:
    return Graph.of(2, [formula(*leaves("input", 2))])
