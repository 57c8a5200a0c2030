"""The loss of a regression."""

from tunnelmap.graph.scalar import Scalar
from tunnelmap.tasks.losses.loss import Loss


class SquaredError(Loss):
    in_pytorch = "mse_loss"
    is_for_classes = False

    def value(self, output: Scalar, target: Scalar) -> Scalar:
        return (output - target).apply("square")


LOSS = SquaredError()
