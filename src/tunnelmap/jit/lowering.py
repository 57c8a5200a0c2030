"""Teaches Numba the types and operations of `lanes`, as LLVM vector instructions.

No fast-math flag is set but contraction into fused multiply-adds, which only removes roundings.
NaN and infinity keep their IEEE meaning, and the error bounds of the verdicts depend on that.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    lower_builtin,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from tunnelmap.jit import lanes

_ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.boolean: ir.IntType(1)}
_CONTRACT = ("contract",)


class LanesType(types.Type):
    def __init__(self, element: Any, count: int, shape: tuple[int, ...]) -> None:
        self.element, self.count, self.shape = element, count, shape
        super().__init__(f"Lanes({element}x{count}, {shape})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.count)

    def reshaped(self, shape: tuple[int, ...]) -> "LanesType":
        return LanesType(self.element, self.count, shape)


class SlotsType(types.Type):
    """In memory, the entries of the items are `pitch` vectors apart."""

    def __init__(self, item: LanesType, pitch: int = 1) -> None:
        self.item, self.pitch = item, pitch
        super().__init__(f"Slots({item}, {pitch})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.vector, math.prod(kind.shape)))


@register_model(SlotsType)
class _SlotsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SlotsType) -> None:
        super().__init__(manager, kind, kind.item.vector.as_pointer())


@typeof_impl.register(lanes.LaneArray)
def _type_of(value: lanes.LaneArray, _: Any) -> SlotsType:
    _, *shape, count = value.array.shape
    return SlotsType(LanesType(from_dtype(value.array.dtype), count, tuple(shape)))


@unbox(SlotsType)
def _unbox(kind: SlotsType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(c.builder.bitcast(pointer, kind.item.vector.as_pointer()))


def _entries(context: Any, builder: Any, value: Any, kind: Any, target: LanesType) -> list[Any]:
    """The vectors of a lane value or a plain number, broadcast to the target's shape."""
    if isinstance(kind, LanesType):
        size = math.prod(kind.shape)
        indices = np.broadcast_to(np.arange(size).reshape(kind.shape if size > 1 else ()), target.shape)
        return [builder.extract_value(value, int(index)) for index in indices.flat]
    blank = ir.Constant(target.vector, ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, kind, target.element), cgutils.int32_t(0)
    )
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, target.count), None)
    return [builder.shuffle_vector(first, blank, mask)] * math.prod(target.shape)


def _joint(kinds: tuple[Any, ...]) -> LanesType | None:
    """The type in which operands meet, or None where this is no lane operation."""
    present = [kind for kind in kinds if isinstance(kind, LanesType)]
    if not present or not all(isinstance(kind, LanesType | types.Number) for kind in kinds):
        return None
    return present[-1].reshaped(np.broadcast_shapes(*(kind.shape for kind in present)))


def _define(function: Any, arity: int, result: Callable[..., Any]) -> None:
    """Give `function` the result type that `result` derives from its argument types."""
    # Numba reads the typer's signature, so it cannot take *args.
    typer = (
        lambda a: result(a),
        lambda a, b: result(a, b),
        lambda a, b, c: result(a, b, c),
        lambda a, b, c, d: result(a, b, c, d),
    )[arity - 1]
    type_callable(function)(lambda _: typer)


def _elementwise(
    functions: tuple[Any, ...], arity: int, emit: Callable[..., Any], *, mask: bool = False
) -> None:
    def result(*kinds: Any) -> LanesType | None:
        joint = _joint(kinds)
        return LanesType(types.boolean, joint.count, joint.shape) if joint and mask else joint

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        joint = _joint(signature.args)
        assert joint is not None
        operands = [
            _entries(context, builder, *pair, joint) for pair in zip(args, signature.args, strict=True)
        ]
        return cgutils.pack_array(builder, [emit(builder, *entry) for entry in zip(*operands, strict=True)])

    for function in functions:
        _define(function, arity, result)
        for kinds in product((LanesType, types.Number), repeat=arity):
            if LanesType in kinds:
                lower_builtin(function, *kinds)(lower)


def _llvm_intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        suffix = f"v{x.type.count}{x.type.element.intrinsic_name}"
        kind = ir.FunctionType(x.type, [x.type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), [x]
        )

    return emit


