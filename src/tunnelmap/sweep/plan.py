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

from tunnelmap.networks.domain import Domain
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key
from tunnelmap.sweep.settings import SweepSettings
from tunnelmap.topology.judge import check_anchors
from tunnelmap.training.engines import bytes_per_network, judging_seconds
from tunnelmap.training.settings import Cell

Seeds = NDArray[np.int64]

_TRIAL_SECONDS = 2.0
_CPU_TRIAL_BYTES = 2**27
_GPU_TRIAL_BYTES = 2**29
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
    track_every: int
    box: float | None
    seconds: float


@dataclass(frozen=True, eq=False)
class Rejudging:
    """Judge stored rows of one shard again. `cells` has the cell of each of their keys."""

    shard: Path
    rows: Seeds
    cells: dict[str, Cell]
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
    """The jobs, and by cell key how many networks they train and how many they judge again.

    `kept` marks the stored records that stay as they are.
    """

    jobs: list[Job]
    missing: Counter[str]
    stale: Counter[str]
    kept: NDArray[np.bool_]

    @property
    def seconds(self) -> float:
        return sum(job.seconds for job in self.jobs)


def plan(settings: SweepSettings, folder: Folder, records: pd.DataFrame) -> Plan:
    usable = ~_lacks_history(settings, records)
    stored = {
        key: seeds.to_numpy()
        for key, seeds in records["seed"][usable].groupby(records["cell"], observed=True)
    }
    wanted = np.arange(settings.seeds.start, settings.seeds.stop)
    missing: Counter[str] = Counter()
    by_shape: dict[Cell, list[tuple[Cell, Seeds]]] = defaultdict(list)
    for cell in map(folder.with_stored_table, settings.cells):
        key = cell_key(cell)
        seeds = np.setdiff1d(wanted, stored[key], assume_unique=True) if key in stored else wanted
        if len(seeds):
            missing[key] = len(seeds)
            by_shape[cell.shape].append((cell, seeds))
    stale = records.loc[usable & ~records["current"], ["cell", "shard", "row", "track_every"]]
    jobs = _rejudgings(settings, folder, stale)
    for cell in {*settings.cells, *map(folder.cell, stale["cell"].unique())}:
        _check_fits(folder.with_stored_table(cell), folder, settings.box)
    for shape, parts in by_shape.items():
        engine, on_gpu, each = settings.engine_for(shape), settings.on_gpu(shape), settings.seconds_for(shape)
        size = _trial_size(settings, shape, sum(len(seeds) for _, seeds in parts))
        # Each worker's first trial is one pack, so that a result, or a fault, shows at once.
        first = [min(size, _PACK)] * (settings.workers - len(jobs)) if engine == "simd" else []
        for cut in _cut(parts, chain(first, repeat(size))):
            jobs.append(
                Training(
                    cut,
                    engine,
                    on_gpu,
                    settings.track_every,
                    settings.box,
                    each * sum(len(seeds) for _, seeds in cut),
                )
            )
    return Plan(jobs, missing, Counter(stale["cell"]), usable & records["current"].to_numpy())


def _lacks_history(settings: SweepSettings, records: pd.DataFrame) -> NDArray[np.bool_]:
    """The sweep's networks that were tracked less finely than it asks, and so are trained again."""
    if not settings.track_every:
        return np.zeros(len(records), bool)
    is_wanted = records["cell"].isin(map(cell_key, settings.cells))
    is_wanted &= records["seed"].between(settings.seeds[0], settings.seeds[-1])
    return np.asarray(is_wanted & ~records["track_every"].between(1, settings.track_every))


def _rejudgings(settings: SweepSettings, folder: Folder, stale: pd.DataFrame) -> list[Job]:
    jobs: list[Job] = []
    for name, part in stale.groupby("shard", observed=True):
        cells = {key: folder.cell(key) for key in part["cell"].unique()}
        seconds = len(part) * max(judging_seconds(cell, part["track_every"].max()) for cell in cells.values())
        jobs.append(
            Rejudging(folder.shards / str(name), part["row"].to_numpy(), cells, settings.box, seconds)
        )
    return jobs


def _check_fits(cell: Cell, folder: Folder, box: float | None) -> None:
    folder.check_activation(cell.model.activation)
    if cell.data.table:
        frame = cell.data.frame(box)
        check_anchors(frame.anchors, Domain(np.asarray(frame.centre), frame.box * np.asarray(frame.scale)))


def _trial_size(settings: SweepSettings, shape: Cell, networks: int) -> int:
    """A few seconds' worth, within a worker's memory, and evenly among the workers."""
    engine, on_gpu = settings.engine_for(shape), settings.on_gpu(shape)
    worthwhile = _GPU_NETWORKS if on_gpu else _TORCH_NETWORKS if engine == "torch" else _PACK
    fitting = (_GPU_TRIAL_BYTES if on_gpu else _CPU_TRIAL_BYTES) // bytes_per_network(
        shape, engine, settings.track_every
    )
    most = max(worthwhile, _TRIAL_SECONDS / settings.seconds_for(shape))
    workers = settings.gpus if on_gpu else settings.workers
    trials = workers * math.ceil(networks / most / workers)
    return max(1, min(fitting, _PACK * math.ceil(networks / trials / _PACK)))


def _cut(parts: list[tuple[Cell, Seeds]], sizes: Iterator[int]) -> Iterator[tuple[tuple[Cell, Seeds], ...]]:
    """A pack's worth of cells at a time, seed by seed: lanes with one seed share its data and shuffles."""
    owners = np.repeat(np.arange(len(parts)), [len(seeds) for _, seeds in parts])
    seeds = np.concatenate([seeds for _, seeds in parts])
    order = np.lexsort((seeds, owners // _PACK))
    while len(order):
        taken, order = np.split(order, [next(sizes)])
        yield tuple((parts[k][0], seeds[taken[owners[taken] == k]]) for k in np.unique(owners[taken]))
