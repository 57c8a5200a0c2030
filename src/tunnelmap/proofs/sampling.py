"""Evaluates a function without a graph, for the verdicts that are only sampled."""

from collections.abc import Callable

import numpy as np

from tunnelmap.arrays import Floats

Function = Callable[[Floats], Floats]

_SAMPLES_AT_ONCE = 2**15


class NotFiniteError(ArithmeticError):
    """The function gave NaN or infinity."""


def finite(function: Function, points: Floats) -> Floats:
    parts = [function(points[k : k + _SAMPLES_AT_ONCE]) for k in range(0, len(points), _SAMPLES_AT_ONCE)]
    values = np.concatenate(parts)
    if not np.isfinite(values).all():
        raise NotFiniteError
    return values
