"""`tm.witness`: a narrow network that is built, and not trained, to close Circle's region.

Its last block has W = −wI and the bias b = −arccosh √(αw), so in each coordinate g(h) = εh + δ tanh(b − wh)
has a minimum at 0. After the input layer tanh(sx), the coordinates therefore sum to a constant plus a
multiple of |x|², up to third order. The blocks before it have W = (1 − ε)I/δ, and pass a small h through.
"""

import math
from dataclasses import replace

import numpy as np

from tunnelmap.arguments import number, whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import FaultError
from tunnelmap.models.settings import channel_weights
from tunnelmap.networks.network import Network
from tunnelmap.networks.place import DEFAULT_HALF_WIDTH
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.proofs.queries import verdict

# αw. Theorem 3.10 rules out any critical point while this is under 1.
_EXCESS = 1.05
# Circle's classes end and start at the radii 0.95 and 1.19, which its standardisation moves by up to 9%.
_INNER, _OUTER, _FARTHEST = 1.06, 1.085, 3.6
_HALVINGS = 30


def witness(alpha: float, depth: int) -> Network:
    """Build a narrow ResNet that closes the region on Circle, which shows that the architecture can.

    It has outer tanh blocks of width 2, and the larger of ε and δ is 1. Its largest weight is at most
    max(1, 1.05/α), and no such network with every ‖W‖ under 1/α has a closed region. A verdict depends on
    the logit's sign alone, so the logits are small: scale `w_out` and `b_out` together to make them larger.

    Args:
        alpha: The channel ratio δ/ε, from 0.001 to 1000.
        depth: The number of blocks, from 1 to 40.

    Returns:
        A network that is proved `closed` on Circle's domain, and is right on all of Circle's points.

    Raises:
        InputError: An argument is out of its range.

    Example:
        >>> print(tm.verdict(tm.witness(alpha=1, depth=2)).outcome)
        closed
    """
    eps, delta = channel_weights(None, None, number("alpha", alpha, 1e-3, 1e3))
    depth = whole("depth", depth, 1, 40)
    # The largest s keeps the logits farthest from rounding error.
    for halvings in range(_HALVINGS):
        network = _built(eps, delta, depth, 2.0**-halvings)
        inner, outer = network.logit(_rings(0, _INNER)), network.logit(_rings(_OUTER, _FARTHEST))
        if inner.max() < outer.min():
            threshold = float(inner.max() + outer.min()) / 2
            network = replace(network, b_out=-threshold)
            if verdict(network).outcome is Outcome.CLOSED:
                return network
    raise FaultError(f"no witness was proved closed at alpha={alpha} and depth={depth}")


def _built(eps: float, delta: float, depth: int, slope: float) -> Network:
    w = np.tile((1 - eps) / delta * np.eye(2), (depth, 1, 1))
    b = np.zeros((depth, 2))
    w[-1], b[-1] = -_EXCESS * eps / delta * np.eye(2), -math.acosh(math.sqrt(_EXCESS))
    return Network(
        eps=eps,
        delta=delta,
        w_in=slope * np.eye(2),
        b_in=np.zeros(2),
        w=w,
        b=b,
        w_out=np.ones(2),
        b_out=0.0,
        box=DEFAULT_HALF_WIDTH,
        anchors=np.zeros((1, 2)),
    )


def _rings(least: float, most: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([radius * directions for radius in np.linspace(least, most, 16)])
