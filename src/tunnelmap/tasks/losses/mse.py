"""The squared distance of the logit from −1 for the inner class, and from +1 for the outer."""

from tunnelmap.graph.scalar import Scalar
from tunnelmap.tasks.losses.loss import Loss


class Mse(Loss):
    def value(self, output: Scalar, target: Scalar) -> Scalar:
        return (output - (2 * target - 1)).apply("square")


LOSS = Mse()
