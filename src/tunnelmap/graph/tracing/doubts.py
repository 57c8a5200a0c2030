"""Whether an output that ends in no known probability may be one all the same."""

import math
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph

# Rounding may take a probability, or the sum of two, this far past its limits.
_SLACK = 1e-3
_LOGARITHMS = {"log", "softplus"}


class Doubt(NamedTuple):
    """An output may be this `kind` of thing if all its values lie from `least` to `most`."""

    kind: str
    least: float
    most: float
    threshold: float | None

    def fits(self, values: Floats) -> bool:
        return bool(((values >= self.least) & (values <= self.most + _SLACK)).all())


PROBABILITY = Doubt("lie in [0, 1], as a probability's do", 0, 1, 0.5)
LOG_PROBABILITY = Doubt("lie below 0, as a log-probability's do", -math.inf, 0, math.log(0.5))
VOTE = Doubt("lie above 0, as those of a vote of probabilities do", 0, math.inf, None)


class LastSum(NamedTuple):
    """An output as a sum of terms that vary with the input.

    Attributes:
        functions: The last operations of those terms.
        bare: Those of the `functions` that no weight multiplies.
        factors: The terms' factors that depend on weights.
        biases: The further terms that depend on weights alone.
    """

    functions: set[str]
    bare: set[str]
    factors: list[float]
    biases: list[float]

    @property
    def is_linear_layer(self) -> bool:
        """As opposed to a vote, which has shares that are not negative, and no bias."""
        has_weights = bool(self.factors or self.biases)
        return has_weights and (any(self.biases) or not any(self.factors) or min(self.factors) < 0)


def last_sum(graph: Graph, weights: Floats) -> LastSum:
    """Of the graph's last output."""
    varying, weighted = set[int](), set[int]()
    for index, (op, args, _) in enumerate(graph.nodes):
        if op in ("input", "opaque") or not varying.isdisjoint(args):
            varying.add(index)
        elif op == "weight" or not weighted.isdisjoint(args):
            weighted.add(index)
    functions, factors, biases = set[str](), list[int](), list[tuple[int, int]]()
    terms, bare = {graph.outputs[-1]}, {graph.outputs[-1]}
    for index, (op, args, _) in reversed(list(enumerate(graph.nodes))):
        if index in terms and op != "dot":
            functions.add(op)
        elif index in terms:
            for pair in zip(args[::2], args[1::2], strict=True):
                fixed = [each for each in pair if each not in varying]
                if not fixed:
                    functions.add("product")
                elif len(fixed) == 1:
                    terms |= varying.intersection(pair)
                    factors += weighted.intersection(pair)
                    if index in bare and weighted.isdisjoint(pair):
                        bare |= varying.intersection(pair)
                elif not weighted.isdisjoint(pair):
                    biases.append(pair)
    nodes = [
        node if k not in varying else node._replace(op="constant", args=(), value=0.0)
        for k, node in enumerate(graph.nodes)
    ]
    wanted = Graph(graph.dim, tuple(nodes), (*factors, *(each for pair in biases for each in pair)))
    values = wanted.values(np.zeros((1, graph.dim)), weights)[:, 0]
    return LastSum(
        functions,
        {graph.nodes[index].op for index in bare} - {"dot"},
        values[: len(factors)].tolist(),
        values[len(factors) :].reshape(-1, 2).prod(axis=1).tolist(),
    )


def doubts_about(last: LastSum) -> tuple[Doubt, ...]:
    """What an output that ends in this sum may be, other than a logit or a score."""
    # As in a score less the logarithm of a sum, which may end in a linear layer too.
    logarithm = (LOG_PROBABILITY,) * bool(last.bare & _LOGARITHMS)
    if last.is_linear_layer:
        return logarithm
    if last.functions and last.functions <= _LOGARITHMS:
        return (LOG_PROBABILITY,)
    return (PROBABILITY, VOTE) if last.functions == {"sigmoid"} else (PROBABILITY, *logarithm)


@np.errstate(all="ignore")
def are_complements(*columns: Floats) -> Doubt | None:
    """What some columns are, if they add up to 1 or their exponentials do."""
    values = np.array(columns)
    for doubt, shares in ((PROBABILITY, values), (LOG_PROBABILITY, np.exp(values))):
        if doubt.fits(values + _SLACK / 2) and (abs(shares.sum(axis=0) - 1) <= _SLACK).all():
            return doubt
    return None
