"""What a study still lacks, cut into trials of a few seconds."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.judge import check_anchors
from tunnelmap.store.edited_code import check_unedited
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, cell_of
from tunnelmap.store.origins import Starts, starting_weights
from tunnelmap.store.recognition import runnable
from tunnelmap.store.records import seeds_by_cell
from tunnelmap.store.request import Seeds, united
from tunnelmap.sweeps.planning.jobs import Job, Rejudging, Training, networks_in
from tunnelmap.sweeps.planning.settings import SweepSettings
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.engines.choice import (
    NETWORKS_A_MULTIPROCESSOR,
    ON_THE_CPU,
    TRAINER,
    bytes_per_network,
    judging_seconds,
)
from tunnelmap.training.own.untraced import untraced_name
from tunnelmap.training.settings import Cell, tracked_epochs

ATTEMPTS = 3
_TRIAL_SECONDS = 2.0
_CPU_TRIAL_BYTES = 2**27
# The share of a card's memory that a trial may fill, and the most, since the host prepares it all.
_GPU_SHARE, _GPU_TRIAL_BYTES = 0.5, 2**32
# Weights travel to the driver through Ray's object store.
_RESULT_BYTES = 2**25
# Multiples of the widest pack leave no lane idle. PyTorch needs more networks to hide its cost per step.
_PACK = 16
_TORCH_NETWORKS = 256
_GPU_NETWORKS = 4096
_MOST_TOGETHER = 16


@dataclass(frozen=True)
class Plan:
    """The jobs, and by cell key how many networks they train and how many they judge again.

    The command is for `wanted` networks. `kept` marks the stored records that stay as they are.
    `draws` has the wanted and the stored seeds of each data set that the user's function draws.
    `kept_on_trust` names the user's code that does not trace and has stored networks.
    """

    jobs: list[Job]
    wanted: int
    missing: Counter[str]
    stale: Counter[str]
    kept: NDArray[np.bool_]
    draws: list[tuple[DataSettings, Seeds]]
    kept_on_trust: list[str]

    @property
    def seconds(self) -> float:
        return sum(job.seconds for job in self.jobs)


def plan(
    settings: SweepSettings, folder: Folder, records: pd.DataFrame, asked: dict[Cell, Seeds] | None = None
) -> Plan:
    """For the seeds of each cell that are `asked` for; by default, this command's part of the grid."""
    cells = {cell_key(cell): folder.as_stored(cell) for cell in asked or settings.cells}
    if asked:
        wanted = {cell_key(cell): seeds for cell, seeds in asked.items()}
    else:
        wanted = {key: seeds[parts == settings.part] for key, seeds, parts in settings.request.shares()}
    usable = ~_lacks_history(settings.track_every, wanted, records)
    stored = seeds_by_cell(records.loc[usable, ["cell", "seed"]])
    missing: Counter[str] = Counter()
    by_shape: dict[Cell, list[tuple[Cell, Seeds]]] = defaultdict(list)
    for key, cell in cells.items():
        seeds = np.setdiff1d(wanted[key], stored[key], assume_unique=True) if key in stored else wanted[key]
        if len(seeds):
            missing[key] = len(seeds)
            by_shape[cell.shape].append((cell, seeds))
    stale = records.loc[usable & ~records["current"], ["cell", "shard", "row", "track_every"]]
    jobs = _rejudgings(settings, folder, stale)
    for cell in {*settings.cells, *map(folder.cell, stale["cell"].unique())}:
        _check_fits(folder.as_stored(cell), folder, settings.box)
    draws = united((cell.data, wanted[key]) for key, cell in cells.items() if cell.data.function)
    for data, seeds in _drawn_before(draws, records).items():
        folder.check_draws(data, seeds.tolist())
        draws[data] = np.union1d(draws[data], seeds)
    check_unedited(folder, cells.values(), records)
    starts = starting_weights(chain.from_iterable(by_shape.values()))
    for parts in by_shape.values():
        # Each worker's first trial is one pack, so that a result, or a fault, shows at once.
        jobs += _trainings(settings, parts, starts, small=settings.workers - len(jobs))
    total = sum(map(len, wanted.values()))
    kept = usable & records["current"].to_numpy()
    untraced = {untraced_name(cell) for cell in settings.cells if cell_key(cell) in stored}
    return Plan(
        jobs, total, missing, Counter(stale["cell"]), kept, list(draws.items()), sorted(untraced - {""})
    )


def _drawn_before(drawn: Collection[DataSettings], records: pd.DataFrame) -> dict[DataSettings, Seeds]:
    """The seeds of the stored networks that learned from each of these, in any cell."""
    by_name = {(data.content, data.args): data for data in drawn}
    stored = ((cell_of(key).data, seeds) for key, seeds in seeds_by_cell(records).items()) if drawn else ()
    return united(
        (by_name[x.content, x.args], seeds) for x, seeds in stored if (x.content, x.args) in by_name
    )


def _trainings(
    settings: SweepSettings, parts: Sequence[tuple[Cell, Seeds]], starts: Starts, small: int
) -> list[Training]:
    shape = parts[0][0].shape
    engine, on_gpu, each = settings.engine_for(shape), settings.on_gpu(shape), settings.seconds_for(shape)
    size = _trial_size(settings, shape, networks_in(parts))
    first = [min(size, _PACK)] * small if engine == "simd" else []
    return [
        Training(
            cut,
            engine,
            on_gpu,
            settings.track_every,
            settings.box,
            each * networks_in(cut),
            _among(starts, cut),
        )
        for cut in _cut(parts, chain(first, repeat(size)))
    ]


