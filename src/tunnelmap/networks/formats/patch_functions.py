"""Takes in the patches that a user has written in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tunnelmap.errors import InputError, cause_of, shown
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import lifted
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, batch_for
from tunnelmap.networks.formats.snapshot import of_module
from tunnelmap.networks.patches import MAX_PATCHES, SIDES, Patch, Patches, TracedPatch
from tunnelmap.networks.traced import COLUMNS, Traced
from tunnelmap.schema import MAX_DIM


class _Points(nn.Module):
    """Gives a column of zeros after the coordinates, so that even one coordinate is read as it stands."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, parameters: Tensor) -> Tensor:
        points = self.function(parameters)
        return torch.cat([points, torch.zeros_like(points[:, :1])], dim=1)


def listed_patches(inner: object, outer: object) -> list[list[Patch]]:
    """Each side may be one `Patch`, a list of them, or None."""
    sides: list[list[Any]] = [
        [] if x is None else list(x) if isinstance(x, list | tuple) else [x] for x in (inner, outer)
    ]
    for side, own, given in zip(SIDES, sides, (inner, outer), strict=True):
        if not all(isinstance(each, Patch) for each in own):
            raise InputError(f"{side} must be a Patch or a list of them, got {shown(given)}")
    if not 1 <= (count := sum(map(len, sides))) <= MAX_PATCHES:
        raise InputError(f"inner and outer must have 1 to {MAX_PATCHES} patches together, got {count}")
    return sides


def traced_patches(inner: object, outer: object) -> Patches:
    sides = zip(SIDES, listed_patches(inner, outer), strict=True)
    found = Patches(
        *(tuple(_traced(x, f"{side} patch {k}") for k, x in enumerate(own)) for side, own in sides)
    )
    if len(dims := {len(patch.graph.outputs) for *_, patch in found.each()}) > 1:
        raise InputError(f"all patches must lie in one space, and theirs have the dimensions {sorted(dims)}")
    return found


def values_of(patch: Patch, parameters: Any) -> Any:
    """The function's own points, as an array."""
    with torch.no_grad():
        points = patch.function(batch_for(_Points(patch.function), parameters))
    if not isinstance(points, Tensor) or points.ndim != 2 or len(points) != len(parameters):
        got = f"shape {tuple(points.shape)}" if isinstance(points, Tensor) else type(points).__name__
        raise ValueError(f"it returns {got} for N = {len(parameters)}")
    return points.double().numpy()


def _traced(patch: Patch, name: str) -> TracedPatch:
    ranges = tuple((low, high) for low, high in np.array(patch.ranges, float).tolist())
    domain = TracedPatch(Graph(0, (), ()), ranges).domain
    try:
        dim = values_of(patch, domain.probes(TRACED_POINTS)).shape[1]
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the {name} must map parameters of shape (N, {len(ranges)}) to points (N, dim), "
            f"but {cause_of(error)}"
        ) from None
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"the points of the {name} must have 1 to {MAX_DIM} coordinates, got {dim}")
    model = of_module(_Points(patch.function), len(ranges), inner=0)[0].confirmed(domain.probes)
    if not isinstance(model, Traced) or not model.trace or not model.is_finite:
        raise InputError(f"the {name} does not trace: {model.reason or 'a number of it is not finite'}")
    *points, _ = model.trace.scalars(None, list(map(lifted, model.weights.tolist())))[COLUMNS]
    return TracedPatch(Graph.of(len(ranges), points), ranges)
