"""A network as it is judged: float64 weights, with batch norm folded in."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.checks import InputError
from tunnelmap.graph.activations import activation_named
from tunnelmap.models import exchange
from tunnelmap.models.domain import Domain

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]


class TrainingData(NamedTuple):
    """Points in the network's coordinates, and their targets. The names label plots."""

    points: Floats
    targets: Floats
    axis_names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Network:
    """h = σ(w_in x + b_in); h = eps h + delta f(h) in each block; logit = w_out · h + b_out.

    f(h) is σ(w[l] h + b[l]) in an `outer` block, and w_tilde[l] σ(w[l] h + b[l]) + b_tilde[l] in a
    `canonical` one. Without an `input_layer` the first σ is left out. The domain is `centre` ± `box` ·
    `scale`, `goal` says what counts as closed, and `anchors` holds one point of the inner class a row.
    Get one from `Study.network` or `Network.from_dict`.

    A network of any other form, as `from_torch` and `from_onnx` give, has no fields for these weights.
    """

    eps: float
    delta: float
    w_in: Floats
    b_in: Floats
    w: Floats
    b: Floats
    w_out: Floats
    b_out: float
    box: float
    anchors: Floats
    block: str = "outer"
    activation: str = "tanh"
    input_layer: bool = True
    w_tilde: Floats | None = None
    b_tilde: Floats | None = None
    goal: str = "enclosure"
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0
    data: TrainingData | None = None
    is_flow: ClassVar[bool] = False
    is_general: ClassVar[bool] = False

    def __post_init__(self) -> None:
        # The kernels trust these shapes and types, however the network was made.
        vars(self).update(exchange.checked_fields(vars(self)))

    @classmethod
    def from_dict(cls, record: dict[str, Any], *, allow_import: bool = False) -> Network:
        """Read one object of the exchange format. An activation's import path needs `allow_import`."""
        return cls(**exchange.fields_of(record, allow_import))

    @staticmethod
    def from_torch(model: Callable[[Any], Any], *, dim: int | None = None) -> Network:
        """Take a snapshot of a PyTorch model in evaluation mode. The model is left as it was.

        Args:
            model: A module, or a method of one, that maps points (N, dim) to one logit or two scores each.
                A last sigmoid, softmax or log-softmax is taken off, so that `logit` is 0 at its threshold.
            dim: The input dimension. It is needed only where the model runs on points of several.

        Raises:
            InputError: The model does not run, or its input dimension or its output is ambiguous.
        """
        from tunnelmap.models.snapshot import of_module

        return of_module(model, dim)

    @staticmethod
    def from_onnx(path: str | os.PathLike[str], *, dim: int | None = None) -> Network:
        """Read an ONNX file whose one input has shape (N, dim). Its output is read as by `from_torch`.

        Raises:
            InputError: The file is no such model, or leaves the input dimension open and `dim` is not given.
        """
        from tunnelmap.models.onnx_file import of_file

        return of_file(path, dim)

    def to_dict(self) -> dict[str, Any]:
        """The network in the exchange format, ready for `json.dumps`."""
        return exchange.record_of(vars(self))

    @property
    def dim(self) -> int:
        return int(self.w_in.shape[1])

    @property
    def width(self) -> int:
        return len(self.w_in)

    @property
    def depth(self) -> int:
        return len(self.w)

    def logit(self, points: ArrayLike) -> Floats:
        """The logits at points of shape (..., dim). Negative means the inner class."""
        x = self._points(points)
        with np.errstate(all="ignore"):
            ((_, h),) = deque(layers_of(self, x), maxlen=1)
            logits: Floats = self.w_out @ h + self.b_out
        return logits.reshape(x.shape[:-1])

    def jacobians(self, points: ArrayLike) -> Floats:
        """Each block's Jacobian εI + δW̃DW at points (..., dim), with shape (..., depth, width, width)."""
        x = self._points(points)
        _, jacobians = self._factors(x)
        return jacobians.swapaxes(0, 1).reshape(*x.shape[:-1], self.depth, self.width, self.width)

    def gradient(self, points: ArrayLike) -> Floats:
        """The logit's gradient at points (..., dim), as the product of Proposition 2.11."""
        x = self._points(points)
        input_slopes, jacobians = self._factors(x)
        with np.errstate(all="ignore"):
            row = np.broadcast_to(self.w_out, input_slopes.shape)
            for jacobian in jacobians[::-1]:
                row = np.einsum("pi,pij->pj", row, jacobian)
            gradients: Floats = (row * input_slopes) @ self.w_in
        return gradients.reshape(x.shape)

    def to_torch(self) -> torch.nn.Module:
        """An ordinary float64 module that maps points of shape (N, dim) to N logits."""
        from tunnelmap.models.module import from_network

        return from_network(self)

    def _points(self, points: ArrayLike) -> Floats:
        x = np.asarray(points, dtype=np.float64)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"points must have shape (..., {self.dim}), got {x.shape}")
        return x

    def _factors(self, x: Floats) -> tuple[Floats, Floats]:
        """The input layer's slopes (points, width), and the Jacobians (depth, points, width, width)."""
        slope = activation_named(self.activation).slope
        with np.errstate(all="ignore"):
            first, *sums = (z.T for z, _ in layers_of(self, x))
            slopes = slope(np.reshape(sums, (self.depth, len(first), self.w.shape[1])))
            residual = slopes[..., None] * self.w[:, None]
            if self.w_tilde is not None:
                residual = self.w_tilde[:, None] @ residual
            jacobians = self.eps * np.eye(self.width) + self.delta * residual
            return slope(first) if self.input_layer else np.ones_like(first), jacobians

    def __repr__(self) -> str:
        kinds = "".join(
            f", {name}={value!r}"
            for name, value in (("block", self.block), ("activation", self.activation))
            if value not in ("outer", "tanh")
        )
        sizes = f"depth={self.depth}, width={self.width}, eps={self.eps:g}, delta={self.delta:g}"
        return f"Network({sizes}{kinds})"


