"""How far a ResNet is, and can be, from its neural ODE and from its MLP, in the maximum norm."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tunnelmap.arguments import whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.networks.flow import NeuralODE
from tunnelmap.networks.network import Network, resnet
from tunnelmap.proofs.theorems.mlp import MLP, tildes
from tunnelmap.schema import MAX_DEPTH

_POINTS_LOG2 = 12


@dataclass(frozen=True, kw_only=True)
class Distance:
    """A distance says how far apart the logits of a ResNet and of its limit are, and can be at most.

    Attributes:
        measured: The greatest difference of the two logits on a grid of the domain.
        theorem: An upper bound whose constants come from each block's own weights.
        corollary: An upper bound whose constants come from the greatest norm of each kind of weight. It is
            None where the corollary does not apply.
    """

    measured: float
    theorem: float
    corollary: float | None


class _Constants(NamedTuple):
    """Bounds on f, its Lipschitz constant, the first state, and the output's Lipschitz constant."""

    size: float
    slope: float
    first: float
    output: float


def ode_distance(network: Network, steps: int = 1) -> Distance:
    """Measure and bound the distance between a neural ODE and the ResNet that is Euler's method for it.

    Args:
        network: A `NeuralODE`, or a ResNet of the paper's blocks, which stands for its neural ODE.
        steps: The number of Euler steps for each block. With 1, a ResNet is itself compared with its ODE.

    Returns:
        The measured distance, the bound of Theorem 3.6 and, for ε = 1, that of Corollary 3.8 with its
        missing factor ‖W‖.

    Raises:
        InputError: The network is not a `Network` of the paper's blocks with finite weights, tanh or the
            sigmoid, at least one block and δ > 0. It is also raised unless `steps` is a positive whole
            number that makes at most 1000 blocks, of at most 4096 units in all.

    Example:
        >>> net = tm.witness(alpha=1, depth=2)
        >>> distance = tm.ode_distance(net, steps=8)
        >>> distance.measured <= distance.theorem
        True
    """
    own, uniform = _constants(network)
    if not (network.delta > 0 and network.depth):
        raise InputError(f"a neural ODE needs a block and a positive delta, got {network!r}")
    ode = network if isinstance(network, NeuralODE) else NeuralODE.from_resnet(network)
    step = ode.delta / (steps := whole("steps", steps, 1, MAX_DEPTH))
    drift, time = (ode.eps - 1) / ode.delta, ode.duration

    def bound(constants: _Constants) -> float:
        # M bounds h″, the field's Jacobian times the field, so M / K bounds the field itself.
        with np.errstate(over="ignore"):
            reach = (constants.first + constants.size * time) * np.exp(max(drift, 0) * time)
            speed = abs(drift) * reach + constants.size
            return _product(
                constants.output, speed, step / 2, np.expm1((abs(drift) + constants.slope) * time)
            )

    points = _grid(ode)
    measured = float(abs(ode.logit(points) - ode.to_resnet(steps).logit(points)).max())
    return Distance(measured=measured, theorem=bound(own), corollary=None if drift else bound(uniform))


def mlp_distance(network: Network) -> Distance:
    """Measure and bound the distance between a ResNet and its MLP, the same network without its skips.

    Args:
        network: A ResNet of the paper's blocks, with 0 ≤ ε < 1.

    Returns:
        The measured distance, and the bounds of Theorem 4.12 and Corollary 4.15 in the form (4.7), which
        holds at every such ε.

    Raises:
        InputError: The network is not a ResNet of the paper's blocks with finite weights, tanh or the
            sigmoid, at least one block and 0 ≤ ε < 1.

    Example:
        >>> distance = tm.mlp_distance(tm.witness(alpha=2, depth=2))
        >>> distance.measured <= distance.theorem
        True
    """
    resnet(network, "mlp_distance")
    own, uniform = _constants(network)
    eps, delta, depth = network.eps, abs(network.delta), network.depth
    if not (0 <= eps < 1 and depth):
        raise InputError(f"the distance to the MLP needs a block and 0 <= eps < 1, got {network!r}")

    def bound(constants: _Constants) -> float:
        with np.errstate(over="ignore"):
            powers = (delta * constants.slope) ** np.arange(depth, dtype=float)
            state = constants.first + delta * constants.size / (1 - eps)
            return _product(
                eps, constants.output, _product(powers[-1], constants.first) + state * powers[:-1].sum()
            )

    points = _grid(network)
    measured = float(abs(network.logit(points) - MLP.from_resnet(network).logit(points)).max())
    shared = max(uniform.size, uniform.first)
    return Distance(
        measured=measured, theorem=bound(own), corollary=bound(uniform._replace(size=shared, first=shared))
    )


def _constants(network: Network) -> tuple[_Constants, _Constants]:
    """For the theorems and for the corollaries. The output layer is affine, so its constant is ‖w_out‖₁."""
    if not isinstance(network, Network) or not network.computation.is_finite:
        raise InputError("the bounds need a Network with finite weights")
    if not network.computation.view:
        resnet(network, "a distance")
    bounded = [name for name, each in BUILT_IN.items() if each.bounded]
    if network.activation not in bounded:
        raise InputError(
            f"the bounds need a bounded activation ({', '.join(bounded)}), got {network.activation}"
        )
    # Each of those lies within ±1.
    slope, (tilde, shift), domain = (
        max(map(abs, BUILT_IN[network.activation].slopes)),
        tildes(network),
        network.domain,
    )
    reach = abs(network.w_in @ domain.centre + network.b_in) + abs(network.w_in) @ domain.half
    ends = 1.0 if network.input_layer else float(reach.max()), float(abs(network.w_out).sum())
    size = float((abs(tilde).sum(axis=-1) + abs(shift)).max(initial=0))
    return (
        _Constants(size, slope * _norm(abs(tilde) @ abs(network.w)), *ends),
        _Constants(_norm(tilde) + _norm(shift[..., None]), slope * _norm(tilde) * _norm(network.w), *ends),
    )


def _norm(matrices: Floats) -> float:
    return float(abs(matrices).sum(axis=-1).max(initial=0))


def _product(*factors: float) -> float:
    """Zero where a factor is, even if another has overflowed."""
    return math.prod(map(float, factors)) if all(factors) else 0.0


def _grid(network: Network) -> Floats:
    axis = np.linspace(-1, 1, 2 ** (_POINTS_LOG2 // network.dim) + 1)
    return network.domain.points(np.stack(np.meshgrid(*[axis] * network.dim), -1).reshape(-1, network.dim))
