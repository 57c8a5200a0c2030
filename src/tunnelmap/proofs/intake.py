"""Makes a `Network` of whatever a user asks about: a network, a PyTorch model or a plain function."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arguments import numbers_in, whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.tracing import doubts
from tunnelmap.graph.tracing.heads import Head, candidates, columns_in, wrong_call
from tunnelmap.networks.network import Network, confirmed, placed
from tunnelmap.networks.place import SEPARATION, Box, sides_of
from tunnelmap.networks.traced import Traced
from tunnelmap.schema import MAX_DIM

_PATCH_SAMPLES = 1024

Model: TypeAlias = Network | Callable[[Any], Any]


def as_network(
    model: object,
    dim: int | None = None,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
    inner: int | None = None,
) -> Network:
    """A copy that the caller cannot change, with the `box` and the `anchors` unless they are None.

    It keeps its graph only if the user's own model agrees with that, at points all over the domain.
    """
    dim = None if dim is None else whole("the input dimension", dim, 1, MAX_DIM)
    # A module of ours knows its own domain and goal.
    model = getattr(model, "_as_tunnelmap_network", lambda: model)()
    if isinstance(model, Network):
        if dim not in (None, model.dim):
            raise InputError(f"dim is {dim}, but the network has input dimension {model.dim}")
        if inner is not None:
            raise InputError(
                "a Network has its inner class already; give inner to from_torch or from_onnx, "
                "or data.inner to its sweep"
            )
        return confirmed(placed(model, box, anchors))
    if not callable(model):
        raise InputError(
            f"this takes a Network, got {type(model).__name__}; "
            "see Network.from_dict, or pass a module or function"
        )
    dim = dim or _dimension_of(box, anchors)
    torch = sys.modules.get("torch")
    if torch and isinstance(
        getattr(model, "__self__", model), torch.nn.Module | torch.export.ExportedProgram
    ):
        return confirmed(Network.from_torch(model, dim=dim, inner=inner, box=box, anchors=anchors))
    untraced = Traced(
        name=getattr(model, "__name__", type(model).__name__),
        inputs=2 if dim is None else whole("the input dimension", dim, 1, MAX_DIM),
        obstacle="it is a plain function, and only a PyTorch module or a method of one is traced",
        doubts=(doubts.PROBABILITY,),
    )
    network = placed(Network(computation=untraced), box, anchors)
    function, columns = _as_function(model, network.anchors[0], inner is not None)
    head = Head("output", scores=0 if inner is None else columns).asking(inner)
    has_two_columns = columns == 2 and inner is None
    sampled = replace(
        untraced, function=replace(function, head=head), head=head, has_two_columns=has_two_columns
    )
    return replace(network, computation=sampled)


def around_patches(model: object, inner: object, outer: object) -> Network:
    """The model with the goal of separating these patches, on about the box that they span."""
    from tunnelmap.networks.formats.patch_functions import traced_patches

    patches = traced_patches(inner, outer)
    points = patches.sample(_PATCH_SAMPLES)
    reach = 1e-9 * (1 + abs(points).max(axis=0))
    box = np.column_stack([points.min(axis=0) - reach, points.max(axis=0) + reach])
    if (dim := getattr(model, "dim", patches.dim)) != patches.dim and isinstance(model, Network):
        raise InputError(f"the patches have points of dimension {patches.dim}, and the network takes {dim}")
    return replace(as_network(model, patches.dim, box, points[:1]), goal=SEPARATION, patches=patches)


def _dimension_of(box: Box | None, anchors: ArrayLike | None) -> int | None:
    points, sides = numbers_in(anchors), sides_of("box", box)
    if points is not None and points.ndim:
        return int(points.shape[-1])
    return None if sides is None else len(sides)


@dataclass(frozen=True)
class _Function:
    """A plain function, whose output is both its logit and its own output."""

    model: Callable[[Any], Any]
    takes_tensors: bool
    head: Head = Head("output")  # noqa: RUF009

    def __call__(self, points: Floats) -> Floats:
        return self.head.readings(self.columns(points))

    def columns(self, points: Floats) -> Floats:
        output = self._on_tensor(points) if self.takes_tensors else self.model(points.copy())
        if np.asarray(output).dtype == bool:
            raise ValueError("it returns true or false, not logits")
        values = np.asarray(output, np.float64)
        if values.ndim > 2 or not columns_in(values.shape, len(points)):
            raise ValueError(f"it returns shape {values.shape} for {len(points)} points")
        return values.reshape(len(points), -1)

    def _on_tensor(self, points: Floats) -> Any:
        import torch

        with torch.no_grad():
            output = torch.as_tensor(self.model(torch.tensor(points).to(torch.zeros(())))).cpu()
        return (output.double() if output.is_floating_point() else output).numpy()


def _as_function(model: Any, anchor: Floats, several: bool) -> tuple[_Function, int]:
    """The function, and its number of columns. It gets arrays, or tensors if it fails on those."""
    causes = []
    for function in [_Function(model, False), *[_Function(model, True)] * ("torch" in sys.modules)]:
        try:
            # More points than coordinates, so that a function of one point cannot pass for one of many.
            columns = function.columns(np.tile(anchor, (MAX_DIM + 1, 1))).shape[1]
            candidates({"output": columns}, several)
            return function, columns
        except (Exception, SystemExit) as error:
            causes.append(cause_of(error))
    raise InputError(f"{wrong_call(len(anchor), causes[0])}; dim= or anchors= sets another dimension")
