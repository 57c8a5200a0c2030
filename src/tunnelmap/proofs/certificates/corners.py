"""The corner certificate: a proof that no block's Jacobian is singular anywhere on the domain.

J = εI + δW̃DW, where the diagonal matrix D holds the slopes. det J is affine in each slope, so it keeps
one sign over a box of slopes exactly when it has that sign at every corner.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.proofs.certificates.certificate import Blocks

MAX_UNITS = 12
_ENTRIES_AT_ONCE = 2**21
_BY_BLOCK = ("w", "w_tilde", "least", "greatest")

# A term of a determinant of order 8 or less, entries included, takes under 256 roundings of 2^-53.
_ROUNDING = 2.0**-44
# Within this limit nothing overflows, and what underflow loses stays under the floor in `_determinants`.
_LARGEST = 1e30
_UNDERFLOW = 1e-200


def corner_margins(blocks: Blocks) -> Floats:
    """Each block's least |det J| over the corners, as a share of its greatest; at most 0 if signs differ."""
    count, depth, units, width = blocks.w.shape
    size = 1 + _ENTRIES_AT_ONCE // (count * max(2**width, units * width) << units)
    parts = (
        blocks._replace(**{name: getattr(blocks, name)[:, k : k + size] for name in _BY_BLOCK})
        for k in range(0, depth, size)
    )
    return np.hstack([_margins(part) for part in parts])


def _margins(blocks: Blocks) -> Floats:
    units, width = blocks.w.shape[-2:]
    corners = np.array(list(itertools.product((False, True), repeat=units)))
    slopes = np.where(corners, blocks.greatest[..., None, :], blocks.least[..., None, :])
    eps, delta = blocks.eps[..., None, None, None], blocks.delta[..., None, None, None]
    if units == width:
        # At ε = 0, det J is det D times a constant, so where no slope vanishes 1 may stand for them all.
        slopes[(blocks.eps == 0) & blocks.slope_never_zero] = 1
    skip, scaled, w_tilde = (
        eps * np.eye(width),
        slopes[..., None] * blocks.w[:, :, None],
        blocks.w_tilde[:, :, None],
    )
    values, errors = _determinants(
        skip + delta * (w_tilde @ scaled), abs(skip) + abs(delta) * (abs(w_tilde) @ abs(scaled))
    )
    least = np.maximum((values - errors).min(axis=-1), (-values - errors).min(axis=-1))
    factors = np.maximum(abs(blocks.delta), abs(blocks.w_tilde).max(axis=(-2, -1)))
    return np.where(factors <= _LARGEST, least / (abs(values) + errors).max(axis=-1), np.nan)


def has_full_row_rank(matrices: Floats) -> NDArray[np.bool_]:
    """Proved for each matrix of a stack, by a minor whose sign is sure."""
    rows, columns = matrices.shape[-2:]
    # Powers of two take the units of each column out, without rounding.
    scaled = np.ldexp(matrices, -np.frexp(abs(matrices).max(axis=-2, keepdims=True))[1])
    minors = np.stack([scaled[..., chosen] for chosen in itertools.combinations(range(columns), rows)])
    values, errors = _determinants(minors, abs(minors))
    return np.asarray((abs(values) > errors).any(axis=0))


def _determinants(matrices: Floats, magnitudes: Floats) -> tuple[Floats, Floats]:
    """Determinants and their error bounds, by Laplace expansion. `magnitudes` bounds each entry's terms."""
    order = matrices.shape[-1]
    minors: dict[tuple[int, ...], tuple[Floats | int, Floats | int]] = {(): (1, 1)}
    for row in range(order):
        for columns in itertools.combinations(range(order), row + 1):
            value: Floats | int = 0
            size: Floats | int = 0
            for rank, column in enumerate(columns):
                minor, minor_size = minors[columns[:rank] + columns[rank + 1 :]]
                value = value + (-1) ** (row + rank) * matrices[..., row, column] * minor
                size = size + magnitudes[..., row, column] * minor_size
            minors[columns] = value, size
    largest = magnitudes.max(axis=(-2, -1))
    errors = _ROUNDING * size + _UNDERFLOW * (1 + largest) ** order
    return np.asarray(value), np.where(largest <= _LARGEST, errors, np.inf)
