"""The paper's ResNet: an input layer, blocks h ← εh + δf(h), and an affine output layer."""

import functools
import math
import operator
import struct
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunnelmap.arguments import array_in, choice, flag
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.activations.built_in import BUILT_IN, Activation
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.tracing import formulas
from tunnelmap.networks.computation import Computation
from tunnelmap.schema import MAX_DEPTH, MAX_DIM, MAX_WIDTH
from tunnelmap.user_code import is_import_path

PAPER_BLOCKS = ("outer", "canonical")
# The most activations that a network of them may have.
MAX_UNITS = 4096
# In the order of the graph's weights. Only canonical blocks have the last two.
WEIGHTS = ("eps", "delta", "w_in", "b_in", "w", "b", "w_out", "b_out", "w_tilde", "b_tilde")
_pack_float = struct.Struct("d").pack
_PARTS = operator.attrgetter(*WEIGHTS)

Map = Callable[[Any], Any]


def block_step(h: Any, eps: Any, delta: Any, sums: Map, activate: Map, tilde: Map | None = None) -> Any:
    """The paper's block, εh + δ tilde(σ(sums(h))), on arrays, tensors or traced scalars.

    `sums` gives Wh + b, and an outer block has no `tilde`. Training, evaluation, the Jacobians and the graph
    of the proofs all run this one function.
    """
    skip, residual = eps * h, activate(sums(h))
    return skip + delta * (tilde(residual) if tilde else residual)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Blocks(Computation):
    """The weights of the paper's ResNet, which `Network` describes. Every array is contiguous float64.

    Values and derivatives come from products of matrices, which are faster than the graph, and also serve
    an activation that has none.
    """

    eps: float
    delta: float
    w_in: Floats
    b_in: Floats
    w: Floats
    b: Floats
    w_out: Floats
    b_out: float
    block: str = "outer"
    activation: str = "tanh"
    input_layer: bool = True
    w_tilde: Floats | None = None
    b_tilde: Floats | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        """From a user's values. Weights may be NaN or infinite: that network has diverged."""
        block, activation = (
            choice("block", given.get("block", "outer"), PAPER_BLOCKS),
            given.get("activation", "tanh"),
        )
        if not isinstance(activation, str) or not (activation in BUILT_IN or is_import_path(activation)):
            raise InputError(
                f"activation is {shown(activation)}, but this release knows only {', '.join(BUILT_IN)}"
            )
        w_in = array_in(given, "w_in", ("width", "dim"))
        width, dim = w_in.shape
        has_inner_width = block == "canonical" and not (isinstance(given.get("w"), list) and not given["w"])
        w = array_in(given, "w", ("depth", "inner width" if has_inner_width else width, width))
        depth, inner, _ = w.shape
        for name, size, most in (
            ("the input dimension", dim, MAX_DIM),
            ("the width", max(width, inner), MAX_WIDTH),
            ("the depth", depth, MAX_DEPTH),
            ("depth × width", depth * max(width, inner), MAX_UNITS),
        ):
            if size > most:
                raise InputError(f"{name} must be at most {most}, got {size}")
        shapes = {"b_in": (width,), "b": (depth, inner), "w_out": (width,)}
        if block == "canonical":
            shapes |= {"w_tilde": (depth, width, inner), "b_tilde": (depth, width)}
        elif given.get("w_tilde") is not None or given.get("b_tilde") is not None:
            raise InputError("w_tilde and b_tilde belong to block 'canonical', but block is 'outer'")
        parts: dict[str, Any] = {key: float(array_in(given, key, ())) for key in ("eps", "delta", "b_out")}
        parts |= {key: array_in(given, key, shape) for key, shape in shapes.items()}
        input_layer = flag("input_layer", given.get("input_layer", True))
        return cls(w_in=w_in, w=w, block=block, activation=activation, input_layer=input_layer, **parts)

    @property
    def dim(self) -> int:
        return int(self.w_in.shape[1])

    @property
    def width(self) -> int:
        return len(self.w_in)

    @property
    def depth(self) -> int:
        return len(self.w)

    @property
    def view(self) -> dict[str, Any]:
        return vars(self).copy()

    @property
    def reason(self) -> str:
        reason = activation_named(self.activation).reason
        return reason and f"its activation {self.activation} does not trace: {reason}"

    @property
    def graph(self) -> Graph | None:
        return None if self.reason else self.traced()

    @property
    def weights(self) -> Floats:
        # Twice as fast as `np.concatenate`, for parts that are this small.
        parts = [_pack_float(part) if isinstance(part, float) else part for part in self._parts()]
        return np.frombuffer(bytearray().join(parts))

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of the parts of the `weights`."""
        return tuple([getattr(part, "shape", ()) for part in self._parts()])

    @property
    def caption(self) -> str:
        sizes = f"depth {self.depth}, width {self.width}, ε = {self.eps:.3g}, δ = {self.delta:.3g}"
        return ", ".join([sizes, *self._unusual().values()])

    def __str__(self) -> str:
        sizes = f"depth={self.depth}, width={self.width}, eps={self.eps:g}, delta={self.delta:g}"
        return ", ".join([sizes, *(f"{name}={value!r}" for name, value in self._unusual().items())])

    def traced(self, with_slopes: bool = False) -> Graph:
        """The graph of the logit. `with_slopes` adds σ′ at each unit as an output, layer by layer."""
        return _graph(self.shapes, activation_named(self.activation), self.input_layer, with_slopes)

    def traced_jacobians(self) -> Graph:
        """The graph whose outputs are the entries of each block's Jacobian, row by row."""
        return _jacobians(self.traced(with_slopes=True), self.shapes)

    @np.errstate(all="ignore")
    def values(self, points: Floats) -> Floats:
        ((_, h),) = deque(self.layers(points), maxlen=1)
        return self.w_out @ h + self.b_out

    @np.errstate(all="ignore")
    def jacobians(self, points: Floats) -> Floats:
        """The derivative of a block is a block too, with σ′ at its sums in the place of σ."""
        _, *sums = (z.T for z, _ in self.layers(points))
        slopes = activation_named(self.activation).slope(
            np.reshape(sums, (self.depth, len(points), self.w.shape[1]))
        )
        tilde = None if self.w_tilde is None else functools.partial(np.matmul, self.w_tilde[:, None])
        activate = functools.partial(np.multiply, slopes[..., None])
        found: Floats = block_step(
            np.eye(self.width), self.eps, self.delta, lambda _: self.w[:, None], activate, tilde
        )
        return found

    def gradients(self, points: Floats) -> Floats:
        return self.chained(points, self.jacobians(points))

    @np.errstate(all="ignore")
    def chained(self, points: Floats, jacobians: Floats) -> Floats:
        """The logit's gradients, if the blocks have these Jacobians (Proposition 2.11)."""
        row = np.broadcast_to(self.w_out, (len(points), self.width))
        for jacobian in jacobians[::-1]:
            row = np.einsum("pi,pij->pj", row, jacobian)
        sums, _ = next(self.layers(points))
        slopes = activation_named(self.activation).slope(sums.T) if self.input_layer else np.ones_like(sums.T)
        gradients: Floats = (row * slopes) @ self.w_in
        return gradients

    def layers(self, points: Floats) -> Iterator[tuple[Floats, Floats]]:
        """The argument of σ and the state h, each (units, points), for the input layer and each block."""
        activate = activation_named(self.activation).value
        return self.run(points.reshape(-1, self.dim).T, lambda w, h, b: w @ h + b, activate)

    def run(self, inputs: Any, affine: Callable[..., Any], activate: Map) -> Iterator[tuple[Any, Any]]:
        """The `layers` in any arithmetic, in which `affine(w, h, b)` is w h + b."""
        z = affine(self.w_in, inputs, self.b_in[:, None])
        h = activate(z) if self.input_layer else z
        yield z, h
        for layer in range(self.depth):
            z, h = self._block(layer, h, affine, activate)
            yield z, h

    def _block(self, layer: int, h: Any, affine: Callable[..., Any], activate: Map) -> tuple[Any, Any]:
        def tilde(residual: Any) -> Any:
            if self.w_tilde is None or self.b_tilde is None:
                return residual
            return affine(self.w_tilde[layer], residual, self.b_tilde[layer, :, None])

        z = affine(self.w[layer], h, self.b[layer, :, None])
        return z, block_step(h, self.eps, self.delta, lambda _: z, activate, tilde)

    def _parts(self) -> tuple[Any, ...]:
        parts: tuple[Any, ...] = _PARTS(self)
        return parts[:-2] if self.w_tilde is None else parts

    def _unusual(self) -> dict[str, str]:
        named = {"block": self.block, "activation": self.activation}
        return {name: value for name, value in named.items() if value != getattr(Blocks, name)}


