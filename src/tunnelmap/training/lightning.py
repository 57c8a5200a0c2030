"""Fits an ensemble through Lightning."""

import logging
import warnings
from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import pytorch_lightning as pl
from numpy.typing import NDArray
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]

from tunnelmap.training.engines.choice import load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import tracked_epochs

_EPOCHS_PER_STEP = 100


class EnsembleModule(pl.LightningModule):
    """A Lightning batch is a run of epochs, which the engine takes whole, the optimiser included."""

    def __init__(self, ensemble: Ensemble, engine: str, track_every: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.ensemble = ensemble
        self.engine = load_engine(engine)
        self.tracked = tracked_epochs(ensemble.shape.train.epochs, track_every)
        self.snapshots = {0: self._snapshot()} if self.tracked else {}

    def train_dataloader(self) -> Iterator[range]:
        epochs = self.ensemble.shape.train.epochs
        return starmap(range, pairwise(sorted({*range(0, epochs, _EPOCHS_PER_STEP), *self.tracked, epochs})))

    def transfer_batch_to_device(self, batch: range, *_: object) -> range:
        return batch

    def training_step(self, epochs: range) -> None:
        self.engine(self.ensemble, epochs)
        if epochs.stop in self.tracked:
            self.snapshots[epochs.stop] = self._snapshot()

    def _snapshot(self) -> NDArray[np.float32]:
        return self.ensemble.weights.detach().cpu().numpy().T.copy()

    def configure_optimizers(self) -> None:
        """None: the optimiser's state is part of the ensemble."""


def fit(
    ensemble: Ensemble, engine: str, on_gpu: bool = False, track_every: int = 0
) -> dict[int, NDArray[np.float32]]:
    """Train in place, and return the weights (networks, size) at each tracked epoch.

    The ensemble is back on the CPU afterwards.
    """
    module = EnsembleModule(ensemble, engine, track_every)
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        pl.Trainer(
            accelerator="cuda" if on_gpu else "cpu",
            devices=1,
            max_epochs=1,
            barebones=True,
            # Named, or Lightning would take a Slurm or MPI job's variables for a distributed fit.
            plugins=[LightningEnvironment()],
        ).fit(module)
    return module.snapshots
