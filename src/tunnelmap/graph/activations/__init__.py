"""The activations σ of the built-in blocks, by name. Each is a small graph of one input."""

from tunnelmap.graph.activations.built_in import BUILT_IN, Activation, of_graph
from tunnelmap.graph.activations.own import own_activation
from tunnelmap.graph.graph import Graph


class StoredActivation(str):
    """An import path with the graph that a study keeps for it, so that nothing has to be imported."""

    graph: Graph


def activation_named(name: str) -> Activation:
    """A built-in activation, one that a study has stored, or the user's own at an import path."""
    if isinstance(name, StoredActivation):
        return of_graph(name.graph)
    if name in BUILT_IN:
        return BUILT_IN[name]
    return own_activation(name)
