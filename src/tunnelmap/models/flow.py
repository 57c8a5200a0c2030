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
    """h′ = (ε − 1) h / δ + f(h), with each block's f for a time δ, between the input and output layers.

    Values come from an adaptive solver, and are NaN where it fails. Get one from a study with
    `model=ode`, or from `from_resnet`.
    """

    is_flow: ClassVar[bool] = True

    @classmethod
    def from_resnet(cls, network: Network) -> NeuralODE:
        return cls(**vars(resnet(network, "from_resnet")))

    def to_resnet(self, steps: int = 1) -> Network:
        """Euler's method, with this many steps for each block."""
        steps = whole("steps", steps, 1, MAX_DEPTH // max(1, self.depth))
        fields: dict[str, Any] = vars(self) | {"delta": self.delta / steps}
        if steps > 1:
            fields["eps"] = 1 + (self.eps - 1) / steps
        for name in (name for name in _BY_BLOCK if fields[name] is not None):
            fields[name] = np.repeat(fields[name], steps, axis=0)
        return Network(**fields)

    @property
    def duration(self) -> float:
        return self.depth * self.delta

    def logit(self, points: ArrayLike) -> Floats:
        from tunnelmap.models import solver

        x = self._points(points)
        return solver.logits(self, x.reshape(-1, self.dim)).reshape(x.shape[:-1])

    def to_torch(self) -> torch.nn.Module:
        """A float64 module that solves the equation, and finds its gradients by the adjoint method."""
        from tunnelmap.models import solver

        return solver.Flow(self).eval()

    def to_dict(self) -> dict[str, Any]:
        raise InputError("the exchange format holds no neural ODE; its weights are in to_resnet().to_dict()")

    def _factors(self, x: Floats) -> tuple[Floats, Floats]:
        """So `jacobians` are those of the flow across each block, and `gradient` is their product."""
        from tunnelmap.models import solver

        points = x.reshape(-1, self.dim)
        return self.to_resnet()._factors(points)[0], solver.jacobians(self, points)

    def __repr__(self) -> str:
        return super().__repr__().replace("Network", "NeuralODE")
