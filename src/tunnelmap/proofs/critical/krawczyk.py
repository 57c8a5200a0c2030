"""The Krawczyk test on the gradient, which proves that a box holds one critical point or none.

For any matrix Y, every zero of g in the box c ± r lies in c − Y g(c) + (I − Y H)(±r), where H
bounds the Hessian on the box. If that set lies strictly inside the box, there is exactly one zero,
and no matrix within H is singular, so all of them have the same number of negative eigenvalues.
"""

from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Flags, Floats, Ids
from tunnelmap.proofs.bounds.program import Bounds

# 128 u, for sums of at most 8 products, twice over.
_ROUNDING = 2.0**-46
# An eigenvalue's computed sign is trusted down to this share of the largest.
_CONDITION = 1e-12


class Image(NamedTuple):
    """Each box's zeros lie within `spread` of its centre plus `step`. NaN where nothing is known."""

    step: Floats
    spread: Floats
    descents: Ids

    def is_inside(self, radii: Floats) -> Flags:
        return np.asarray(((abs(self.step) + self.spread) * (1 + _ROUNDING) < radii).all(axis=1))

    def is_outside(self, radii: Floats) -> Flags:
        return np.asarray((abs(self.step) > (radii + self.spread) * (1 + _ROUNDING)).any(axis=1))


def middle(bounds: Bounds) -> tuple[Floats, Floats]:
    """The midpoint, and a radius that covers its rounding."""
    centre = (bounds.low + bounds.high) / 2
    return centre, (bounds.high - bounds.low) / 2 * (1 + _ROUNDING) + _ROUNDING * abs(centre)


def inverted(hessians: Floats, units: Floats) -> tuple[Floats, Ids]:
    """Approximate inverses, NaN where near singular, and the numbers of negative eigenvalues.

    `units` is a typical length along each axis, so that "near" does not depend on the data's units.
    """
    weights = np.outer(units, units)
    scaled = hessians * weights
    values, vectors = np.linalg.eigh(np.where(np.isfinite(scaled).all(axis=(1, 2), keepdims=True), scaled, 0))
    values[abs(values).min(axis=1) <= _CONDITION * abs(values).max(axis=1)] = np.nan
    return (vectors / values[:, None]) @ vectors.mT * weights, (values < 0).sum(axis=1)


def image(gradient: Bounds, hessian: Bounds, radii: Floats, units: Floats) -> Image:
    """From the gradient at the centres, and the Hessian on the boxes."""
    (g, g_radius), (h, h_radius) = middle(gradient), middle(hessian)
    inverse, descents = inverted(h, units)
    # The radii of `middle` have room for the rounding of both products with the inverse.
    contraction = abs(np.eye(len(units)) - inverse @ h) + abs(inverse) @ h_radius
    spread = times(abs(inverse), g_radius) + times(contraction, radii)
    return Image(-times(inverse, g), spread * (1 + _ROUNDING), descents)


def misses_zero(gradient: Bounds, hessian: Bounds, radii: Floats) -> Flags:
    """Whether the mean value theorem keeps a component of the gradient from zero on each box."""
    reach = times(np.maximum(-hessian.low, hessian.high), radii) * (1 + _ROUNDING)
    return np.asarray(((gradient.low > reach) | (gradient.high < -reach)).any(axis=1))


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])
