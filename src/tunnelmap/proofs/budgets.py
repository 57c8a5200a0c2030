"""How many boxes a proof may bound. Boxes and not seconds, so a verdict does not depend on the machine."""

from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.program import program_of

MAX_BOXES = 1_000_000
PLANE_FACTOR = 8
CROSS_CHECK_BOXES = 400
TOLERANCE = 0.1
_MAX_OPERATIONS = 5e10
# The barrier gets this share of the budget in the plane at the default tolerance.
_BARRIER_SHARE = 1 / 125
# Bounding a box's derivatives costs about this many times as much as bounding its logit.
_DERIVATIVE_COST = 8


def budget(network: Network) -> int:
    return boxes_at(program_of(network.computation.graph_for("a proof")).cost)


def boxes_at(cost: int) -> int:
    """Large networks get fewer."""
    return int(min(max(_MAX_OPERATIONS / cost, CROSS_CHECK_BOXES), MAX_BOXES))


def search_budget(boxes: int, dim: int) -> int:
    """Only up to the plane does a thin tunnel yield to a few times more boxes."""
    return boxes * (PLANE_FACTOR if dim <= 2 else 1)


def barrier_budget(boxes: int, dim: int, tolerance: float) -> int:
    share = _BARRIER_SHARE * 8 ** max(0, dim - 2) * (TOLERANCE / tolerance) ** 2
    return int(min(max(boxes * share, CROSS_CHECK_BOXES), boxes))


def derivative_budget(network: Network) -> int:
    return max(CROSS_CHECK_BOXES, budget(network) // _DERIVATIVE_COST)
