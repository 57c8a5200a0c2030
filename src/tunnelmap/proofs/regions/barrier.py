"""The barrier: the least, over paths from the anchor to the boundary, of the greatest logit on the path.

It is bisected, in the kernel that floods. Each question leaves a gap between its two levels, so only boxes
whose bounds span that gap are split, and the answer comes even if the barrier lies in it.
"""

import math
from typing import NamedTuple

from tunnelmap.jit.lanes import Lanes, at_least, at_most, where

_WIDEST = 1e150


class Question(NamedTuple):
    """Whether there is a tunnel below the first level, or a closed region at the second."""

    inner_below: Lanes
    outer_from: Lanes
    is_needed: Lanes


def next_question(low: Lanes, high: Lanes, tolerance: Lanes) -> Question:
    """None is needed once the bounds are `tolerance` apart, or that share of a barrier beyond ±1."""
    allowed = tolerance * at_least(at_least(low, -high), 1.0)
    reach = 32.0 * at_least(at_most(abs(low), abs(high)), 1.0)
    floor = where(low > -math.inf, low, high - reach)
    span = where(high < math.inf, high, low + reach) - floor
    # Either answer to the last question ends the search.
    gap = at_least(span / 3.0, at_most(1.99 * allowed - span, 0.99 * span))
    outer_from = floor + (span - gap) / 2.0
    return Question(outer_from + gap, outer_from, (high - low > allowed) & (reach <= _WIDEST))
