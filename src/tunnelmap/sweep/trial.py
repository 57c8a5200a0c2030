"""The work of one trial: train an ensemble, judge each network, and return a shard."""

import math
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tunnelmap import machine
from tunnelmap.networks.network import Network
from tunnelmap.networks.weights import fold, initial_weights
from tunnelmap.store import shards
from tunnelmap.store.keys import cell_key
from tunnelmap.store.shards import STAGES, Row
from tunnelmap.sweep.plan import Cost, Job, Rejudging, Training
from tunnelmap.theory.conditions import Certificates
from tunnelmap.topology.certify import certify
from tunnelmap.topology.judge import judge
from tunnelmap.topology.outcome import DIVERGED
from tunnelmap.topology.values import logits_at
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.lightning import fit
from tunnelmap.training.settings import Cell, Member

# Networks are folded and certified this many at a time, which bounds the memory that they take.
_GROUP = 256


def run_job(job: Job) -> tuple[bytes, Cost]:
    started = time.time()
    if isinstance(job, Rejudging):
        rows, training = shards.read(job.shard).take(job.rows).to_pylist(), 0.0
        cells = [job.cells[row["cell"]] for row in rows]
    else:
        rows, cells, training = _trained(job)
    began = time.process_time()
    for start in range(0, len(rows), _GROUP):
        _judge_all(rows[start : start + _GROUP], cells[start : start + _GROUP], job.box)
    verdicts = time.process_time() - began
    return shards.encode(rows), Cost(started, time.time(), training, verdicts, machine.peak_memory())


def _trained(job: Training) -> tuple[list[Row], list[Cell], float]:
    members = [Member(cell, int(seed)) for cell, seeds in job.parts for seed in seeds]
    members.sort(key=lambda member: member.seed)
    keys = {cell: cell_key(cell) for cell, _ in job.parts}
    ensemble = Ensemble(members)
    began = time.process_time()
    snapshots = fit(ensemble, job.engine, job.on_gpu, job.track_every)
    seconds = time.process_time() - began
    weights, rows = ensemble.weights.detach().numpy().T.copy(), []
    train_rows, test_rows = ensemble.train_rows.numpy(), ensemble.test_rows.numpy()
    for index, (cell, seed) in enumerate(members):
        data = np.concatenate([train_rows[index], test_rows[index]])
        history = [{"epoch": epoch} | _scored(each[index], cell, data) for epoch, each in snapshots.items()]
        run = {"engine": job.engine, "track_every": job.track_every, "history": history or None}
        rows.append({"cell": keys[cell], "seed": seed} | run | _scored(weights[index], cell, data))
    return rows, [cell for cell, _ in members], seconds


@np.errstate(all="ignore")
def _scored(weights: NDArray[np.float32], cell: Cell, data: NDArray[np.float32]) -> Row:
    """The weights with their mean losses and accuracy, which are NaN where a logit is."""
    standardised = cell.data.frame()._replace(mean=0.0, spread=1.0)
    logits, targets = (
        logits_at(fold(weights, cell.model, standardised), data[:, :-1].astype(float)),
        data[:, -1],
    )
    test, accuracy = slice(cell.data.train_size, None), np.nan
    if cell.data.is_regression:
        losses = (logits - targets) ** 2
    else:
        wrongness = np.where(targets > 0.5, -logits, logits)
        losses = np.maximum(wrongness, 0) + np.log1p(np.exp(-abs(logits)))
        if not np.isnan(logits[test]).any():
            accuracy = float(np.mean((logits[test] >= 0) == (targets[test] > 0.5)))
    train_loss, test_loss = float(losses[: test.start].mean()), float(losses[test].mean())
    return {"weights": weights, "train_loss": train_loss, "test_loss": test_loss, "test_accuracy": accuracy}


def _judge_all(rows: list[Row], cells: list[Cell], box: float | None) -> None:
    trained = [shards.network_of(row, cell, box) for row, cell in zip(rows, cells, strict=True)]
    initial = [
        fold(initial_weights(cell.model, cell.data.dim, row["seed"]), cell.model, cell.data.frame(box))
        for row, cell in zip(rows, cells, strict=True)
    ]
    for row, cell, network, *stages in zip(
        rows, cells, trained, certify(trained), certify(initial), strict=True
    ):
        row.update(_condition_columns(stages), box=network.box)
        _judge(row, network, stages[0])
        steps = row["history"] or []
        networks = [shards.network_of(step, cell, box) for step in steps]
        for arguments in zip(steps, networks, certify(networks), strict=True):
            _judge(*arguments)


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
    points = None if network.goal == "enclosure" else result.evidence.critical_points
    saddles = [point for point in points or () if point.kind == "saddle"]
    state["saddle_logit"] = min(saddles, key=lambda x: math.hypot(*x.position)).logit if saddles else None
    is_counted = network.goal == "minimum" and points is not None and points.complete
    state["critical_points"] = len(points or ()) if is_counted else None
