"""Which engine trains a cell, and roughly what that costs. Importing this does not import PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tunnelmap.checks import InputError
from tunnelmap.training.settings import Cell

if TYPE_CHECKING:
    from tunnelmap.training.ensemble import Ensemble

ENGINES = ("simd", "cuda", "torch")
# Compile time grows with the operations in the passes that differ from each other.
MAX_KERNEL_WORK = 6000
# A block of the paper's stays within that up to this many weights in a matrix, which saves tracing it to ask.
MAX_MATRIX = 256


def beyond_simd(cell: Cell) -> str:
    """What `simd` and `cuda` would need that this cell lacks; empty if they can train it."""
    model = cell.model
    if model.kind == "ode":
        return "a ResNet, got a neural ODE"
    if not model.is_general and (weights := model.width * cell.layout.units) > MAX_MATRIX:
        return f"at most {MAX_MATRIX} weights in a block's matrix, got {weights}"
    if not model.blueprint:
        return ""
    from tunnelmap.training.codegen.plan import plan_of

    name = model.name if model.is_general else model.activation
    if obstacle := model.blueprint.reason or cell.traces.training.obstacle:
        return f"a model that traces, and {name} does not: {obstacle}"
    products = cell.traces.training.graph.products
    if products > 20 * MAX_KERNEL_WORK or plan_of(cell).work > MAX_KERNEL_WORK:
        return f"at most {MAX_KERNEL_WORK:,} operations in the layers that differ, and {name} has more"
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
    units = cell.train.epochs * cell.data.train_size * _work(cell)
    if engine == "torch" and cell.model.path and not cell.traces.training.is_pure:
        # One network at a time, so PyTorch's cost for each operation is all that counts.
        return units * 300e-9
    # The two figures for a GPU are estimates from its memory bandwidth.
    return units * {"simd": 0.7e-9, "cuda": 0.03e-9, "torch": 0.3e-9 if on_gpu else 14e-9}[engine]


def _work(cell: Cell) -> float:
    """For one point, in activations, of which eight products count as one."""
    return cell.units + 2 * cell.model.width + cell.size * (4 * cell.model.solver_steps or 1) / 16


def judging_seconds(cell: Cell, track_every: int) -> float:
    """A rough time for the verdicts on one network and its history."""
    model = cell.model
    each = 1.5e-4 * ((model.depth or cell.units / 2) + 2) * 8.0 ** max(0, min(cell.data.dim, 5) - 2)
    sampling = 2500 if model.kind == "ode" else 20 if model.blueprint and model.blueprint.reason else 1
    return each * (1 + _snapshots(cell, track_every)) * sampling


def _snapshots(cell: Cell, track_every: int) -> int:
    return 2 + cell.train.epochs // track_every if track_every else 0


def bytes_per_network(cell: Cell, engine: str, track_every: int) -> int:
    """Roughly what one more network adds to a worker's memory."""
    data = 24 * (cell.data.dim + 1) * (cell.data.train_size + cell.data.test_size) + 64 * cell.size
    data += _snapshots(cell, track_every) * (1000 + 16 * cell.size)
    if engine == "simd":
        return data
    if engine == "cuda":
        # Its tape, and data that is not shared where the network is alone with its seed.
        return data // 2 + 16 * cell.batch_size * (cell.units + 4 * cell.model.width + 4)
    units = cell.units + 2 * cell.model.width
    return data + 48 * units * (1 + bool(cell.model.inner_width)) * max(
        cell.batch_size, cell.data.test_size // 4
    )
