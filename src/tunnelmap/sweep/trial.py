"""The work of one trial: train an ensemble, judge each network, and return a shard."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap import machine
from tunnelmap.networks.network import Network
from tunnelmap.networks.weights import fold
from tunnelmap.store import shards
from tunnelmap.store.keys import cell_key
from tunnelmap.sweep.plan import Cost, Job, Rejudging, Training
from tunnelmap.topology.judge import DIVERGED, verdict
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.lightning import fit
from tunnelmap.training.settings import Member

Row = dict[str, Any]


def run_job(job: Job) -> tuple[bytes, Cost]:
    started = time.time()
    rows, training = (_stored(job), 0.0) if isinstance(job, Rejudging) else _trained(job)
    began = time.process_time()
    for row in rows:
        _judge(row, job.box)
    verdicts = time.process_time() - began
    return shards.encode(rows), Cost(started, time.time(), training, verdicts, machine.peak_memory())


def _stored(job: Rejudging) -> list[Row]:
    return list(shards.read(job.shard).take(job.rows).to_pylist())


def _trained(job: Training) -> tuple[list[Row], float]:
    members = [Member(cell, int(seed)) for cell, seeds in job.parts for seed in seeds]
    ensemble = Ensemble(members)
    began = time.process_time()
    fit(ensemble, job.engine, job.on_gpu)
    seconds = time.process_time() - began
    rows = []
    tensors = ensemble.weights.detach().T.contiguous(), ensemble.train_rows, ensemble.test_rows
    for (cell, seed), weights, train, test in zip(
        members, *(tensor.numpy() for tensor in tensors), strict=True
    ):
        network = fold(weights, cell.model, cell.data.dim, cell.data.box)
        (train_loss, _), (test_loss, accuracy) = _score(network, train), _score(network, test)
        scores = {"train_loss": train_loss, "test_loss": test_loss, "test_accuracy": accuracy}
        rows.append(
            {"cell": cell_key(cell), "seed": seed, "engine": job.engine, "weights": weights, **scores}
        )
    return rows, seconds


def _score(network: Network, rows: NDArray[np.float32]) -> tuple[float, float]:
    """Mean binary cross-entropy and accuracy; NaN for a network whose logits are."""
    logits, outer = network.logit(rows[:, :-1]), rows[:, -1] > 0.5
    if np.isnan(logits).any():
        return np.nan, np.nan
    with np.errstate(over="ignore"):
        return float(np.logaddexp(0, np.where(outer, -logits, logits)).mean()), float(
            np.mean((logits >= 0) == outer)
        )


def _judge(row: Row, box: float | None) -> None:
    network = shards.network_of(row, box)
    result = verdict(network) if np.isfinite([row["train_loss"], row["test_loss"]]).all() else DIVERGED
    row.update(box=network.box, outcome=result.outcome.value, method=result.method, boxes=result.boxes)
