"""Proved bounds on one network over boxes, each given as centre ± radii."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.graph.derivatives import slopes, tangents
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, ZERO, dot, leaves, ordered
from tunnelmap.graph.waists import minors_of, stretches
from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.program import (
    Bounds,
    Program,
    Runner,
    bounds_of_each,
    program_of,
    runner_for,
    runners_for,
)


class NetworkBounds:
    """For finite weights and a graph. Radii broadcast against the centres (boxes, dim)."""

    def __init__(self, network: Network, runner: Runner | None = None) -> None:
        self._network, self._graph = network, network.computation.graph_for("a proof")
        program = program_of(self._graph)
        self.runner, self.cost = runner or runner_for(program, self._weights), program.cost
        self._at_points: dict[bytes, tuple[float, float]] = {}

    @classmethod
    def of_each(cls, networks: Sequence[Network]) -> list[Self | None]:
        """Far sooner than one by one, but only for use in one thread.

        It is None for a flow, and for a network that lacks a graph or has a weight that is not finite.
        """
        found: list[Self | None] = [None] * len(networks)
        vectors, alike = [network.weights for network in networks], defaultdict(list)
        for index, network in enumerate(networks):
            if graph := not network.is_flow and network.graph:
                alike[graph, len(vectors[index]), network.anchors.tobytes()].append(index)
        for (graph, *_), indices in alike.items():
            program, anchors = program_of(graph), networks[indices[0]].anchors
            weights = np.array([vectors[index] for index in indices])
            is_finite = np.isfinite(weights).all(axis=1)
            chosen, weights = itertools.compress(indices, is_finite), weights[is_finite]
            at_anchors = np.stack(bounds_of_each(program, weights, anchors, 0.0), axis=-1)[:, 0].tolist()
            keys = [anchor.tobytes() for anchor in anchors]
            for index, runner, own in zip(chosen, runners_for(program, weights), at_anchors, strict=True):
                found[index] = bounds = cls(networks[index], runner)
                bounds._at_points.update(zip(keys, own, strict=True))
        return found

    def __reduce__(self) -> tuple[type, tuple[Network]]:
        """A verdict holds these for its evidence, and addresses mean nothing in a copy."""
        return NetworkBounds, (self._network,)

    def logits(self, centres: Floats, radii: Floats | float) -> Bounds:
        """A lower and an upper bound for each box, infinite where the arithmetic could overflow."""
        low, high = self.runner(centres, radii)
        return Bounds(low[0], high[0])

    def at(self, point: Floats) -> tuple[float, float]:
        """The bounds at one point."""
        if known := self._at_points.get(point.tobytes()):
            return known
        (low,), (high,) = self.logits(point[None], 0.0)
        return low, high

    def after(self, patch: Graph) -> tuple[Runner, int]:
        """What bounds the logit at the points that the patch gives, and the cost of a box of parameters."""
        program = _after(self._graph, patch)
        return runner_for(program, self._weights), program.cost

    def derivatives(self, centres: Floats, radii: Floats | float) -> tuple[Bounds, Bounds]:
        """Bounds on each box's gradient (boxes, dim) and Hessian (boxes, dim, dim)."""
        dim = centres.shape[1]
        sides = [side[1:].T for side in self._derivatives(centres, radii)]
        return Bounds(*(x[:, :dim] for x in sides)), Bounds(
            *(x[:, dim:].reshape(-1, dim, dim) for x in sides)
        )

    def gradients(self, centres: Floats, radii: Floats | float) -> Bounds:
        """The first of the `derivatives` alone. They are tighter, since terms cancel in affine forms."""
        return Bounds(*(side[1:].T for side in self._gradients(centres, radii)))

    def is_regular(self, centres: Floats, radii: Floats | float) -> NDArray[np.bool_]:
        """Boxes on which the gradient is proved not to vanish.

        That holds if it does not vanish at some waist, and no stretch before that one loses rank. So a
        saturated layer, whose slopes are too small to bound away from 0, does not stand in the way.
        """
        low, high = self._at_waists(centres, radii)
        is_sure = np.logical_or.reduceat((low > 0) | (high < 0), _at_waists(self._graph)[1])
        full_rank, not_zero = np.logical_and.accumulate(is_sure[0::2]), is_sure[1::2]
        return np.asarray((full_rank & not_zero).any(axis=0))

    @cached_property
    def _weights(self) -> Floats:
        return self._network.weights

    @cached_property
    def _at_waists(self) -> Runner:
        return runner_for(program_of(_at_waists(self._graph)[0]), self._weights)

    @cached_property
    def _gradients(self) -> Runner:
        return runner_for(program_of(_with_derivatives(self._graph, False)), self._weights)

    @cached_property
    def _derivatives(self) -> Runner:
        return runner_for(program_of(_with_derivatives(self._graph), with_forms=1), self._weights)


@functools.lru_cache(maxsize=64)
def _after(graph: Graph, patch: Graph) -> Program:
    return program_of(Graph.of(patch.dim, graph.scalars(patch.scalars())))


@functools.lru_cache(maxsize=16)
def _at_waists(graph: Graph) -> tuple[Graph, list[int]]:
    """After the logit, for each waist: the minors of the Jacobian that leads to it, and the gradient there.

    Also returns where each of these groups starts.
    """
    (logit,), shared_slopes = graph.scalars(), functools.cache(slopes)
    gradient, groups = [ONE if any(node.op == "input" for node in graph.nodes) else ZERO], []
    for stretch in reversed(list(stretches(logit))):
        jacobian = stretch.jacobian(shared_slopes)
        groups += [gradient, [ONE] if stretch.never_folds else minors_of(jacobian)]
        gradient = [dot(zip(gradient, column, strict=True)) for column in zip(*jacobian, strict=True)]
    groups = [[ONE], gradient, *reversed(groups)]
    starts = list(itertools.accumulate(map(len, groups[:-1]), initial=1))
    return Graph.of(graph.dim, [logit, *itertools.chain(*groups)]), starts


@functools.lru_cache(maxsize=16)
def _with_derivatives(graph: Graph, has_hessian: bool = True) -> Graph:
    """The graph's one output, its gradient, and its Hessian row by row."""
    inputs, shared_slopes = leaves("input", graph.dim), functools.cache(slopes)
    (logit,) = graph.scalars(inputs)
    first = [tangents(ordered([logit]), {each: ONE}, shared_slopes)[logit] for each in inputs]
    if not has_hessian:
        return Graph.of(graph.dim, [logit, *first])
    second = [tangents(ordered(first[axis:]), {each: ONE}, shared_slopes) for axis, each in enumerate(inputs)]
    axes = range(graph.dim)
    return Graph.of(
        graph.dim, [logit, *first, *(second[min(a, b)][first[max(a, b)]] for a in axes for b in axes)]
    )
