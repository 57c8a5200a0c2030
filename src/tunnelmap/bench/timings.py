"""Each function returns the seconds of one core for one network of the default cell."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional

from tunnelmap.bench.own_models import Plain
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.lightning import fit
from tunnelmap.training.settings import Cell, Member

CELL = Cell()


def one_network_loop(epochs: int, repeats: int) -> float:
    """The usual way: one module, `torch.optim.Adam`, and a Python loop over batches."""
    rows = torch.from_numpy(CELL.task.draw(0).train)
    network = Plain()
    optimiser = torch.optim.Adam(network.parameters(), lr=CELL.train.lr)

    def run() -> None:
        for _ in range(epochs):
            for batch in rows[torch.randperm(len(rows))].split(CELL.batch_size):
                optimiser.zero_grad()
                functional.binary_cross_entropy_with_logits(network(batch[:, :-1]), batch[:, -1]).backward()
                optimiser.step()

    return median_seconds([run], repeats)[0] * CELL.train.epochs / epochs


def engine(name: str, networks: int, epochs: int, repeats: int, **model: Any) -> float:
    """An ensemble through Lightning, each network with its own data and batch order."""
    cell = Cell(replace(CELL.model, **model), replace(CELL.train, epochs=epochs))
    ensembles = [_ensemble(cell, networks) for _ in range(repeats + 1)]
    (seconds,) = median_seconds([lambda: fit(ensembles.pop(), name)], repeats)
    return seconds / networks * CELL.train.epochs / epochs


def _ensemble(cell: Cell, networks: int) -> Ensemble:
    return Ensemble([Member(cell, seed) for seed in range(networks)])


def median_seconds(runs: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Of each of the runs, which take turns."""
    torch.set_num_threads(1)
    seconds: list[list[float]] = [[] for _ in runs]
    for _ in range(repeats + 1):
        for run, own in zip(runs, seconds, strict=True):
            began = time.process_time()
            run()
            own.append(time.process_time() - began)
    # The first round compiles, and fills caches.
    return [statistics.median(each[1:]) for each in seconds]
