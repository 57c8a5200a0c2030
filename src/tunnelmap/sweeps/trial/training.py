"""Prepares the networks of a job, and trains them."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap.store import shards
from tunnelmap.store.keys import cell_key
from tunnelmap.store.shards import Row
from tunnelmap.sweeps.planning.jobs import Rejudging, Training
from tunnelmap.training.engines.choice import arithmetic_of
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Fitter
from tunnelmap.training.own.recipe import check_recipe
from tunnelmap.training.settings import Cell, Member


@dataclass(frozen=True, eq=False)
class Unjudged:
    """Rows with weights, and the cell of each. `training` is the time that they took, from `began` on.

    `points` has those of any seeds that are at hand, which saves drawing them again.
    """

    rows: list[Row]
    cells: list[Cell]
    box: float | None
    began: float
    training: float
    points: Mapping[int, NDArray[np.float32]] = field(default_factory=dict)

    @classmethod
    def stored(cls, job: Rejudging) -> Self:
        rows = shards.read(job.shard).take(job.rows).to_pylist()
        return cls(rows, [job.cells[row["cell"]] for row in rows], job.box, time.time(), 0.0)

    def pieces(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self.rows), size):
            rows, cells = self.rows[start : start + size], self.cells[start : start + size]
            yield replace(self, rows=rows, cells=cells, training=self.training * len(rows) / len(self.rows))


class Prepared(NamedTuple):
    """A job's networks with their starting weights and their points, and the time at which it began."""

    job: Training
    ensemble: Ensemble
    began: float


def prepare(job: Training) -> Prepared:
    started = time.time()
    check_recipe(job.shape)
    members = [
        Member(cell, seed, job.starts.get((cell, seed)))
        for cell, seeds in job.parts
        for seed in seeds.tolist()
    ]
    members.sort(key=lambda member: member.seed)
    return Prepared(job, Ensemble(members), started)


def train(prepared: Prepared, fit: Fitter) -> Unjudged:
    job, ensemble, started = prepared
    keys, members = {cell: cell_key(cell) for cell, _ in job.parts}, ensemble.members
    starts = ensemble.weights.T.copy()
    clock = time.perf_counter if job.on_gpu else time.process_time
    began = clock()
    snapshots = fit(ensemble, job.engine, job.on_gpu, job.track_every)
    seconds = clock() - began
    weights = ensemble.weights.T.copy()
    rows = [
        {
            "cell": keys[cell],
            "seed": seed,
            "engine": job.engine,
            "track_every": job.track_every,
            "arithmetic": arithmetic_of(job.engine),
            shards.DIGEST: shards.weights_digest(weights[index]),
            "weights": weights[index],
            "start": starts[index],
            "lacks_its_loss": index in ensemble.without_a_loss,
            "initial_weights": starts[index] if cell.stores_its_start else None,
            "history": [{"epoch": epoch, "weights": each[index]} for epoch, each in snapshots.items()]
            or None,
        }
        for index, (cell, seed, _) in enumerate(members)
    ]
    # A GPU's networks go to other processes, which draw the points sooner than they could receive them.
    points = (
        {}
        if job.on_gpu
        else {x.seed: ensemble.rows[k] for x, k in zip(members, ensemble.sources, strict=True)}
    )
    return Unjudged(rows, [cell for cell, _, _ in members], job.box, started, seconds, points)
