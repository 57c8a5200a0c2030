"""Trains networks again from their seeds, in this process, and from no more than their rows of a table."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tunnelmap import machine
from tunnelmap.config.compose import Config, composed
from tunnelmap.errors import InputError
from tunnelmap.store.keys import cell_columns
from tunnelmap.store.origins import Starts
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.settings import SweepSettings, checked
from tunnelmap.sweeps.trial.training import Unjudged, prepare, train
from tunnelmap.training.engines import simd
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Snapshots, fit
from tunnelmap.training.settings import Cell

# The names and values of a sweep's settings.
Settings = tuple[tuple[str, Any], ...]

_PLAIN = re.compile(r"\w+|[-+.e\d]+")
_GROUPS = {
    "model": "eps delta depth width block batch_norm init_scale init_scope activation inner_width "
    "input_layer kind solver_steps scale_input scale_blocks scale_output",
    "train": "epochs batch_size lr protocol optimizer momentum clip schedule warmup weight_bound "
    "weight_decay loss track_every",
    "data": "train_size dim gap noise thickness classes",
    "verdict": "box",
}


def sweep_with(settings: Settings) -> SweepSettings:
    given = dict(settings)
    usual = _usual(given.pop("data", "circle"))
    return checked(Config(usual.values | given, usual.typed | given.keys()))


@cache
def _usual(data: str) -> Config:
    """Kept, since Hydra takes as long to compose this as a core takes to train 16 networks."""
    return composed([], {"data": data, "device": "cpu", "executor": "local"})


def settings_of(row: Mapping[Any, Any]) -> Settings:
    """Those of a sweep that has the row's cell alone. No table can make it import code."""
    names = {x: f"{group}.{x}" for group, each in _GROUPS.items() for x in each.split() if x in row}
    data = ("data", row.get("data", "circle"))
    for name, value in (data, *((names[x], row[x]) for x in names)):
        if not _PLAIN.fullmatch(str(value)):
            raise InputError(f"these results have no weights, and {name}={value} needs code that is not here")
    (cell,) = sweep_with((data,)).cells
    usual = cell_columns(cell) | {"eps": None, "delta": None, "box": cell.task.box(), "track_every": 0}
    # These follow other settings unless they are given.
    usual["width"] = row.get("dim", usual["width"])
    usual["weight_decay"] = None if row.get("optimizer") == "adamw" else 0
    settings = (data, *((names[x], row[x]) for x in names if row[x] != usual.get(x)))
    (cell,) = sweep_with(settings).cells
    for name, value in cell_columns(cell).items():
        if name != "formulas" and row.get(name, value) != value:
            raise InputError(f"these results have no weights, and their {name} cannot be made again here")
    return settings


def trained_here(
    cell: Cell, seeds: Sequence[int], engine: str, track_every: int, box: float | None, starts: Starts
) -> Unjudged:
    job = Training(((cell, np.array(seeds)),), engine, False, track_every, box, 0, starts)
    return train(prepare(job), _fit_on_every_core if engine == "simd" and not track_every else fit)


def _fit_on_every_core(ensemble: Ensemble, *_: object) -> Snapshots:
    simd.train(ensemble, range(ensemble.cell.train.epochs), threads=machine.usable_cores())
    return {}
