"""A network as it is judged: what it computes, with its domain, its anchors and its goal."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import Field, InitVar, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arguments import as_points, of_type
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.networks.blocks import WEIGHTS, Blocks
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.domain import Domain
from tunnelmap.networks.formats import exchange
from tunnelmap.networks.patches import Patches, link
from tunnelmap.networks.place import DEFAULT_GOAL, PLACE, Box, TrainingData, checked_place, moved

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False, repr=False, init=False, kw_only=True)
class Network:
    """A network is a function with float64 weights, and the place where it is judged.

    Get one from `Study.network`, `from_torch`, `from_onnx` or `from_dict`. `dataclasses.replace` makes a
    changed copy.

    A network of the paper's blocks also offers its weights under the paper's names, with batch norm folded
    in. The input layer gives h = σ(w_in x + b_in), each block gives h = eps h + delta f(h), and the logit is
    w_out · h + b_out. In block l, f(h) is σ(w[l] h + b[l]) if the blocks are outer, and w_tilde[l] σ(w[l] h
    + b[l]) + b_tilde[l] if they are canonical. Any other network has no attributes for these weights.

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
        goal: What counts as closed: an "enclosure" of each anchor, a "saddle" as on XOR, a "minimum" as on
            the parabola, or the "separation" of two sets.
        centre: The centre of the domain.
        scale: The factor on `box` along each axis.
        data: The training data that plots show, or None.
        patches: For a separation, the sets that a data function brought. None stands for those of
            `data=link`.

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
    block: str = Blocks.block
    activation: str = Blocks.activation
    input_layer: bool = Blocks.input_layer
    w_tilde: Floats | None = None
    b_tilde: Floats | None = None
    goal: str = DEFAULT_GOAL
    centre: Floats = 0.0  # type: ignore[assignment]
    scale: Floats = 1.0  # type: ignore[assignment]
    data: TrainingData | None = None
    patches: Patches | None = None
    if TYPE_CHECKING:
        computation: Computation
    else:
        # `replace` passes it on, while `fields` and `asdict` leave it out.
        computation: InitVar[Computation] = None

    def __init__(self, *, computation: Computation | None = None, **fields: Any) -> None:
        if unknown := sorted(fields.keys() - Network.__dataclass_fields__.keys()):
            raise TypeError(f"a Network has no field {unknown[0]!r}")
        vars(self).update(fields)
        Network.__post_init__(self, computation)

    def __post_init__(self, computation: Computation | None = None) -> None:  # noqa: RUF033
        """Checks the fields, and makes the computation of the paper's weights if those are given."""
        fields = {name: x for name, x in vars(self).items() if name in Network.__dataclass_fields__}
        view = {name: value for name, value in fields.items() if name not in PLACE}
        if view and computation and not computation.view:
            raise InputError(
                f"{min(view)} belongs to a network of the paper's blocks, not to {computation.caption}"
            )
        if view or computation is None:
            computation = self._computing(Blocks.checked(view))
        data = of_type("data", fields.get("data"), TrainingData | None, "the data of another network")
        patches = of_type("patches", fields.get("patches"), Patches | None, "those of another network")
        self._hold(computation, **checked_place(fields, computation.dim), data=data, patches=patches)

    def _hold(self, computation: Computation, **place: Any) -> None:
        vars(self).update(
            computation.view or {"block": "", "activation": ""}, **place, computation=computation
        )

    @classmethod
    def _unchecked(cls, computation: Computation, **place: Any) -> Self:
        """For a place that is right by construction, with every array of its full shape."""
        network = object.__new__(cls)
        network._hold(computation, **place, data=None)
        return network

    @staticmethod
    def _computing(blocks: Blocks) -> Computation:
        """What a network of this class computes with the paper's weights."""
        return blocks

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

        Example:
            >>> record = tm.witness(alpha=1, depth=2).to_dict()
            >>> tm.Network.from_dict(record | {"box": 3}).box
            3.0
        """
        of_type("allow_import", allow_import, int | np.bool_, "True or False")
        return cls(**exchange.fields_of(record, allow_import))

    @staticmethod
    def from_torch(
        model: Callable[[Any], Any],
        *,
        dim: int | None = None,
        inner: int | None = None,
        box: Box | None = None,
        anchors: ArrayLike | None = None,
    ) -> Network:
        """Take a snapshot of a PyTorch model in evaluation mode. The model is left as it was.

        Args:
            model: A module, or a method of one, that maps points (N, dim) to a logit or some scores each.
                A last sigmoid, softmax or log-softmax is taken off, so that `logit` is 0 at its threshold.
            dim: The input dimension. It is needed only where the model runs on points of several.
            inner: For a model with a score for each class, the class that is asked about, counted from 0.
                The logit is then the greatest other score less that class's.
            box: The domain, as for `verdict`.
            anchors: Points of the inner class, as for `verdict`.

        Returns:
            A network with the model's present weights, which later training does not change. If the model
            does not trace, its verdicts are sampled.

        Raises:
            InputError: The model is no module or method of one, or does not run, or its output is
                ambiguous, or its input dimension is ambiguous or not from 1 to 8.

        Example:
            >>> tm.Network.from_torch(torch.nn.Linear(3, 1))
            Network(Linear, dim=3)
        """
        from tunnelmap.networks.formats.snapshot import of_module

        computation, template = of_module(model, dim, inner)
        kind: type[Network] = type(template) if template and computation.view else Network
        place = {name: getattr(template, name) for name in PLACE} if template else {}
        return placed(kind(computation=computation, **place), box, anchors)

    @staticmethod
    def from_onnx(
        path: str | os.PathLike[str],
        *,
        dim: int | None = None,
        inner: int | None = None,
        box: Box | None = None,
        anchors: ArrayLike | None = None,
    ) -> Network:
        """Read a network from an ONNX file. Its output is read as by `from_torch`.

        Args:
            path: A file of at most 64 MiB, with any weights that it keeps in other files. Its model has one
                input of floats, which is one point or has the points along its first axis.
            dim: The input dimension. It is needed only where the file leaves it open.
            inner: For a model with a score for each class, the class that is asked about, counted from 0.
                The logit is then the greatest other score less that class's.
            box: The domain, as for `verdict`.
            anchors: Points of the inner class, as for `verdict`.

        Returns:
            The file's network. If the model does not trace, its verdicts are sampled.

        Raises:
            InputError: The file cannot be read or is no such model, its input dimension differs from `dim`,
                or it leaves that dimension open and `dim` is not given.

        Example:
            >>> tm.Network.from_onnx("model.onnx")
            Network(model.onnx, dim=2)
        """
        from tunnelmap.networks.formats.onnx_file import of_file

        return placed(Network(computation=of_file(path, dim, inner)), box, anchors)

    def to_dict(self) -> dict[str, Any]:
        """Write the network in the exchange format, which `from_dict` and `tunnelmap verdict` read.

        Returns:
            A dict that is ready for `json.dumps`. It leaves out the training data.

        Raises:
            InputError: The network is a neural ODE, or is not made of the paper's blocks.

        Example:
            >>> tm.witness(alpha=1, depth=2).to_dict()["block"]
            'outer'
        """
        if self.blocks is None:
            raise InputError(f"the exchange format holds only networks of the paper's blocks, got {self!r}")
        if self.patches:
            raise InputError(
                "the exchange format holds no patches; write replace(net, patches=None, goal='enclosure')"
            )
        return exchange.record_of(vars(self))

    @property
    def dim(self) -> int:
        """The input dimension is the number of coordinates of a point."""
        return self.computation.dim

    @property
    def graph(self) -> Graph | None:
        """The graph is all that the proofs know of a network. It is None for the `reason` given."""
        return self.computation.graph

    @property
    def weights(self) -> Floats:
        """The weights are the numbers that the graph reads, as one vector."""
        return self.computation.weights

    @property
    def reason(self) -> str:
        """The reason says why a network has no graph, and can only be sampled. It is empty if it has one."""
        return self.computation.reason

    @property
    def domain(self) -> Domain:
        """The domain is the box in which the network is judged."""
        return Domain(self.centre, self.box * self.scale)

    @property
    def blocks(self) -> Blocks | None:
        """The paper's view of a ResNet of its blocks, which its theorems need. Any other network has None."""
        return self.computation if isinstance(self.computation, Blocks) else None

    @property
    def is_flow(self) -> bool:
        """Whether this is a neural ODE."""
        return self.blocks is None and bool(self.computation.view)

    @property
    def is_general(self) -> bool:
        """Whether this is a network of another form than the paper's."""
        return not self.computation.view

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

        Example:
            >>> tm.witness(alpha=1, depth=2).logit([[0, 0], [2, 0]]) < 0
            array([ True, False])
        """
        x = as_points(points, self.dim)
        return self.computation.values(x.reshape(-1, self.dim)).reshape(x.shape[:-1])

    def jacobians(self, points: ArrayLike) -> Floats:
        """Compute each block's Jacobian εI + δW̃DW, where D holds the activation's slopes.

        For a neural ODE, these are the Jacobians of the flow across each block.

        Args:
            points: Inputs of shape (..., dim).

        Returns:
            The Jacobians, of shape (..., depth, width, width).

        Raises:
            InputError: `points` has the wrong shape, or the network is not made of the paper's blocks.

        Example:
            >>> tm.witness(alpha=1, depth=5).jacobians([0, 0]).shape
            (5, 2, 2)
        """
        x = as_points(points, self.dim)
        jacobians = self.computation.jacobians(x.reshape(-1, self.dim))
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

        Example:
            >>> tm.witness(alpha=1, depth=2).gradient([[0, 0], [2, 0], [0, 2]]).shape
            (3, 2)
        """
        x = as_points(points, self.dim)
        return self.computation.gradients(x.reshape(-1, self.dim)).reshape(x.shape)

    def to_torch(self) -> torch.nn.Module:
        """Make an ordinary PyTorch module that computes the same function.

        Returns:
            A float64 module that maps points of shape (N, dim) to N logits.

        Raises:
            InputError: The network is a model that did not trace.

        Example:
            >>> tm.witness(alpha=1, depth=2).to_torch()(torch.zeros(4, 2)).shape
            torch.Size([4])
        """
        from tunnelmap.networks.formats.modules import GraphModule, ResNet

        module = ResNet(self.blocks, self) if self.blocks else GraphModule(self.computation, self)
        return module.eval()

    def __getattr__(self, name: str) -> Any:
        if name in (*WEIGHTS, "width", "depth"):
            raise AttributeError(f"{name} belongs to a network of the paper's blocks, and this is {self!r}")
        raise AttributeError(f"a Network has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.computation})"


class _PresentFields:
    """Lists the fields that a network has, or `dataclasses.replace` would read a view that it lacks."""

    def __init__(self, fields: dict[str, Field[Any]]) -> None:
        self._fields = fields

    def __get__(self, network: Network | None, _: type) -> dict[str, Field[Any]]:
        if network is None or network.computation.view:
            return self._fields
        return {name: self._fields[name] for name in (*PLACE, "computation")}


Network.__dataclass_fields__ = _PresentFields(Network.__dataclass_fields__)  # type: ignore[assignment]


def placed(network: Network, box: Box | None, anchors: ArrayLike | None) -> Network:
    """A copy with a user's `box` and `anchors`, where those are not None."""
    return replace(network, **moved(network.anchors, box, anchors))


def patches_of(network: Network) -> Patches:
    """Those that a network with the goal `separation` is asked about."""
    if not network.patches and network.dim not in (3, 5, 7):
        raise InputError(f"the goal separation needs input dimension 3, 5 or 7, got {network.dim}")
    return network.patches or link(network.dim)


def confirmed(network: Network, points: Callable[[int], Floats] | None = None) -> Network:
    """The network itself if the user's model agrees with its graph, and otherwise that model, to be sampled.

    `points` gives about so many points at which to compare them. By default they are all over the domain.
    """
    computation = network.computation.confirmed(points or network.domain.probes)
    return network if computation is network.computation else replace(network, computation=computation)


def resnet(network: object, purpose: str) -> Blocks:
    """The blocks of a ResNet, for what follows them one by one. Anything else is refused for that purpose."""
    if not isinstance(network, Network):
        raise InputError(f"{purpose} takes a Network, got {type(network).__name__}; see Network.from_dict")
    if network.blocks:
        return network.blocks
    if network.computation.view:
        raise InputError(f"{purpose} takes a ResNet, got a neural ODE; its to_resnet(steps) gives one")
    raise InputError(f"{purpose} takes a network of the paper's outer or canonical blocks, got {network!r}")
