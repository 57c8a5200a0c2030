"""A number whose arithmetic is recorded instead of done. A model is traced by running it on these."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

_serials = itertools.count()

# A tracer gives these traits to its leaves, and what is computed from a scalar inherits them. A scalar VARIES
# with the input, PyTorch passes a gradient through it if it is TRAINED, and it may be NaN if it is PARTIAL.
VARIES, TRAINED, PARTIAL = 1, 2, 4
_DOMAINS: dict[str, Callable[[float], bool]] = {
    "log": lambda x: x > 0,
    "sqrt": lambda x: x >= 0,
    "reciprocal": lambda x: x != 0,
}


class Scalar:
    """The result of the operation `op` on the scalars `args`. `Graph` lists the operations.

    An `opaque` scalar stands for what could not be traced, and its `value` says why.
    """

    __slots__ = ("args", "op", "serial", "traits", "value")

    def __init__(self, op: str, args: tuple[Scalar, ...] = (), value: Any = 0, traits: int = 0) -> None:
        self.op, self.args, self.value, self.serial = op, args, value, next(_serials)
        for each in args:
            traits |= each.traits
        if op in ("step", "opaque"):
            traits &= ~TRAINED
        elif traits & VARIES and op in ("log", "sqrt", "reciprocal", "power"):
            traits |= 0 if is_positive(args[0], or_zero=op == "sqrt") else PARTIAL
        elif op in _DOMAINS and args[0].op == "constant" and not _DOMAINS[op](args[0].value):
            traits |= PARTIAL
        self.traits: int = traits

    def apply(self, function: str) -> Scalar:
        return self if self is OTHER_POINT else Scalar(function, (self,))

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.value == value

    def terms(self) -> Iterator[tuple[Scalar, Scalar]]:
        """The pairs of factors whose products add up to this."""
        return zip(self.args[::2], self.args[1::2], strict=True) if self.op == "dot" else iter([(ONE, self)])

    def __add__(self, other: Number) -> Scalar:
        return dot([(ONE, self), (ONE, other)]) if isinstance(other, _NUMBER) else NotImplemented

    def __mul__(self, other: Number) -> Scalar:
        return dot([(self, other)]) if isinstance(other, _NUMBER) else NotImplemented

    def __sub__(self, other: Number) -> Scalar:
        return dot([(ONE, self), (-1.0, other)]) if isinstance(other, _NUMBER) else NotImplemented

    def __rsub__(self, other: float) -> Scalar:
        return lifted(other) - self

    def __truediv__(self, other: Number) -> Scalar:
        return self * reciprocal(lifted(other)) if isinstance(other, _NUMBER) else NotImplemented

    def __rtruediv__(self, other: float) -> Scalar:
        return lifted(other) / self

    def __neg__(self) -> Scalar:
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__


Number: TypeAlias = Scalar | float
_NUMBER = (Scalar, float, int)

ZERO, ONE = Scalar("constant", value=0.0), Scalar("constant", value=1.0)
# A trace follows one point of a batch. This stands for all that depends on the others.
OTHER_POINT = Scalar("opaque", (), "its result for a point depends on the other points of the batch", VARIES)
# A zero that no simplification knows as one, so that a product with it is still NaN where its factor is.
_KEPT_ZERO = Scalar("square", (ZERO,))


def lifted(x: Number) -> Scalar:
    return x if isinstance(x, Scalar) else Scalar("constant", value=float(x))


def leaves(op: str, count: int, traits: int = 0) -> list[Scalar]:
    return [Scalar(op, (), index, traits) for index in range(count)]


def is_positive(x: Scalar, or_zero: bool = False, depth: int = 6) -> bool:
    """Whether its last `depth` operations show that, whatever the inputs and the weights are."""
    if x.op == "constant":
        return bool(x.value > 0 or (or_zero and x.value == 0))
    if x.op in ("exp", "sigmoid", "softplus"):
        return True
    if or_zero and x.op in ("square", "abs", "relu", "step", "sqrt", "power", "count"):
        return True
    if depth and x.op == "dot":
        if not all(is_positive(each, True, depth - 1) for each in x.args):
            return False
        return or_zero or any(all(is_positive(y, False, depth - 1) for y in pair) for pair in x.terms())
    keeps_the_sign = depth > 0 and x.op in ("sqrt", "reciprocal", "square", "maximum")
    return keeps_the_sign and any(is_positive(each, or_zero, depth - 1) for each in x.args)


def dot(pairs: Iterable[tuple[Number, Number]]) -> Scalar:
    """The sum of the products. It is simplified only where that is exact, and a constant factor leads."""
    args: list[Scalar] = []
    for pair in pairs:
        a, b = lifted(pair[0]), lifted(pair[1])
        if b.op == "constant" and (a.op != "constant" or abs(b.value) in (0, 1)):
            a, b = b, a
        if a.is_constant(0) or b.is_constant(0):
            if not b.traits & PARTIAL:
                continue
            a = _KEPT_ZERO
        if a is OTHER_POINT or b is OTHER_POINT:
            return OTHER_POINT
        if a.op == "constant" and abs(a.value) == 1:
            if b.op == "constant":
                a, b = ONE, lifted(a.value * b.value)
            elif b.op == "dot" and len(b.args) == 2 and a.value == 1:
                a, b = b.args
            elif b.op == "dot" and len(b.args) == 2 and b.args[0].op == "constant":
                a, b = lifted(-b.args[0].value), b.args[1]
        elif a is b:
            a, b = ONE, a.apply("square")
        args += a, b
    if len(args) == 2 and args[0].is_constant(1):
        return args[1]
    return Scalar("dot", tuple(args)) if args else ZERO


def added(terms: Iterable[Number]) -> Scalar:
    return dot((ONE, term) for term in terms)


def reciprocal(x: Scalar) -> Scalar:
    is_exact = x.op == "constant" and abs(x.value) in _POWERS_OF_TWO
    return lifted(1 / x.value) if is_exact else x.apply("reciprocal")


_POWERS_OF_TWO = frozenset(2.0**k for k in range(-64, 65))


def maximum(a: Number, b: Number, tie: float = 0.5) -> Scalar:
    """The greater of the two. Where they are equal, the share `tie` of a gradient goes to `a`."""
    a, b = lifted(a), lifted(b)
    if a is OTHER_POINT or b is OTHER_POINT:
        return OTHER_POINT
    return a if b.is_constant(-float("inf")) else Scalar("maximum", (a, b), tie)


def select(flag: Number, a: Number, b: Number) -> Scalar:
    """`a` where the flag is positive, and else `b`. The other one may be anything, even NaN."""
    flag, a, b = lifted(flag), lifted(a), lifted(b)
    if flag.op == "constant":
        return a if flag.value > 0 else b
    return OTHER_POINT if OTHER_POINT in (flag, a, b) else Scalar("select", (flag, a, b))


def ordered(results: Iterable[Scalar]) -> list[Scalar]:
    """The results and all that they depend on, in the order in which they were made."""
    waiting = list(results)
    found = set(waiting)
    while waiting:
        for each in waiting.pop().args:
            if each not in found:
                found.add(each)
                waiting.append(each)
    return sorted(found, key=lambda each: each.serial)


def dependent(scalars: Iterable[Scalar], sources: Iterable[Scalar]) -> set[Scalar]:
    """The sources, and those of the `ordered` scalars that depend on one."""
    found = set(sources)
    for each in scalars:
        if not found.isdisjoint(each.args):
            found.add(each)
    return found
