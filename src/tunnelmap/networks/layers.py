"""The states of a network layer by layer, and where a layer folds the plane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.cuts import crossing, layer_ends, varying_steps
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar, leaves
from tunnelmap.graph.waists import Stretch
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
    """The graph is cut between its functions, wherever at least two numbers cross."""

    def __init__(self, network: Network) -> None:
        graph = network.graph
        if graph is None:
            raise InputError(f"plot_layers needs a graph, and this model has none, as {network.reason}")
        self.network, self._inputs = network, leaves("input", graph.dim)
        self._steps = steps = varying_steps(*graph.scalars(self._inputs))
        cuts = [sorted(alive, key=lambda x: x.serial) for alive in crossing(steps, steps[-1:])]
        last = max((index for index, each in enumerate(steps) if each.args and each.op != "dot"), default=0)
        final = min((cut for cut in cuts[last:] if len(cut) > 1), key=len, default=[])
        found = [*(cuts[end - 1] for end in layer_ends(steps, steps[-1:])), final]
        self._cuts: list[list[Scalar]] = [cut for cut in found if len(cut) > 1]
        self.widths = list(map(len, self._cuts))

    def name(self, layer: int) -> str:
        return f"layer {layer}"

    def _state(self, layer: int, points: Floats) -> Floats:
        return self._values(self._cuts[layer], points)

    def _determinants(self, layers: list[int], points: Floats) -> dict[int, Floats]:
        return {layer: self._determinant(layer, points) for layer in layers}

    def _determinant(self, layer: int, points: Floats) -> Floats:
        before = self._cuts[layer - 1] if layer else self._inputs
        steps = [each for each in self._steps if each not in before]
        (a, b), (c, d) = Stretch(before, steps, self._cuts[layer]).jacobian()
        return self._values([a * d - b * c], points).reshape(points.shape[:-1])

    def _values(self, results: list[Scalar], points: Floats) -> Floats:
        dim = self.network.dim
        return Graph.of(dim, results).values(points.reshape(-1, dim), self.network.weights)
