"""A network as it is judged: float64 weights, with batch norm folded in."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.checks import InputError, as_points, of_type
from tunnelmap.graph.activations import activation_named
from tunnelmap.models import exchange
from tunnelmap.models.domain import Domain

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]


class TrainingData(NamedTuple):
    """Training data go with a network so that plots can show them.

    Attributes:
        points: The inputs, of shape (N, dim), in the network's coordinates.
        targets: The N targets.
        axis_names: The names of the coordinates, which label plots.
        class_names: The names of the classes, which label plots.
    """

    points: Floats
    targets: Floats
    axis_names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Network:
    """A network holds a model's float64 weights, with batch norm folded in, and says where it is judged.

    The input layer gives h = σ(w_in x + b_in), each block gives h = eps h + delta f(h), and the logit is
    w_out · h + b_out. In block l, f(h) is σ(w[l] h + b[l]) if the blocks are outer, and w_tilde[l] σ(w[l] h
    + b[l]) + b_tilde[l] if they are canonical. Get one from `Study.network` or `Network.from_dict`.

    A network of any other form, as `from_torch` and `from_onnx` give, has no fields for these weights.

    Attributes:
        eps: The weight ε of the skip channel.
        delta: The weight δ of the residual channel.
        w_in: The input layer's matrix, of shape (width, dim).
        b_in: The input layer's bias, of shape (width,).
        w: The blocks' matrices, of shape (depth, inner width, width). An outer block's inner width is the
            width.
        b: The blocks' biases, of shape (depth, inner width).
        w_out: The output layer's weights, of shape (width,).
        b_out: The output layer's bias.
        box: The half-width of the domain, which is `centre` ± `box` · `scale`.
        anchors: The points of the inner class whose regions are judged, one a row.
        block: The form of f, "outer" or "canonical".
        activation: The name of σ if it is built in, or else its import path.
        input_layer: Whether σ follows the first affine map.
        w_tilde: The second matrices of canonical blocks, of shape (depth, width, inner width), or None.
        b_tilde: The second biases of canonical blocks, of shape (depth, width), or None.
        goal: What counts as closed: an "enclosure" of each anchor, a "saddle" as on XOR, or a "minimum" as
            on the parabola.
        centre: The centre of the domain.
        scale: The factor on `box` along each axis.
        data: The training data that plots show, or None.
        is_flow: Whether this is a neural ODE.
        is_general: Whether this is a network of another form than the paper's.

    Raises:
        InputError: A field has the wrong shape or an invalid value, or the network is too large.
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
        of_type("data", self.data, TrainingData | None, "the data of another network")

    @classmethod
    def from_dict(cls, record: dict[str, Any], *, allow_import: bool = False) -> Network:
        """Make a network from one object of the exchange format, as `to_dict` writes it.

        Args:
            record: The object, whose keys docs/results.md lists.
            allow_import: Whether the activation may be an import path. Using such a network runs that code.

        Returns:
            The network that the object describes.

        Raises:
            InputError: The record is no dict, a key is missing, a value is unknown or has the wrong shape,
                the network is too large, or the activation is an import path and `allow_import` is false.
        """
        of_type("allow_import", allow_import, int | np.bool_, "True or False")
        return cls(**exchange.fields_of(record, allow_import))

    @staticmethod
    def from_torch(model: Callable[[Any], Any], *, dim: int | None = None) -> Network:
        """Take a snapshot of a PyTorch model in evaluation mode. The model is left as it was.

        Args:
            model: A module, or a method of one, that maps points (N, dim) to one logit or two scores each.
                A last sigmoid, softmax or log-softmax is taken off, so that `logit` is 0 at its threshold.
            dim: The input dimension. It is needed only where the model runs on points of several.

        Returns:
            A network with the model's present weights, which later training does not change. If the model
            does not trace, its verdicts are sampled.

        Raises:
            InputError: The model is no module or method of one, or does not run, or its output is
                ambiguous, or its input dimension is ambiguous or not from 1 to 8.
        """
        from tunnelmap.models.snapshot import of_module

        return of_module(model, dim)

    @staticmethod
    def from_onnx(path: str | os.PathLike[str], *, dim: int | None = None) -> Network:
        """Read a network from an ONNX file. Its output is read as by `from_torch`.

        Args:
            path: A file of at most 64 MiB, with any weights that it keeps in other files. Its model has one
                input of floats, which is one point or has the points along its first axis.
            dim: The input dimension. It is needed only where the file leaves it open.

        Returns:
            The file's network. If the model does not trace, its verdicts are sampled.

        Raises:
            InputError: The file cannot be read or is no such model, its input dimension differs from `dim`,
                or it leaves that dimension open and `dim` is not given.
        """
        from tunnelmap.models.onnx_file import of_file

        return of_file(path, dim)

    def to_dict(self) -> dict[str, Any]:
        """Write the network in the exchange format, which `from_dict` and `tunnelmap verdict` read.

        Returns:
            A dict that is ready for `json.dumps`. It leaves out the training data.

        Raises:
            InputError: The network is a neural ODE, or is not made of the paper's blocks.
        """
        return exchange.record_of(vars(self))

    @property
    def dim(self) -> int:
        """The input dimension is the number of coordinates of a point."""
        return int(self.w_in.shape[1])

    @property
    def width(self) -> int:
        """The width is the size of the state h, in a network of the paper's blocks."""
        return len(self.w_in)

    @property
    def depth(self) -> int:
        """The depth is the number of blocks, in a network of the paper's blocks."""
        return len(self.w)

    def logit(self, points: ArrayLike) -> Floats:
        """Evaluate the network at the given points.

        Args:
            points: Inputs of shape (..., dim).

        Returns:
            The logits, of shape (...). Negative means the inner class.

        Raises:
            InputError: The last axis of `points` does not have the length `dim`.
        """
        x = self._points(points)
        with np.errstate(all="ignore"):
            ((_, h),) = deque(layers_of(self, x), maxlen=1)
            logits: Floats = self.w_out @ h + self.b_out
        return logits.reshape(x.shape[:-1])

    def jacobians(self, points: ArrayLike) -> Floats:
        """Compute each block's Jacobian εI + δW̃DW, where D holds the activation's slopes.

        For a neural ODE, these are the Jacobians of the flow across each block.

        Args:
            points: Inputs of shape (..., dim).

        Returns:
            The Jacobians, of shape (..., depth, width, width).

        Raises:
            InputError: `points` has the wrong shape, or the network is not made of the paper's blocks.
        """
        x = self._points(points)
        _, jacobians = self._factors(x)
        return jacobians.swapaxes(0, 1).reshape(*x.shape[:-1], self.depth, self.width, self.width)

    def gradient(self, points: ArrayLike) -> Floats:
        """Compute the logit's gradient with respect to the input.

        For the paper's blocks, it is the product of Proposition 2.11.

        Args:
            points: Inputs of shape (..., dim).

        Returns:
            The gradients, of the same shape as `points`.

        Raises:
            InputError: `points` has the wrong shape, or the network is a model that did not trace.
        """
        x = self._points(points)
        input_slopes, jacobians = self._factors(x)
        with np.errstate(all="ignore"):
            row = np.broadcast_to(self.w_out, input_slopes.shape)
            for jacobian in jacobians[::-1]:
                row = np.einsum("pi,pij->pj", row, jacobian)
            gradients: Floats = (row * input_slopes) @ self.w_in
        return gradients.reshape(x.shape)

    def to_torch(self) -> torch.nn.Module:
        """Make an ordinary PyTorch module that computes the same function.

        Returns:
            A float64 module that maps points of shape (N, dim) to N logits.

        Raises:
            InputError: The network is a model that did not trace.
        """
        from tunnelmap.models.module import from_network

        return from_network(self)

    def _points(self, points: ArrayLike) -> Floats:
        return as_points(points, self.dim)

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
