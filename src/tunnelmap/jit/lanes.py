"""Explicit SIMD values for Numba kernels.

A `Lanes` value is a scalar, vector or matrix whose every entry is one SIMD vector. Code that reads
as if it handled one network, or one box, therefore handles one in each lane, and no operation mixes
lanes. Shapes are part of the Numba type, so all loops over them are unrolled into registers.
Operators broadcast as in NumPy. The bodies of the functions here say what they do to one lane, held
as a NumPy array, and run in Numba's CUDA simulator. Compiled code takes them from `lowering`.
"""

from __future__ import annotations

import math
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

ROW = 16
GATHER_SLACK = 3
_CACHE_LINE = 64
# NumPy without its annotations, which know nothing of `Lanes`.
_np: Any = np


class Lanes(Protocol):
    def __add__(self, other: Operand, /) -> Lanes: ...
    def __radd__(self, other: float, /) -> Lanes: ...
    def __sub__(self, other: Operand, /) -> Lanes: ...
    def __rsub__(self, other: float, /) -> Lanes: ...
    def __mul__(self, other: Operand, /) -> Lanes: ...
    def __rmul__(self, other: float, /) -> Lanes: ...
    def __truediv__(self, other: Operand, /) -> Lanes: ...
    def __rtruediv__(self, other: float, /) -> Lanes: ...
    def __lt__(self, other: Operand, /) -> Lanes: ...
    def __le__(self, other: Operand, /) -> Lanes: ...
    def __gt__(self, other: Operand, /) -> Lanes: ...
    def __ge__(self, other: Operand, /) -> Lanes: ...
    def __and__(self, other: Lanes, /) -> Lanes: ...
    def __neg__(self) -> Lanes: ...
    def __abs__(self) -> Lanes: ...


Operand: TypeAlias = Lanes | float


class Slots(Protocol):
    """A pointer to consecutive `Lanes` values. Indices are not checked; adding moves the pointer."""

    def __getitem__(self, index: int, /) -> Lanes: ...
    def __setitem__(self, index: int, value: Operand, /) -> None: ...
    def __add__(self, offset: int, /) -> Slots: ...


class LaneArray:
    """An array of shape (slots, *shape, lanes), which a kernel receives as `Slots`."""

    def __init__(self, array: NDArray[Any]) -> None:
        if not array.flags.c_contiguous:
            raise ValueError("a LaneArray must be contiguous")
        self.array = array
        self.address = array.ctypes.data


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def slots(array: NDArray[Any]) -> Slots:
    """A contiguous array as scalar slots of `ROW` lanes. The caller keeps the array alive."""
    return _np.reshape(array, (-1, ROW))


def gather(template: Lanes, array: NDArray[np.float32], places: NDArray[np.int32], first: int) -> Lanes:
    """A vector like `template`, read for lane k from the flat index `places[k, first]` of `array` on.

    Both arrays are contiguous. Up to `GATHER_SLACK` entries beyond each vector are read as well.
    """
    return _np.take(array, places[0, first] + np.arange(_np.size(template)))


def head(vector: Lanes) -> Lanes:
    """All but the last entry."""
    return _np.asarray(vector)[:-1]


def last(vector: Lanes) -> Lanes:
    """The last entry, as a vector of one."""
    return _np.asarray(vector)[-1:]


def full_like(template: Lanes, value: float) -> Lanes:
    return _np.full_like(template, value)


def where(condition: Lanes, if_true: Operand, if_false: Operand) -> Lanes:
    return _np.where(condition, if_true, if_false)


def at_least(value: Lanes, floor: Operand) -> Lanes:
    """The greater of the two; `value` when either is NaN."""
    return where(value < floor, floor, value)


def at_most(value: Lanes, ceiling: Operand) -> Lanes:
    """The lesser of the two; `value` when either is NaN."""
    return where(value > ceiling, ceiling, value)


def sqrt(value: Lanes) -> Lanes:
    return _np.sqrt(value)


def exponent(value: Lanes) -> Lanes:
    """The whole number e with value = m 2^e and 1 ≤ m < 2, for a positive normal float64."""
    return _np.frexp(value)[1] - 1.0


def mantissa(value: Lanes) -> Lanes:
    """The m of `exponent`."""
    return _np.frexp(value)[0] * 2.0


def column(vector: Lanes) -> Lanes:
    """Shape (n,) as (n, 1): `column(u) * v` is an outer product, `column(u) * w` scales rows."""
    return _np.expand_dims(vector, -1)


def transpose(matrix: Lanes) -> Lanes:
    return _np.transpose(matrix)


def affine(matrix: Lanes, vector: Lanes, offset: Operand) -> Lanes:
    """matrix · vector + offset, as one chain of multiply-adds a row."""
    return _np.matmul(matrix, vector) + offset