def _among(starts: Starts, parts: Sequence[tuple[Cell, Seeds]]) -> Starts:
    return {(x, seed): starts[x, seed] for x, seeds in parts if x.train.origin for seed in seeds.tolist()}


def for_the_cards(jobs: Sequence[Training], settings: SweepSettings) -> list[Training]:
    """Jobs that are too small to fill a card go beside each other."""
    is_free = settings.device == "auto" and settings.engine != "cuda"
    groups: list[list[Training]] = []
    room = 0.0
    for job in (replace(each, rivals=is_free * settings.workers / settings.gpus) for each in jobs):
        share = len(job) / min(_trial_limits(settings, job.shape)) if job.engine == "cuda" else math.inf
        if share > room or len(groups[-1]) == _MOST_TOGETHER:
            groups.append([])
            room = 1.0
        groups[-1].append(job)
        room -= share
    return [replace(first, beside=tuple(others)) for first, *others in groups]


def for_the_cpus(job: Training, settings: SweepSettings) -> list[Training]:
    """A job for a GPU as jobs for the CPUs, with the same weight in the plan's progress."""
    jobs, each = (
        _trainings(replace(settings, engine=ON_THE_CPU[job.engine], gpus=0), job.parts, job.starts, 0),
        job.seconds / len(job),
    )
    return [replace(one, seconds=each * len(one)) for one in jobs]


def judged_together(job: Training, settings: SweepSettings) -> int:
    """How many of a GPU's networks a CPU judges at a time: a few seconds' worth, with some for each."""
    most = _TRIAL_SECONDS / judging_seconds(job.parts[0][0], job.track_every)
    return math.ceil(min(most, len(job) / settings.workers))


def _lacks_history(track_every: int, wanted: dict[str, Seeds], records: pd.DataFrame) -> NDArray[np.bool_]:
    """The wanted networks that were tracked less finely than is asked, and so are trained again."""
    lacks = np.zeros(len(records), bool)
    if track_every:
        seeds = records["seed"].to_numpy()
        for key, rows in records.groupby("cell", observed=True).indices.items():
            lacks[rows] = np.isin(seeds[rows], wanted.get(str(key), []))
        lacks &= ~records["track_every"].between(1, track_every).to_numpy()
    return lacks


def _rejudgings(settings: SweepSettings, folder: Folder, stale: pd.DataFrame) -> list[Job]:
    jobs: list[Job] = []
    for name, part in stale.groupby("shard", observed=True):
        cells = {key: runnable(folder, key) for key in part["cell"].unique()}
        seconds = len(part) * max(judging_seconds(cell, part["track_every"].max()) for cell in cells.values())
        jobs.append(
            Rejudging(folder.shards / str(name), part["row"].to_numpy(), cells, settings.box, seconds)
        )
    return jobs


def _check_fits(cell: Cell, folder: Folder, box: float | None) -> None:
    folder.check_activation(cell.model.activation)
    if cell.data.table and cell.task.goal.has_anchors:
        frame = cell.task.frame(box)
        check_anchors(frame.anchors, Domain(np.asarray(frame.centre), frame.box * np.asarray(frame.scale)))


def _trial_size(settings: SweepSettings, shape: Cell, networks: int) -> int:
    """Within its limits, and evenly among the workers."""
    most, fitting = _trial_limits(settings, shape)
    workers = settings.gpus if settings.on_gpu(shape) else settings.workers
    trials = workers * math.ceil(networks / min(most, fitting) / workers)
    pack = 1 if settings.engine_for(shape) == TRAINER else _PACK
    return min(fitting, pack * math.ceil(networks / trials / pack))


def _trial_limits(settings: SweepSettings, shape: Cell) -> tuple[float, int]:
    """The networks that take a few seconds or fill the card, and those that fit in the memory."""
    engine, on_gpu, card = settings.engine_for(shape), settings.on_gpu(shape), settings.card
    if engine == "cuda":
        most = float(card.multiprocessors * NETWORKS_A_MULTIPROCESSOR)
    else:
        worthwhile = _GPU_NETWORKS if on_gpu else {"torch": _TORCH_NETWORKS, TRAINER: 1}.get(engine, _PACK)
        most = max(worthwhile, _TRIAL_SECONDS / settings.seconds_for(shape))
    memory = min(int(_GPU_SHARE * card.memory), _GPU_TRIAL_BYTES) if on_gpu else _CPU_TRIAL_BYTES
    fitting = max(1, memory // bytes_per_network(shape, engine, settings.track_every))
    if on_gpu:
        states = 1 + len(tracked_epochs(shape.train.epochs, settings.track_every))
        fitting = min(fitting, 1 + _RESULT_BYTES // (states * (4 * shape.size + 200)))
    return most, fitting


def _cut(
    parts: Sequence[tuple[Cell, Seeds]], sizes: Iterator[int]
) -> Iterator[tuple[tuple[Cell, Seeds], ...]]:
    """A pack's worth of cells at a time, seed by seed: lanes with one seed share its data and shuffles."""
    owners = np.repeat(np.arange(len(parts)), [len(seeds) for _, seeds in parts])
    seeds = np.concatenate([seeds for _, seeds in parts])
    order = np.lexsort((seeds, owners // _PACK))
    while len(order):
        taken, order = np.split(order, [next(sizes)])
        yield tuple((parts[k][0], seeds[taken[owners[taken] == k]]) for k in np.unique(owners[taken]))
