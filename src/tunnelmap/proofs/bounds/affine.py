"""The kernel that bounds any graph over boxes by affine arithmetic, one box in each vector lane.

A value is enclosed twice: by a form c + Σ a_k η_k ± e over shared noise symbols |η_k| ≤ 1, and by a plain
interval. Each input has a symbol, and a function may add one for its remainder. Forms are tight on small
boxes, intervals on large ones, and every step works on the intersection. The kernel interprets the steps
of a `program`, so it is compiled once for all models. `docs/proofs.md` has the error analysis.
"""

import functools
import math
from pathlib import Path
from typing import NamedTuple

from tunnelmap.graph import operations
from tunnelmap.graph.operations import FUNCTIONS, raising
from tunnelmap.graph.operations.kinds import UNDERFLOW, Enclosed
from tunnelmap.jit.code import ENTRY, FLOAT64, INT32, Code, Memory, Variable, vector
from tunnelmap.jit.lanes import Lanes, Operand, at_least, at_most, where
from tunnelmap.jit.targets import HostKernel

ROW = 16
_OVERFLOW = 1e150
_LANES = vector(FLOAT64, ROW)

# A value is a run of slots: these four, then its form's centre and coefficients. The magnitude is at
# least the sum of the form's absolute terms, and at least both ends of the interval.
_LOW, _HIGH, _MAGNITUDE, _ERROR, FORM = range(5)

ENCLOSURES = {name: each.enclose for name, each in FUNCTIONS.items()} | raising.PARTS
KINDS = ("input", "linear", "product", "merge", "output", *ENCLOSURES)


class Step(NamedTuple):
    """The head of a step in a program, which so many `operands` follow.

    Its value has `length` entries in its form, or 0 for an interval alone. Where `symbol` is not 0, that
    entry takes the form's error.
    """

    kind: int
    slot: int
    length: int
    symbol: int
    is_nonnegative: int
    operands: int


class Source(NamedTuple):
    """An operand. `number` is that of its coefficient in a linear step, or that of the input or output.

    In a merge it counts the entries that are kept. Those with longer forms come first.
    """

    number: int
    slot: int
    length: int


@functools.cache
def kernel() -> HostKernel:
    """Takes the addresses and counts that `_Interpreter.run` names."""
    return HostKernel("bounds", _code, (Path(__file__).parent, Path(operations.__file__).parent))


def _code() -> Code:
    code = Code()
    with code.function(ENTRY, 8) as words:
        _Interpreter(code).run(*words)
    return code


