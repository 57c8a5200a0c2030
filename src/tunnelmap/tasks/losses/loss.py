"""What every loss provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar, added, leaves


class Loss(ABC):
    """A formula for one point, on traced scalars. Its graph serves every engine and table.

    Attributes:
        in_pytorch: The name of the same loss in `torch.nn.functional`, if it has one. PyTorch then trains
            with that, so a network rounds as it would in a user's own loop.
        is_for_classes: Whether `train.loss` may name it for data in classes.
    """

    in_pytorch = ""
    is_for_classes = True

    @abstractmethod
    def value(self, output: Scalar, target: Scalar) -> Scalar:
        """The loss of the point. The output is the logit or, in a regression, the model's own."""

    def of_scores(self, scores: Sequence[Scalar], flags: Sequence[Scalar]) -> Scalar:
        """For a score of each class, whose flag is 1 if the point is in it. Each is set against the rest."""
        return added(map(self.value, scores, flags)) / len(scores)

    def slope(self, output: Scalar, target: Scalar) -> Scalar:
        """The derivative of the `value` along the output."""
        inputs = leaves("input", 2)
        derivative = gradient(self.value(*inputs), inputs[:1], with_masks=True)
        return Graph.of(2, derivative).scalars([output, target])[0]
