"""Fits an ensemble through Lightning."""

from collections.abc import Iterator

import pytorch_lightning as pl

from tunnelmap.training import fitting
from tunnelmap.training.engines.choice import TRAINER
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Fit, Snapshots
from tunnelmap.training.own.trainer import quietly, trainer_of


class EnsembleModule(pl.LightningModule):
    """A Lightning batch is a run of epochs, which the engine takes whole, the optimiser included."""

    def __init__(self, progress: Fit) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.fitting = progress

    def train_dataloader(self) -> Iterator[range]:
        return self.fitting.runs()

    def transfer_batch_to_device(self, batch: range, *_: object) -> range:
        return batch

    def training_step(self, epochs: range) -> None:
        self.fitting.advance(epochs, self.device.type)

    def configure_optimizers(self) -> None:
        """None: the optimiser's state is part of the ensemble."""


def fit(ensemble: Ensemble, engine: str, on_gpu: bool = False, track_every: int = 0) -> Snapshots:
    """Train in place. A user's own module that needs a `Trainer` gets no second one around that."""
    if engine == TRAINER:
        return fitting.fit(ensemble, engine, on_gpu, track_every)
    module = EnsembleModule(Fit(ensemble, engine, track_every))
    with quietly():
        trainer_of(pl, accelerator="cuda" if on_gpu else "cpu", max_epochs=1, barebones=True).fit(module)
    return module.fitting.snapshots
