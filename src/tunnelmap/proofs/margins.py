"""Bounds a network's margin: the least of level − logit on inner patches, and logit − level on outer ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tunnelmap import progress
from tunnelmap.arrays import Flags, Floats
from tunnelmap.networks.domain import cube_grid
from tunnelmap.networks.patches import TracedPatch
from tunnelmap.proofs.bounds.program import Bounds

_FIRST_BOXES_LOG2 = 5
_MOST_HALVINGS = 3
_LEAST_RADIUS = 2.0**-43


class Worst(NamedTuple):
    """The parameters with the least margin so far, an upper bound on it, and whether that point is wrong."""

    margin: float
    is_wrong: bool
    parameters: Floats


class Cover:
    """Boxes of parameters that cover one patch, each with a lower bound on its margin.

    `bounds` gives bounds (1, boxes) on the logit, from the centres and the radii of boxes of parameters.
    """

    def __init__(
        self, patch: TracedPatch, is_inner: bool, bounds: Callable[[Floats, Floats], Bounds], level: float
    ) -> None:
        self._domain, self._is_inner, self._bounds, self._level = patch.domain, is_inner, bounds, level
        dim = len(patch.ranges)
        count = 2 ** (_FIRST_BOXES_LOG2 // dim)
        self.boxes, self.worst = 0, Worst(np.inf, False, self._domain.centre)
        self.halvings = min(dim + 1, _MOST_HALVINGS)
        # In the cube ±1, where they are exact.
        self._centres = cube_grid(dim, count)
        self._radii = np.full_like(self._centres, 1 / count)
        self._lows = self._bound(self._centres, self._radii)

    @property
    def low(self) -> float:
        """A lower bound on the margin of the whole patch."""
        return float(self._lows.min())

    def is_right(self, margin: Any) -> Any:
        """On the inner side a logit that equals the level is wrong, and on the outer side it is right."""
        return margin > 0 if self._is_inner else margin >= 0

    def unsettled(self, below: float | None) -> Flags:
        """The boxes whose margin may be below this or, for None, may have the wrong sign."""
        is_open = ~self.is_right(self._lows) if below is None else self._lows < below
        return np.asarray(is_open & (self._radii.max(axis=1) > _LEAST_RADIUS))

    def split(self, chosen: Flags) -> None:
        """Halves these boxes some times, each time along their longest side."""
        centres, radii = self._centres[chosen], self._radii[chosen]
        for _ in range(self.halvings):
            offsets = radii / 2 * (np.arange(radii.shape[1]) == radii.argmax(axis=1)[:, None])
            centres, radii = (
                np.vstack([centres - offsets, centres + offsets]),
                np.vstack([radii - offsets] * 2),
            )
        lows = np.maximum(self._bound(centres, radii), np.tile(self._lows[chosen], 2**self.halvings))
        self._centres, self._radii = (
            np.vstack([self._centres[~chosen], centres]),
            np.vstack([self._radii[~chosen], radii]),
        )
        self._lows = np.append(self._lows[~chosen], lows)

    def _bound(self, centres: Floats, radii: Floats) -> Floats:
        """Lower bounds on these boxes' margins. Their centres are tried for a `worst` point."""
        count, points, level = len(centres), self._domain.points(centres), self._level
        # Even a radius of 0 gets the domain's overlap, so it holds the exact centre, which is on the patch.
        (low,), (high,) = self._bounds(
            np.vstack([points] * 2), np.vstack([self._domain.radii(radii), 0 * radii])
        )
        lows, highs = (level - high, level - low) if self._is_inner else (low - level, high - level)
        self.boxes += count
        at = int(highs[count:].argmin())
        # A difference is rounded, but keeps its sign.
        slack = 2.0**-51 * bool(level)
        if (
            margin := float(highs[count + at] * (1 + slack * np.sign(highs[count + at])))
        ) < self.worst.margin:
            self.worst = Worst(margin, not self.is_right(margin), points[at])
        return np.asarray(lows[:count] * (1 - slack * np.sign(lows[:count])))


def narrow(covers: list[Cover], tolerance: float, budget: int, margin_budget: int) -> None:
    """Splits until the sign of the margin is known and its bounds are close, or until a budget is spent.

    Once the sign is known, only `margin_budget` further boxes are bounded.
    """
    limit = budget
    with progress.stage(
        lambda: f"searching: {sum(each.boxes for each in covers):,} of at most {limit:,} boxes"
    ):
        while True:
            high, spent = min(each.worst.margin for each in covers), sum(each.boxes for each in covers)
            is_known = any(x.worst.is_wrong for x in covers) or all(x.is_right(x.low) for x in covers)
            limit = min(limit, spent + margin_budget) if is_known else limit
            below = high - tolerance * max(1.0, abs(high)) if is_known else None
            chosen = [(each, flags) for each in covers if (flags := each.unsettled(below)).any()]
            if not chosen or spent + sum(int(flags.sum()) << each.halvings for each, flags in chosen) > limit:
                return
            for each, flags in chosen:
                each.split(flags)
