"""A neural ODE, held as the ResNet that is its Euler discretisation (Proposition 3.4)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tunnelmap.arguments import whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.networks.blocks import Blocks
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.network import Network, resnet
from tunnelmap.schema import MAX_DEPTH

if TYPE_CHECKING:
    import torch

_BY_BLOCK = ("w", "b", "w_tilde", "b_tilde")


@dataclass(frozen=True, eq=False)
class Flow(Computation):
    """The exact flow of which each of the `euler` blocks takes one step."""

    euler: Blocks
    needs_a_solver = True

    @property
    def dim(self) -> int:
        return self.euler.dim

    @property
    def graph(self) -> None:
        return None

    @property
    def reason(self) -> str:
        return "it is a neural ODE, which has bounds only on its values and with a built-in activation"

    @property
    def weights(self) -> Floats:
        return self.euler.weights

    @property
    def view(self) -> dict[str, Any]:
        return self.euler.view

    @property
    def caption(self) -> str:
        return f"neural ODE: {self.euler.caption}"

    def __str__(self) -> str:
        return str(self.euler)

    def values(self, points: Floats) -> Floats:
        from tunnelmap.networks import solver

        return solver.logits(self.euler, points)

    def jacobians(self, points: Floats) -> Floats:
        from tunnelmap.networks import solver

        return solver.jacobians(self.euler, points)

    def gradients(self, points: Floats) -> Floats:
        return self.euler.chained(points, self.jacobians(points))


class NeuralODE(Network):
    """A neural ODE is a network whose blocks are flows, between the usual input and output layers.

    It solves h′ = (ε − 1) h / δ + f(h), with each block's f for a time δ. Values come from an adaptive
    solver. The points of one call are solved together, so all are NaN if it fails. Get one from a study with
    `model=ode`, or from `from_resnet`.

    It has all the attributes of `Network`, which describe the ResNet that takes one Euler step a block.

    Attributes:
        eps: ε, which sets the linear term of the equation. At 1 there is none.
        delta: δ, the time for which each block's f acts.
    """

    @staticmethod
    def _computing(blocks: Blocks) -> Computation:
        return Flow(blocks)

    @classmethod
    def from_resnet(cls, network: Network) -> NeuralODE:
        """Make the neural ODE of which each block of a ResNet is one Euler step (Proposition 3.4(b)).

        Args:
            network: A ResNet of the paper's blocks.

        Returns:
            The neural ODE, with the same weights, domain and anchors.

        Raises:
            InputError: The network is not a `Network` of the paper's blocks, or is a neural ODE already.

        Example:
            >>> tm.NeuralODE.from_resnet(tm.witness(alpha=1, depth=2)).duration
            2.0
        """
        resnet(network, "from_resnet")
        return cls(**vars(network))

    def to_resnet(self, steps: int = 1) -> Network:
        """Make the ResNet that solves the equation by Euler's method (Proposition 3.4(a)).

        Args:
            steps: The number of Euler steps for each block.

        Returns:
            A ResNet with `steps` times as many blocks.

        Raises:
            InputError: `steps` is not a positive whole number, or the ResNet would have over 1000 blocks,
                or over 4096 units in all.

        Example:
            >>> tm.NeuralODE.from_resnet(tm.witness(alpha=1, depth=2)).to_resnet(steps=4).depth
            8
        """
        steps = whole("steps", steps, 1, MAX_DEPTH // max(1, self.depth))
        fields: dict[str, Any] = vars(self) | {"delta": self.delta / steps}
        if steps > 1:
            fields["eps"] = 1 + (self.eps - 1) / steps
        for name in (name for name in _BY_BLOCK if fields[name] is not None):
            fields[name] = np.repeat(fields[name], steps, axis=0)
        return Network(**fields)

    @property
    def duration(self) -> float:
        """The duration is the time for which the flow runs, depth × δ."""
        return self.depth * self.delta

    def to_torch(self) -> torch.nn.Module:
        """Make a PyTorch module that solves the equation, and finds its gradients by the adjoint method.

        Returns:
            A float64 module in evaluation mode, which maps points of shape (N, dim) to N logits.

        Example:
            >>> module = tm.NeuralODE.from_resnet(tm.witness(alpha=1, depth=2)).to_torch()
        """
        from tunnelmap.networks import solver

        return solver.FlowModule(Blocks(**self.computation.view), self).eval()

    def to_dict(self) -> dict[str, Any]:
        """Refuse to write the neural ODE in the exchange format, which would take it for a ResNet.

        Raises:
            InputError: Always. `to_resnet().to_dict()` gives the weights.
        """
        raise InputError("the exchange format holds no neural ODE; its weights are in to_resnet().to_dict()")
