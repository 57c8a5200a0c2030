"""Adds the metrics, certificates and verdicts to trained rows. Only a user's class needs PyTorch."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tunnelmap.errors import InputError
from tunnelmap.models.folding import fold
from tunnelmap.models.resolving import completed
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.judge import judge
from tunnelmap.proofs.outcome import DIVERGED
from tunnelmap.store import shards
from tunnelmap.store.shards import STAGES, Row
from tunnelmap.sweeps.trial.training import Unjudged
from tunnelmap.tasks.task import Task
from tunnelmap.training.ensemble import starting_weights_of
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.settings import Cell, Member

# Networks are folded and certified this many at a time, which bounds the memory that they take.
_GROUP = 256


def add_metrics(work: Unjudged) -> None:
    """To each row and each step of its history, unless it has them from an earlier trial."""
    for row, cell in zip(work.rows, work.cells, strict=True):
        seed = row["seed"]
        for state in (row, *(row["history"] or ())):
            if "train_loss" not in state:
                points = work.points[seed] if seed in work.points else _points(cell.task, seed)
                state.update(metrics_of(state["weights"], cell, points.astype(float)))


def add_verdicts(work: Unjudged) -> None:
    for group in work.pieces(_GROUP):
        _judge_all(group.rows, group.cells, work.box)


@lru_cache(maxsize=1)
def _points(task: Task, seed: int) -> NDArray[np.float32]:
    """Rows come in the order of their seeds, so one draw is enough to keep."""
    return np.concatenate(task.draw(seed))


def _judge_all(rows: list[Row], cells: list[Cell], box: float | None) -> None:
    with_code = {cell: _has_its_code(cell) for cell in set(cells)}
    trained = [shards.network_of(row, x, box, with_code[x]) for row, x in zip(rows, cells, strict=True)]
    initial = [
        fold(_start(row, cell), cell.model, cell.task.frame(box))
        for row, cell in zip(rows, cells, strict=True)
    ]
    for row, cell, network, *stages in zip(
        rows, cells, trained, certify(trained), certify(initial), strict=True
    ):
        telling = [goal_named(network.goal).telling(network, each) for each in stages]
        row.update(_condition_columns(telling), box=network.box)
        _judge(cell, row, network, stages[0])
        steps = row["history"] or []
        networks = [shards.network_of(step, cell, box, with_code[cell]) for step in steps]
        for arguments in zip(steps, networks, certify(networks), strict=True):
            _judge(cell, *arguments)


def _has_its_code(cell: Cell) -> bool:
    """A study may be judged again where a class is absent, or has changed."""
    with suppress(InputError):
        return bool(cell.model.path) and completed(cell.model, cell.data.dim).graph == cell.model.graph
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


def _judge(cell: Cell, state: Row, network: Network, certificates: Certificates) -> None:
    # A user's own loss may have no value for a sound network, as when it needs a Trainer.
    is_finite = cell.train.recipe or np.isfinite([state["train_loss"], state["test_loss"]]).all()
    result = judge(network, certificates) if is_finite else DIVERGED
    state.update(outcome=result.outcome.value, method=result.method, boxes=result.boxes)
    state["barrier_low"], state["barrier_high"] = result.barrier or (None, None)
    state.update({name: column(result) for name, column in goal_named(network.goal).columns.items()})
