"""Turns a graph into the steps that the kernel in `affine` interprets, and runs them."""

import ctypes
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.graph.scalar import ONE, Scalar, dependent, ordered
from tunnelmap.jit.lanes import address_of, aligned_zeros
from tunnelmap.proofs.bounds.affine import FORM, KINDS, ROW, Source, Step, kernel
from tunnelmap.proofs.bounds.symbols import Value, last_uses, numbered, shared_remainders, with_merges

# What a function's bounds cost, in entries of a form.
_FUNCTION_COST = 100
# Past these, in entries of a form for one box, only the inputs get symbols.
_MOST_COST, _MOST_SLOTS = 2e9, 2**21
_UP = 1 + 2.0**-50
_Call = ctypes.c_int64 * 5


class Bounds(NamedTuple):
    low: Floats
    high: Floats


class Program:
    """The `results`, of which those in `with_forms` get affine forms, and the rest intervals alone.

    What depends on weights alone is a coefficient, and is bounded once for each network by a program
    of its own, in which the inputs are `sources`. `cost` is roughly the arithmetic for one box.

    A remainder gets a symbol where it may cancel. If `with_symbols` is given, those values get one instead,
    which merges all the remainders since the last.
    """

    def __init__(
        self,
        results: Sequence[Scalar],
        with_forms: set[Scalar],
        sources: str = "input",
        with_symbols: set[Scalar] | None = None,
    ) -> None:
        scalars = ordered(results)
        self._varying = dependent(scalars, (each for each in scalars if each.op == sources))
        if sources == "weight":
            self._varying |= {each for each in scalars if each.args}
        self._values = [Value("input", (), (-1,), True, True)]
        self._numbers: dict[Scalar, int] = {}
        self._coefficients: dict[Scalar, int] = {}
        for each in (each for each in scalars if each in self._varying):
            self._numbers[each] = self._lower(each, each in with_forms)
        for index, number in enumerate([self._number(each, False) for each in results]):
            self._values.append(Value("output", (number,), (index,)))
        self.outputs = len(results)
        if with_symbols is None:
            fits = self._lay_out(*with_merges(self._values, shared_remainders(self._values)))
        else:
            fits = self._lay_out(self._values, {*map(self._numbers.get, with_symbols)})
        if not fits:
            self._lay_out(self._values, set())
        self._list_coefficients()

    def _add(self, value: Value) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def _linear(self, terms: list[tuple[Scalar, int]], has_form: bool, is_nonnegative: bool = False) -> int:
        factors, operands = zip(*terms, strict=True)
        is_nonnegative |= all(
            factor.op == "constant" and factor.value >= 0 and self._values[operand].is_nonnegative
            for factor, operand in terms
        )
        indices = tuple(self._coefficients.setdefault(each, len(self._coefficients)) for each in factors)
        return self._add(Value("linear", operands, indices, is_nonnegative, has_form))

    def _number(self, each: Scalar, has_form: bool) -> int:
        return self._numbers[each] if each in self._numbers else self._linear([(each, 0)], has_form)

    def _lower(self, each: Scalar, has_form: bool) -> int:
        if not each.args:
            return self._add(Value("input", (), (each.value,), False, has_form))
        if each.op == "dot":
            terms = [self._term(a, b, has_form) for a, b in each.terms()]
            return terms[0][1] if len(terms) == 1 and terms[0][0] is ONE else self._linear(terms, has_form)
        operands = [self._number(arg, has_form) for arg in each.args]
        if each.op == "select":
            flag, a, b = operands
            other = self._linear([(ONE, 0), (-ONE, flag)], has_form, True)
            pairs = (flag, a), (other, b)
            return self._linear([(ONE, self._product(pair, has_form)) for pair in pairs], has_form)
        if each.op == "power":
            return self._power(operands[0], operands[1], has_form)
        if each.op != "maximum":
            return self._add(Value(each.op, tuple(operands), (), FUNCTIONS[each.op].is_nonnegative, has_form))
        # max(a, b) = b + relu(a − b), which intervals bound exactly where b is a constant.
        a, b = operands[:: -1 if each.args[1] in self._varying else 1]
        lead = self._linear([(ONE, a), (-ONE, b)], has_form)
        excess = self._add(Value("relu", (lead,), (), True, has_form))
        return self._linear([(ONE, b), (ONE, excess)], has_form, self._values[a].is_nonnegative)

    def _power(self, base: int, exponent: int, has_form: bool) -> int:
        """In the form that `raising.PARTS` describes."""

        def applied(kind: str, operand: int) -> int:
            return self._add(Value(kind, (operand,), (), not kind.endswith("log"), has_form))

        share, logarithm = applied("floored_share", base), applied("floored_log", base)
        # This is undefined, and so voids the box's bounds, unless the share is 1 or the exponent positive.
        applied("log", self._linear([(ONE, share), (ONE, applied("step", exponent))], has_form))
        rise = applied("exp", self._product((exponent, logarithm), has_form))
        return self._product((share, rise), has_form)

    def _product(self, pair: tuple[int, int], has_form: bool) -> int:
        is_nonnegative = all(self._values[each].is_nonnegative for each in pair)
        return self._add(Value("product", pair, (), is_nonnegative, has_form))

    def _term(self, a: Scalar, b: Scalar, has_form: bool) -> tuple[Scalar, int]:
        """A coefficient, and the value that it multiplies."""
        a, b = (b, a) if a in self._varying else (a, b)
        if a in self._varying:
            return ONE, self._product((self._numbers[a], self._numbers[b]), has_form)
        return (b, 0) if a.is_constant(1) and b not in self._varying else (a, self._number(b, has_form))

    def _lay_out(self, values: list[Value], shared: Collection[int | None]) -> bool:
        """Gives each value its symbol, and a place that a spent one has left. False if that is too large."""
        (symbols, lengths), last = numbered(values, shared), last_uses(values)
        pitch, places, free, words = FORM + max(lengths), list[int](), list[int](), list[int]()
        self.slots = self.cost = 0
        for number, value in enumerate(values):
            sources = [
                Source(index, places[operand], lengths[operand] * value.has_form)
                for index, operand in zip(value.coefficients or (0, 0), value.operands, strict=False)
            ] or [Source(value.coefficients[0], 0, 0)]
            sources.sort(key=lambda each: -each.length)
            spent = [places[each] for each in dict.fromkeys(value.operands) if last[each] == number]
            # The kernel reads its first two operands before it writes, so a step may work in their place.
            later = sorted({each.slot for each in sources[2:]} & set(spent))
            free += sorted(set(spent) - set(later))
            if not free:
                free, self.slots = [self.slots], self.slots + pitch
            places.append(free.pop())
            free += later + places[-1:] * (number not in last)
            kind, is_nonnegative = KINDS.index(value.kind), int(value.is_nonnegative)
            words += Step(kind, places[-1], lengths[number], symbols[number], is_nonnegative, len(sources))
            words += (word for source in sources for word in source)
            self.cost += sum(5 + each.length for each in sources) + _FUNCTION_COST * (value.kind in FUNCTIONS)
        fits = self.cost <= _MOST_COST and self.slots <= _MOST_SLOTS
        self.words = np.array(words if fits or not shared else [], np.int32)
        return fits

    def _list_coefficients(self) -> None:
        listed = list(self._coefficients)
        self._constants = np.array([[x.value if x.op == "constant" else 0.0, 0.0] for x in listed]).reshape(
            -1, 2
        )
        weights = [(index, each.value) for index, each in enumerate(listed) if each.op == "weight"]
        self._weights = np.array(weights, int).reshape(-1, 2).T
        self._derived = [index for index, each in enumerate(listed) if each.args]
        self._inner = Program([listed[k] for k in self._derived], set(), "weight") if self._derived else None

    def coefficients(self, weights: Floats, radii: Floats | float = 0.0) -> Floats:
        """The middle and the radius of each, as (networks, coefficients, 2).

        The weights have the shape (networks, size), and lie within these radii of the given ones.
        """
        found, (places, numbers) = self._constants[None].repeat(len(weights), axis=0), self._weights
        found[:, places, 0] = weights[:, numbers]
        if isinstance(radii, np.ndarray) or radii:
            found[:, places, 1] = np.broadcast_to(radii, weights.shape)[:, numbers]
        if self._inner:
            low, high = (
                side[..., 0] for side in bounds_of_each(self._inner, weights, weights[:, None], radii)
            )
            with np.errstate(invalid="ignore"):
                found[:, self._derived, 0] = middle = (low + high) / 2
                found[:, self._derived, 1] = np.maximum(high - middle, middle - low) * _UP
        return found


