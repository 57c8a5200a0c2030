"""Proved bounds on a neural ODE's exact flow, with as many steps as its weights call for."""

import math

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.graph import Graph
from tunnelmap.networks.flow import Flow
from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.bounds.program import Bounds, Runner
from tunnelmap.proofs.bounds.taylor import runner_of

# Steps for the whole flow. They are doubled until the bounds at single points are this close.
_FEWEST_STEPS, _MOST_STEPS, _CLOSE = 16, 512, 0.02
# Past this arithmetic for a box, building the program would take too long.
_MOST_COST = 2e7
_PROBES = 32


def can_be_bounded(network: Network) -> bool:
    """The integrator needs a bound on the activation's slope that holds everywhere."""
    return network.is_flow and all(map(math.isfinite, activation_named(network.activation).slopes))


class FlowBounds:
    """Like `NetworkBounds`, for a neural ODE. They hold for any number of `steps` a block."""

    def __init__(self, network: Network) -> None:
        assert isinstance(network.computation, Flow)
        self._network, self._blocks = network, network.computation.euler
        self.steps = 2 ** max(0, math.ceil(math.log2(_FEWEST_STEPS / max(1, network.depth))))
        self.runner, self.cost = runner_of(self._blocks, self.steps)
        probes = np.vstack([network.anchors, network.domain.probes(_PROBES)])
        while not self._is_close(probes) and self._refine():
            pass

    def __reduce__(self) -> tuple[type, tuple[Network]]:
        return FlowBounds, (self._network,)

    @np.errstate(invalid="ignore")
    def _is_close(self, points: Floats) -> bool:
        low, high = self.logits(points, 0.0)
        return bool((high - low <= _CLOSE * np.maximum(1, np.maximum(low, -high))).all())

    def _refine(self) -> bool:
        """Doubles the steps, if there is room for that."""
        if 2 * self.steps * max(1, self._blocks.depth) > _MOST_STEPS or 2 * self.cost > _MOST_COST:
            return False
        self.steps *= 2
        self.runner, self.cost = runner_of(self._blocks, self.steps)
        return True

    def logits(self, centres: Floats, radii: Floats | float) -> Bounds:
        low, high = self.runner(centres, radii)
        return Bounds(low[0], high[0])

    def after(self, patch: Graph) -> tuple[Runner, int]:
        return runner_of(self._blocks, self.steps, patch)

    def is_inner(self, point: Floats, level: float) -> bool | None:
        while True:
            (low,), (high,) = self.logits(point[None], 0.0)
            if not low < level <= high:
                return bool(high < level)
            if not self._refine():
                return None


LogitBounds = NetworkBounds | FlowBounds
