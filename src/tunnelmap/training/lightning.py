"""Fits an ensemble through Lightning."""

import logging
import warnings
from collections.abc import Iterator

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]

from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Fit, Snapshots


class EnsembleModule(pl.LightningModule):
    """A Lightning batch is a run of epochs, which the engine takes whole, the optimiser included."""

    def __init__(self, fitting: Fit) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.fitting = fitting

    def train_dataloader(self) -> Iterator[range]:
        return self.fitting.runs()

    def transfer_batch_to_device(self, batch: range, *_: object) -> range:
        return batch

    def training_step(self, epochs: range) -> None:
        self.fitting.advance(epochs, self.device.type)

    def configure_optimizers(self) -> None:
        """None: the optimiser's state is part of the ensemble."""


def fit(ensemble: Ensemble, engine: str, on_gpu: bool = False, track_every: int = 0) -> Snapshots:
    """Train in place."""
    module = EnsembleModule(Fit(ensemble, engine, track_every))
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
    return module.fitting.snapshots
