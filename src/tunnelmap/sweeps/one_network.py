"""One network of a sweep as Lightning's own classes, for a user's `Trainer`, callbacks and logger."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from tunnelmap import schema
from tunnelmap.arguments import whole
from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import Config, composed
from tunnelmap.config.grid import is_of_a_cell, shared
from tunnelmap.errors import InputError, suggestion
from tunnelmap.models.building import build
from tunnelmap.models.folding import fold
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import SAMPLED, Outcome, Verdict
from tunnelmap.proofs.queries import verdict
from tunnelmap.store.origins import starting_weights, with_origins
from tunnelmap.tasks.objective import of_tensors
from tunnelmap.training.bounding import bounded
from tunnelmap.training.ensemble import starting_weights_of
from tunnelmap.training.losses import for_the_loss, loss_of
from tunnelmap.training.own.step import OwnStep
from tunnelmap.training.own.trainer import loaders, optimiser_of
from tunnelmap.training.settings import TRAINING_STEP, Cell, Member
from tunnelmap.user_code import forget, keep


def _one_cell(seed: object, settings: dict[str, Any]) -> tuple[Cell, int, Config]:
    forget()
    config = composed((), settings)
    keep()
    if of_sweeps := [name for name in config.typed if not is_of_a_cell(name) and name != "verdict.box"]:
        raise InputError(f"{min(of_sweeps)} is a setting of sweeps, and this is one network")
    cells = with_origins(cells_of(config), range(0))
    if len(cells) > 1:
        raise InputError(
            f"this is one network, and the settings make {len(cells)} cells; tm.sweep takes axes"
        )
    return cells[0], whole("seed", seed, 0, schema.MAX_SEED), config


class DataModule(pl.LightningDataModule):
    """The points of one seed, in the batches of a sweep. A batch is points (N, dim) and N targets.

    Of two classes, the inner has the target 0. Targets are whole numbers for a model with several scores.
    The test points serve for validation too.

    Args:
        seed: It fixes the points and their order.
        **settings: Those of `data` and `train.batch_size`, as `tm.sweep` takes them, but without an axis.
            The others are accepted, so that one mapping serves this and `NetworkModule`.

    Raises:
        InputError: A setting is unknown or cannot be used.

    Example:
        >>> points, targets = next(iter(tm.DataModule(seed=3, data="xor").train_dataloader()))
        >>> points.shape
        torch.Size([128, 2])
    """

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__()
        self._cell, self._seed, _ = _one_cell(seed, settings)
        self._train, self._test = loaders(self._cell, self._seed)

    def train_dataloader(self) -> DataLoader[Any]:
        return self._train

    def val_dataloader(self) -> DataLoader[Any]:
        return self._test

    def test_dataloader(self) -> DataLoader[Any]:
        return self.val_dataloader()


class NetworkModule(pl.LightningModule):
    """One network, with the starting weights, the loss and the optimiser that a sweep would give it.

    It logs `train_loss`, and `val_` or `test_` with `loss` and `accuracy`. The `Trainer` decides how long
    it trains, and a schedule spans that time. `model` is the plain PyTorch module.

    Args:
        seed: It fixes the starting weights.
        **settings: Those of `model`, `train`, `data` and `verdict`, as `tm.sweep` takes them, but without an
            axis. `data` gives the input dimension, the domain and the goal.

    Raises:
        InputError: A setting is unknown or cannot be used. `fit` raises it if the `Trainer` or the
            `DataModule` disagrees with the settings.

    Example:
        >>> module = tm.NetworkModule(seed=3, model={"alpha": 0.01, "depth": 2})
        >>> pl.Trainer(max_epochs=1, barebones=True).fit(module, tm.DataModule(seed=3))
        >>> result = tm.verdict(module)
    """

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__()
        cell, self._seed, config = self._cell, _, _ = _one_cell(seed, settings)
        if cell.train.protocol != "plain":
            raise InputError(
                f"train.protocol={cell.train.protocol} is for sweeps; here, use a checkpoint callback"
            )
        if cell.train.loss == TRAINING_STEP:
            raise InputError(f"{cell.model.path} has its own training_step; give it to the Trainer itself")
        self.save_hyperparameters({"seed": self._seed, **config.typed_values()})
        self._typed, self._box = config.typed, schema.validated(schema.Verdict, shared(config.values)).box
        self._built = build(cell.model, cell.data.dim, self._seed)
        starts = list(starting_weights([(cell, np.array([self._seed]))]).values())
        self._load(starting_weights_of(Member(cell, self._seed, *starts)))
        self.model = self._built.module
        # In a list, or the checkpoint would hold the model twice.
        self._own_step = [OwnStep(cell, self.model)] if cell.train.recipe else []

    def _load(self, weights: Any) -> None:
        self._built.load(torch.tensor([*weights.tolist(), self._cell.model.eps, self._cell.model.delta]))

    def network(self) -> Network:
        """Take a snapshot to judge or to plot. `tm.verdict(module)` and its like do this themselves.

        Returns:
            The network as it is now, in evaluation mode and in the data's own coordinates.

        Example:
            >>> tm.NetworkModule(seed=3, model={"depth": 2}).network()
            Network(depth=2, width=2, eps=1, delta=1)
        """
        cell = self._cell
        network = fold(self._built.vector().astype(np.float32), cell.model, cell.task.frame(self._box))
        return replace(network, data=cell.task.training_data(self._seed))

    _as_tunnelmap_network = network

    def forward(self, points: Tensor) -> Tensor:
        return self._outputs(points).squeeze(1)

    def _outputs(self, points: Tensor) -> Tensor:
        return for_the_loss(self._cell, self.model(points), len(points))

    def _loss(self, points: Tensor, targets: Tensor) -> Tensor:
        if self._own_step:
            loss: Tensor = self._own_step[0](torch.column_stack([points, targets.to(points)]))[0]
            return loss
        return loss_of(self._cell, self._outputs(points), targets.to(points))

    def on_fit_start(self) -> None:
        ours, epochs = self._cell, self.trainer.max_epochs
        if "train.epochs" in self._typed and epochs != ours.train.epochs:
            raise InputError(f"train.epochs is {ours.train.epochs}, but the Trainer has max_epochs={epochs}")
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, DataModule):
            is_batch_other = "train.batch_size" in self._typed and data._cell.batch_size != ours.batch_size
            if data._cell.data != ours.data or is_batch_other:
                raise InputError(
                    "the NetworkModule and the DataModule must be given the same data and batch size"
                )
            self._seed = data._seed

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        loss = self._loss(*batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._log_scores("val", *batch)

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._log_scores("test", *batch)

    def _log_scores(self, stage: str, points: Tensor, targets: Tensor) -> None:
        outputs, formulas = self._outputs(points), self._cell.objective.metrics
        scores = {name: of_tensors(formula, outputs, targets).mean() for name, formula in formulas.items()}
        if self._own_step:
            # It may take a gradient itself.
            with torch.inference_mode(False), torch.enable_grad():
                scores["loss"] = self._loss(points.clone(), targets.clone()).detach()
        self.log_dict({f"{stage}_{name}": each for name, each in scores.items()})

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self._cell.train.clip < np.inf:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self._cell.train.clip)

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        if self._cell.train.weight_bound < np.inf:
            self._load(bounded(self._cell, self._built.vector().astype(np.float32)))

    def configure_optimizers(self) -> Any:
        return optimiser_of(self._cell.train, self)


class VerdictCallback(pl.Callback):
    """Judges any Lightning module while it trains, and logs the result.

    It logs `verdict/closed` and each other outcome as 1 or 0, `verdict/proved`, and where there is a barrier
    `verdict/barrier_low` and `verdict/barrier_high`. `verdicts` has the whole verdicts, by epochs done.

    Args:
        every: Judge after every so many epochs, and after the last.
        **options: For `tm.verdict`, such as `box` or `dim`.

    Raises:
        InputError: `every` is no positive whole number, or, when the fit starts, the module cannot be judged.

    Example:
        >>> trainer = pl.Trainer(max_epochs=300, callbacks=[tm.VerdictCallback(every=10)])
    """

    def __init__(self, every: int = 1, **options: Any) -> None:
        self._every, self._options = whole("every", every, 1, schema.MAX_EPOCHS), options
        known = list(inspect.signature(verdict).parameters)[1:]
        if unknown := options.keys() - {*known}:
            raise InputError(f"tm.verdict has no option {min(unknown)}{suggestion(min(unknown), known)}")
        self.verdicts: dict[int, Verdict] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.verdicts[trainer.current_epoch] = verdict(pl_module, **self._options)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        done = trainer.current_epoch + 1
        # Logged in every epoch that it is taken, so that other callbacks can monitor it.
        if done % self._every == 0 or done == trainer.max_epochs:
            pl_module.log_dict(self._judged(done, pl_module))

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.current_epoch not in self.verdicts:
            numbers = self._judged(trainer.current_epoch, pl_module)
            for logger in trainer.loggers:
                logger.log_metrics(numbers, trainer.global_step)

    def _judged(self, epochs: int, module: pl.LightningModule) -> dict[str, float]:
        self.verdicts[epochs] = result = verdict(module, **self._options)
        numbers = {each.value: float(each is result.outcome) for each in Outcome}
        numbers["proved"] = float(result.method != SAMPLED and result.outcome is not Outcome.UNDECIDED)
        numbers |= dict(zip(("barrier_low", "barrier_high"), result.barrier or (), strict=False))
        return {f"verdict/{name}": value for name, value in numbers.items()}