class Runner:
    """A program with the weights of one network. `runner_for` and `runners_for` make one."""

    def __init__(self, outputs: int, words: Sequence[int], arrays: object) -> None:
        """The kernel's first `words` point into the `arrays`, which this keeps alive."""
        self._outputs, self._arrays, self.words = outputs, arrays, words
        # For another kernel, which adds the places, the dimension, the count and the results.
        self.call = _Call(kernel().address, *words)

    def __call__(self, centres: Floats, radii: Floats | float) -> Bounds:
        """Bounds (outputs, boxes) on boxes centre ± radii, infinite where they overflow or are undefined."""
        count, dim = centres.shape
        padded = count + -count % ROW
        # In one array, since asking for an address takes as long as bounding several boxes.
        memory = np.empty(2 * (centres.size + self._outputs * padded))
        boxes, address = memory[: 2 * centres.size].reshape(2, count, dim), address_of(memory)
        boxes[0], boxes[1] = centres, radii
        kernel()(*self.words, address, dim, count, address + boxes.nbytes)
        results = memory[boxes.size :].reshape(self._outputs, 2, padded)
        return Bounds(results[:, 0, :count], results[:, 1, :count])


def runner_for(program: Program, weights: Floats, radii: Floats | float = 0.0) -> Runner:
    """A weight that has a radius is another number at each use."""
    return runners_for(program, weights[None], radii)[0]


