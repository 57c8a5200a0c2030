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


def masked(result: Scalar, slope: Scalar, adjoint: Scalar) -> Scalar:
    """slope × adjoint for one of the MASKING operations. As in PyTorch, it is 0 wherever the slope is 0.

    That matters where the adjoint is not finite, as after a square root. It cannot be bounded.
    """
    passed = adjoint if result.op in ("relu", "select") else slope * adjoint
    return select(result if result.op == "abs" else slope, passed, ZERO)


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
    """Reverse mode: the derivative of one result along each source."""
    scalars = ordered([result])
    moving = dependent(scalars, sources)
    terms: dict[Scalar, list[tuple[Scalar, Scalar]]] = defaultdict(list, {result: [(ONE, ONE)]})
    for each in reversed(scalars):
        if each in moving and each.args and not (with_masks and each.op == "step"):
            adjoint = dot(terms[each])
            for arg, slope in zip(each.args, slopes(each), strict=True):
                is_masked = with_masks and each.op in MASKING
                terms[arg].append((ONE, masked(each, slope, adjoint)) if is_masked else (slope, adjoint))
    return [dot(terms[each]) for each in sources]
