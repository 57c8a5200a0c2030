"""The activations. Each is defined in one module, with everything that training and proofs need of it."""

from tunnelmap.networks.activations.imported import imported
from tunnelmap.networks.activations.kinds import Activation, BuiltIn
from tunnelmap.networks.activations.piecewise import ABS, LEAKY_RELU, RELU
from tunnelmap.networks.activations.sigmoid import SIGMOID
from tunnelmap.networks.activations.softplus import SOFTPLUS
from tunnelmap.networks.activations.tanh import TANH

BUILT_IN: dict[str, BuiltIn] = {each.name: each for each in (TANH, SIGMOID, SOFTPLUS, RELU, LEAKY_RELU, ABS)}


def activation_named(name: str) -> Activation:
    """A built-in activation, or the user's own at an import path."""
    return BUILT_IN.get(name) or imported(name)
