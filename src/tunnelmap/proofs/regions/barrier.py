"""The barrier: the least, over paths from the anchor to the boundary, of the greatest logit on the path.

It is bisected. Each question leaves a gap between its two levels, so only boxes whose bounds span that gap
are split, and the answer comes even if the barrier lies in it.
"""

import math

from tunnelmap.proofs.outcome import Outcome
from tunnelmap.proofs.regions.subdivision import FloodedSubdivision

_WIDEST = 1e150


def narrowed(
    tree: FloodedSubdivision, low: float, high: float, tolerance: float, limit: int
) -> tuple[float, float]:
    """Bounds within `low` and `high`, as far as `limit` boxes go.

    They end up `tolerance` apart, or that share of the barrier where it is beyond ±1.
    """
    while high - low > (allowed := tolerance * max(1.0, low, -high)):
        reach = 32 * max(1.0, min(abs(low), abs(high)))
        if reach > _WIDEST:
            break
        floor = low if math.isfinite(low) else high - reach
        span = (high if math.isfinite(high) else low + reach) - floor
        # Either answer to the last question ends the search.
        gap = max(span / 3, min(1.99 * allowed - span, 0.99 * span))
        outer_from = floor + (span - gap) / 2
        outcome, height = tree.ask(outer_from + gap, outer_from, limit)
        if outcome is Outcome.UNDECIDED:
            break
        # Sampled heights may contradict each other.
        height = min(max(height, low), high)
        low, high = (height, high) if outcome is Outcome.CLOSED else (low, height)
    return low, high