def _with_bits(builder: Any, x: Any, shift: int, pattern: int) -> Any:
    """The float64 with the exponent field of `pattern`, whose fraction is x's bits shifted right."""
    words = ir.VectorType(ir.IntType(64), x.type.count)
    fraction = builder.and_(builder.lshr(builder.bitcast(x, words), words(shift)), words(2**52 - 1))
    return builder.bitcast(builder.or_(fraction, words(pattern << 52)), x.type)


def _exponent(builder: Any, x: Any) -> Any:
    # Placed in the fraction of 2^52, the biased exponent reads as a whole number without a conversion.
    return builder.fsub(_with_bits(builder, x, 52, 1023 + 52), x.type(2.0**52 + 1023))


_elementwise((operator.add, operator.iadd), 2, lambda b, x, y: b.fadd(x, y, flags=_CONTRACT))
_elementwise((operator.sub, operator.isub), 2, lambda b, x, y: b.fsub(x, y, flags=_CONTRACT))
_elementwise((operator.mul, operator.imul), 2, lambda b, x, y: b.fmul(x, y, flags=_CONTRACT))
_elementwise((operator.truediv,), 2, lambda b, x, y: b.fdiv(x, y))
_elementwise((operator.lt,), 2, lambda b, x, y: b.fcmp_ordered("<", x, y), mask=True)
_elementwise((operator.le,), 2, lambda b, x, y: b.fcmp_ordered("<=", x, y), mask=True)
_elementwise((operator.gt,), 2, lambda b, x, y: b.fcmp_ordered(">", x, y), mask=True)
_elementwise((operator.ge,), 2, lambda b, x, y: b.fcmp_ordered(">=", x, y), mask=True)
_elementwise((operator.and_,), 2, lambda b, x, y: b.and_(x, y))
_elementwise((operator.neg,), 1, lambda b, x: b.fneg(x))
_elementwise((abs,), 1, _llvm_intrinsic("fabs"))
_elementwise((lanes.sqrt,), 1, _llvm_intrinsic("sqrt"))
_elementwise((lanes.exponent,), 1, _exponent)
_elementwise((lanes.mantissa,), 1, lambda b, x: _with_bits(b, x, 0, 1023))
_elementwise((lanes.full_like,), 2, lambda b, _, value: value)
_elementwise((lanes.where,), 3, lambda b, condition, x, y: b.select(condition, x, y))
_elementwise((lanes.at_least,), 2, lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
_elementwise((lanes.at_most,), 2, lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))

_define(lanes.column, 1, lambda vector: vector.reshaped((*vector.shape, 1)))
lower_builtin(lanes.column, LanesType)(lambda context, builder, signature, args: args[0])

_define(lanes.transpose, 1, lambda matrix: matrix.reshaped(matrix.shape[::-1]))
_define(lanes.affine, 3, lambda w, x, _: w.reshaped(w.shape[:1]) if w.shape[1:] == x.shape else None)


