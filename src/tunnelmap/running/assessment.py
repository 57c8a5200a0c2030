"""From trained weights to a shard: losses, conditions and verdicts. Only a user's class needs PyTorch."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap import machine
from tunnelmap.checks import InputError
from tunnelmap.data.settings import DataSettings
from tunnelmap.models.network import Network
from tunnelmap.models.weights import fold
from tunnelmap.proofs.certify import certify
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.judge import judge
from tunnelmap.proofs.outcome import DIVERGED
from tunnelmap.proofs.theorems.conditions import Certificates
from tunnelmap.running.jobs import Cost, Rejudging
from tunnelmap.store import shards
from tunnelmap.store.shards import STAGES, Row
from tunnelmap.training.ensemble import starting_weights_of
from tunnelmap.training.settings import Cell, Member

# Networks are folded and certified this many at a time, which bounds the memory that they take.
_GROUP = 256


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


def assess(work: Unjudged) -> tuple[bytes, Cost]:
    for row, cell in zip(work.rows, work.cells, strict=True):
        for state in (row, *(row["history"] or ())):
            if "train_loss" not in state:
                points = (
                    work.points[seed] if (seed := row["seed"]) in work.points else _points(cell.data, seed)
                )
                state.update(_scores(state["weights"], cell, points.astype(float)))
    began = time.process_time()
    for group in work.pieces(_GROUP):
        _judge_all(group.rows, group.cells, work.box)
    verdicts = time.process_time() - began
    return shards.encode(work.rows), Cost(
        work.began, time.time(), work.training, verdicts, machine.peak_memory()
    )


@lru_cache(maxsize=1)
def _points(data: DataSettings, seed: int) -> NDArray[np.float32]:
    """Rows come in the order of their seeds, so one draw is enough to keep."""
    return np.concatenate(data.draw(seed))


@np.errstate(all="ignore")
def _scores(weights: NDArray[np.float32], cell: Cell, data: NDArray[np.float64]) -> Row:
    """The mean losses and accuracy, which are NaN where a logit is."""
    standardised = cell.data.frame()._replace(mean=0.0, spread=1.0)
    logits, targets = fold(weights, cell.model, standardised).logit(data[:, :-1]), data[:, -1]
    test, accuracy = slice(cell.data.train_size, None), np.nan
    if cell.data.is_regression:
        losses = (logits - targets) ** 2
    else:
        wrongness = np.where(targets > 0.5, -logits, logits)
        losses = np.maximum(wrongness, 0) + np.log1p(np.exp(-abs(logits)))
        if not np.isnan(logits[test]).any():
            accuracy = float(np.mean((logits[test] >= 0) == (targets[test] > 0.5)))
    train_loss, test_loss = float(losses[: test.start].mean()), float(losses[test].mean())
    return {"train_loss": train_loss, "test_loss": test_loss, "test_accuracy": accuracy}


def _judge_all(rows: list[Row], cells: list[Cell], box: float | None) -> None:
    with_code = {cell: _has_its_code(cell) for cell in set(cells)}
    trained = [shards.network_of(row, x, box, with_code[x]) for row, x in zip(rows, cells, strict=True)]
    initial = [
        fold(_start(row, cell), cell.model, cell.data.frame(box))
        for row, cell in zip(rows, cells, strict=True)
    ]
    for row, cell, network, *stages in zip(
        rows, cells, trained, certify(trained), certify(initial), strict=True
    ):
        row.update(_condition_columns(stages), box=network.box)
        _judge(row, network, stages[0])
        steps = row["history"] or []
        networks = [shards.network_of(step, cell, box, with_code[cell]) for step in steps]
        for arguments in zip(steps, networks, certify(networks), strict=True):
            _judge(*arguments)


def _has_its_code(cell: Cell) -> bool:
    """A study may be judged again where a class is absent, or has changed."""
    with suppress(InputError):
        return bool(cell.model.path) and cell.model.completed(cell.data.dim).graph == cell.model.graph
    return False


def _start(row: Row, cell: Cell) -> NDArray[np.float32]:
    """A row has its `start` only until it is stored."""
    if "start" in row:
        return np.asarray(row["start"])
    if cell.stores_its_start:
        return np.asarray(row["initial_weights"], np.float32)
    return starting_weights_of(Member(cell, row["seed"]))


def _condition_columns(stages: list[Certificates]) -> Iterator[tuple[str, object]]:
    for stage, certificates in zip(STAGES, stages, strict=True):
        for name, certificate in certificates.items():
            yield f"{stage}{name}", certificate.status
            yield f"{stage}{name}_margin", certificate.margin
            yield f"{stage}{name}_block", certificate.block


def _judge(state: Row, network: Network, certificates: Certificates) -> None:
    is_finite = np.isfinite([state["train_loss"], state["test_loss"]]).all()
    result = judge(network, certificates) if is_finite else DIVERGED
    state.update(outcome=result.outcome.value, method=result.method, boxes=result.boxes)
    state["barrier_low"], state["barrier_high"] = result.barrier or (None, None)
    state.update(goal_named(network.goal).columns(result))
