"""Fits an ensemble through Lightning."""

import logging
import warnings

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]

from tunnelmap.training.engines import load_engine
from tunnelmap.training.ensemble import Ensemble

_EPOCHS_PER_STEP = 100


class EnsembleModule(pl.LightningModule):
    """A Lightning batch is a run of epochs, which the engine takes whole, Adam included."""

    def __init__(self, ensemble: Ensemble, engine: str) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.ensemble = ensemble
        self.engine = load_engine(engine)

    def train_dataloader(self) -> range:
        return range(0, self.ensemble.shape.train.epochs, _EPOCHS_PER_STEP)

    def training_step(self, first_epoch: int) -> None:
        end_epoch = min(first_epoch + _EPOCHS_PER_STEP, self.ensemble.shape.train.epochs)
        self.engine(self.ensemble, range(first_epoch, end_epoch))

    def configure_optimizers(self) -> None:
        """None: Adam's state is part of the ensemble."""


def fit(ensemble: Ensemble, engine: str, on_gpu: bool = False) -> None:
    """Train in place. The ensemble is back on the CPU afterwards."""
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
        ).fit(EnsembleModule(ensemble, engine))
