"""Tests networks against the conditions for having no critical point."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.models.domain import cube_grid
from tunnelmap.models.network import Network, domain_of, is_finite
from tunnelmap.proofs.bounds.network import Bounds, NetworkBounds
from tunnelmap.proofs.theorems.conditions import Certificates, evaluated, inapplicable
from tunnelmap.proofs.theorems.corners import MAX_UNITS

_GRID_BOXES_LOG2 = 6
_ENTRIES_AT_ONCE = 2**19


def certify(networks: Sequence[Network]) -> list[Certificates]:
    """On each network's own domain. Networks of one shape are done together, which is many times faster."""
    results: dict[int, Certificates] = {}
    alike = defaultdict(list)
    for index, network in enumerate(networks):
        if reason := _obstacle(network):
            results[index] = inapplicable(reason)
        else:
            alike[
                network.w.shape, network.dim, network.block, network.activation, network.input_layer
            ].append(index)
    for ((depth, units, width), *_), indices in alike.items():
        size = 1 + _ENTRIES_AT_ONCE // (1 + (depth * units * max(units, width) << min(units, MAX_UNITS)))
        for start in range(0, len(indices), size):
            chosen = indices[start : start + size]
            least, greatest = np.stack([slope_bounds(networks[index]) for index in chosen], axis=1)
            results.update(
                zip(chosen, evaluated([networks[k] for k in chosen], least, greatest), strict=True)
            )
    return [results[index] for index in range(len(networks))]


def slope_bounds(network: Network) -> Bounds:
    domain, count = domain_of(network), 2 ** (_GRID_BOXES_LOG2 // network.dim)
    return NetworkBounds(network).slopes(
        domain.points(cube_grid(network.dim, count)), domain.radii(1 / count)
    )


def _obstacle(network: Network) -> str:
    if network.is_flow:
        return "it is a neural ODE, for which Theorem 3.9 stands"
    if network.width > network.dim:
        return "the network is wider than its input"
    if network.activation not in BUILT_IN:
        return "the activation has no bounds"
    return "" if is_finite(network) else "a weight is not finite"
