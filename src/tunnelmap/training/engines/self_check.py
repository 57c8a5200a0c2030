"""Before a worker trusts an engine on its card, it compares a short run with one on the CPU."""

import functools
from dataclasses import replace

import numpy as np

from tunnelmap.errors import first_line
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.engines.choice import ON_THE_CPU, load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.own.recipe import is_pure
from tunnelmap.training.settings import Cell, Member

_NETWORKS = 48
_EPOCHS = 2
_TOLERANCE = 1e-3
# Rounding at a kink, or in a gradient near zero, sends the odd network another way in any two engines.
_MOST_STRAYS = 12


@functools.cache
def self_check_failure(shape: Cell, device: str, engine: str = "cuda") -> str:
    """Why the engine cannot be trusted with this shape on this device; empty if it can."""
    members, peer = _members(shape), ON_THE_CPU[engine]
    expected = Ensemble(members)
    load_engine(peer)(expected, range(_EPOCHS), "cpu")
    train = load_engine(engine)
    if engine == "cuda":
        # It imports PyTorch, which a sweep on the CPUs does without.
        from tunnelmap.training.engines import cuda

        # The short run takes as much memory as the cell, so it is launched as the cell will be.
        train = functools.partial(cuda.train, least_words=cuda.words_needed(shape))
    try:
        found = Ensemble(members)
        train(found, range(_EPOCHS), device)
    except Exception as error:
        return f"it failed on this card ({first_line(error)})"
    if engine == peer and not is_pure(shape):
        # PyTorch draws other random numbers on a GPU.
        return ""
    agree = np.ones(_NETWORKS, bool)
    # Adam's steps hide the scale of a gradient, and its moments show it.
    for name in ("weights", "first_moments"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        agree &= abs(ours - theirs).max(axis=0) <= _TOLERANCE * abs(theirs).max(axis=0)
    strays = int((~agree).sum())
    return f"it differs from {peer} in {strays} of {_NETWORKS} test networks" if strays > _MOST_STRAYS else ""


def _members(shape: Cell) -> list[Member]:
    """The same compiled kernel and options, on a run too short to amplify rounding."""
    # From this depth on, the passes of a built-in block only repeat.
    model = (
        shape.model
        if shape.model.blueprint or shape.train.recipe
        else replace(shape.model, depth=min(shape.model.depth, 4))
    )
    # On a GPU, a batch of 150 takes both the unrolled loop over points and the one for the rest.
    batch_size = min(150, shape.batch_size)
    # The user's data has a size of its own, so drawn points of its dimension stand in.
    data = replace(
        DataSettings("ball", dim=shape.data.dim, classes=shape.data.classes)
        if shape.data.table
        else shape.data,
        train_size=min(shape.data.train_size, max(16, round(1.8 * batch_size))),
    )
    train = replace(shape.train, epochs=_EPOCHS, batch_size=batch_size)
    varied = [replace(model, eps=1 - seed % 3 / 4, delta=1 - seed % 4 / 5) for seed in range(_NETWORKS)]
    return [
        Member(Cell(model if model.path else each, train, data), seed) for seed, each in enumerate(varied)
    ]
