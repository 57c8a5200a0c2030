"""The states of a network layer by layer, and where a layer folds the plane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar
from tunnelmap.graph.waists import layer_stretches
from tunnelmap.networks.network import Network, resnet


class Layers(ABC):
    """A network's layers, which have these `widths`. Points are of shape (..., dim)."""

    network: Network
    widths: list[int]

    @abstractmethod
    def name(self, layer: int) -> str: ...

    @abstractmethod
    def _state(self, layer: int, points: Floats) -> Floats:
        """Of shape (width, points)."""

    @abstractmethod
    def _determinants(self, layers: list[int], points: Floats) -> dict[int, Floats]: ...

    def state(self, layer: int, points: Floats) -> Floats:
        """What the layer gives at the points, as (..., width)."""
        return self._state(layer, points).T.reshape(*points.shape[:-1], -1)

    def determinants(self, layers: Sequence[int], points: Floats) -> dict[int, Floats]:
        """The determinants of the Jacobians of those of the layers that map the plane to the plane."""
        planar = [layer for layer in layers if set(self.widths[max(layer - 1, 0) : layer + 1]) == {2}]
        return self._determinants(planar, points) if planar else {}


def layers_of(network: Network) -> Layers:
    return _BlockLayers(network) if network.computation.view else _GraphLayers(network)


class _BlockLayers(Layers):
    """Layer 0 is the paper's input layer, and the others are its blocks."""

    def __init__(self, network: Network) -> None:
        self.network, self._blocks = network, resnet(network, "plot_layers")
        self.widths = [network.width] * (1 + network.depth)

    def name(self, layer: int) -> str:
        return f"block {layer}" if layer else "input layer"

    def _state(self, layer: int, points: Floats) -> Floats:
        _, state = next(islice(self._blocks.layers(points), layer, None))
        return state

    def _determinants(self, layers: list[int], points: Floats) -> dict[int, Floats]:
        of_blocks = np.linalg.det(self.network.jacobians(points))
        return {layer: of_blocks[..., layer - 1] for layer in layers if layer}


class _GraphLayers(Layers):
    def __init__(self, network: Network) -> None:
        graph = network.graph
        if graph is None:
            raise InputError(f"plot_layers needs a graph, and this model has none, as {network.reason}")
        self.network, self._layers = network, layer_stretches(*graph.scalars())
        self.widths = [len(each.after) for each in self._layers]

    def name(self, layer: int) -> str:
        return f"layer {layer}"

    def _state(self, layer: int, points: Floats) -> Floats:
        return self._values(self._layers[layer].after, points)

    def _determinants(self, layers: list[int], points: Floats) -> dict[int, Floats]:
        return {x: self._determinant(x, points) for x in layers if len(self._layers[x].before) == 2}

    def _determinant(self, layer: int, points: Floats) -> Floats:
        (a, b), (c, d) = self._layers[layer].jacobian()
        return self._values([a * d - b * c], points).reshape(points.shape[:-1])

    def _values(self, results: list[Scalar], points: Floats) -> Floats:
        dim = self.network.dim
        return Graph.of(dim, results).values(points.reshape(-1, dim), self.network.weights)
