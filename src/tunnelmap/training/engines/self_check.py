"""Before a worker trusts a kernel on its card, it compares a short run with the `simd` engine."""

import functools
from dataclasses import replace

import torch

from tunnelmap.checks import first_line
from tunnelmap.training.engines import cuda, simd
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell, Member

# A whole warp and half of the next.
_NETWORKS = 48
_EPOCHS = 2
_TOLERANCE = 1e-3
# Rounding at a kink, or in a gradient near zero, sends the odd network another way in any two engines.
_MOST_STRAYS = 12


@functools.cache
def self_check_failure(shape: Cell, device: str) -> str:
    """Why the `cuda` engine cannot be trusted with this shape; empty if it can."""
    members = _members(shape)
    expected = Ensemble(members)
    simd.train(expected, range(_EPOCHS))
    try:
        found = Ensemble(members).to(device)
        cuda.train(found, range(_EPOCHS))
        found.cpu()
    except Exception as error:
        return f"it failed on this card ({first_line(error)})"
    agree = torch.ones(_NETWORKS, dtype=torch.bool)
    # Adam's steps hide the scale of a gradient, and its moments show it.
    for name in ("weights", "first_moments"):
        ours, theirs = getattr(found, name).detach(), getattr(expected, name).detach()
        agree &= (ours - theirs).abs().amax(dim=0) <= _TOLERANCE * theirs.abs().amax(dim=0)
    strays = int((~agree).sum())
    return f"it differs from simd in {strays} of {_NETWORKS} test networks" if strays > _MOST_STRAYS else ""


def _members(shape: Cell) -> list[Member]:
    """The same compiled kernel and options, on a run too short to amplify rounding."""
    # From this depth on, the passes of a built-in block only repeat.
    model = shape.model if shape.model.blueprint else replace(shape.model, depth=min(shape.model.depth, 4))
    # A file's test set is the rest of its rows, so drawn points of its dimension stand in.
    name = "ball" if shape.data.table else shape.data.name
    data = replace(shape.data, name=name, train_size=150, content="", anchors="", table=None)
    train = replace(shape.train, epochs=_EPOCHS, batch_size=64)
    varied = [replace(model, eps=1 - seed % 3 / 4, delta=1 - seed % 4 / 5) for seed in range(_NETWORKS)]
    return [
        Member(Cell(model if model.path else each, train, data), seed) for seed, each in enumerate(varied)
    ]
