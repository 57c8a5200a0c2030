"""What every loss provides."""

from abc import ABC, abstractmethod

from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar, leaves


class Loss(ABC):
    """A formula for one point, on traced scalars. Its graph serves every engine and table.

    Attributes:
        in_pytorch: The name of the same loss in `torch.nn.functional`, if it has one. PyTorch then trains
            with that, so a network rounds as it would in a user's own loop.
    """

    in_pytorch = ""

    @abstractmethod
    def value(self, output: Scalar, target: Scalar) -> Scalar:
        """The loss of the point. The output is the logit or, in a regression, the model's own."""

    def slope(self, output: Scalar, target: Scalar) -> Scalar:
        """The derivative of the `value` along the output."""
        inputs = leaves("input", 2)
        derivative = gradient(self.value(*inputs), inputs[:1], with_masks=True)
        return Graph.of(2, derivative).scalars([output, target])[0]
