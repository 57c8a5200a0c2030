"""The barrier: the least, over paths from the anchor to the boundary, of the greatest logit on the path.

Chains of boxes bound it: from above by their upper bounds, from below by their lower ones. Boxes
that lie under the lower bound or over the upper one can change neither, so only the rest are split.
"""

from tunnelmap.proofs.quadtree import Quadtree


def narrowed(tree: Quadtree, low: float, high: float, tolerance: float) -> tuple[float, float]:
    """Bounds within `low` and `high`, as far as the tree's budget goes.

    They end up `tolerance` apart, or that share of the barrier where it is beyond ±1.
    """
    floor, ceiling = low, high
    while True:
        # The tree has taken boxes under the floor for free, and those from the ceiling for walls.
        lowest, highest = (
            tree.least_peak(each, floor, ceiling) for each in (tree.newest.low, tree.newest.high)
        )
        low, high = lowest if lowest > floor else low, highest if highest < ceiling else high
        allowed = tolerance * max(1.0, low, -high)
        if high - low <= allowed:
            return low, max(low, high)
        floor, ceiling = max(floor, low + allowed / 2), min(ceiling, high - allowed / 2)
        tree.connect(floor, ceiling)
        if not tree.split():
            return low, high
