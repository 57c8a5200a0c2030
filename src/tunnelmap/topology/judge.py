"""Gives a network its one outcome."""

import numpy as np

from tunnelmap.checks import FaultError, InputError
from tunnelmap.networks.exchange import checked_box
from tunnelmap.networks.network import Floats, Network
from tunnelmap.theory.corners import has_no_critical_point
from tunnelmap.topology import quadtree
from tunnelmap.topology.anchor import is_inner
from tunnelmap.topology.bounds import Enclosure
from tunnelmap.topology.outcome import Outcome, Verdict

DIVERGED = Verdict(outcome=Outcome.DIVERGED, method="finiteness")
MAX_BOXES = 1_000_000
_MAX_OPERATIONS = 2e10
_CROSS_CHECK_BOXES = 400
_SLOPE_GRID_BOXES_LOG2 = 6
_PRECEDENCE = (Outcome.UNFITTED, Outcome.TUNNEL, Outcome.UNDECIDED, Outcome.CLOSED)


class ContradictionError(FaultError):
    """Two proofs disagree, so one of them has a bug."""


def verdict(network: Network, *, box: float | None = None) -> Verdict:
    """Prove whether the inner region around the network's anchors reaches the boundary of the cube ±box.

    `box` defaults to the network's own.
    """
    if not isinstance(network, Network):
        raise InputError(f"verdict takes a Network, got {type(network).__name__}; see Network.from_dict")
    box = checked_domain(network, box)
    if not all(np.isfinite(value).all() for value in vars(network).values()):
        return DIVERGED
    enclosure = Enclosure(network)
    verdicts = [_judge(network, enclosure, anchor, box) for anchor in network.anchors]
    decisive = min(verdicts, key=lambda each: _PRECEDENCE.index(each.outcome))
    return Verdict(
        outcome=decisive.outcome, method=decisive.method, boxes=sum(each.boxes for each in verdicts)
    )


def checked_domain(network: Network, box: float | None) -> float:
    box = network.box if box is None else checked_box("box", box)
    if abs(network.anchors).max() >= box:
        raise InputError(f"every anchor must lie inside the box ±{box:g}, got {abs(network.anchors).max():g}")
    return box


def budget(network: Network) -> int:
    """Boxes, not seconds, so that a verdict does not depend on the machine. Large networks get fewer."""
    operations = (network.width * (network.depth + 1)) ** 2 * network.width
    return int(np.clip(_MAX_OPERATIONS / operations, _CROSS_CHECK_BOXES, MAX_BOXES))


def is_certified(network: Network, enclosure: Enclosure, box: float) -> bool:
    cubes = quadtree.grid(network.dim, box, _SLOPE_GRID_BOXES_LOG2 // network.dim)
    return has_no_critical_point(network, *enclosure.slopes(*cubes))


def _judge(network: Network, enclosure: Enclosure, anchor: Floats, box: float) -> Verdict:
    inner = is_inner(network, enclosure, anchor)
    if not inner:
        return Verdict(outcome=Outcome.UNDECIDED if inner is None else Outcome.UNFITTED, method="anchor")
    if not is_certified(network, enclosure, box):
        outcome, boxes = quadtree.search(enclosure, anchor, box, budget(network))
        return Verdict(outcome=outcome, method="quadtree", boxes=boxes)
    outcome, boxes = quadtree.search(enclosure, anchor, box, _CROSS_CHECK_BOXES)
    if outcome is Outcome.CLOSED:
        raise ContradictionError(f"a network without critical points was judged closed: {network.to_dict()}")
    return Verdict(outcome=Outcome.TUNNEL, method="certificate", boxes=boxes)
