"""Compares a network's graph with the user's own model, of which the graph is only a trace."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph, on_arrays

DIFFERS = "its own values differ from those of its trace"
# A model may round each result by this many units in its last place, as it takes more steps than its graph.
_ROUNDINGS = 16
_DRAWS = 8
_MOST_CALLS = 1024
_POINTS_AT_ONCE = 128
_EXACT = ("constant", "weight", "relu", "abs", "step", "maximum", "select")
_MOST_POINTS, _FEWEST_POINTS, _OPERATIONS = 4096, 256, 2**28


@dataclass(frozen=True, eq=False)
class Original:
    """The user's model with the given `weights`.

    Attributes:
        function: Gives the logit, the model's own output and its last column, at points (N, dim).
        weights: The weights of the graph that stands for the model.
        precision: The spacing of the model's floats near 1.
        most_points: How many points are worth running it on at once.
        record: Some points, and the `function`'s values there when the model was traced.
    """

    function: Callable[[Floats], Floats]
    weights: Floats
    precision: float = 2.0**-23
    most_points: int = _MOST_POINTS
    record: tuple[Floats, Floats] | None = field(default=None, repr=False)

    def recorded(self, points: Floats) -> "Original":
        return replace(self, record=(points, self.function(points)))

    def in_batches_of(self, size: int) -> "Original":
        """For a model that takes only so many points in a call, and so is slow on many."""
        return replace(self, most_points=min(self.most_points, _MOST_CALLS * size))

    def stands_for(self, weights: Floats) -> bool:
        """A snapshot outlives its module, which may have changed in more than its weights since."""
        if not np.array_equal(weights, self.weights, equal_nan=True):
            return False
        if self.record is None:
            return True
        try:
            now = self.function(self.record[0])
        except Exception:
            return False
        return bool(np.allclose(now[1:], self.record[1][1:], _ROUNDINGS * self.precision, 0, equal_nan=True))

    def count_for(self, graph: Graph) -> int:
        """How many points to compare at."""
        return min(self.most_points, max(_FEWEST_POINTS, _OPERATIONS // graph.size))

    @np.errstate(all="ignore")
    def objection(self, graph: Graph, points: Floats, needs_numbers: bool = True) -> str:
        """Why the graph cannot stand for the model at these points; empty if it can.

        Unless it `needs_numbers`, points at which the model gives no finite number are passed over.
        """
        ours = graph.values(points, self.weights)[1:]
        theirs = self.function(points)[1 : 1 + len(ours)]
        if needs_numbers and np.isnan(theirs).any():
            return f"it gives NaN at {_place(points[np.isnan(theirs).any(axis=0)][0])}"
        # The logarithm of a probability that has rounded to 0 is no disagreement.
        has_overflowed = np.isinf(theirs) & (np.sign(theirs) * ours > -np.log(self.precision))
        gaps = np.where(has_overflowed | ~(needs_numbers | np.isfinite(theirs)), 0.0, abs(ours - theirs))
        sizes = np.nan_to_num(abs(ours), posinf=0)
        plain = _ROUNDINGS * self.precision * (sizes + np.median(sizes))
        suspects = np.flatnonzero(~(gaps <= plain).all(axis=0))
        for start in range(0, len(suspects), _POINTS_AT_ONCE):
            chosen = suspects[start : start + _POINTS_AT_ONCE]
            allowed = plain[:, chosen] + 2 * self._rounding(graph, points[chosen], ours[:, chosen])
            columns, places = np.nonzero(~(gaps[:, chosen] <= allowed))
            if len(places):
                column, at = columns[0], chosen[places[0]]
                return (
                    f"{DIFFERS} by more than rounding explains: at {_place(points[at])} "
                    f"it gives {theirs[column, at]:.7g}, and the trace {ours[column, at]:.7g}"
                )
        return ""

    def _rounding(self, graph: Graph, points: Floats, exact: Floats) -> Floats:
        """How far the outputs move when every operation errs at random, as much as the model's may."""
        random = np.random.default_rng(0)

        def rounded(op: str, result: Any, operands: list[Any]) -> Any:
            if op in _EXACT:
                return result
            if op == "dot":
                size = sum(abs(a * b) for a, b in zip(operands[::2], operands[1::2], strict=True))
            else:
                # Libraries compute many functions to an absolute error, as they do 1 + erf z.
                size = abs(result) + (op != "input")
            # Each error comes with both signs, so that a point beside a jump is seen to cross it.
            errors = random.uniform(-1, 1, (_DRAWS, len(points))) * np.reshape([1, -1], (2, 1, 1))
            moved = result + _ROUNDINGS * self.precision * size * errors
            return abs(moved) if op in ("square", "exp", "sigmoid", "softplus", "sqrt", "power") else moved

        _, *moved = graph.evaluate(points.T, self.weights, np.float64, on_arrays, rounded)
        moves = [
            np.broadcast_to(abs(x - own), (2, _DRAWS, len(points)))
            for x, own in zip(moved, exact, strict=True)
        ]
        return np.asarray(np.nan_to_num(moves).max(axis=(1, 2)))


def _place(point: Floats) -> str:
    return f"({', '.join(f'{x:.6g}' for x in point)})"
