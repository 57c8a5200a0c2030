"""What a study still lacks, cut into trials of a few seconds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key
from tunnelmap.sweep.settings import SweepSettings
from tunnelmap.training.engines import bytes_per_network
from tunnelmap.training.settings import Cell

Seeds = NDArray[np.int64]

_TRIAL_SECONDS = 2.0
_CPU_TRIAL_BYTES = 2**27
_GPU_TRIAL_BYTES = 2**29
_SECONDS_PER_VERDICT = 1.5e-3
# Multiples of the widest pack leave no lane idle. PyTorch needs more networks to hide its cost per step.
_PACK = 16
_TORCH_NETWORKS = 256
_GPU_NETWORKS = 4096


@dataclass(frozen=True, eq=False)
class Training:
    """Train and judge the given seeds of cells that have one shape."""

    parts: tuple[tuple[Cell, Seeds], ...]
    engine: str
    on_gpu: bool
    box: float | None
    seconds: float


@dataclass(frozen=True, eq=False)
class Rejudging:
    """Judge stored rows of one shard in another box."""

    shard: Path
    rows: Seeds
    box: float | None
    seconds: float


Job = Training | Rejudging


@dataclass(frozen=True)
class Cost:
    """When a trial ran, its CPU seconds in the engine and in verdicts, and its worker's peak bytes."""

    began: float
    ended: float
    training: float
    verdicts: float
    memory: int


@dataclass(frozen=True)
class Plan:
    """The jobs, and by cell key how many networks they train and how many they judge again."""

    jobs: list[Job]
    missing: Counter[str]
    stale: Counter[str]

    @property
    def seconds(self) -> float:
        return sum(job.seconds for job in self.jobs)


def plan(settings: SweepSettings, records: pd.DataFrame) -> Plan:
    stored = {key: seeds.to_numpy() for key, seeds in records.groupby("cell", observed=True)["seed"]}
    wanted = np.arange(settings.seeds.start, settings.seeds.stop)
    missing: Counter[str] = Counter()
    by_shape: dict[Cell, list[tuple[Cell, Seeds]]] = defaultdict(list)
    for cell in settings.cells:
        key = cell_key(cell)
        seeds = np.setdiff1d(wanted, stored[key], assume_unique=True) if key in stored else wanted
        if len(seeds):
            missing[key] = len(seeds)
            by_shape[cell.shape].append((cell, seeds))
    stale = records[~records["current"]]
    jobs: list[Job] = [
        Rejudging(
            Folder(settings.out).shards / str(name),
            rows.to_numpy(),
            settings.box,
            len(rows) * _SECONDS_PER_VERDICT,
        )
        for name, rows in stale.groupby("shard", observed=True)["row"]
    ]
    for shape, parts in by_shape.items():
        engine, on_gpu, each = settings.engine_for(shape), settings.on_gpu(shape), settings.seconds_for(shape)
        size = _trial_size(settings, shape, sum(len(seeds) for _, seeds in parts))
        # Each worker's first trial is one pack, so that a result, or a fault, shows at once.
        first = [min(size, _PACK)] * (settings.workers - len(jobs)) if engine == "simd" else []
        for cut in _cut(parts, chain(first, repeat(size))):
            jobs.append(
                Training(cut, engine, on_gpu, settings.box, each * sum(len(seeds) for _, seeds in cut))
            )
    return Plan(jobs, missing, Counter(stale["cell"]))


def _trial_size(settings: SweepSettings, shape: Cell, networks: int) -> int:
    """A few seconds' worth, within a worker's memory, and evenly among the workers."""
    engine, on_gpu = settings.engine_for(shape), settings.on_gpu(shape)
    worthwhile = _GPU_NETWORKS if on_gpu else _TORCH_NETWORKS if engine == "torch" else _PACK
    fitting = (_GPU_TRIAL_BYTES if on_gpu else _CPU_TRIAL_BYTES) // bytes_per_network(shape, engine)
    most = max(worthwhile, _TRIAL_SECONDS / settings.seconds_for(shape))
    workers = settings.gpus if on_gpu else settings.workers
    trials = workers * math.ceil(networks / most / workers)
    return max(1, min(fitting, _PACK * math.ceil(networks / trials / _PACK)))


def _cut(parts: list[tuple[Cell, Seeds]], sizes: Iterator[int]) -> Iterator[tuple[tuple[Cell, Seeds], ...]]:
    cut: list[tuple[Cell, Seeds]] = []
    room = next(sizes)
    for cell, seeds in parts:
        while len(seeds):
            taken, seeds = seeds[:room], seeds[room:]
            cut.append((cell, taken))
            room -= len(taken)
            if room == 0:
                yield tuple(cut)
                cut, room = [], next(sizes)
    if cut:
        yield tuple(cut)
