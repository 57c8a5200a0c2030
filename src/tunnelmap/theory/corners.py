"""The corner certificate: a proof that a network has no critical point in its domain.

The input gradient is w_out J_L ⋯ J_1 D_0 w_in, with block Jacobians J = εI + δDW and diagonal
matrices D of tanh slopes. It cannot vanish if w_out is not zero, w_in has full row rank and every J
is non-singular. det J is affine in each slope, so it keeps one sign over a box of slopes exactly
when it has that sign at every corner.
"""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from tunnelmap.networks.network import Floats, Network

# A determinant of order n ≤ 4 takes under 64 roundings, each of 2^-53 relative to its absolute terms.
_ROUNDING = 2.0**-44
# Entries within these limits cannot overflow, and what underflow loses of a product stays under the floor.
_LARGEST_ENTRY = 1e30
_UNDERFLOW = 1e-200


def has_no_critical_point(network: Network, least_slopes: Floats, greatest_slopes: Floats) -> bool:
    """Whether the certificate holds, given bounds (depth, width) on the slopes. False proves nothing."""
    if network.width > network.dim or not network.w_out.any() or not _has_full_row_rank(network.w_in):
        return False
    if network.eps == 0:
        # J = δDW, and a tanh slope is never zero, though its lower bound may be.
        return network.delta != 0 and bool(_determinant_signs(network.w, abs(network.w)).all())
    corners = np.array(list(itertools.product((False, True), repeat=network.width)))
    slopes = np.where(corners, greatest_slopes[:, None], least_slopes[:, None])
    with np.errstate(all="ignore"):
        skip = network.eps * np.eye(network.width)
        residual = network.delta * (slopes[..., None] * network.w[:, None])
        signs = _determinant_signs(skip + residual, abs(skip) + abs(residual))
    return abs(network.delta) <= _LARGEST_ENTRY and bool((abs(signs.sum(axis=1)) == len(corners)).all())


def _has_full_row_rank(matrix: Floats) -> bool:
    rows, columns = matrix.shape
    minors = np.stack([matrix[:, chosen] for chosen in itertools.combinations(range(columns), rows)])
    return bool(_determinant_signs(minors, abs(minors)).any())


def _determinant_signs(matrices: Floats, magnitudes: Floats) -> Floats:
    """±1 where rounding cannot have changed the sign, else 0. `magnitudes` bounds each entry's terms."""
    order = matrices.shape[-1]
    columns, parities = _permutations(order)
    rows = np.arange(order)
    with np.errstate(all="ignore"):
        determinants = matrices[..., rows, columns].prod(axis=-1) @ parities
        errors = _ROUNDING * magnitudes[..., rows, columns].prod(axis=-1).sum(axis=-1) + _UNDERFLOW
    sure = (abs(determinants) > errors) & (magnitudes <= _LARGEST_ENTRY).all(axis=(-2, -1))
    return np.where(sure, np.sign(determinants), 0.0)


@functools.cache
def _permutations(order: int) -> tuple[NDArray[np.int64], Floats]:
    permutations = list(itertools.permutations(range(order)))
    inversions = [sum(a > b for a, b in itertools.combinations(each, 2)) for each in permutations]
    return np.array(permutations), (-1.0) ** np.array(inversions)
