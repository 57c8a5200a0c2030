"""Cuts a batch's computation into passes over its points.

A pass ends where a point needs a sum over the batch, or between layers. Passes that differ only in where
their numbers lie share one body, so the code does not grow with the depth.
"""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tunnelmap.graph.graph import Node
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.graph.scalar import Scalar, ordered
from tunnelmap.training.codegen.backward import REDUCTIONS, PerPoint

# In multiply-adds for one point. A longer pass would not keep its numbers in registers.
_LONG_PASS, _SHORT_PASS, _FUNCTION_WORK = 150, 24, 12
_LITERALS = (0, 1, -1)


class Body(NamedTuple):
    """A pass's nodes. Those `per_point` run in its loop, those that need its sums after it, others before.

    A `slot` node reads a number and a `stream` node one for each point, and `keep` writes its argument to
    either. For these and for `noise`, the node's value is its place in the pass's row of words.
    """

    nodes: tuple[Node, ...]
    per_point: tuple[bool, ...]

    @property
    def work(self) -> int:
        """For one point, in multiply-adds."""
        own = (
            node for node, flag in zip(self.nodes, self.per_point, strict=True) if flag or node.op == "total"
        )
        return sum(_work(node.op, len(node.args)) for node in own)


class Place(NamedTuple):
    """A word of a row: the `number` of a "weight", "result", "constant", "kept", "stream" or "noise"."""

    kind: str
    number: int


class Pass(NamedTuple):
    body: Body
    row: tuple[Place, ...]


def _work(op: str, arguments: int) -> int:
    return _FUNCTION_WORK if op in FUNCTIONS and op != "square" else (arguments + 1) // 2


class Schedule:
    """The `passes` that compute the results. `cuts` are the serials before which a pass may end.

    The first `inputs` streams hold the batch. `constants` numbers the constants, and may be shared.
    """

    def __init__(
        self, results: Mapping[int, Scalar], cuts: Sequence[int], inputs: int, constants: dict[float, int]
    ) -> None:
        self._per_point, self._constants = PerPoint(), constants
        scalars = ordered(results.values())
        self._home = self._homes(scalars, sorted(cuts))
        count = 1 + max(self._home.values(), default=0)
        self._last_use: dict[Scalar, int] = {}
        members: list[list[Scalar]] = [[] for _ in range(count)]
        for each in (each for each in scalars if each in self._home):
            members[self._home[each]].append(each)
            for arg in each.args:
                self._last_use[arg] = max(self._last_use.get(arg, 0), self._home[each])
        outputs: dict[int, list[tuple[int, Scalar]]] = defaultdict(list)
        for index, each in results.items():
            outputs[self._home.get(each, count - 1)].append((index, each))
        self._places: dict[Scalar, Place] = {}
        self._free: list[Place] = []
        self.streams, self.kept = inputs, 0
        self.passes = [self._pass(number, own, outputs[number]) for number, own in enumerate(members)]

    def _homes(self, scalars: list[Scalar], cuts: list[int]) -> dict[Scalar, int]:
        """The pass of each scalar that has one. What needs only weights is computed wherever it is used."""
        steps = [x for x in scalars if (self._per_point[x] and x.op != "input") or x.op in REDUCTIONS]
        ranks, latest = {each: rank for rank, each in enumerate(steps)}, dict[Scalar, int]()
        forced = [0]
        for each in scalars:
            # The last sum that a scalar needs.
            needed = max((latest.get(arg, -1) for arg in each.args), default=-1)
            if each in ranks and needed >= forced[-1]:
                forced.append(ranks[each])
            if not self._per_point[each]:
                latest[each] = ranks.get(each, needed)
        serials = [each.serial for each in steps]
        allowed, starts = {bisect.bisect_left(serials, cut) for cut in cuts}, list[int]()
        for start, end in zip(forced, [*forced[1:], len(steps)], strict=True):
            works = [_work(each.op, len(each.args)) for each in steps[start:end]]
            starts.append(start)
            done, left = 0, sum(works)
            for rank, work in enumerate(works if left > _LONG_PASS else (), start):
                if rank in allowed and min(done, left) >= _SHORT_PASS:
                    starts.append(rank)
                    done = 0
                done, left = done + work, left - work
        places = ranks | {each: rank for each, rank in latest.items() if rank >= 0}
        return {each: bisect.bisect_right(starts, rank) - 1 for each, rank in places.items()}

    def _pass(self, number: int, members: list[Scalar], outputs: list[tuple[int, Scalar]]) -> Pass:
        nodes: list[tuple[Node, bool]] = []
        row: list[Place] = []
        local: dict[Scalar, int] = {}

        def add(op: str, args: tuple[int, ...], value: float | Place, is_per_point: bool) -> int:
            if isinstance(value, Place):
                row.append(value)
            nodes.append((Node(op, args, len(row) - 1 if isinstance(value, Place) else value), is_per_point))
            return len(nodes) - 1

        def listed(each: Scalar) -> int:
            if each not in local:
                is_per_point, place = self._per_point[each], self._place(each)
                if place:
                    op = "noise" if place.kind == "noise" else "stream" if is_per_point else "slot"
                    local[each] = add(op, (), place, is_per_point)
                else:
                    local[each] = add(each.op, tuple(map(listed, each.args)), each.value, is_per_point)
            return local[each]

        for each in members:
            listed(each)
        # A point's stores follow its loads, so a stream that is read for the last time can be written again.
        spent = [x for x in local if x in self._places and self._per_point[x] and self._last_use[x] == number]
        self._free += [self._places[each] for each in reversed(spent)]
        for each in (each for each in members if self._last_use.get(each, 0) > number):
            self._places[each] = self._new_place(self._per_point[each])
            add("keep", (local[each],), self._places[each], self._per_point[each])
        for index, each in outputs:
            add("keep", (listed(each),), Place("result", index), False)
        return Pass(Body(tuple(node for node, _ in nodes), tuple(flag for _, flag in nodes)), tuple(row))

    def _place(self, each: Scalar) -> Place | None:
        if each in self._places:
            return self._places[each]
        if each.op == "constant" and each.value not in _LITERALS:
            return Place("constant", self._constants.setdefault(each.value, len(self._constants)))
        kind = {"input": "stream", "weight": "weight", "noise": "noise"}.get(each.op)
        return Place(kind, each.value) if kind else None

    def _new_place(self, is_per_point: bool) -> Place:
        if not is_per_point:
            self.kept += 1
            return Place("kept", self.kept - 1)
        if not self._free:
            self._free.append(Place("stream", self.streams))
            self.streams += 1
        return self._free.pop()
