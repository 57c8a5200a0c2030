"""Trains a cell by plain Lightning in float64, as the reference for every engine."""

import copy
import pkgutil

import numpy as np
import own_state
import pytorch_lightning as pl
import torch
from torch.nn import functional

from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import composed
from tunnelmap.models.building import build
from tunnelmap.models.weights import initial_weights
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.settings import Member

SMALL = "data.train_size=75 train.batch_size=32 train.epochs=3"
# Adam's steps would hide the scale of a gradient.
BY_SGD = "model.depth=2 train.optimizer=sgd train.lr=0.1"


def signs(scores, labels):
    return 2 * (functional.one_hot(labels, scores.shape[1]) if scores.ndim > 1 else labels) - 1


BUILT_IN = {
    "": lambda scores, labels: functional.cross_entropy(scores, labels),
    "mse": lambda scores, labels: (scores - signs(scores, labels)).square().mean(),
    "hinge": lambda scores, labels: (1 - scores * signs(scores, labels)).relu().mean(),
}


def cell_of(text):
    (cell,) = cells_of(composed(list({x.partition("=")[0]: x for x in f"{SMALL} {text}".split()}.values())))
    return cell


class Plain(pl.LightningModule):
    def __init__(self, model, loss):
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, points):
        return self.model(points).squeeze(1)

    def training_step(self, batch):
        if self.loss in BUILT_IN:
            return BUILT_IN[self.loss](self(batch[0]), batch[1])
        return pkgutil.resolve_name(self.loss)(self, *batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Batches:
    def __init__(self, cell, seed, module):
        self.cell, self.seed, self.module = cell, seed, module
        self.rows = torch.tensor(cell.task.draw(seed).train).double()
        self.is_whole = copy.deepcopy(module)(self.rows[:2, :-1]).ndim > 1

    def split(self, rows):
        return rows[:, :-1].clone(), rows[:, -1].long() if self.is_whole else rows[:, -1]

    def __len__(self):
        return self.cell.steps_per_epoch

    def __iter__(self):
        (order,) = batch_orders(np.array([order_key(self.seed)]), self.module.current_epoch, len(self.rows))
        return map(self.split, self.rows[order.astype(int)].split(self.cell.batch_size))


def by_plain_lightning(cell, seed, **options):
    built = build(cell.model, 2, seed)
    built.load(torch.tensor([*initial_weights(cell.model, 2, seed), cell.model.eps, cell.model.delta]))
    module = built.module if cell.train.loss == "training_step" else Plain(built.module, cell.train.loss)
    if type(module).__name__ == "Bare":
        module.configure_optimizers = lambda: torch.optim.SGD(module.parameters(), lr=cell.train.lr)
    batches = Batches(cell, seed, module.double())
    test = [batches.split(torch.tensor(cell.task.draw(seed).test).double())]
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = pl.Trainer(
        accelerator="cpu", precision="64-true", max_epochs=cell.train.epochs, **quiet, **options
    )
    trainer.fit(module, batches, torch.utils.data.DataLoader(test, batch_size=None))
    return built.vector()


def assert_trains_as_lightning_does(cell, engine, **options):
    ensemble = Ensemble([Member(cell, seed) for seed in range(2)])
    start = ensemble.weights.copy()
    fit(ensemble, engine)
    for seed in range(2):
        expected = by_plain_lightning(cell, seed, **options)
        assert abs(expected - start[:, seed]).max() > 0.01
        np.testing.assert_allclose(ensemble.weights[:, seed], expected, rtol=0, atol=2e-4)


def path_of(name):
    return f"{'own_state' if hasattr(own_state, name) else 'own_training'}.{name}"


def module_of(text):
    name, *arguments = text.split()
    return cell_of(
        " ".join(
            [
                f"model._target_={path_of(name)}",
                *(
                    x if "." in x.split("=")[0] or x.startswith("data") else f"model.args.{x}"
                    for x in arguments
                ),
            ]
        )
    )
