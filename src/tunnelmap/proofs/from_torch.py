"""Takes in a user's module or callable: as a `Network` where its form is known, else as a plain function."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunnelmap.checks import InputError, first_line
from tunnelmap.models.network import Floats, Network
from tunnelmap.models.settings import MAX_DIM


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def recognised(model: object) -> Network | None:
    if isinstance(model, Network):
        return model
    if not callable(model):
        raise InputError(
            f"verdict takes a Network, got {type(model).__name__}; "
            "see Network.from_dict, or pass a module or function"
        )
    if is_module(model):
        from tunnelmap.models.module import as_network

        # One that is past the limits of a Network can still be sampled.
        with suppress(InputError):
            return as_network(model)  # type: ignore[arg-type]
    return None


def input_dimension(model: Any) -> int:
    """That of a module's first linear layer, else 2."""
    layers = model.modules() if is_module(model) else ()
    return next((int(layer.in_features) for layer in layers if hasattr(layer, "in_features")), 2)


@dataclass(frozen=True)
class Foreign:
    """A model as a function from points (N, dim) to N logits."""

    model: Callable[[Any], Any]
    takes_tensors: bool

    def __call__(self, points: Floats) -> Floats:
        output = self._on_tensor(points) if self.takes_tensors else self.model(points.copy())
        if np.asarray(output).dtype == bool:
            raise ValueError("it returns true or false, not logits")
        logits = np.asarray(output, np.float64)
        if logits.shape == (len(points), 2):
            return logits[:, 1] - logits[:, 0]
        if logits.shape not in ((len(points),), (len(points), 1)):
            raise ValueError(f"it returns shape {logits.shape} for {len(points)} points")
        return logits.reshape(-1)

    def _on_tensor(self, points: Floats) -> Any:
        import torch

        parameters = self.model.parameters() if isinstance(self.model, torch.nn.Module) else iter(())
        like = next(parameters, torch.zeros(()))
        with torch.no_grad():
            output = torch.as_tensor(self.model(torch.tensor(points).to(like))).cpu()
        return (output.double() if output.is_floating_point() else output).numpy()


def as_function(model: Any, anchor: Floats) -> Foreign:
    """A module gets tensors. Another callable gets arrays, or tensors if it fails on those."""
    if len(anchor) > MAX_DIM:
        raise InputError(f"the input dimension must be at most {MAX_DIM}, got {len(anchor)}")
    if is_module(model):
        from tunnelmap.models.module import in_evaluation_mode

        attempts = [Foreign(in_evaluation_mode(model), True)]
    else:
        attempts = [Foreign(model, False), *[Foreign(model, True)] * ("torch" in sys.modules)]
    causes = []
    for function in attempts:
        try:
            # More points than coordinates, so that a function of one point cannot pass for one of many.
            function(np.tile(anchor, (MAX_DIM + 1, 1)))
        except Exception as error:
            causes.append(first_line(error))
        else:
            return function
    raise InputError(
        f"the model must map points of shape (N, {len(anchor)}) to N logits, but {causes[0]}; "
        "anchors= sets another dimension"
    )
