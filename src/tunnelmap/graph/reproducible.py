"""Functions of float64 arrays that give the same bits on every processor with fused multiply-adds.

NumPy leaves the last bits of these to the system's maths library, or to code that it picks for the
processor. Whatever training starts from is computed here instead, from correctly rounded operations.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arrays import Floats
from tunnelmap.graph.operations import elementary
from tunnelmap.jit.code import ENTRY, FLOAT64, Code
from tunnelmap.jit.lanes import Lanes
from tunnelmap.jit.targets import HostKernel


def exp(x: ArrayLike) -> Floats:
    return _applied(elementary.exp, x)


def log(x: ArrayLike) -> Floats:
    """For positive normal numbers."""
    return _applied(elementary.log, x)


def sin(x: ArrayLike) -> Floats:
    return _applied(elementary.sin, x)


def cos(x: ArrayLike) -> Floats:
    return sin(math.pi / 2 - np.asarray(x))


def root(x: Floats, degree: int) -> Floats:
    """Of numbers that are not negative."""
    return np.sqrt(x) if degree == 2 else np.where(x > 0, exp(log(x) / degree), 0.0)


@np.errstate(under="ignore")
def power(base: ArrayLike, exponent: ArrayLike) -> Floats:
    """For whole exponents that are not negative, by repeated squaring."""
    square, bits = np.asarray(base, np.float64), np.asarray(exponent)
    result = np.where(bits & 1, square, 1.0)
    for place in range(1, int(bits.max(initial=0)).bit_length()):
        square = square * square
        result = np.where(bits >> place & 1, result * square, result)
    return result


def _applied(function: Callable[[Lanes], Lanes], x: ArrayLike) -> Floats:
    values = np.array(x, np.float64, order="C")
    _kernel(function)(values.ctypes.data, values.size)
    return values


@functools.cache
def _kernel(function: Callable[[Lanes], Lanes]) -> HostKernel:
    code = Code()
    with code.function(ENTRY, 2) as (address, count), code.loop(0, count) as k:
        values = code.memory(address, FLOAT64)
        values[k] = function(values[k])
    return HostKernel(function.__name__, code)
