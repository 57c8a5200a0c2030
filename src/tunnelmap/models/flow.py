"""A neural ODE, held as the ResNet that is its Euler discretisation (Proposition 3.4)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.checks import InputError, whole
from tunnelmap.models.network import Floats, Network, resnet
from tunnelmap.schema import MAX_DEPTH

if TYPE_CHECKING:
    import torch

_BY_BLOCK = ("w", "b", "w_tilde", "b_tilde")


class NeuralODE(Network):
    """A neural ODE is a network whose blocks are flows, between the usual input and output layers.

    It solves h′ = (ε − 1) h / δ + f(h), with each block's f for a time δ. Values come from an adaptive
    solver, and are NaN where it fails. Get one from a study with `model=ode`, or from `from_resnet`.

    It has all the attributes of `Network`, which describe the ResNet that takes one Euler step a block.

    Attributes:
        eps: ε, which sets the linear term of the equation. At 1 there is none.
        delta: δ, the time for which each block's f acts.
    """

    is_flow: ClassVar[bool] = True

    @classmethod
    def from_resnet(cls, network: Network) -> NeuralODE:
        """Make the neural ODE of which each block of a ResNet is one Euler step (Proposition 3.4(b)).

        Args:
            network: A ResNet of the paper's blocks.

        Returns:
            The neural ODE, with the same weights, domain and anchors.

        Raises:
            InputError: The network is not a `Network` of the paper's blocks, or is a neural ODE already.
        """
        return cls(**vars(resnet(network, "from_resnet")))

    def to_resnet(self, steps: int = 1) -> Network:
        """Make the ResNet that solves the equation by Euler's method (Proposition 3.4(a)).

        Args:
            steps: The number of Euler steps for each block.

        Returns:
            A ResNet with `steps` times as many blocks.

        Raises:
            InputError: `steps` is not a positive whole number, or the ResNet would have over 1000 blocks,
                or over 4096 units in all.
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

    def logit(self, points: ArrayLike) -> Floats:
        """Evaluate the neural ODE at the given points, by solving its equation.

        Args:
            points: Inputs of shape (..., dim).

        Returns:
            The logits, of shape (...). The points are solved together, so all are NaN if the solver fails.

        Raises:
            InputError: The last axis of `points` does not have the length `dim`.
        """
        from tunnelmap.models import solver

        x = self._points(points)
        return solver.logits(self, x.reshape(-1, self.dim)).reshape(x.shape[:-1])

    def to_torch(self) -> torch.nn.Module:
        """Make a PyTorch module that solves the equation, and finds its gradients by the adjoint method.

        Returns:
            A float64 module in evaluation mode, which maps points of shape (N, dim) to N logits.
        """
        from tunnelmap.models import solver

        return solver.Flow(self).eval()

    def to_dict(self) -> dict[str, Any]:
        """Refuse to write the neural ODE in the exchange format, which would take it for a ResNet.

        Raises:
            InputError: Always. `to_resnet().to_dict()` gives the weights.
        """
        raise InputError("the exchange format holds no neural ODE; its weights are in to_resnet().to_dict()")

    def _factors(self, x: Floats) -> tuple[Floats, Floats]:
        """So `jacobians` are those of the flow across each block, and `gradient` is their product."""
        from tunnelmap.models import solver

        points = x.reshape(-1, self.dim)
        return self.to_resnet()._factors(points)[0], solver.jacobians(self, points)

    def __repr__(self) -> str:
        return super().__repr__().replace("Network", "NeuralODE")
