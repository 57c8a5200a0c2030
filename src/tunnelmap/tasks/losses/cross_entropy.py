"""The loss of a classifier with one logit."""

from tunnelmap.graph.scalar import Scalar, dot
from tunnelmap.tasks.losses.loss import Loss


class CrossEntropy(Loss):
    in_pytorch = "binary_cross_entropy_with_logits"

    def value(self, output: Scalar, target: Scalar) -> Scalar:
        return dot([(target, (-output).apply("softplus")), (1 - target, output.apply("softplus"))])

    def slope(self, output: Scalar, target: Scalar) -> Scalar:
        """Takes one sigmoid where differentiating would take two, and rounds as PyTorch does."""
        return output.apply("sigmoid") - target


LOSS = CrossEntropy()
