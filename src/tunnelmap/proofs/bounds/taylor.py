"""A validated integrator, as a program that bounds the logit of a neural ODE's exact flow.

Each step of h′ = f(h) takes the Taylor polynomial in time on affine forms, which keeps the dependence on
the start. The remainder is the next coefficient, bounded by intervals on a box that holds the whole step.
`docs/proofs.md` has the argument.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.activations.built_in import Activation
from tunnelmap.graph.derivatives import tangents
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, Scalar, dot, leaves, ordered
from tunnelmap.graph.tracing import formulas
from tunnelmap.networks.blocks import Blocks, traced_blocks
from tunnelmap.proofs.bounds.program import Program, Runner, runner_for

_ORDER = 3
# The state's errors are merged into new symbols this often in a whole flow, so forms stay short.
_MERGES = 16
_PICARD_ROUNDS = 2

Vector = list[Scalar]


class _Intervals(NamedTuple):
    """Weights that stand for any number in [−1, 1], in [0, 1], and within a step's growth factor of 0."""

    unit: Scalar
    share: Scalar
    growth: Scalar


def runner_of(blocks: Blocks, steps: int, first: Graph | None = None) -> tuple[Runner, int]:
    """Bounds the flow with so many steps a block, a power of 2, at the points that the graph `first` gives.

    Also returns the cost of a box.
    """
    program = _program(blocks.shapes, activation_named(blocks.activation), blocks.input_layer, steps, first)
    weights = np.append(blocks.weights, [0.0, 0.5, 0.0])
    radii = np.append(np.zeros(len(blocks.weights)), [1.0, 0.5, _growth(blocks, steps)])
    return runner_for(program, weights, radii), program.cost


@np.errstate(all="ignore")
def _growth(blocks: Blocks, steps: int) -> float:
    """In a step of length t, no coordinate moves further than (e^(Lt) − 1) / Lt times t · max |f(h)|.

    That is Grönwall's lemma, where L is a Lipschitz constant of the field in the maximum norm.
    """
    tilde = np.eye(blocks.width) if blocks.w_tilde is None else abs(blocks.w_tilde)
    slope = max(map(abs, activation_named(blocks.activation).slopes))
    rows = (tilde @ abs(blocks.w)).sum(axis=-1).max(initial=0)
    rate = (abs(blocks.eps - 1) + abs(blocks.delta) * slope * rows) / steps
    # The slack is far more than rounding and a library's exponential can lose.
    return float(np.expm1(rate) / rate if rate > 1e-9 else 1.0) * (1 + 1e-6)


