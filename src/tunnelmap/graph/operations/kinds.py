"""What an activation σ consists of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.jit.lanes import Lanes
from tunnelmap.jit.static import Static

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float64]
Range = tuple[Lanes, Lanes]
Enclosed = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Activation:
    """σ and σ' on arrays, and σ on tensors. At a kink the slope is the one that PyTorch takes."""

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    on_tensor: Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BuiltIn(Activation, Static):
    """An activation that kernels can train and bound.

    Training, in float32: `fast(z)` is σ(z) and a memo, from which `fast_slope` gives σ'(z).

    Proofs, in float64, for z in [low, high]: `enclose` is (least, greatest, s, m, r), with σ(z) between
    the first two and within r of s z + m. `slope_bounds` and `curvature_bounds` hold σ' and σ''; at a
    kink both one-sided slopes count. Each is right to SLACK, and `enclose` to SLACK (1 + c max |z|),
    where c is s for a `bounded` activation and else 1. `precise` is σ on mpmath's intervals.
    """

    least_slope: float
    greatest_slope: float
    slope_never_zero: bool
    bounded: bool
    fast: Callable[[Lanes], tuple[Lanes, Lanes]]
    fast_slope: Callable[[Lanes], Lanes]
    enclose: Callable[[Lanes, Lanes], Enclosed]
    slope_bounds: Callable[[Lanes, Lanes], Range]
    curvature_bounds: Callable[[Lanes, Lanes], Range] | None
    precise: Callable[[Any], Any]

    @property
    def smooth(self) -> bool:
        return self.curvature_bounds is not None
