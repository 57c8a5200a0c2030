"""Proved bounds on one network over boxes, each given as centre ± radii."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.graph.operations.elementary import SLACK
from tunnelmap.jit.lanes import ROW, aligned_zeros
from tunnelmap.models.network import Floats, Network, resnet
from tunnelmap.proofs.bounds import affine, cones, jets
from tunnelmap.proofs.theorems.corners import has_full_row_rank

_NO_ARGUMENTS = np.empty((0, 0, 0, 2, ROW))
# Bounds on the arguments of σ take 16 bytes a unit and box, so only this many are held at once.
_ARGUMENTS_AT_ONCE = 2**17


class LogitBounds(Protocol):
    def logits(self, centres: Floats, radii: Floats | float) -> tuple[Floats, Floats]: ...


class Bounds(NamedTuple):
    low: Floats
    high: Floats


class NetworkBounds:
    """For finite weights and a built-in activation. Radii broadcast against the centres (boxes, dim)."""

    def __init__(self, network: Network) -> None:
        self._activation = BUILT_IN[network.activation]
        self._network = affine.arrays_of(resnet(network, "a proof"))
        self._scratch = aligned_zeros(affine.scratch_shape(network), np.float64)

    def logits(self, centres: Floats, radii: Floats | float) -> Bounds:
        """A lower and an upper bound for each box, infinite where the arithmetic could overflow."""
        return self._bound(centres, radii, _NO_ARGUMENTS)

    def slopes(self, centres: Floats, radii: Floats | float) -> Bounds:
        """Each unit's least and greatest slope over all the boxes, as (1 + depth, units).

        The first row is the input layer's. Entries beyond a layer's own units mean nothing.
        """
        arguments = self._arguments(len(centres))
        slack = SLACK if np.isfinite(self._bound(centres, radii, arguments).low).all() else np.inf
        affine.slopes_of(self._activation, arguments)
        return Bounds(
            np.fmax(arguments[..., 0, :].min(axis=(0, -1)) - slack, self._activation.least_slope),
            np.fmin(arguments[..., 1, :].max(axis=(0, -1)) + slack, self._activation.greatest_slope),
        )

    def derivatives(self, centres: Floats, radii: Floats | float) -> tuple[Bounds, Bounds]:
        """Bounds on each box's gradient (boxes, dim) and Hessian (boxes, dim, dim)."""
        dim = centres.shape[1]
        jet = self._in_parts(self._jets, centres, radii).transpose(1, 0, 2)
        rows, columns = np.sort(np.indices((dim, dim)), axis=0)
        second = dim + rows * dim - rows * (rows + 1) // 2 + columns
        return Bounds(*jet[..., :dim]), Bounds(*jet[..., second])

    def is_regular(self, centres: Floats, radii: Floats | float) -> NDArray[np.bool_]:
        """Boxes on which the gradient is proved not to vanish, by a fast test for widths 1 and 2 alone."""
        if not self._has_cones:
            return np.zeros(len(centres), bool)
        return self._in_parts(self._cones, centres, radii) > 0

    @cached_property
    def _has_cones(self) -> bool:
        width, dim = self._network.w_in.shape
        if not (width <= min(2, dim) and self._activation.slope_never_zero and self._network.w_out.any()):
            return False
        return bool(has_full_row_rank(self._network.w_in))

    def _in_parts(
        self, function: Callable[[Floats, Floats], Floats], centres: Floats, radii: Floats | float
    ) -> Floats:
        size = ROW * max(1, _ARGUMENTS_AT_ONCE // self._arguments(1).size)
        radii, starts = np.broadcast_to(radii, centres.shape), range(0, len(centres), size)
        return np.concatenate([function(centres[k : k + size], radii[k : k + size]) for k in starts])

    def _cones(self, centres: Floats, radii: Floats) -> Floats:
        arguments = self._arguments(len(centres))
        is_finite = np.isfinite(self._bound(centres, radii, arguments).low)
        affine.slopes_of(self._activation, arguments)
        proved = np.zeros(len(arguments) * ROW)
        cones.never_vanishes(cones.planar(self._network), arguments, proved)
        return np.asarray(proved[: len(centres)] * is_finite)

    def _jets(self, centres: Floats, radii: Floats) -> Floats:
        """(boxes, 2, entries)."""
        arguments, shape = self._arguments(len(centres)), jets.entries_shape(centres.shape[1])
        overflowed = ~np.isfinite(self._bound(centres, radii, arguments).low)
        derivatives = np.empty((len(arguments), *shape))
        scratch = aligned_zeros((*self._scratch.shape[:2], *shape), np.float64)
        jets.differentiate(self._activation, self._network, arguments, scratch, derivatives)
        jet = derivatives.transpose(0, 3, 2, 1).reshape(-1, 2, shape[0])[: len(centres)]
        jet[overflowed] = [[-np.inf], [np.inf]]
        return jet

    def _arguments(self, boxes: int) -> Floats:
        return np.zeros((-(-boxes // ROW), 1 + len(self._network.w), self._scratch.shape[1], 2, ROW))

    def _bound(self, centres: Floats, radii: Floats | float, arguments: Floats) -> Bounds:
        count, dim = centres.shape
        rows = np.empty((count if np.ndim(radii) == 2 else 1, dim))
        rows[:] = radii
        logits = np.empty((2, count + -count % ROW))
        centres = np.ascontiguousarray(centres, np.float64)
        affine.bound(self._activation, self._network, centres, rows, self._scratch, logits, arguments)
        return Bounds(logits[0, :count], logits[1, :count])