@functools.lru_cache(maxsize=32)
def _program(
    shapes: tuple[tuple[int, ...], ...],
    activation: Activation,
    input_layer: bool,
    steps: int,
    first: Graph | None,
) -> Program:
    blocks, count = traced_blocks(shapes, input_layer), sum(map(math.prod, shapes))
    intervals = _Intervals(*formulas.weights(count + np.arange(3)))
    points = first.scalars() if first else leaves("input", blocks.dim)
    h = list(formulas.matmul(blocks.w_in, np.array(points), blocks.b_in))
    h = list(map(activation.on_scalar, h)) if input_layer else h
    with_forms, with_symbols = set(ordered(h)), set(h)
    every = max(1, steps * blocks.depth // _MERGES)
    for block in range(blocks.depth):
        field = _Field(blocks, block, activation, steps)
        for step in range(1, steps + 1):
            series = field.series(h, field.order)
            with_forms.update(_made_since(h, [x for each in series for x in each]))
            rest = field.series(_enclosure(field, h, series[1], intervals), field.order + 1)[-1]
            h = [
                dot([*((ONE, x) for x in own), (intervals.unit, last)])
                for *own, last in zip(*series, rest, strict=True)
            ]
            with_forms.update(h)
            with_symbols.update(h if step % every == 0 or step == steps else ())
    (logit,) = formulas.matmul(blocks.w_out[None], np.array(h), blocks.b_out)
    return Program([logit], with_forms | {logit}, with_symbols=with_symbols)


def _made_since(known: Sequence[Scalar], results: Sequence[Scalar]) -> set[Scalar]:
    """The results, and what they are made from since the `known` scalars."""
    found, waiting = set(known), list(results)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += each.args
    return found


def _enclosure(field: "_Field", h: Vector, move: Vector, intervals: _Intervals) -> Vector:
    """A box that holds the solutions for a whole step. The Picard map takes such a box to a smaller one."""
    box = [dot([(ONE, x), *((intervals.growth, each) for each in move)]) for x in h]
    for _ in range(_PICARD_ROUNDS):
        box = [dot([(ONE, x), (intervals.share, y)]) for x, y in zip(h, field.series(box, 1)[1], strict=True)]
    return box


class _Field:
    """One block's field, in a time whose unit is one step."""

    def __init__(self, blocks: Any, block: int, activation: Activation, steps: int) -> None:
        self._w, self._b, self._derivatives = blocks.w[block], blocks.b[block], _derivatives(activation)
        self.order = len(self._derivatives) - 1
        is_outer, width = blocks.w_tilde is None, len(blocks.w_in)
        tilde = formulas.constants(np.eye(width)) if is_outer else blocks.w_tilde[block]
        # By the coefficient's order, since integrating divides by that.
        orders = range(1, self.order + 2)
        self._skip = [(blocks.eps - 1) / (steps * k) for k in orders]
        self._tilde = [tilde * (blocks.delta / (steps * k)) for k in orders]
        self._shift = (
            formulas.constants(np.zeros(width))
            if is_outer
            else blocks.b_tilde[block] * (blocks.delta / steps)
        )

    def series(self, h: Vector, order: int) -> list[Vector]:
        """The Taylor coefficients of the solution from h, up to that order."""
        series, units = (
            [h],
            [_Unit(self._derivatives, z, order) for z in formulas.matmul(self._w, np.array(h), self._b)],
        )
        activated = [each.value for each in units]
        for k in range(order):
            if k:
                sums = formulas.matmul(self._w, np.array(series[k]))
                activated = [each.next_coefficient(z) for each, z in zip(units, sums, strict=True)]
            rows = zip(series[k], self._tilde[k], self._shift, strict=True)
            series.append(
                [
                    dot([(self._skip[k], x), *zip(row, activated, strict=True), (int(not k), shift)])
                    for x, row, shift in rows
                ]
            )
        return series


class _Unit:
    """The Taylor coefficients of σ(z(t)), from those of z(t) one by one."""

    def __init__(self, derivatives: Sequence[Graph], z: Scalar, order: int) -> None:
        self.value, *self._factors = derivatives[order - 1].scalars([z])
        # powers[m][k] is the coefficient of t^k in (z(t) − z(0))^m.
        self._powers: dict[tuple[int, int], Scalar] = {}
        self._known = 0

    def next_coefficient(self, z: Scalar) -> Scalar:
        powers, k = self._powers, self._known + 1
        powers[1, k], self._known = z, k
        for m in range(2, k + 1):
            if m == k and k % 2 == 0:
                powers[m, k] = powers[m // 2, k // 2].apply("square")
            else:
                powers[m, k] = dot((powers[1, j], powers[m - 1, k - j]) for j in range(1, k - m + 2))
        return dot((self._factors[m - 1], powers[m, k]) for m in range(1, k + 1))


@functools.lru_cache(maxsize=16)
def _derivatives(activation: Activation) -> list[Graph]:
    """Graph m gives σ, σ′, σ″/2 and so on up to the order m. They end before the first that has no bounds."""
    (z,) = leaves("input", 1)
    found, graphs = [activation.on_scalar(z)], list[Graph]()
    for order in range(1, _ORDER + 2):
        graph = Graph.of(1, found)
        if order > 2 and any(node.op == "impulse" for node in graph.nodes):
            break
        graphs.append(graph)
        found.append(tangents(ordered(found[-1:]), {z: ONE})[found[-1]] / order)
    return graphs
