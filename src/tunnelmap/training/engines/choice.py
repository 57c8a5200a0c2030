"""What each engine can do, which one trains a cell, and what that costs. This does not import PyTorch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tunnelmap.errors import InputError
from tunnelmap.jit.targets import is_reproducible
from tunnelmap.training.own.recipe import is_pure, recipe_of, training_trace
from tunnelmap.training.settings import TRAINING_STEP, Cell

if TYPE_CHECKING:
    from tunnelmap.training.ensemble import Ensemble

# Compile time grows with the operations in the passes that differ from each other.
MAX_KERNEL_WORK = 6000
# A block of the paper's stays within that up to this many weights in a matrix, which saves tracing it to ask.
MAX_MATRIX = 256
# A multiprocessor works on nine default networks at once. With this many, little of a trial is its tail.
NETWORKS_A_MULTIPROCESSOR = 32

TRAINER = "lightning"
# It goes up with any change to the bits of a network that `simd` trains. The tests hold digests for it.
ARITHMETIC = 1

Abilities = Mapping[str, tuple[str, ...] | None]


def _any_value(group: str, names: str) -> Abilities:
    return dict.fromkeys(f"{group}.{name}" for name in names.split())


# These take effect in an ensemble's starting weights, its points or its model's module, for every engine.
_PREPARED = {
    **_any_value(
        "model", "init_scale init_scope init_weights eps delta depth width batch_norm block classes"
    ),
    **_any_value("model", "kind solver_steps"),
    **_any_value(
        "model", "activation inner_width input_layer args graph scale_input scale_blocks scale_output"
    ),
    **_any_value(
        "data", "name train_size dim content anchors gap noise args classes inner thickness patches"
    ),
    **_any_value("train", "origin"),
}
_OPTIMISATION = {
    **_any_value("train", "epochs batch_size lr weight_decay momentum clip warmup weight_bound loss recipe"),
    "train.optimizer": ("adamw", "sgd"),
    "train.schedule": ("cosine", "linear"),
    "train.protocol": ("rollback",),
}


class Engine(NamedTuple):
    """It trains a cell only if it `can` do each field that is not at its default: any value, or those listed.

    `excess` says what it would need of a cell that is beyond its size, and is empty for any other.
    """

    module: str
    can: Abilities
    excess: Callable[[Cell], str] = lambda _: ""

    def lack(self, cell: Cell) -> str:
        """What it would need that this cell lacks; empty if it can train it."""
        described = recipe_of(cell).settings if cell.train.recipe else {}
        for name, value in cell.changed.items():
            if name.removeprefix("train.") in described:
                continue
            if (values := self.can.get(name, ())) is not None and value not in values:
                group, setting = name.split(".")
                usual = getattr(type(getattr(cell, group)), setting)
                return f"{name}={' or '.join(map(str, (usual, *values)))}, got {value}"
        return self.excess(cell)


def _beyond_a_kernel(cell: Cell) -> str:
    model, layout = cell.model, cell.layout
    if layout and layout.width * layout.units > MAX_MATRIX:
        return f"at most {MAX_MATRIX} weights in a block's matrix, got {layout.width * layout.units}"
    if cell.train.recipe and (obstacle := recipe_of(cell).obstacle):
        return f"training that traces, and that of {recipe_of(cell).name} does not: {obstacle}"
    if not (model.blueprint or cell.train.recipe):
        return ""
    from tunnelmap.training.codegen.plan import plan_of

    name, training = model.traced_part(cell.data.dim) or model.name, training_trace(cell)
    if obstacle := training.obstacle or (model.blueprint and model.blueprint.reason) or _by_batch_size(cell):
        return f"a model that traces, and {name} does not: {obstacle}"
    if training.graph.products > 20 * MAX_KERNEL_WORK or plan_of(cell).work > MAX_KERNEL_WORK:
        return f"at most {MAX_KERNEL_WORK:,} operations in the layers that differ, and {name} has more"
    return ""


def _beyond_torch(cell: Cell) -> str:
    return "a model without a training_step of its own" * (cell.train.loss == TRAINING_STEP)


def _beyond_a_trainer(cell: Cell) -> str:
    return "a LightningModule with a training_step as model._target_" * (cell.train.loss != TRAINING_STEP)


def _by_batch_size(cell: Cell) -> str:
    from tunnelmap.models.traces import obstacle_at

    model = cell.model
    return obstacle_at(model.shape, model.path, cell.data.dim, cell.batch_sizes) if model.path else ""


ENGINES = {
    "simd": Engine("simd", _PREPARED | _OPTIMISATION, _beyond_a_kernel),
    "cuda": Engine("cuda", _PREPARED | _OPTIMISATION, _beyond_a_kernel),
    "torch": Engine("batched", _PREPARED | _OPTIMISATION, _beyond_torch),
    TRAINER: Engine("trainer", _PREPARED | _OPTIMISATION, _beyond_a_trainer),
}


# What takes over from an engine whose card cannot be trusted.
ON_THE_CPU = {"cuda": "simd", "torch": "torch"}


def arithmetic_of(engine: str) -> int | None:
    """The version of its arithmetic, if it gives the same bits on other machines as on this one."""
    return ARITHMETIC if engine == "simd" and is_reproducible() else None


def fused_engine(has_gpu: bool) -> str:
    return "cuda" if has_gpu else "simd"


def choose_engine(cell: Cell, requested: str, has_gpu: bool) -> str:
    for name in (fused_engine(has_gpu), "torch", TRAINER) if requested == "auto" else (requested,):
        if not (lack := ENGINES[name].lack(cell)):
            return name
    able = "".join(f"; train.engine={name} can train it" for name, x in ENGINES.items() if not x.lack(cell))
    raise InputError(f"train.engine={requested} needs {lack}{able}")


def load_engine(name: str) -> Callable[[Ensemble, range, str], None]:
    """The function that trains an ensemble in place, through a run of epochs, on a PyTorch device."""
    return importlib.import_module(f"{__package__}.{ENGINES[name].module}").train  # type: ignore[no-any-return]


def estimated_seconds(cell: Cell, engine: str, on_gpu: bool) -> float:
    """A rough time for one network of a full ensemble, to size trials and to weigh progress."""
    if engine == TRAINER:
        return cell.train.epochs * recipe_of(cell).seconds_an_epoch
    units = cell.train.epochs * cell.data.train_size * _work(cell)
    if engine == "torch" and not is_pure(cell):
        # One network at a time, so PyTorch's cost for each operation is all that counts.
        return units * 300e-9
    # The two figures for a GPU are predictions.
    return units * {"simd": 0.7e-9, "cuda": 0.01e-9, "torch": 0.3e-9 if on_gpu else 14e-9}[engine]


def _work(cell: Cell) -> float:
    """For one point, in activations, of which eight products count as one."""
    return cell.units + 2 * cell.model.width + cell.size * (4 * cell.model.solver_steps or 1) / 16


def judging_seconds(cell: Cell, track_every: int) -> float:
    """A rough time for the verdicts on one network and its history."""
    model = cell.model
    each = 0.75e-4 * ((model.depth or cell.units / 2) + 2) * 8.0 ** max(0, min(cell.data.dim, 5) - 2)
    sampling = 2500 if model.kind == "ode" else 20 if model.blueprint and model.blueprint.reason else 1
    return each * (1 + _snapshots(cell, track_every)) * sampling


def _snapshots(cell: Cell, track_every: int) -> int:
    return 2 + cell.train.epochs // track_every if track_every else 0


def bytes_per_network(cell: Cell, engine: str, track_every: int) -> int:
    """Roughly what one more network adds to a worker's memory."""
    data = 24 * (cell.data.dim + 1) * (cell.data.train_size + cell.task.test_size) + 64 * cell.size
    data += _snapshots(cell, track_every) * (1000 + 16 * cell.size)
    if engine in ("simd", TRAINER):
        return data
    if engine == "cuda":
        # Its tape, and data that is not shared where the network is alone with its seed.
        return data // 2 + 16 * cell.batch_size * (cell.units + 4 * cell.model.width + 4)
    units = cell.units + 2 * cell.model.width
    return data + 48 * units * (1 + bool(cell.model.inner_width)) * max(
        cell.batch_size, cell.task.test_size // 4
    )
