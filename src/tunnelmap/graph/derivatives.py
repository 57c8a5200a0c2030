"""Derivatives of scalars, as more scalars. The graph of a derivative is read like any other."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from tunnelmap.graph.operations import FUNCTIONS, raising
from tunnelmap.graph.scalar import ONE, ZERO, Scalar, dependent, dot, ordered, select

MASKING = ("relu", "abs", "maximum", "select")

# The slope of a result along each of its arguments.
Slopes = Callable[[Scalar], Sequence[Scalar]]


def slopes(result: Scalar) -> Sequence[Scalar]:
    """At a kink they are those that PyTorch takes, and their bounds hold both sides."""
    if result.op == "dot":
        return [result.args[index ^ 1] for index in range(len(result.args))]
    if result.op in ("shifted", "total"):
        return [ONE]
    if result.op == "select":
        flag, a, b = result.args
        return [a - b, flag, 1 - flag]
    if result.op == "power":
        return raising.slopes(result)
    if result.op == "maximum":
        lead, tie = result.args[0] - result.args[1], result.value
        share = dot([(1 - tie, lead.apply("step")), (tie, 1 - (-lead).apply("step"))])
        return [share, 1 - share]
    return [FUNCTIONS[result.op].slope(result.args[0], result)]


def tangents(
    scalars: Sequence[Scalar], seeds: Mapping[Scalar, Scalar], slopes_of: Slopes = slopes
) -> dict[Scalar, Scalar]:
    """Forward mode: how fast each of the `ordered` scalars changes, when the seeds change at their rates."""
    rates: dict[Scalar, Scalar] = defaultdict(lambda: ZERO, seeds)
    for each in scalars:
        if each not in seeds and any(rates[arg] is not ZERO for arg in each.args):
            rates[each] = dot(zip(slopes_of(each), (rates[arg] for arg in each.args), strict=True))
    return rates


def gradient(result: Scalar, sources: Sequence[Scalar], with_masks: bool = False) -> list[Scalar]:
    """The derivative of one result along each of some leaves."""
    return Reverse(with_masks).gradients(result, sources)


class Reverse:
    """One pass of reverse mode. A subclass may change how the terms of an adjoint are gathered.

    `with_masks` gives PyTorch's gradient, which passes through no comparison and is 0 behind a slope of 0.
    Without masks, a jump leaves a slope that has no bounds there, which is what a proof needs.
    """

    def __init__(self, with_masks: bool) -> None:
        self._with_masks = with_masks
        # For each scalar, the pairs of factors whose products add up to its adjoint.
        self.terms: dict[Scalar, list[tuple[Scalar, Scalar]]] = defaultdict(list)

    def gradients(self, result: Scalar, sources: Sequence[Scalar], adjoint: Scalar = ONE) -> list[Scalar]:
        """The adjoints of some leaves, given that of the result."""
        scalars = ordered([result])
        moving = dependent(scalars, sources)
        self.start(scalars, adjoint)
        for each in reversed(scalars):
            own = self.adjoint_of(each)
            if own is ZERO or (self._with_masks and each.op == "step"):
                continue
            for arg, slope in zip(each.args, slopes(each), strict=True):
                is_flag = self._with_masks and each.op == "select" and arg is each.args[0]
                if arg in moving and not is_flag:
                    is_masked = self._with_masks and each.op in MASKING
                    factors = self.masked(each, slope, own) if is_masked else (slope, own)
                    self.add(each, arg, *factors)
        return [dot(self.terms[each]) for each in sources]

    def start(self, scalars: list[Scalar], adjoint: Scalar) -> None:
        """Gives the adjoint to the result, which is the last of the `ordered` scalars."""
        self.terms[scalars[-1]].append((ONE, adjoint))

    def adjoint_of(self, each: Scalar) -> Scalar:
        """What the scalar passes back, once all its terms are in. A leaf passes back nothing."""
        return dot(self.terms.pop(each, ())) if each.args else ZERO

    def masked(self, result: Scalar, slope: Scalar, adjoint: Scalar) -> tuple[Scalar, Scalar]:
        """Two factors of slope × adjoint, for one of the MASKING operations.

        As in PyTorch, the product is 0 wherever the slope is 0. That matters where the adjoint is not finite,
        as after a square root.
        """
        passed = adjoint if result.op in ("relu", "select") else slope * adjoint
        return ONE, select(result if result.op == "abs" else slope, passed, ZERO)

    def add(self, result: Scalar, arg: Scalar, slope: Scalar, adjoint: Scalar) -> None:
        """Adds slope × adjoint to the adjoint of that argument of the result."""
        self.terms[arg].append((slope, adjoint))
