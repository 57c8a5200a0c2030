"""The states of a network layer by layer, and where a layer folds the plane."""

from collections.abc import Sequence

import numpy as np

from tunnelmap.checks import InputError
from tunnelmap.graph.cuts import crossing, layer_ends, varying_steps
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar, leaves
from tunnelmap.graph.waists import Stretch
from tunnelmap.models.graphs import logit_of, why_sampled
from tunnelmap.models.network import Floats, Network, layers_of, resnet


class Layers:
    """Layer 0 of one of the paper's networks is its input layer, and the others are its blocks.

    Any other graph is cut between its functions, wherever at least two numbers cross.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        if not network.is_general:
            self.widths = [network.width] * (1 + resnet(network, "plot_layers").depth)
            return
        if reason := why_sampled(network):
            raise InputError(f"plot_layers needs a graph, and this model has none, as {reason}")
        graph, self._weights = logit_of(network)
        self._inputs = leaves("input", graph.dim)
        self._steps = steps = varying_steps(*graph.scalars(self._inputs))
        cuts = [sorted(alive, key=lambda x: x.serial) for alive in crossing(steps, steps[-1:])]
        last = max((index for index, each in enumerate(steps) if each.args and each.op != "dot"), default=0)
        final = min((cut for cut in cuts[last:] if len(cut) > 1), key=len, default=[])
        found = [*(cuts[end - 1] for end in layer_ends(steps, steps[-1:])), final]
        self._cuts: list[list[Scalar]] = [cut for cut in found if len(cut) > 1]
        self.widths = list(map(len, self._cuts))

    def name(self, layer: int) -> str:
        if self.network.is_general:
            return f"layer {layer}"
        return f"block {layer}" if layer else "input layer"

    def state(self, layer: int, points: Floats) -> Floats:
        """Of shape (..., width), at points (..., dim)."""
        if self.network.is_general:
            h = self._values(self._cuts[layer], points)
        else:
            h = next(h for index, (_, h) in enumerate(layers_of(self.network, points)) if index == layer)
        return h.T.reshape(*points.shape[:-1], -1)

    def determinants(self, layers: Sequence[int], points: Floats) -> dict[int, Floats]:
        """Of the Jacobians of those of the layers that map the plane to the plane."""
        planar = [layer for layer in layers if set(self.widths[max(layer - 1, 0) : layer + 1]) == {2}]
        if self.network.is_general:
            return {layer: self._determinant(layer, points) for layer in planar}
        if not planar:
            return {}
        of_blocks = np.linalg.det(self.network.jacobians(points))
        return {layer: of_blocks[..., layer - 1] for layer in planar if layer}

    def _determinant(self, layer: int, points: Floats) -> Floats:
        before = self._cuts[layer - 1] if layer else self._inputs
        steps = [each for each in self._steps if each not in before]
        (a, b), (c, d) = Stretch(before, steps, self._cuts[layer]).jacobian()
        return self._values([a * d - b * c], points).reshape(points.shape[:-1])

    def _values(self, results: list[Scalar], points: Floats) -> Floats:
        return Graph.of(self.network.dim, results).values(points.reshape(-1, self.network.dim), self._weights)
