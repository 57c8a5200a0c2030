"""Takes an ensemble through its epochs, a run of them at a time."""

from collections.abc import Callable, Iterator
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from tunnelmap.training.engines.choice import TRAINER, load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import own_groups
from tunnelmap.training.settings import tracked_epochs

_EPOCHS_A_RUN, _STEPS_A_RUN = 100, 1_000_000

# The weights (networks, size) at each tracked epoch.
Snapshots = dict[int, NDArray[np.float32]]
Fitter = Callable[[Ensemble, str, bool, int], Snapshots]


class Fit:
    def __init__(self, ensemble: Ensemble, engine: str, track_every: int) -> None:
        self._ensemble, self._engine, self._name = ensemble, load_engine(engine), engine
        tracked = sorted(tracked_epochs(ensemble.cell.train.epochs, track_every))
        self.snapshots = ensemble.snapshots = {epoch: ensemble.weights.T.copy() for epoch in tracked}

    def runs(self) -> Iterator[range]:
        """A `Trainer` takes all epochs in one run. It and `simd` fill in snapshots within a run."""
        cell, groups = self._ensemble.cell, own_groups(self._ensemble.cell)
        steps = cell.steps_per_epoch * (groups.numbers.shape[1] if groups else 1)
        ends = range(0, cell.train.epochs, max(1, min(_EPOCHS_A_RUN, _STEPS_A_RUN // steps)))
        stops = {TRAINER: (), "simd": ends}.get(self._name, (*ends, *self.snapshots))
        return starmap(range, pairwise(sorted({0, *stops, cell.train.epochs})))

    def advance(self, epochs: range, device: str) -> None:
        self._engine(self._ensemble, epochs, device)
        if epochs.stop in self.snapshots:
            self.snapshots[epochs.stop] = self._ensemble.weights.T.copy()


def fit(ensemble: Ensemble, engine: str, on_gpu: bool = False, track_every: int = 0) -> Snapshots:
    """Train in place. This spares the seconds that importing Lightning takes."""
    fitting = Fit(ensemble, engine, track_every)
    for epochs in fitting.runs():
        fitting.advance(epochs, "cuda" if on_gpu else "cpu")
    return fitting.snapshots
