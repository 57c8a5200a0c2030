"""Values in a kernel that is being written. Arithmetic on them emits LLVM instructions.

Most are vectors, so code that reads as if it handled one network, or one box, handles one in each lane.
No fast-math flag is set, so LLVM has no choice of rounding. NaN and infinity keep their IEEE meaning, and the
error bounds of the verdicts depend on that. A product that is added to or subtracted from something is fused
with that sum here, which only removes a rounding.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Any, Operand], Lanes]:
    def emit(self: Lanes, other: Operand) -> Lanes:
        left, right = map(self.holding, (self.raw, self.like(other).raw)[:: -1 if reflected else 1])
        name = on_floats if self.is_float else on_integers
        if name in ("fadd", "fsub"):
            if factors := _factors(right):
                return _intrinsic("fma", -factors[0] if name == "fsub" else factors[0], factors[1], left)
            if factors := _factors(left):
                return _intrinsic("fma", *factors, -right if name == "fsub" else right)
        return self.holding(getattr(self.builder, name)(left.raw, right.raw))

    return emit


def _factors(x: Lanes) -> list[Lanes]:
    """Those of a product, unless it is from another block of code, such as one before a loop."""
    is_product = getattr(x.raw, "opname", "") == "fmul" and x.raw.parent is x.builder.block
    return list(map(x.holding, x.raw.operands)) if is_product else []


def _comparison(sign: str) -> Callable[[Any, Operand], Lanes]:
    def emit(self: Lanes, other: Operand) -> Lanes:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.holding(compare(sign, self.raw, self.like(other).raw))

    return emit


class Lanes:
    """A float, integer or flag, or a vector of them. A Python number beside it takes its type."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self._raw = builder, raw

    @property
    def raw(self) -> Any:
        return self._raw

    @property
    def kind(self) -> Any:
        return self._raw.type

    @property
    def element(self) -> Any:
        return self.kind.element if isinstance(self.kind, ir.VectorType) else self.kind

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    def holding(self, raw: Any) -> Lanes:
        return Lanes(self.builder, raw)

    def like(self, other: Operand) -> Lanes:
        """`other` in this value's type. A single value is repeated in every lane."""
        if not isinstance(other, Lanes):
            return self.holding(self.kind(other))
        if other.kind == self.kind:
            return other
        if isinstance(other.kind, ir.VectorType) or not isinstance(self.kind, ir.VectorType):
            return other.to(self.element)
        blank = self.kind(ir.Undefined)
        first = self.builder.insert_element(blank, other.to(self.element).raw, ir.IntType(32)(0))
        return self.holding(self.builder.shuffle_vector(first, blank, self._of(ir.IntType(32))(None)))

    def to(self, element: Any) -> Lanes:
        """The same number in another type. Integers are signed, and only become floats."""
        if element == self.element:
            return self
        if self.is_float:
            name = "fpext" if element == ir.DoubleType() else "fptrunc"
        elif isinstance(element, ir.IntType):
            name = "sext" if element.width > self.element.width else "trunc"
        else:
            name = "sitofp"
        return self.holding(getattr(self.builder, name)(self.raw, self._of(element)))

    def reinterpreted(self, element: Any) -> Lanes:
        return self.holding(self.builder.bitcast(self.raw, self._of(element)))

    def _of(self, element: Any) -> Any:
        return ir.VectorType(element, self.kind.count) if isinstance(self.kind, ir.VectorType) else element

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.raw)) if self.is_float else 0 - self

    def __abs__(self) -> Lanes:
        return _intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while it is written; use where() or Code.when()")


Operand: TypeAlias = Lanes | float


def _intrinsic(name: str, x: Lanes, *others: Lanes) -> Lanes:
    arguments = [each.raw for each in (x, *others)]
    lanes = f"v{x.kind.count}" if isinstance(x.kind, ir.VectorType) else ""
    name, module = f"llvm.{name}.{lanes}{x.element.intrinsic_name}", x.builder.module
    signature = ir.FunctionType(x.kind, [x.kind] * len(arguments))
    return x.holding(
        x.builder.call(module.globals.get(name) or ir.Function(module, signature, name), arguments)
    )


def where(condition: Lanes, if_true: Operand, if_false: Operand) -> Lanes:
    """One of the two choices must be a kernel's value, which gives the type."""
    typed = if_true if isinstance(if_true, Lanes) else if_false
    assert isinstance(typed, Lanes)
    return typed.holding(
        typed.builder.select(condition.raw, typed.like(if_true).raw, typed.like(if_false).raw)
    )


def at_least(value: Lanes, floor: Operand) -> Lanes:
    """The greater of the two; `value` when either is NaN."""
    return where(value.like(floor) > value, floor, value)


def at_most(value: Lanes, ceiling: Operand) -> Lanes:
    """The lesser of the two; `value` when either is NaN."""
    return where(value.like(ceiling) < value, ceiling, value)


def clipped(value: Lanes, floor: Operand, ceiling: Operand) -> Lanes:
    return at_most(at_least(value, floor), ceiling)


def sqrt(value: Lanes) -> Lanes:
    return _intrinsic("sqrt", value)


def bit_length(whole: Lanes) -> Lanes:
    zeros = whole.builder.ctlz(whole.raw, ir.IntType(1)(0))
    return whole.holding(whole.builder.sub(whole.kind(whole.kind.width), zeros))


def tame_quotient(above: Lanes, below: Lanes) -> Lanes:
    """For a divisor from 1 to 2^100.

    A GPU, where values are not vectors, branches in each division, which keeps it from overlapping several.
    One correction of a rough reciprocal is as exact, and has no branch.
    """
    if isinstance(below.kind, ir.VectorType):
        return above / below
    reciprocal = below.holding(below.builder.fdiv(below.kind(1), below.raw, flags=("afn",)))
    rough = above * reciprocal
    return rough + (above - rough * below) * reciprocal


def polynomial(coefficients: Sequence[Operand], x: Lanes) -> Lanes:
    """By Horner's rule, from the highest coefficient down."""
    value = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _format(x: Lanes) -> tuple[Any, int, int]:
    """The integer of a float's width, the bits of its fraction, and the bias of its exponent."""
    return (ir.IntType(64), 52, 1023) if x.element == ir.DoubleType() else (ir.IntType(32), 23, 127)


def nearest(x: Lanes) -> Lanes:
    """The nearest whole number, for |x| under 2^22 in float32 and 2^51 in float64."""
    shift = 1.5 * 2.0 ** _format(x)[1]
    return (x + shift) - shift


def power_of_two(whole: Lanes) -> Lanes:
    """2 to a whole power, within the range of normal numbers."""
    word, fraction, bias = _format(whole)
    return ((whole + (2.0**fraction + bias)).reinterpreted(word) << fraction).reinterpreted(whole.element)


def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """The m in [1, 2) and the whole number e with x = m 2^e, for a positive normal x."""
    word, fraction, bias = _format(x)
    bits = x.reinterpreted(word)
    mantissa = ((bits & (2**fraction - 1)) | (bias << fraction)).reinterpreted(x.element)
    # Placed in the fraction of 2^fraction, the biased exponent reads as a whole number.
    biased = ((bits >> fraction) | ((bias + fraction) << fraction)).reinterpreted(x.element)
    return mantissa, biased - (2.0**fraction + bias)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -address_of(raw) % CACHE_LINE
    return np.ndarray(shape, dtype, raw, start)


def address_of(array: NDArray[Any]) -> int:
    """Of a contiguous array that may be written to. `array.ctypes.data` takes four times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data)) if array.size else 0
