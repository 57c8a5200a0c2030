"""Writes the code of one pass over a batch, with one network in each lane, or in each warp of a GPU."""

import functools
from typing import Any

from tunnelmap.graph.operations import FUNCTIONS, raising
from tunnelmap.jit.code import FLOAT32, INT32, Code, Memory
from tunnelmap.jit.lanes import Lanes, at_least, where
from tunnelmap.training.codegen.passes import Body

# Short loops take several points at once, as one point's chain of operations leaves the processor waiting.
_UNROLLED_WORK = 120


class BodyWriter:
    """`row` has the pass's words. It runs through the `count` points forward, or `backward` if that is 1.

    On a GPU it runs forward, so that a point always belongs to the same thread. What is the same for all
    points is computed and written by every thread.
    """

    def __init__(self, code: Code, body: Body, slots: Memory, row: Memory, count: Lanes, seed: Lanes) -> None:
        self._code, self._nodes, self._per_point = code, body.nodes, body.per_point
        self._slots, self._row, self._count, self._seed = slots, row, count, seed
        self._zero = code.constant(slots.kind, 0.0)
        self._unrolled = 1 if body.work > _UNROLLED_WORK else 4 if code.on_gpu else 2
        self._shared: dict[Any, Lanes] = {}
        self._at_first: dict[int, Lanes] = {}
        self._streams: dict[int, Memory] = {}
        self._totals: dict[int, Any] = {}

    def write(self, backward: Lanes) -> None:
        code, late = self._code, set[int]()
        for index, (op, _, value) in enumerate(self._nodes):
            if self._per_point[index] and op in ("stream", "keep"):
                self._streams[index] = self._slots + self._row[int(value)]
        for index, (op, args, _) in enumerate(self._nodes):
            if op == "total":
                self._totals[index] = code.variable(self._zero)
            if op == "total" or not late.isdisjoint(args) or (op == "keep" and not self._per_point[index]):
                late.add(index)
            elif not self._per_point[index]:
                self._shared[index] = self._once(index)
            elif op in ("dot", "shifted"):
                self._shared[index, "offset"] = self._offset(index)
        if self._at_first:
            # All have read the first point before its thread overwrites it.
            code.synchronise()
        origin, sign = (0, 1) if code.on_gpu else (backward * (self._count - 1), 1 - 2 * backward)
        done, step = code.variable(code.thread()), code.threads
        for points in dict.fromkeys((self._unrolled, 1)):
            with code.loop(done, self._count - (points - 1) * step, points * step) as start:
                self._points([origin + sign * (start + k * step) for k in range(points)])
                done.set(start + points * step)
        for index in sorted(late):
            self._shared[index] = self._once(index)

    def _once(self, index: int) -> Lanes:
        op, args, value = self._nodes[index]
        if op == "slot":
            return self._slots[self._row[int(value)]]
        if op == "keep":
            self._slots[self._row[int(value)]] = self._shared[args[0]]
            return self._zero
        if op in ("constant", "count"):
            return self._zero.like(self._count if op == "count" else value)
        if op == "total":
            return self._code.summed(self._totals[index].now())
        if op == "first":
            return self._first(args[0])
        return self._arithmetic(index, self._shared.__getitem__)

    def _first(self, index: int) -> Lanes:
        return self._at(index, self._code.integer(0), self._at_first)

    def _offset(self, index: int) -> Any:
        """The part of a sum that is the same for all points, or None."""
        op, args, _ = self._nodes[index]
        if op == "shifted":
            inner = self._shared.get((args[0], "offset")) if self._nodes[args[0]].op == "dot" else None
            return -self._first(args[0]) if inner is None else inner - self._first(args[0])
        return self._sum(
            [pair for pair in _pairs(args) if not self._varies(pair)], self._shared.__getitem__, None
        )

    def _varies(self, pair: tuple[int, int]) -> bool:
        return self._per_point[pair[0]] or self._per_point[pair[1]]

    def _points(self, points: list[Lanes]) -> None:
        found: list[dict[int, Lanes]] = [{} for _ in points]
        kept = []
        for index, (op, args, _) in enumerate(self._nodes):
            for point, values in zip(points, found, strict=True):
                if op == "total":
                    self._totals[index] += self._at(args[0], point, values)
                elif op == "keep" and self._per_point[index]:
                    kept.append((self._streams[index], point, self._at(args[0], point, values)))
                elif self._per_point[index] and op != "stream":
                    self._at(index, point, values)
        for stream, point, value in kept:
            stream[point] = value

    def _at(self, index: int, point: Lanes, values: dict[int, Lanes]) -> Lanes:
        if not self._per_point[index]:
            return self._shared[index]
        if index not in values:
            (op, args, value), at = (
                self._nodes[index],
                functools.partial(self._at, point=point, values=values),
            )
            if op == "stream":
                values[index] = self._streams[index][point]
            elif op == "noise":
                values[index] = self._noise(self._row[int(value)], point)
            elif op == "shifted" and self._nodes[args[0]].op != "dot":
                values[index] = at(args[0]) + self._shared[index, "offset"]
            elif op in ("dot", "shifted"):
                pairs = _pairs(args if op == "dot" else self._nodes[args[0]].args)
                values[index] = self._sum(
                    list(filter(self._varies, pairs)), at, self._shared[index, "offset"]
                )
            else:
                values[index] = self._arithmetic(index, at)
        return values[index]

    def _arithmetic(self, index: int, at: Any) -> Lanes:
        op, args, _ = self._nodes[index]
        if op == "dot":
            return self._sum(_pairs(args), at, None)  # type: ignore[no-any-return]
        if op == "select":
            return where(at(args[0]) > 0.0, at(args[1]), at(args[2]))
        if op == "maximum":
            return at_least(at(args[0]), at(args[1]))
        if op == "power":
            return raising.fast(at(args[0]), at(args[1]))
        return FUNCTIONS[op].fast(at(args[0]))

    def _sum(self, pairs: list[tuple[int, int]], at: Any, total: Lanes | None) -> Any:
        """Plain terms go first, so that each product fuses with an addition."""
        for a, b in sorted(pairs, key=lambda pair: self._nodes[pair[0]].op != "constant"):
            factor = self._nodes[a].value if self._nodes[a].op == "constant" else None
            term = at(b) if factor in (1, -1) else at(a) * at(b)
            if total is None:
                total = -term if factor == -1 else term
            else:
                total = total - term if factor == -1 else total + term
        return total

    def _noise(self, number: Lanes, point: Lanes) -> Lanes:
        """Two rounds of MurmurHash3's finaliser, on the step's seed and a count of the draws."""
        state = self._slots[self._seed].reinterpreted(INT32)
        for word in (number, point):
            state = state + word.to(INT32) * 0x61C88647
            for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
                state = (state ^ (state >> shift)) * factor
        return (state >> 8).to(FLOAT32) * 2.0**-24


def _pairs(args: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(zip(args[::2], args[1::2], strict=True))
