"""Tests networks against the conditions for having no critical point."""

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.graph.waists import layer_stretches
from tunnelmap.networks.domain import Domain, cube_grid
from tunnelmap.networks.network import Network, resnet
from tunnelmap.proofs.bounds.program import Bounds, bounds_of_each, program_of
from tunnelmap.proofs.certificates import waists
from tunnelmap.proofs.certificates.certificate import (
    CERTIFIED,
    NOT_APPLICABLE,
    THEOREM_3_9,
    WAISTS,
    Certificate,
)
from tunnelmap.proofs.certificates.conditions import Certificates, blocks_of, evaluated, inapplicable
from tunnelmap.proofs.certificates.corners import MAX_UNITS, corner_margins
from tunnelmap.schema import MAX_DIM

_GRID_BOXES_LOG2 = 6
_ENTRIES_AT_ONCE = 2**19
# The bounds of so many networks on the whole grid stay in the processor's cache.
_IN_THE_CACHE = 24
_cube_grid = functools.cache(cube_grid)


@exact_subnormals()
def certify(networks: Sequence[Network]) -> list[Certificates]:
    """On each network's own domain. Networks of one shape are done together, which is many times faster."""
    results: dict[int, Certificates] = {}
    alike = defaultdict(list)
    for index, network in enumerate(networks):
        if not network.computation.view:
            results[index] = inapplicable("it speaks of the paper's blocks alone") | {
                WAISTS: _waists(network)
            }
        elif reason := _obstacle(network):
            results[index] = inapplicable(reason)
        else:
            activation = activation_named(network.activation)
            shape = network.w.shape, network.block, activation, network.input_layer
            alike[*shape, network.domain.key].append(index)
    for ((depth, units, width), *_), indices in alike.items():
        at_corners = max(units, width) << min(units, MAX_UNITS)
        size = 1 + _ENTRIES_AT_ONCE // (1 + depth * units * max(at_corners, 2 << _GRID_BOXES_LOG2))
        for start in range(0, len(indices), size):
            chosen = indices[start : start + size]
            group = [networks[index] for index in chosen]
            results.update(zip(chosen, evaluated(group, *slope_bounds(group)), strict=True))
    return [results[index] for index in range(len(networks))]


def proof_among(certificates: Certificates) -> Certificate | None:
    """Theorems 3.10 and 4.17 rest on a library's singular values, so they do not count as proof."""
    certificate = certificates.get(THEOREM_3_9) or certificates.get(WAISTS) or certificates["corners"]
    return certificate if certificate.status == CERTIFIED else None


@np.errstate(all="ignore")
def block_margins(network: Network) -> dict[int, float]:
    """By its number, each block's corner margin, which is positive if the block is proved to be injective.

    A network of another form than the paper's has its layers for blocks.
    """
    if not network.blocks:
        graph = network.computation.graph_for("a certificate")
        is_square = [len(x.before) == len(x.after) for x in layer_stretches(*graph.scalars())]
        margins = waists.margins(graph, layer_stretches, network.weights, *_grid(network.domain))
        return {layer: margins[layer] if square else np.nan for layer, square in enumerate(is_square)}
    margins = np.full(network.depth, np.nan)
    if network.depth and network.width <= MAX_DIM and network.w.shape[1] <= MAX_UNITS:
        (margins,) = corner_margins(blocks_of([network], *slope_bounds([network])))
    return dict(enumerate(margins.tolist(), 1))


def slope_bounds(networks: Sequence[Network]) -> Bounds:
    """Each unit's least and greatest slope on the domain, for networks of one shape and domain.

    Both are (networks, 1 + depth, units), the input layer first. Entries beyond a layer's units mean nothing.
    """
    shape, weights = networks[0], np.array([each.weights for each in networks])
    program = program_of(resnet(shape, "slope_bounds").traced(with_slopes=True), with_forms=1)
    grid, parts = _grid(shape.domain), np.array_split(weights, -(-len(weights) // _IN_THE_CACHE))
    on_boxes = (bounds_of_each(program, part, *grid) for part in parts)
    ranges = np.hstack([(low.min(axis=2), high.max(axis=2)) for low, high in on_boxes])
    width, (depth, inner, _) = shape.width, shape.w.shape
    found = np.zeros((2, len(networks), 1 + depth, max(width, inner)))
    for layers, side in zip(found, ranges, strict=True):
        layers[:, 0, :width] = side[:, 1 : 1 + width]
        layers[:, 1:, :inner] = side[:, 1 + width :].reshape(len(networks), depth, inner)
    return Bounds(*found.clip(*activation_named(shape.activation).slopes))


def _grid(domain: Domain) -> tuple[Floats, Floats]:
    """The centres and the radii of boxes that cover the domain."""
    dim = domain.centre.shape[-1]
    count = 2 ** (_GRID_BOXES_LOG2 // dim)
    return domain.points(_cube_grid(dim, count)), domain.radii(1 / count)


def _waists(network: Network) -> Certificate:
    graph = network.graph
    if graph is None or not network.computation.is_finite:
        return Certificate(status=NOT_APPLICABLE, reason=network.reason or "a weight is not finite")
    return waists.certificate(graph, network.weights, *_grid(network.domain))


def _obstacle(network: Network) -> str:
    """Why the conditions say nothing of a network that has the paper's weights. It is empty if they do."""
    if network.blocks is None:
        return "it is a neural ODE, for which Theorem 3.9 stands"
    if network.width > network.dim:
        return "the network is wider than its input"
    if network.reason:
        return "the activation has no bounds"
    return "" if network.computation.is_finite else "a weight is not finite"