def unchecked(kind: type[Network], **fields: Any) -> Network:
    """For fields that are right by construction: every array contiguous float64, of its full shape."""
    network = object.__new__(kind)
    vars(network).update(fields, data=None)
    return network


def resnet(network: object, purpose: str) -> Network:
    """For what follows the blocks one by one, and would take a neural ODE for its Euler steps."""
    if not isinstance(network, Network):
        raise InputError(f"{purpose} takes a Network, got {type(network).__name__}; see Network.from_dict")
    if network.is_flow:
        raise InputError(f"{purpose} takes a ResNet, got a neural ODE; its to_resnet(steps) gives one")
    if network.is_general:
        raise InputError(
            f"{purpose} takes a network of the paper's outer or canonical blocks, got {network!r}"
        )
    return network


def layers_of(network: Network, points: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The argument of σ and the state h, each (units, points), for the input layer and each block."""
    value = activation_named(network.activation).value
    return run_layers(network, points.reshape(-1, network.dim).T, lambda w, h, b: w @ h + b, value)


def run_layers(
    network: Network, inputs: Any, affine: Callable[..., Any], activate: Callable[[Any], Any]
) -> Iterator[tuple[Any, Any]]:
    """`layers_of` in any arithmetic, in which `affine(w, h, b)` is w h + b."""
    z = affine(network.w_in, inputs, network.b_in[:, None])
    h = activate(z) if network.input_layer else z
    yield z, h
    for layer, (w, b) in enumerate(zip(network.w, network.b, strict=True)):
        z = affine(w, h, b[:, None])
        residual = activate(z)
        if network.w_tilde is not None and network.b_tilde is not None:
            residual = affine(network.w_tilde[layer], residual, network.b_tilde[layer, :, None])
        h = network.eps * h + network.delta * residual
        yield z, h


def is_finite(network: Network) -> bool:
    if network.is_general:
        # A module may hold an infinite number that plays no part, such as the best loss so far. Without a
        # graph, only its values can tell.
        graph = vars(network)["graph"]
        return graph is None or bool(np.isfinite(vars(network)["weights"][graph.used_weights]).all())
    numbers = [value for value in vars(network).values() if isinstance(value, np.ndarray | float)]
    return bool(np.isfinite(np.concatenate(numbers, axis=None)).all())


def domain_of(network: Network, box: object = None) -> Domain:
    """The network's domain, with another half-width where `box` is given."""
    half_width = network.box if box is None else exchange.checked_half_width("box", box)
    return Domain(np.asarray(network.centre), half_width * np.asarray(network.scale))