def traced_blocks(shapes: tuple[tuple[int, ...], ...], input_layer: bool) -> Any:
    """`Blocks` whose numbers are a graph's weights, in the order of `weights`."""
    parts: dict[str, Any] = {}
    start = 0
    for name, shape in zip(WEIGHTS, shapes, strict=False):
        parts[name] = formulas.weights(start + np.arange(math.prod(shape)).reshape(shape))
        start += math.prod(shape)
    return Blocks(input_layer=input_layer, **parts)


@functools.lru_cache(maxsize=32)
def _graph(
    shapes: tuple[tuple[int, ...], ...], activation: Activation, input_layer: bool, with_slopes: bool
) -> Graph:
    """Traces the blocks. One graph serves all networks of a shape, as even ε and δ are among its weights."""
    blocks = traced_blocks(shapes, input_layer)
    inputs = np.array(leaves("input", blocks.dim))[:, None]
    activate = functools.partial(formulas.each, activation.on_scalar)
    sums, states = zip(*blocks.run(inputs, formulas.matmul, activate), strict=True)
    results = [formulas.matmul(blocks.w_out, states[-1], blocks.b_out)[0]]
    if with_slopes:
        (z,) = leaves("input", 1)
        slope = Graph.of(1, gradient(activation.on_scalar(z), [z]))
        results += [slope.scalars([each])[0] for layer in sums for each in layer.flat]
    return Graph.of(blocks.dim, results)


@functools.lru_cache(maxsize=16)
def _jacobians(with_slopes: Graph, shapes: tuple[tuple[int, ...], ...]) -> Graph:
    blocks = traced_blocks(shapes, True)
    slopes = np.array(with_slopes.scalars()[1 + blocks.width :], object).reshape(*blocks.b.shape, 1)
    tilde = None if blocks.w_tilde is None else functools.partial(formulas.matmul, blocks.w_tilde)
    identity = np.eye(blocks.width).astype(object)
    matrices = block_step(identity, blocks.eps, blocks.delta, lambda _: blocks.w, slopes.__mul__, tilde)
    return Graph.of(blocks.dim, list(matrices.flat))
