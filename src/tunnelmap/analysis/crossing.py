"""Where a rate that rises and falls again with α passes a level."""

import numpy as np

from tunnelmap.analysis.resampling import Sums
from tunnelmap.networks.network import Floats


def log_odds(sums: Sums, level: float = 0.5) -> Floats:
    """Against those of the level. Half a network on each side keeps them finite."""
    odds = np.log((sums.values + 0.5) / (sums.counts - sums.values + 0.5)) - np.log(level / (1 - level))
    # A resample that holds none of a cell's seeds says nothing new of it.
    return np.asarray(np.where(sums.counts > 0, odds, odds[..., :1]), float)


def crossings(x: Floats, odds: Floats) -> tuple[Floats, Floats]:
    """The lower and upper place where the line through `odds` (len(x), draws) passes 0.

    Each lies as far from the peak as the line is above 0 on that side. That is the crossing itself if there
    is one, and a mean of them if noise makes several. Beyond the ends they are −∞ and ∞; if the line never
    reaches 0, ∞ and −∞.
    """
    left, right = odds[:-1], odds[1:]
    top, bottom = np.maximum(left, right), np.minimum(left, right)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(bottom >= 0, 1.0, np.where(top > 0, top / (top - bottom), 0.0))
    above, peak = share * np.diff(x)[:, None], odds.argmax(axis=0)
    is_before = np.arange(len(above))[:, None] < peak
    lower = np.where(odds[0] >= 0, -np.inf, x[peak] - (above * is_before).sum(axis=0))
    upper = np.where(odds[-1] >= 0, np.inf, x[peak] + (above * ~is_before).sum(axis=0))
    is_reached = odds.max(axis=0) >= 0
    return np.where(is_reached, lower, np.inf), np.where(is_reached, upper, -np.inf)
