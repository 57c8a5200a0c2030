"""The activations. Each is defined in one module, with everything that training and proofs need of it."""

from tunnelmap.graph.operations.imported import imported
from tunnelmap.graph.operations.kinds import Activation, BuiltIn
from tunnelmap.graph.operations.piecewise import ABS, LEAKY_RELU, RELU
from tunnelmap.graph.operations.sigmoid import SIGMOID
from tunnelmap.graph.operations.softplus import SOFTPLUS
from tunnelmap.graph.operations.tanh import TANH

BUILT_IN: dict[str, BuiltIn] = {each.name: each for each in (TANH, SIGMOID, SOFTPLUS, RELU, LEAKY_RELU, ABS)}


def activation_named(name: str) -> Activation:
    """A built-in activation, or the user's own at an import path."""
    return BUILT_IN.get(name) or imported(name)
