"""The `lightning` engine: a user's `LightningModule` in a real `Trainer`, one network at a time."""

import numpy as np
import torch

from tunnelmap.graph.tracing.state import undisturbed
from tunnelmap.models.building import build
from tunnelmap.models.storable import check_storable
from tunnelmap.tasks.objective import of_tensors
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.losses import for_the_loss
from tunnelmap.training.own.step import loss_is_storable
from tunnelmap.training.own.trainer import fit_module


def train(ensemble: Ensemble, epochs: range, device: str = "cpu") -> None:
    """The epochs must be all of the cell's."""
    if epochs != range(ensemble.cell.train.epochs):
        raise ValueError("a Trainer cannot take up a fit again")
    for index in range(len(ensemble)):
        _Network(ensemble, index).fit()


class _Network:
    def __init__(self, ensemble: Ensemble, index: int) -> None:
        self._ensemble, self._index = ensemble, index
        self._cell, self._seed, _ = ensemble.members[index]
        self._built = build(self._cell.model, self._cell.data.dim, self._seed)
        # Traced before the fit, which may change what all modules of the class share.
        self._evaluation = self._cell.traces.evaluation
        self._best: tuple[float, torch.Tensor] | None = None
        self._done = 0

    def fit(self) -> None:
        cell, built = self._cell, self._built
        built.load(torch.tensor(self._ensemble.weights[:, self._index]))
        # A callback sees the end of an epoch before the module's own hook has run, so it waits for the next.
        hooks = {"on_train_epoch_start": lambda trainer, _: self._after(trainer.current_epoch)}
        fit_module(cell, built.module, self._seed, hooks)
        self._after(self._done + 1)
        self._check_storable()
        self._ensemble.weights[:, self._index] = built.vector()
        if not loss_is_storable(cell, self._seed, built):
            self._ensemble.without_a_loss.add(self._index)

    def _after(self, epochs: int) -> None:
        """A network that is stopped early keeps these weights in all later snapshots."""
        self._done = epochs
        if epochs and self._cell.train.protocol == "rollback":
            self._keep_best()
        if epochs in self._ensemble.snapshots and 0 < epochs < self._cell.train.epochs:
            self._check_storable()
        later = [each for epoch, each in self._ensemble.snapshots.items() if epoch >= epochs > 0]
        weights = self._built.vector() if later else None
        for each in later:
            each[self._index] = weights

    def _check_storable(self) -> None:
        check_storable(self._cell.model, self._cell.data.dim, self._built, self._evaluation)

    def _keep_best(self) -> None:
        cell, built = self._cell, self._built
        rows = torch.tensor(self._ensemble.rows[self._ensemble.sources[self._index], cell.data.train_size :])
        with undisturbed(built.module), torch.no_grad():
            outputs = for_the_loss(cell, built.module(rows[:, :-1]), len(rows))
        score = float(
            np.nan_to_num(of_tensors(cell.objective.score, outputs, rows[:, -1]).sum(), nan=-np.inf)
        )
        if self._best is None or score > self._best[0]:
            self._best = score, torch.tensor(built.vector())
        built.load(self._best[1])
