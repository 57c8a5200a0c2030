"""Runs the user's own model along the evidence of a verdict that was proved on its graph."""

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.networks.network import Network, patches_of
from tunnelmap.networks.place import SEPARATION
from tunnelmap.proofs.outcome import Evidence


def points_along(evidence: Evidence, network: Network, count: int) -> Floats:
    """The anchors, any critical points, and about `count` points on the path, loops, wall or patches."""
    random = np.random.default_rng(0)
    found = [network.anchors, *(np.array([each.position]) for each in evidence.critical_points or ())]
    if network.goal == SEPARATION:
        return np.vstack(
            [patches_of(network).sample(count), *([] if evidence.point is None else [evidence.point])]
        )
    lines = evidence.loops if evidence.path is None else [evidence.path]
    found += [_spread_along(line, network.scale, max(count // len(lines), count // 8)) for line in lines]
    if evidence.boxes is not None and not lines:
        lower, upper = evidence.boxes.swapaxes(0, 1)
        # Half of the points by the boxes' faces and half by their number, so that neither size is missed.
        faces = ((upper - lower) / network.scale).max(axis=1) ** (network.dim - 1)
        chosen = random.choice(len(faces), count, p=(faces / faces.sum() + 1 / len(faces)) / 2)
        found.append(random.uniform(lower[chosen], upper[chosen]))
    return np.vstack(found)


def _spread_along(corners: Floats, scale: Floats | float, count: int) -> Floats:
    distances = np.append(0, np.linalg.norm(np.diff(corners / scale, axis=0), axis=1).cumsum())
    places = np.linspace(0, distances[-1], count)
    return np.column_stack([np.interp(places, distances, each) for each in corners.T])
