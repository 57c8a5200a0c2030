"""Which engine trains a cell, and roughly what that costs. Importing this does not import PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tunnelmap.checks import InputError
from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.training.settings import Cell

if TYPE_CHECKING:
    from tunnelmap.training.ensemble import Ensemble

ENGINES = ("simd", "cuda", "torch")
# The kernel is unrolled over the width, so its compile time grows faster than the square of it.
SIMD_MAX_WIDTH = 8
SIMD_MAX_INNER_WIDTH = 16
SIMD_MAX_WEIGHTS = 64


def beyond_simd(cell: Cell) -> str:
    """What `simd` and `cuda` would need that this cell lacks; empty if they can train it."""
    model, most = cell.model, min(SIMD_MAX_INNER_WIDTH, SIMD_MAX_WEIGHTS // cell.model.width)
    if model.kind == "ode":
        return "a ResNet, got a neural ODE"
    if model.activation not in BUILT_IN:
        return f"a built-in activation, got {model.activation}"
    if model.width > SIMD_MAX_WIDTH:
        return f"model.width of at most {SIMD_MAX_WIDTH}, got {model.width}"
    if model.inner_width > most:
        return f"model.inner_width of at most {most} at width {model.width}, got {model.inner_width}"
    return ""


def choose_engine(cell: Cell, requested: str, has_gpu: bool) -> str:
    lack = beyond_simd(cell)
    if requested == "auto":
        return "torch" if lack else "cuda" if has_gpu else "simd"
    if requested != "torch" and lack:
        raise InputError(f"train.engine={requested} needs {lack}")
    return requested


def load_engine(name: str) -> Callable[[Ensemble, range], None]:
    """The function that trains an ensemble in place, through a run of epochs."""
    from tunnelmap.training.engines import batched, cuda, simd

    return {"simd": simd.train, "cuda": cuda.train, "torch": batched.train}[name]


def estimated_seconds(cell: Cell, engine: str, on_gpu: bool) -> float:
    """A rough time for one network of a full ensemble, to size trials and to weigh progress."""
    width, layers = cell.model.width, cell.model.evaluations + 2
    products = width * (2 if cell.model.inner_width else 1)
    units = cell.train.epochs * cell.data.train_size * layers * cell.layout.units * (1 + products / 8)
    # The two figures for a GPU are estimates from its memory bandwidth.
    return units * {"simd": 0.7e-9, "cuda": 0.03e-9, "torch": 0.3e-9 if on_gpu else 14e-9}[engine]


def judging_seconds(cell: Cell, track_every: int) -> float:
    """A rough time for the verdicts on one network and its history."""
    each = 1.5e-4 * (cell.model.depth + 2) * 8.0 ** max(0, min(cell.data.dim, 5) - 2)
    sampling = 2500 if cell.model.kind == "ode" else 1 if cell.model.activation in BUILT_IN else 20
    return each * (1 + _snapshots(cell, track_every)) * sampling


def _snapshots(cell: Cell, track_every: int) -> int:
    return 2 + cell.train.epochs // track_every if track_every else 0


def bytes_per_network(cell: Cell, engine: str, track_every: int) -> int:
    """Roughly what one more network adds to a worker's memory."""
    data = 24 * (cell.data.dim + 1) * (cell.data.train_size + cell.data.test_size) + 64 * cell.layout.size
    data += _snapshots(cell, track_every) * (1000 + 16 * cell.layout.size)
    if engine == "simd":
        return data
    if engine == "cuda":
        # Its tape, and data that is not shared where the network is alone with its seed.
        tape = 4 * cell.batch_size * (cell.model.depth + 4) * (cell.model.width + 3 * cell.layout.units)
        return data // 2 + tape
    return data + 48 * (cell.model.evaluations + 2) * (cell.model.width + cell.model.inner_width) * max(
        cell.batch_size, cell.data.test_size // 4
    )
