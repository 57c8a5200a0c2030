"""A model as plain data: a flat list of operations on single numbers."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.operations import FUNCTIONS, raising
from tunnelmap.graph.scalar import VARIES, ZERO, Scalar, dot, leaves, lifted, ordered

MAX_PRODUCTS = 600_000
MAX_FUNCTIONS = 20_000
_VALUES_AT_ONCE = 2**23
# Networks that share a graph share the work on it, which is worth more unless it has this many products.
_WORTH_PRUNING = 10_000
_ARITIES = {"constant": 0, "input": 0, "weight": 0, "maximum": 2, "power": 2, "select": 3}
_ARITIES |= dict.fromkeys(FUNCTIONS, 1)


class Node(NamedTuple):
    """An operation on the earlier nodes `args`.

    - `constant` is `value`. `input` and `weight` are the coordinate or the weight with that number.
    - `dot` is args[0] · args[1] + args[2] · args[3] + …, and `maximum` the greater of two.
    - `power` is args[0] to the args[1], and is NaN where args[0] is negative.
    - `select` is args[1] where the flag args[0] is 1, and args[2] where it is 0.
    - Each name in `operations.FUNCTIONS` is that function of one argument.

    Only a graph that is traced for training has these:

    - `total` is the sum of its argument over the batch, `first` its value at the batch's first point,
      and `shifted` the argument less that value. `count` is the size of the batch.
    - `noise` is a fresh uniform draw from [0, 1) for each point and each `value`.
    """

    op: str
    args: tuple[int, ...]
    value: float


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of `dim` coordinates and a vector of weights. Graphs with the same content are equal."""

    dim: int
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, dim: int, results: Sequence[Scalar]) -> Graph:
        """What is computed twice is listed once. Leaves are listed where they are first used."""
        numbers: dict[Node, int] = {}
        places: dict[Scalar, int] = {}

        def place(each: Scalar) -> int:
            if each not in places:
                node = Node(each.op, tuple(map(place, each.args)), each.value)
                places[each] = numbers.setdefault(node, len(numbers))
            return places[each]

        for each in ordered(results):
            if each.args:
                place(each)
        outputs = tuple(map(place, results))
        return cls(dim, tuple(numbers), outputs)

    @classmethod
    def from_json(cls, text: str) -> Graph:
        """Raises a ValueError unless the text is a whole graph that can be judged."""
        content = json.loads(text)
        nodes = tuple(Node(op, tuple(args), value) for op, args, value in content["nodes"])
        for index, (op, args, value) in enumerate(nodes):
            is_whole = len(args) == _ARITIES.get(op) or (op == "dot" and args and len(args) % 2 == 0)
            if not is_whole or not all(0 <= each < index for each in args) or isinstance(value, str):
                raise ValueError(f"this release cannot read its operation {op!r}")
        return cls(int(content["dim"]), nodes, tuple(content["outputs"]))

    def to_json(self) -> str:
        return json.dumps(
            {"dim": self.dim, "outputs": self.outputs, "nodes": self.nodes}, separators=(",", ":")
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def used_weights(self) -> list[int]:
        return [int(node.value) for node in self.nodes if node.op == "weight"]

    @cached_property
    def obstacle(self) -> str:
        """What keeps the graph from being read, if anything."""
        for node in self.nodes:
            if node.op == "opaque":
                return str(node.value)
        return ""

    @cached_property
    def products(self) -> int:
        return sum(len(node.args) // 2 for node in self.nodes if node.op == "dot")

    @cached_property
    def functions(self) -> int:
        return sum(node.op in FUNCTIONS or node.op in ("maximum", "power") for node in self.nodes)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether it has no kink and no jump."""
        return not any(node.op in ("relu", "leaky_relu", "abs", "step", "maximum") for node in self.nodes)

    @cached_property
    def size(self) -> int:
        """Roughly the operations for one point."""
        return len(self.nodes) + self.products

    @cached_property
    def excess(self) -> str:
        """The limit on operations that the graph is past, if any."""
        for name, most in (("products", MAX_PRODUCTS), ("functions", MAX_FUNCTIONS)):
            if (count := getattr(self, name)) > most:
                return f"it evaluates {count:,} {name} for a point, and the limit is {most:,}"
        return ""

    def scalars(
        self, inputs: Sequence[Scalar] | None = None, weights: Sequence[Scalar] | None = None
    ) -> list[Scalar]:
        """The outputs as scalars to compute on with, of fresh leaves or of the given ones."""
        given = {"input": inputs or leaves("input", self.dim), "weight": weights}
        found: list[Scalar] = []
        for op, args, value in self.nodes:
            operands = tuple(found[each] for each in args)
            if source := given.get(op):
                found.append(source[int(value)])
            elif op == "dot":
                found.append(dot(zip(operands[::2], operands[1::2], strict=True)))
            else:
                found.append(lifted(value) if op == "constant" else Scalar(op, operands, value))
        return [found[each] for each in self.outputs]

    def evaluate(
        self,
        inputs: Any,
        weights: Any,
        constant: Callable[[float], Any],
        apply: Callable[..., Any],
        rounded: Callable[[str, Any, list[Any]], Any] | None = None,
    ) -> list[Any]:
        """The outputs in any arithmetic. `apply(op, *operands)` does all but leaves and `dot`.

        `rounded(op, result, operands)` gives what is kept in place of each result.
        """
        found: list[Any] = []
        for (op, args, value), spent in zip(self.nodes, self._spent, strict=True):
            if op == "dot":
                result = found[args[0]] * found[args[1]]
                for k in range(2, len(args), 2):
                    result = result + found[args[k]] * found[args[k + 1]]
            elif args:
                result = apply(op, *(found[each] for each in args))
            else:
                result = (
                    constant(value) if op == "constant" else (inputs if op == "input" else weights)[value]
                )
            found.append(rounded(op, result, [found[each] for each in args]) if rounded else result)
            for each in spent:
                found[each] = None
        return [found[each] for each in self.outputs]

    @np.errstate(all="ignore")
    def values(self, points: Floats, weights: Floats) -> Floats:
        """The outputs (outputs, points) in float64, at points of shape (points, dim)."""
        found = np.empty((len(self.outputs), len(points)))
        size = max(256, _VALUES_AT_ONCE // (1 + sum(bool(node.args) for node in self.nodes)))
        for start in range(0, len(points), size):
            columns = points[start : start + size].T.copy()
            for row, values in zip(
                found, self.evaluate(columns, weights, np.float64, on_arrays), strict=True
            ):
                row[start : start + size] = values
        return found

    @cached_property
    def _spent(self) -> list[list[int]]:
        """For each node, those that nothing after it needs."""
        last = {each: index for index, node in enumerate(self.nodes) for each in node.args}
        spent: list[list[int]] = [[] for _ in self.nodes]
        for each in last.keys() - set(self.outputs):
            spent[last[each]].append(each)
        return spent


@functools.lru_cache(maxsize=64)
def only(graph: Graph, *outputs: int) -> Graph:
    """The graph of some of the outputs."""
    results = graph.scalars()
    return Graph.of(graph.dim, [results[each] for each in outputs])


def without_zeros(graph: Graph, weights: Floats) -> Graph:
    """The graph less its products with weights that are 0, if it is large and most of its weights are."""
    if graph.products < _WORTH_PRUNING or 2 * np.count_nonzero(weights) > len(weights):
        return graph
    # As if everything varied, so that `dot` keeps a product whose other factor may be undefined.
    numbers = [Scalar("weight", (), k, VARIES) if x else ZERO for k, x in enumerate(weights.tolist())]
    return Graph.of(graph.dim, graph.scalars(leaves("input", graph.dim, VARIES), numbers))


def on_arrays(op: str, *operands: Floats) -> Floats:
    if op == "select":
        return np.where(operands[0] > 0, operands[1], operands[2])
    if op == "power":
        return raising.value(*operands)
    return np.maximum(*operands) if op == "maximum" else FUNCTIONS[op].value(*operands)


def on_tensors(op: str, *operands: Any) -> Any:
    if op == "select":
        return operands[1].where(operands[0] > 0, operands[2])
    if op == "power":
        return operands[0] ** operands[1]
    return operands[0].maximum(operands[1]) if op == "maximum" else FUNCTIONS[op].on_tensor(*operands)
