"""What a function of one number owes to the readers of a graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.scalar import Scalar
from tunnelmap.jit.lanes import Lanes, Operand, at_least, at_most, where

if TYPE_CHECKING:
    from torch import Tensor


# 512 u, where u = 2^-53: more than the relative error of any formula for a bound here.
SLACK = 2.0**-44
# More than all that underflow can lose.
UNDERFLOW = 1e-150


class Enclosed(NamedTuple):
    """On an interval, f(z) lies between `least` and `greatest`, and within `remainder` of slope · z + offset.

    One of them is NaN or infinite where f is not defined on all of the interval.
    """

    least: Lanes
    greatest: Lanes
    slope: Lanes
    offset: Lanes
    remainder: Lanes


@dataclass(frozen=True, eq=False, kw_only=True)
class Function:
    """One function f, in every form that a reader needs.

    Attributes:
        value: f on float64 arrays.
        on_tensor: f on tensors.
        slope: f′ from the scalars z and f(z).
        fast: f in float32 lanes, for training.
        enclose: Bounds from an interval's ends in float64 lanes. They hold exactly, rounding included.
        precise: f on mpmath's intervals.
        is_nonnegative: Whether f ≥ 0 wherever it is defined.
        is_rising: Whether f is continuous, with slopes that are positive wherever it is defined.
    """

    name: str
    value: Callable[[Floats], Floats]
    on_tensor: Callable[[Tensor], Tensor]
    slope: Callable[[Scalar, Scalar], Scalar]
    fast: Callable[[Lanes], Lanes]
    enclose: Callable[[Lanes, Lanes], Enclosed]
    precise: Callable[[Any], Any]
    is_nonnegative: bool = False
    is_rising: bool = False


def between(
    low: Lanes,
    high: Lanes,
    values: tuple[Lanes, Lanes],
    slope: Lanes,
    offsets: tuple[Lanes, Lanes],
    error: Operand = UNDERFLOW,
) -> Enclosed:
    """From the computed ranges of f and of f − slope · z, which may err by `error` beyond their rounding."""
    (least, greatest), (bottom, top) = values, offsets
    off = at_least(abs(least), abs(greatest)) * SLACK + error
    remainder = abs(top - bottom) * 0.5 + (abs(slope) * at_least(-low, high) * SLACK + off)
    return Enclosed(
        least - (abs(least) * SLACK + error),
        greatest + (abs(greatest) * SLACK + error),
        slope,
        (top + bottom) * 0.5,
        remainder,
    )


def curved(
    low: Lanes,
    high: Lanes,
    ends: tuple[Lanes, Lanes],
    tangent: Lanes,
    curvatures: tuple[Operand, Operand],
    error: Operand = UNDERFLOW,
    values: tuple[Lanes, Lanes] | None = None,
) -> Enclosed:
    """From f at the `ends`, and bounds on how negative and how positive f″ gets, both as magnitudes.

    For any slope s, f − s z strays from its values at the ends by at most the curvature times an eighth
    of the squared width. `tangent` is f′ somewhere, for intervals too short to have a chord. The range
    of `values` is that of the ends unless it is given.
    """
    (first, last), width = ends, high - low
    least, greatest = values or (at_most(first, last), at_least(first, last))
    is_long = abs(last - first) > at_least(abs(first), abs(last)) * 1e-9 + error
    slope = where(is_long, (last - first) / at_least(width, 1e-300), tangent)
    at_low, at_high, sag = first - slope * low, last - slope * high, width * (0.125 + SLACK)
    top = at_least(at_low, at_high) + width * curvatures[0] * sag
    bottom = at_most(at_low, at_high) - width * curvatures[1] * sag
    # Where the function bends much, its plain range is the better bound.
    helps = top - bottom <= (greatest - least) + (abs(at_low) + abs(first)) * SLACK
    offsets = where(helps, bottom, least), where(helps, top, greatest)
    return between(low, high, (least, greatest), where(helps, slope, 0.0), offsets, error)


def defined(condition: Lanes, enclosed: Enclosed) -> Enclosed:
    return enclosed._replace(remainder=where(condition, enclosed.remainder, np.inf))
