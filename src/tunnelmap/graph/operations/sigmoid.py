"""The sigmoid, as (1 + tanh(z/2)) / 2."""

import numpy as np

from tunnelmap.graph.operations import tanh
from tunnelmap.graph.operations.kinds import BuiltIn, Enclosed, Range
from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes


@inline
def fast_sigmoid(z: Lanes) -> Lanes:
    return tanh.fast_tanh(z * 0.5) * 0.5 + 0.5


@inline
def fast(z: Lanes) -> tuple[Lanes, Lanes]:
    value = fast_sigmoid(z)
    return value, value


@inline
def fast_slope(value: Lanes) -> Lanes:
    return value - value * value


@inline
def enclose(low: Lanes, high: Lanes) -> Enclosed:
    least, greatest, chord, offset, remainder = tanh.enclose(low * 0.5, high * 0.5)
    return least * 0.5 + 0.5, greatest * 0.5 + 0.5, chord * 0.25, offset * 0.5 + 0.5, remainder * 0.5


@inline
def slope_bounds(low: Lanes, high: Lanes) -> Range:
    least, greatest = tanh.slope_bounds(low * 0.5, high * 0.5)
    return least * 0.25, greatest * 0.25


@inline
def curvature_bounds(low: Lanes, high: Lanes) -> Range:
    least, greatest = tanh.curvature_bounds(low * 0.5, high * 0.5)
    return least * 0.125, greatest * 0.125


SIGMOID = BuiltIn(
    name="sigmoid",
    value=lambda z: np.exp(np.minimum(z, 0)) / (1 + np.exp(-abs(z))),
    slope=lambda z: tanh.slope(z / 2) / 4,
    on_tensor=lambda z: z.sigmoid(),
    least_slope=0.0,
    greatest_slope=0.25,
    slope_never_zero=True,
    bounded=True,
    fast=fast,
    fast_slope=fast_slope,
    enclose=enclose,
    slope_bounds=slope_bounds,
    curvature_bounds=curvature_bounds,
    precise=lambda z: (1 + tanh.precise(z / 2)) / 2,
)
