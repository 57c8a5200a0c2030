"""Which engine trains a cell, and roughly what that costs. Importing this does not import PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tunnelmap.checks import InputError
from tunnelmap.training.settings import Cell

if TYPE_CHECKING:
    from tunnelmap.training.ensemble import Ensemble

ENGINES = ("simd", "torch")
# The kernel is unrolled over the width, so its compile time grows faster than the square of it.
SIMD_MAX_WIDTH = 8


def choose_engine(cell: Cell, requested: str, device: str) -> str:
    supported = cell.model.width <= SIMD_MAX_WIDTH
    if requested == "auto":
        return "simd" if supported and device != "cuda" else "torch"
    if requested == "simd" and device == "cuda":
        raise InputError("train.engine=simd runs on the CPU; with device=cuda use train.engine=torch")
    if requested == "simd" and not supported:
        raise InputError(
            f"train.engine=simd needs model.width of at most {SIMD_MAX_WIDTH}, got {cell.model.width}"
        )
    return requested


def load_engine(name: str) -> Callable[[Ensemble, range], None]:
    """The function that trains an ensemble in place, through a run of epochs."""
    from tunnelmap.training import batched
    from tunnelmap.training.simd import engine

    return {"simd": engine.train, "torch": batched.train}[name]


def estimated_seconds(cell: Cell, engine: str, on_gpu: bool) -> float:
    """A rough time for one network of a full ensemble, to size trials and to weigh progress."""
    width, layers = cell.model.width, cell.model.depth + 2
    units = cell.train.epochs * cell.data.train_size * layers * width * (1 + width / 8)
    per_unit = 0.7e-9 if engine == "simd" else 0.3e-9 if on_gpu else 14e-9
    return units * per_unit + 1.5e-4 * layers


def bytes_per_network(cell: Cell, engine: str) -> int:
    """Roughly what one more network adds to a worker's memory."""
    data = 64 * (cell.data.train_size + cell.data.test_size) + 64 * cell.layout.size
    if engine == "simd":
        return data
    return data + 48 * (cell.model.depth + 2) * cell.model.width * max(
        cell.batch_size, cell.data.test_size // 4
    )
