"""By how much the logit falls short of −1 for the inner class, and of +1 for the outer."""

from tunnelmap.graph.scalar import Scalar
from tunnelmap.tasks.losses.loss import Loss


class Hinge(Loss):
    def value(self, output: Scalar, target: Scalar) -> Scalar:
        return (1 - (2 * target - 1) * output).apply("relu")


LOSS = Hinge()
