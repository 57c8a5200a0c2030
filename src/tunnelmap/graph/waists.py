"""The waists of a graph, and the Jacobians between them.

A waist is a cut that no more numbers cross than cross the waist before it; the input is the first and the
result the last. The gradient is the product of the Jacobians from each waist to the next.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tunnelmap.graph.cuts import crossing, layer_ends, varying_steps
from tunnelmap.graph.derivatives import Slopes, slopes, tangents
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.graph.scalar import ONE, Scalar, dot


class Stretch(NamedTuple):
    """A waist, the steps after it, and the next waist."""

    before: list[Scalar]
    steps: list[Scalar]
    after: list[Scalar]

    @property
    def never_folds(self) -> bool:
        """One rising function, with the other numbers passed through, has full rank however flat it is."""
        op = self.steps[0].op
        return len(self.steps) == 1 and op in FUNCTIONS and FUNCTIONS[op].is_rising

    def jacobian(self, slopes_of: Slopes = slopes) -> list[list[Scalar]]:
        columns = [tangents(self.steps, {each: ONE}, slopes_of) for each in self.before]
        return [[rates[each] for rates in columns] for each in self.after]


def stretches(result: Scalar) -> Iterator[Stretch]:
    """For a result whose inputs were made before all else that it depends on."""
    moving = varying_steps(result)
    before, steps = [each for each in moving if each.op == "input"], []
    for step, alive in zip(moving, crossing(moving, {result}), strict=True):
        if step.op != "input":
            steps.append(step)
            if len(alive) <= len(before):
                yield Stretch(before, steps, list(alive))
                before, steps = list(alive), []


def layer_stretches(result: Scalar) -> list[Stretch]:
    """The graph is cut between its functions, wherever at least two numbers cross, or one for one input."""
    steps = varying_steps(result)
    cuts = [sorted(alive, key=lambda x: x.serial) for alive in crossing(steps, steps[-1:])]
    last = max((index for index, each in enumerate(steps) if each.args and each.op != "dot"), default=0)
    inputs = [each for each in steps if each.op == "input"]
    least = min(2, len(inputs))
    wide = [index + 1 for index in range(last, len(steps)) if len(cuts[index]) >= least]
    final = sorted(wide, key=lambda end: len(cuts[end - 1]))[:1]
    ends = [end for end in (*layer_ends(steps, steps[-1:]), *final) if len(cuts[end - 1]) >= least]
    return [
        Stretch(cuts[start - 1] if start else inputs, [x for x in steps[start:end] if x.args], cuts[end - 1])
        for start, end in itertools.pairwise([0, *ends])
    ]


def minors_of(rows: Sequence[Sequence[Scalar]]) -> list[Scalar]:
    """Those that take all the rows, by Laplace's expansion."""
    minors: dict[tuple[int, ...], Scalar] = {(): ONE}
    for order, row in enumerate(rows, 1):
        minors = {
            columns: dot(
                ((-1) ** (order + rank) * row[column], minors[columns[:rank] + columns[rank + 1 :]])
                for rank, column in enumerate(columns)
            )
            for columns in itertools.combinations(range(len(row)), order)
        }
    return list(minors.values())