class _Interpreter:
    def __init__(self, code: Code) -> None:
        self.code = code

    def run(self, *words: Lanes) -> None:
        """`constants` has a middle and a radius each. `results` is (outputs, 2, boxes padded to whole rows).

        `places` is (2, boxes, dim): the centres, then the radii.
        """
        program, size, constants, scratch, places, dim, boxes, results = words
        code = self.code
        self.constants, self.scratch = code.memory(constants, FLOAT64), code.memory(scratch, _LANES)
        self.zero, rows = code.constant(_LANES, 0.0), (boxes + (ROW - 1)) >> int(math.log2(ROW))
        with code.loop(0, rows) as row:
            # The sum of all magnitudes, which is huge or NaN if anything overflowed or was undefined.
            self.watch = code.variable(self.zero)
            with code.loop(0, size, len(Step._fields)) as place:
                head = code.memory(program, INT32) + place
                _, slot, self.length, self.symbol, self.is_nonnegative, self.count = (
                    head[k] for k in range(len(Step._fields))
                )
                self.target, self.operands = self.scratch + slot, head + len(Step._fields)
                enclosed = [code.variable(self.zero) for _ in Enclosed._fields]
                for kind in (KINDS[case] for case in code.cases(head[0], len(KINDS))):
                    index, source, _ = self._operand(0)
                    if kind == "input":
                        self._input(code.memory(places, FLOAT64), row.now(), boxes, dim)
                    elif kind == "output":
                        self._output(source, code.memory(results, _LANES) + (2 * index * rows + row), rows)
                    elif kind in ENCLOSURES:
                        found = ENCLOSURES[kind](source[_LOW], source[_HIGH])
                        for variable, value in zip(enclosed, found, strict=True):
                            variable.set(value)
                    elif kind == "linear":
                        self._linear()
                    elif kind == "merge":
                        self._merge()
                    else:
                        self._product()
                with code.when(head[0] >= KINDS.index(next(iter(FUNCTIONS)))):
                    self._function(Enclosed(*(each.now() for each in enclosed)))
                place += self.count * len(Source._fields)

    def _operand(self, rank: Lanes | int) -> tuple[Lanes, Memory, Lanes]:
        fields = self.operands + rank * len(Source._fields)
        return fields[0], self.scratch + fields[1], fields[2]

    def _input(self, places: Memory, row: Lanes, boxes: Lanes, dim: Lanes) -> None:
        """The last box repeats. A negative axis stands for the number 1."""
        axis, target = self._operand(0)[0], self.target
        target[FORM], target[_ERROR] = 1.0, 0.0
        with self.code.when(axis >= 0), self.code.loop(0, ROW) as lane:
            box = at_most(row * ROW + lane, boxes - 1)
            for slot, first in ((FORM, 0), (_ERROR, boxes)):
                Memory(self.code, (target + slot).pointer, FLOAT64, 8)[lane] = places[
                    (box + first) * dim + axis
                ]
        centre, radius = target[FORM], target[_ERROR]
        self._clear(axis.like(1))
        magnitude = abs(centre) + radius
        reach = where(radius > 0.0, radius + magnitude * 2.0**-51, 0.0)
        self.watch += magnitude
        self._finish(centre - reach, centre + reach, magnitude * (1 + 2.0**-49), radius)

    def _output(self, source: Memory, results: Memory, rows: Lanes) -> None:
        is_finite = self.watch < _OVERFLOW
        results[0] = where(is_finite, source[_LOW], -math.inf)
        results[rows] = where(is_finite, source[_HIGH], math.inf)

    def _linear(self) -> None:
        code = self.code
        low, high, centre, magnitude, error, doubt = (code.variable(self.zero) for _ in range(6))
        with code.loop(0, self.count) as rank:
            index, source, _ = self._operand(rank)
            factor, radius = self.constants[2 * index], self.constants[2 * index + 1]
            lower = where(factor < 0.0, _HIGH, index.like(_LOW))
            low += source[lower] * factor
            high += source[_LOW + _HIGH - lower] * factor
            centre += source[FORM] * factor
            magnitude += source[_MAGNITUDE] * abs(factor)
            error += source[_ERROR] * abs(factor)
            doubt += source[_MAGNITUDE] * radius
        (first, x, x_length), (second, y, y_length) = (
            self._operand(0),
            self._operand(at_most(self.count - 1, 1)),
        )
        y_length = where(self.count > 1, y_length, 0)
        spread = self._mix(
            (x, x_length, self.constants[2 * first]), (y, y_length, self.constants[2 * second])
        )
        with code.when((self.count > 2) & (self._operand(at_most(self.count - 1, 2))[2] > 1)):
            with code.loop(2, self.count) as rank:
                index, source, length = self._operand(rank)
                factor = self.zero.like(self.constants[2 * index])
                with code.loop(FORM + 1, FORM + length) as k:
                    self.target[k] += source[k] * factor
            spread.set(0.0)
            with code.loop(FORM + 1, FORM + self.length) as k:
                spread += abs(self.target[k])
        rounding = self._rounding(magnitude + doubt) + doubt
        self.watch += magnitude + rounding
        self._intersect(low - rounding, high + rounding, centre, spread, error + rounding)

    def _product(self) -> None:
        """With m and n the middles of the intervals, xy = n x + m y − mn + (x − m)(y − n)."""
        (_, x, x_length), (_, y, y_length) = self._operand(0), self._operand(1)
        corners = [x[one] * y[other] for one in (_LOW, _HIGH) for other in (_LOW, _HIGH)]
        low, high = functools.reduce(at_most, corners), functools.reduce(at_least, corners)
        m, n = ((each[_LOW] + each[_HIGH]) * 0.5 for each in (x, y))
        spread = self._mix((x, x_length, n), (y, y_length, m))
        remainder = at_least(x[_HIGH] - m, m - x[_LOW]) * at_least(y[_HIGH] - n, n - y[_LOW])
        self.watch += (magnitude := x[_MAGNITUDE] * y[_MAGNITUDE] * 4.0)
        rounding = self._rounding(magnitude)
        error = remainder + abs(n) * x[_ERROR] + abs(m) * y[_ERROR] + rounding
        self._intersect(low - rounding, high + rounding, n * x[FORM] + m * y[FORM] - m * n, spread, error)

    def _merge(self) -> None:
        """Keeps the first entries of a form, and adds all the others to its error."""
        (kept, source, length), code = self._operand(0), self.code
        error = code.variable(source[_ERROR])
        with code.loop(FORM + kept, FORM + length) as k:
            error += abs(source[k])
        with code.loop(FORM, FORM + kept) as k:
            self.target[k] = source[k]
        self._clear(kept)
        rounding = error * ((length + 8).to(FLOAT64) * 2.0**-52) + UNDERFLOW
        self._finish(source[_LOW], source[_HIGH], source[_MAGNITUDE] + 2 * rounding, error + rounding)

    def _function(self, f: Enclosed) -> None:
        _, source, length = self._operand(0)
        self.target[FORM] = where(self.length > 0, source[FORM] * f.slope + f.offset, 0.0)
        with self.code.loop(FORM + 1, FORM + length) as k:
            self.target[k] = source[k] * f.slope
        self._clear(length)
        magnitude = abs(f.slope) * source[_MAGNITUDE] + abs(f.offset) + f.remainder
        rounding, ends = self._rounding(magnitude), at_least(-f.least, f.greatest)
        error = f.remainder + abs(f.slope) * source[_ERROR] + rounding
        self.watch += magnitude + (f.greatest - f.least)
        self._finish(
            f.least, f.greatest, where(self.length > 0, at_least(magnitude + rounding, ends), ends), error
        )

    def _mix(self, longer: tuple[Memory, Lanes, Lanes], shorter: tuple[Memory, Lanes, Lanes]) -> Variable:
        """Sets the coefficients from two forms, each with its length and factor. Returns their spread."""
        (x, x_length, a), (y, y_length, b) = longer, shorter
        a, b, spread = self.zero.like(a), self.zero.like(b), self.code.variable(self.zero)
        with self.code.loop(FORM + 1, FORM + y_length) as k:
            self.target[k] = value = x[k] * a + y[k] * b
            spread += abs(value)
        with self.code.loop(FORM + at_least(y_length, 1), FORM + x_length) as k:
            self.target[k] = value = x[k] * a
            spread += abs(value)
        self._clear(x_length)
        return spread

    def _clear(self, start: Lanes) -> None:
        with self.code.loop(FORM + start, FORM + self.length) as k:
            self.target[k] = 0.0

    def _rounding(self, magnitude: Lanes) -> Lanes:
        """Twice what the sums of a step, over its operands and over its form, can err by."""
        return magnitude * ((self.count + self.length + 8).to(FLOAT64) * 2.0**-52) + UNDERFLOW

    def _intersect(self, low: Lanes, high: Lanes, centre: Lanes, spread: Lanes, error: Lanes) -> None:
        has_form, reach = self.length > 0, spread + error
        self.target[FORM] = where(has_form, centre, 0.0)
        low = where(has_form, at_least(low, centre - reach), low)
        high = where(has_form, at_most(high, centre + reach), high)
        self._finish(
            low, high, at_least(where(has_form, abs(centre) + reach, 0.0), at_least(-low, high)), error
        )

    def _finish(self, low: Lanes, high: Lanes, magnitude: Lanes, error: Operand) -> None:
        target = self.target
        target[_LOW], target[_HIGH] = where(self.is_nonnegative > 0, at_least(low, 0.0), low), high
        target[_MAGNITUDE], target[_ERROR] = magnitude, where(self.length > 0, error, 0.0)
        with self.code.when(self.symbol > 0):
            target[FORM + self.symbol], target[_ERROR] = error, 0.0
