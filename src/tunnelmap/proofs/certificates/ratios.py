"""Theorems 3.10 and 4.17. Each function gives every block's margin, which must be positive.

A block's Jacobian εI + δ∂f is singular only if −1/α is an eigenvalue of ∂f = W̃DW. Theorem 3.10 keeps
all eigenvalues smaller than that, and Theorem 4.17 keeps them larger. Slopes are those on the domain.
"""

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.proofs.certificates.certificate import Blocks

# Products and singular values err by a small multiple of 2^-53 times the norm of their terms.
_ROUNDING = 1e-12
# Within this range of ε, δ and the weights, what underflow loses cannot reach a margin.
_RANGE = 1e60


def small_ratio(blocks: Blocks) -> Floats:
    """Theorem 3.10 for canonical blocks: 1 − α σmax(WW̃) Kσ."""
    _, largest = _singular_range(blocks.w @ blocks.w_tilde, abs(blocks.w) @ abs(blocks.w_tilde))
    return 1 - _times_ratio(blocks, largest * _steepest(blocks).max(axis=-1))


def small_ratio_general(blocks: Blocks) -> Floats:
    """Theorem 3.10: 1 − αK, where K bounds the Lipschitz constant of f in the max-norm."""
    entries = abs(blocks.w_tilde) @ (_steepest(blocks)[..., None] * abs(blocks.w))
    return 1 - _times_ratio(blocks, entries.sum(axis=-1).max(axis=-1) * (1 + _ROUNDING))


def large_ratio(blocks: Blocks) -> Floats:
    """Theorem 4.17 for canonical blocks: α σmin(WW̃) kσ − 1."""
    smallest, _ = _singular_range(blocks.w @ blocks.w_tilde, abs(blocks.w) @ abs(blocks.w_tilde))
    return _times_ratio(blocks, smallest * _flattest(blocks).min(axis=-1)) - 1


def large_ratio_general(blocks: Blocks) -> Floats:
    """Theorem 4.17: αk − 1, where k bounds the least singular value of ∂f from below.

    That is at most the spread of the slopes away from its value at their midpoints. For square
    weights it is also at least σmin(W̃) σmin(DW) at the least slopes.
    """
    w, w_tilde = blocks.w, blocks.w_tilde
    middle, radius = ((blocks.greatest + sign * blocks.least)[..., None] / 2 for sign in (1, -1))
    at_middle, _ = _singular_range(w_tilde @ (middle * w), abs(w_tilde) @ abs(middle * w))
    spread = abs(w_tilde) @ (radius * abs(w))
    least = np.maximum(at_middle - _singular_range(spread, spread)[1], 0)
    if w.shape[-1] == w.shape[-2]:
        outer, _ = _singular_range(w_tilde, abs(w_tilde))
        scaled = _flattest(blocks)[..., None] * w
        least = np.maximum(least, outer * _singular_range(scaled, abs(scaled))[0])
    return _times_ratio(blocks, least) - 1


def _steepest(blocks: Blocks) -> Floats:
    return np.maximum(abs(blocks.least), abs(blocks.greatest))


def _flattest(blocks: Blocks) -> Floats:
    """At α = ∞ any positive slope will do, and 1 stands for it."""
    return np.where(blocks.eps[..., None] == 0, 1.0, blocks.least)


def _times_ratio(blocks: Blocks, values: Floats) -> Floats:
    sizes = [abs(blocks.w).max(axis=(-2, -1)), abs(blocks.w_tilde).max(axis=(-2, -1)), abs(blocks.delta)]
    sizes.append(np.where(blocks.eps == 0, 1, 1 / abs(blocks.eps)))
    is_in_range = np.max(np.broadcast_arrays(*sizes), axis=0) <= _RANGE
    # At ε = 0 a value must stand clear of underflow, as any positive one counts.
    return np.where(
        is_in_range, abs(blocks.delta) * np.where(values < 1e-200, 0, values) / abs(blocks.eps), np.nan
    )


def _singular_range(matrices: Floats, magnitudes: Floats) -> tuple[Floats, Floats]:
    """Bounds on the least and greatest singular value. `magnitudes` bounds the terms of each entry."""
    error = _ROUNDING * magnitudes.sum(axis=(-2, -1))
    matrices = np.where(np.isfinite(error)[..., None, None], matrices, 0)
    if matrices.shape[-2:] == (2, 2):
        # The sizes of its rotating and its reflecting part, which is many times quicker than LAPACK.
        (a, b), (c, d) = np.moveaxis(matrices / 2, (-2, -1), (0, 1))
        turn, mirror = np.hypot(a + d, b - c), np.hypot(a - d, b + c)
        least, greatest = abs(turn - mirror), turn + mirror
    else:
        values = np.linalg.svd(matrices, compute_uv=False)
        least, greatest = values[..., -1], values[..., 0]
    return np.fmax(least - error, 0), greatest + error
