"""Adds the metrics, certificates and verdicts to trained rows. Only a user's class needs PyTorch."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.errors import InputError
from tunnelmap.machine import collector_paused
from tunnelmap.models.folding import fold_all
from tunnelmap.models.resolving import completed
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates.certificate import CERTIFIED
from tunnelmap.proofs.certificates.certify import certify, proof_among
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.folds import folded_blocks
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.judge import judge_all
from tunnelmap.proofs.outcome import DIVERGED, SAMPLED, Verdict
from tunnelmap.proofs.provers import is_flow_without_critical_points
from tunnelmap.store import shards
from tunnelmap.store.histories import first_times
from tunnelmap.store.shards import INITIAL, Row
from tunnelmap.sweeps.trial.training import Unjudged
from tunnelmap.tasks.task import Task
from tunnelmap.training.ensemble import starting_weights_of
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.settings import Cell, Member

# Networks are folded and certified this many at a time, which bounds the memory that they take.
_GROUP = 256
_STATES_AT_ONCE = 16


class _Step(NamedTuple):
    """A row or a step of its history, and what its weights stand for."""

    state: Row
    network: Network
    certificates: Certificates


def add_metrics(work: Unjudged) -> None:
    """To each row and each step of its history, unless it has them from an earlier trial."""
    for row, cell in zip(work.rows, work.cells, strict=True):
        seed = row["seed"]
        if states := [state for state in _states(row) if "train_loss" not in state]:
            points = (work.points[seed] if seed in work.points else _points(cell.task, seed)).astype(float)
            unknown = dict.fromkeys(("train_loss", "test_loss") * row.get("lacks_its_loss", False), np.nan)
            for start in range(0, len(states), _STATES_AT_ONCE):
                group = states[start : start + _STATES_AT_ONCE]
                found = metrics_of([state["weights"] for state in group], cell, seed, points)
                for state, metrics in zip(group, found, strict=True):
                    state.update(metrics | unknown)


def _states(row: Row) -> list[Row]:
    """In the order of their epochs. The row itself stands for the last step of its history."""
    return [*(row["history"] or [row])[:-1], row]


def add_verdicts(work: Unjudged) -> None:
    for group in work.pieces(_GROUP):
        _add_initial_conditions(_by_cell(group), work.box)
    states = max((len(_states(row)) for row in work.rows), default=1)
    for group in work.pieces(max(1, _GROUP // states)):
        with collector_paused():
            _judge_all(_by_cell(group), work.box)


def _by_cell(work: Unjudged) -> dict[Cell, list[Row]]:
    found = defaultdict(list)
    for row, cell in zip(work.rows, work.cells, strict=True):
        found[cell].append(row)
    return found


@lru_cache(maxsize=1)
def _points(task: Task, seed: int) -> NDArray[np.float32]:
    """Rows come in the order of their seeds, so one draw is enough to keep."""
    return np.concatenate(task.draw(seed))


def _judge_all(by_cell: dict[Cell, list[Row]], box: float | None) -> None:
    states: list[Row] = []
    networks: list[Network] = []
    may_be_sound: list[bool] = []
    for cell, rows in by_cell.items():
        own = [state for row in rows for state in _states(row)]
        states += own
        networks += shards.networks_of(own, cell, box, _has_its_code(cell))
        # A user's own loss may have no value for a sound network, as when it needs a Trainer.
        may_be_sound += [bool(cell.train.recipe) or _has_finite_losses(state) for state in own]
    certificates = certify(networks)
    verdicts = judge_all([*compress(networks, may_be_sound)], [*compress(certificates, may_be_sound)])
    steps = list(map(_Step, states, networks, certificates))
    for step, is_judged in zip(steps, may_be_sound, strict=True):
        _enter(next(verdicts) if is_judged else DIVERGED, step)
    _track([step for step in steps if step.state.get("history") or "epoch" in step.state])
    for row in (row for row in chain(*by_cell.values()) if row["history"]):
        last = row["history"][-1]
        last.update({name: x for name, x in row.items() if name != "history"})
        row.update(first_times(row["history"]))


@collector_paused()
def _add_initial_conditions(by_cell: dict[Cell, list[Row]], box: float | None) -> None:
    networks = [
        network
        for cell, own in by_cell.items()
        for network in fold_all([_start(row, cell) for row in own], cell.model, cell.task.frame(box))
    ]
    for row, network, certificates in zip(chain(*by_cell.values()), networks, certify(networks), strict=True):
        row.update(_condition_columns(network, certificates, INITIAL), box=network.box)


def _track(steps: list[_Step]) -> None:
    """Adds what a history has besides the verdicts. Of a network that is not finite, nothing is known."""
    may_fold = []
    for state, network, certificates in steps:
        is_proved = state["method"] != SAMPLED and state["outcome"] != DIVERGED.outcome
        is_certified = CERTIFIED in map(state.get, certificates) or is_flow_without_critical_points(network)
        state.update({"folded": [], shards.FOLDS: 0 if is_proved else None, "is_certified": is_certified})
        state[shards.DIGEST] = shards.weights_digest(state["weights"])
        if is_proved and not proof_among(certificates):
            may_fold.append((state, network))
    for (state, _), blocks in zip(may_fold, folded_blocks([network for _, network in may_fold]), strict=True):
        state.update({"folded": list(blocks), shards.FOLDS: len(blocks)})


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


def _condition_columns(
    network: Network, certificates: Certificates, stage: str
) -> Iterator[tuple[str, object]]:
    for name, certificate in goal_named(network.goal).telling(network, certificates).items():
        yield f"{stage}{name}", certificate.status
        yield f"{stage}{name}_margin", certificate.margin
        yield f"{stage}{name}_block", certificate.block


def _has_finite_losses(state: Row) -> bool:
    return math.isfinite(state["train_loss"]) and math.isfinite(state["test_loss"])


def _enter(result: Verdict, step: _Step) -> None:
    state, network, certificates = step
    state.update(outcome=result.outcome.value, method=result.method, boxes=result.boxes)
    state.update(_condition_columns(network, certificates, ""))
    state["barrier_low"], state["barrier_high"] = result.barrier or (None, None)
    state.update({name: column(result) for name, column in goal_named(network.goal).columns.items()})
