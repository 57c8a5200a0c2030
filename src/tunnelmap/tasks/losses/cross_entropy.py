"""The loss of a classifier, unless another is chosen."""

from collections.abc import Sequence
from functools import reduce

from tunnelmap.graph.scalar import Scalar, dot
from tunnelmap.graph.tracing.formulas import log_add_exp
from tunnelmap.tasks.losses.loss import Loss


class CrossEntropy(Loss):
    in_pytorch = "binary_cross_entropy_with_logits"

    def value(self, output: Scalar, target: Scalar) -> Scalar:
        return dot([(target, (-output).apply("softplus")), (1 - target, output.apply("softplus"))])

    def of_scores(self, scores: Sequence[Scalar], flags: Sequence[Scalar]) -> Scalar:
        total = reduce(lambda a, b: log_add_exp(a, b, in_float32=True), scores)
        return dot([(1, total), (-1, dot(zip(flags, scores, strict=True)))])

    def slope(self, output: Scalar, target: Scalar) -> Scalar:
        """Takes one sigmoid where differentiating would take two, and rounds as PyTorch does."""
        return output.apply("sigmoid") - target


LOSS = CrossEntropy()