@lower_builtin(lanes.transpose, LanesType)
def _transpose(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows, columns = signature.args[0].shape
    order = [i * columns + j for j in range(columns) for i in range(rows)]
    return cgutils.pack_array(builder, [builder.extract_value(args[0], index) for index in order])


@lower_builtin(lanes.affine, LanesType, LanesType, types.Any)
def _affine(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows, columns = signature.args[0].shape
    sums = _entries(context, builder, args[2], signature.args[2], signature.return_type)
    for i, j in product(range(rows), range(columns)):
        weight, x = builder.extract_value(args[0], i * columns + j), builder.extract_value(args[1], j)
        sums[i] = builder.fadd(builder.fmul(weight, x, flags=_CONTRACT), sums[i], flags=_CONTRACT)
    return cgutils.pack_array(builder, sums)


def _on_slots(result: Callable[[SlotsType], Any]) -> Callable[..., Any]:
    return lambda kind, index, *_: (
        result(kind) if isinstance(kind, SlotsType) and isinstance(index, types.Integer) else None
    )


_define(operator.add, 2, _on_slots(lambda kind: kind))
_define(operator.getitem, 2, _on_slots(lambda kind: kind.item))
_define(operator.setitem, 3, _on_slots(lambda kind: types.none))


@lower_builtin(operator.add, SlotsType, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item, pitch = signature.args[0].item, signature.args[0].pitch
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(
        args[0], [builder.mul(index, index.type(pitch * math.prod(item.shape)))], source_etype=item.vector
    )


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    item, start = signature.args[0].item, _advance(context, builder, signature, args)
    return [
        builder.gep(start, [cgutils.intp_t(k * signature.args[0].pitch)], source_etype=item.vector)
        for k in range(math.prod(item.shape))
    ]


@lower_builtin(operator.getitem, SlotsType, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.return_type.vector
    addresses = _addresses(context, builder, signature, args)
    return cgutils.pack_array(builder, [builder.load(address, align=4, typ=vector) for address in addresses])


@lower_builtin(operator.setitem, SlotsType, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    entries = _entries(context, builder, args[2], signature.args[2], signature.args[0].item)
    for entry, address in zip(entries, _addresses(context, builder, signature, args), strict=True):
        builder.store(entry, address, align=4)
    return context.get_dummy_value()


_define(
    lanes.slots,
    1,
    lambda array: SlotsType(LanesType(array.dtype, lanes.ROW, ())) if array.layout == "C" else None,
)


@lower_builtin(lanes.slots, types.Array)
def _slots(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(data, signature.return_type.item.vector.as_pointer())


_define(lanes.gather, 4, lambda template, *_: template)
_define(lanes.head, 1, lambda vector: vector.reshaped((vector.shape[0] - 1,)))
_define(lanes.last, 1, lambda vector: vector.reshaped((1,)))


@lower_builtin(lanes.head, LanesType)
def _head(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, args[0])[:-1])


@lower_builtin(lanes.last, LanesType)
def _last(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, args[0])[-1:])


@lower_builtin(lanes.gather, LanesType, types.Array, types.Array, types.Integer)
def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Four entries a lane in one load, then 4 × 4 transposes: under half the work of moving them singly."""
    kind, four = signature.return_type, ir.VectorType(ir.FloatType(), 4)
    array, places = (context.make_array(signature.args[k])(context, builder, args[k]) for k in (1, 2))
    length = builder.extract_value(places.shape, 1)
    starts = []
    for lane in range(kind.count):
        place = builder.gep(places.data, [builder.add(builder.mul(length, length.type(lane)), args[3])])
        starts.append(builder.gep(array.data, [builder.zext(builder.load(place), length.type)]))
    if kind.count == 1:
        first = builder.bitcast(starts[0], kind.vector.as_pointer())
        addresses = (builder.gep(first, [length.type(k)]) for k in range(kind.shape[0]))
        return cgutils.pack_array(builder, [builder.load(each, typ=kind.vector) for each in addresses])

    def shuffled(x: Any, y: Any, order: list[int]) -> Any:
        return builder.shuffle_vector(x, y, ir.VectorType(cgutils.int32_t, len(order))(order))

    def joined(parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        halves = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
        return shuffled(*halves, list(range(4 * len(parts))))

    def mixed(x: Any, y: Any, pattern: tuple[int, ...]) -> Any:
        """Within each group of four lanes, where 0 to 3 are x's and 4 to 7 are y's."""
        return shuffled(
            x, y, [group + k % 4 + k // 4 * kind.count for group in range(0, kind.count, 4) for k in pattern]
        )

    entries = []
    for offset in range(0, kind.shape[0], 4):
        pointers = (
            builder.bitcast(builder.gep(start, [length.type(offset)]), four.as_pointer()) for start in starts
        )
        loads = [builder.load(pointer, align=4, typ=four) for pointer in pointers]
        a, b, c, d = (joined(loads[k::4]) for k in range(4))
        for pairs in ((0, 4, 1, 5), (2, 6, 3, 7)):
            upper, lower = mixed(a, b, pairs), mixed(c, d, pairs)
            entries += [mixed(upper, lower, (0, 1, 4, 5)), mixed(upper, lower, (2, 3, 6, 7))]
    return cgutils.pack_array(builder, entries[: kind.shape[0]])
