"""Where a rate that rises and falls again with α passes a level."""

import numpy as np
from numpy.typing import NDArray

from tunnelmap.analysis.stats.resampling import DRAWS, Sums
from tunnelmap.arrays import Floats


def log_odds(sums: Sums, level: float = 0.5, curve: int = 0) -> Floats:
    """Against those of the level. One more network, closed by that share, keeps them finite."""
    closed, others = sums.values + level, sums.counts - sums.values + 1 - level
    # All resamples of a unanimous cell are alike, so its draws come from the posterior of that prior.
    chosen, random = _is_unanimous(sums), np.random.default_rng([1, curve])
    for counts in (closed, others):
        counts[chosen, 1:] = random.gamma(counts[chosen, :1], size=(chosen.sum(), DRAWS)) + 1e-30
    odds = np.log(closed / others) - np.log(level / (1 - level))
    # A resample that holds none of a cell's seeds says nothing new of it.
    return np.asarray(np.where(sums.counts > 0, odds, odds[..., :1]), float)


def _is_unanimous(sums: Sums) -> NDArray[np.bool_]:
    return np.asarray((sums.values[:, 0] == 0) | (sums.values[:, 0] == sums.counts[:, 0]))


def crossings(x: Floats, sums: Sums, level: float = 0.5, curve: int = 0) -> tuple[Floats, Floats]:
    """The lower and upper place where the line through the cells' log odds passes 0, in each draw.

    Each lies as far from the peak as the line is above 0 on that side. That is the crossing itself if there
    is one, and a mean of them if noise makes several. Beyond the ends they are −∞ and ∞; if the line never
    reaches 0, ∞ and −∞. The number of the `curve` keeps its own random draws apart from those of others.
    """
    odds, is_unanimous = log_odds(sums, level, curve), _is_unanimous(sums)
    left, right = odds[:-1], odds[1:]
    top, bottom = np.maximum(left, right), np.minimum(left, right)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(bottom >= 0, 1.0, np.where(top > 0, top / (top - bottom), 0.0))
    # Between a cell in which none closes and one in which all do, the crossing may be anywhere.
    is_step = is_unanimous[:-1] & is_unanimous[1:] & (left[:, 0] * right[:, 0] < 0)
    anywhere = np.random.default_rng([2, curve]).random((is_step.sum(), DRAWS))
    share[is_step, 1:] = np.where((left * right < 0)[is_step, 1:], anywhere, share[is_step, 1:])
    above, peak = share * np.diff(x)[:, None], odds.argmax(axis=0)
    is_before = np.arange(len(above))[:, None] < peak
    lower = np.where(odds[0] >= 0, -np.inf, x[peak] - (above * is_before).sum(axis=0))
    upper = np.where(odds[-1] >= 0, np.inf, x[peak] + (above * ~is_before).sum(axis=0))
    is_reached = odds.max(axis=0) >= 0
    return np.where(is_reached, lower, np.inf), np.where(is_reached, upper, -np.inf)