def runners_for(program: Program, weights: Floats, radii: Floats | float = 0.0) -> list[Runner]:
    """For weights (networks, size). They share the memory that they work in, so they must take turns."""
    coefficients, scratch = program.coefficients(weights, radii), aligned_zeros((program.slots, ROW), float)
    arrays = program.words, coefficients, scratch
    steps, slots = address_of(program.words), address_of(scratch)
    return [
        Runner(program.outputs, (steps, len(program.words), own, slots), arrays)
        for own in _row_addresses(coefficients)
    ]


def _row_addresses(array: Floats) -> list[int]:
    first = address_of(array)
    return [first + array.strides[0] * row for row in range(len(array))]


def bounds_of_each(program: Program, weights: Floats, centres: Floats, radii: Floats | float) -> Bounds:
    """What a `Runner` gives, as (networks, outputs, boxes), for many networks at the price of one's setup.

    The weights are (networks, size), and the centres ([networks,] boxes, dim).
    """
    networks, (count, dim) = len(weights), centres.shape[-2:]
    boxes = np.empty((networks, 2, count, dim))
    boxes[:, 0], boxes[:, 1] = centres, radii
    results = np.empty((networks, program.outputs, 2, count + -count % ROW))
    addresses = zip(_row_addresses(boxes), _row_addresses(results), strict=True)
    for runner, (own_boxes, own_results) in zip(runners_for(program, weights), addresses, strict=True):
        kernel()(*runner.words, own_boxes, dim, count, own_results)
    return Bounds(results[:, :, 0, :count], results[:, :, 1, :count])


@functools.lru_cache(maxsize=64)
def program_of(graph: Graph, with_forms: int | None = None) -> Program:
    """All the outputs get affine forms, or only so many of the first."""
    results = graph.scalars()
    return Program(results, set(ordered(results[:with_forms])))
