"""What a network computes. The proofs know no more of a network than this."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import leaves


class Computation(ABC):
    """A function from points to one number, given by a graph and its weights wherever there is a graph.

    The methods take points of shape (N, dim).

    Attributes:
        needs_a_solver: Whether each value is the solution of an equation, and so is slow.
    """

    needs_a_solver = False

    @property
    @abstractmethod
    def dim(self) -> int:
        """The number of coordinates of a point."""

    @property
    @abstractmethod
    def graph(self) -> Graph | None:
        """The graph with the number as its one output, or None for the `reason` given."""

    @property
    @abstractmethod
    def reason(self) -> str:
        """Why there is no graph. It is empty if there is one."""

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """The numbers that the graph's weights stand for."""

    @property
    @abstractmethod
    def caption(self) -> str:
        """How a figure names the architecture."""

    @abstractmethod
    def values(self, points: Floats) -> Floats:
        """The number at each point."""

    @property
    def units(self) -> str:
        """What the number is, the "logit" or the model's own "output"."""
        return "logit"

    @property
    def question(self) -> str:
        """Which of several classes the number is about, as in "class 1 of 3". It is empty for two."""
        return ""

    @property
    def view(self) -> dict[str, Any]:
        """The paper's `eps`, `w`, `b` and the rest by name, where the computation can be put in its terms."""
        return {}

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    def gradients(self, points: Floats) -> Floats:
        return _with_gradient(self.graph_for("gradient")).values(points, self.weights)[1:].T

    def jacobians(self, points: Floats) -> Floats:
        """Each block's Jacobian, as (depth, N, width, width)."""
        raise InputError(f"jacobians takes a network of the paper's blocks, got Network({self})")

    def confirmed(self, points: Callable[[int], Floats]) -> "Computation":
        """Itself, unless the user's model disagrees with the graph. `points` gives about so many points."""
        return self

    def graph_for(self, purpose: str) -> Graph:
        graph = self.graph
        if graph is None:
            raise InputError(f"{purpose} needs a graph, and {self.caption} has none, as {self.reason}")
        return graph


@functools.lru_cache(maxsize=16)
def _with_gradient(graph: Graph) -> Graph:
    """The graph's one output, and then its gradient."""
    inputs = leaves("input", graph.dim)
    (result,) = graph.scalars(inputs)
    return Graph.of(graph.dim, [result, *gradient(result, inputs, with_masks=True)])
