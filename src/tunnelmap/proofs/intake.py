"""Makes a `Network` of whatever a user asks about: a network, a PyTorch model or a plain function."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tunnelmap.checks import InputError, first_line, number, numbers_in, whole
from tunnelmap.graph.tracing.heads import PROBABILITY, own_output, wrong_call
from tunnelmap.models.general import OWN_OUTPUT, GeneralNetwork, likely_threshold
from tunnelmap.models.network import Floats, Network
from tunnelmap.schema import MAX_DIM

Model: TypeAlias = Network | Callable[[Any], Any]


def as_network(model: object, dim: int | None = None, **place: Any) -> Network:
    """A copy that the caller cannot change, with those of the fields in `place` that are not None."""
    dim = None if dim is None else whole("the input dimension", dim, 1, MAX_DIM)
    place = {name: value for name, value in place.items() if value is not None}
    # A module of ours knows its own domain and goal.
    model = getattr(model, "_as_tunnelmap_network", lambda: model)()
    if isinstance(model, Network):
        if dim not in (None, model.dim):
            raise InputError(f"dim is {dim}, but the network has input dimension {model.dim}")
        return replace(model, **place)
    if not callable(model):
        raise InputError(
            f"this takes a Network, got {type(model).__name__}; "
            "see Network.from_dict, or pass a module or function"
        )
    anchors = numbers_in(place.get("anchors"))
    dim = anchors.shape[-1] if dim is None and anchors is not None and anchors.ndim else dim
    torch = sys.modules.get("torch")
    if torch and isinstance(getattr(model, "__self__", model), torch.nn.Module):
        return replace(Network.from_torch(model, dim=dim), **place)
    dim = 2 if dim is None else whole("the input dimension", dim, 1, MAX_DIM)
    network = GeneralNetwork(
        name=getattr(model, "__name__", type(model).__name__),
        inputs=dim,
        reason="it is a plain function, and only a PyTorch module or a method of one is traced",
        may_be=PROBABILITY,
        **place,
    )
    return replace(network, function=_as_function(model, network.anchors[0]))


def at_level(network: Network, level: object, name: str = "level") -> tuple[Network, float]:
    """What is judged, and against what: the logit and 0, or the model's own output and the given level."""
    if level is not None:
        own = replace(network, reads=OWN_OUTPUT) if isinstance(network, GeneralNetwork) else network
        return own, checked_level(name, level)
    if isinstance(network, GeneralNetwork) and (threshold := likely_threshold(network)):
        looks = (
            "lie in [0, 1], as a probability's" if threshold > 0 else "lie below 0, as a log-probability's"
        )
        raise InputError(
            f"the model's values all {looks} do; if it is one, give {name}={threshold:.4g}, "
            f"and if it is a logit, {name}=0"
        )
    return network, 0.0


def checked_level(name: str, level: object) -> float:
    return number(name, level, -1e300, 1e300)


@dataclass(frozen=True)
class _Function:
    """A plain function, whose output is both its logit and its own output."""

    model: Callable[[Any], Any]
    takes_tensors: bool

    def __call__(self, points: Floats) -> Floats:
        output = self._on_tensor(points) if self.takes_tensors else self.model(points.copy())
        if np.asarray(output).dtype == bool:
            raise ValueError("it returns true or false, not logits")
        values = np.asarray(output, np.float64)
        if values.shape not in ((len(points),), (len(points), 1), (len(points), 2)):
            raise ValueError(f"it returns shape {values.shape} for {len(points)} points")
        return np.array([own_output(values.reshape(len(points), -1))] * 2)

    def _on_tensor(self, points: Floats) -> Any:
        import torch

        with torch.no_grad():
            output = torch.as_tensor(self.model(torch.tensor(points).to(torch.zeros(())))).cpu()
        return (output.double() if output.is_floating_point() else output).numpy()


def _as_function(model: Any, anchor: Floats) -> _Function:
    """It gets arrays, or tensors if it fails on those."""
    causes = []
    for function in [_Function(model, False), *[_Function(model, True)] * ("torch" in sys.modules)]:
        try:
            # More points than coordinates, so that a function of one point cannot pass for one of many.
            function(np.tile(anchor, (MAX_DIM + 1, 1)))
        except Exception as error:
            causes.append(first_line(error))
        else:
            return function
    raise InputError(f"{wrong_call(len(anchor), causes[0])}; dim= or anchors= sets another dimension")
