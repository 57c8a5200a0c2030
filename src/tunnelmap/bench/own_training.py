"""What it costs that a user's `LightningModule` brings its own loss and optimiser."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.nn import functional

from tunnelmap.bench.any_model import PLAIN
from tunnelmap.bench.own_models import Plain
from tunnelmap.bench.timings import median_seconds
from tunnelmap.models.resolving import completed
from tunnelmap.training.engines import simd
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.own.recipe import with_recipe
from tunnelmap.training.settings import Cell, Member, TrainSettings

WAYS = ("plain", "weight penalty", "state penalty", "rate by layer")


class Lit(pl.LightningModule):
    """The default cell, trained in one of the `WAYS`."""

    def __init__(self, way: str) -> None:
        super().__init__()
        self.way, self.net = way, Plain()

    def forward(self, points: Tensor) -> Tensor:
        return self.net.forward(points)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        states = self.net.states(batch[0])
        loss = functional.binary_cross_entropy_with_logits(self.net.output(states[-1])[:, 0], batch[1])
        if self.way == "weight penalty":
            return loss + 1e-4 * sum(each.square().sum() for each in self.parameters())
        if self.way == "state penalty":
            return loss + 1e-4 * sum(each.square().mean() for each in states)
        return loss

    def configure_optimizers(self) -> Any:
        if self.way != "rate by layer":
            return torch.optim.Adam(self.parameters(), lr=0.01)
        layers = [self.net.output, *reversed(self.net.blocks), self.net.input]
        optimiser = torch.optim.AdamW(
            [{"params": x.parameters(), "lr": 0.01 * 0.9**k} for k, x in enumerate(layers)]
        )
        return [optimiser], [torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.99)]


def costs(epochs: int, repeats: int) -> dict[str, float]:
    """The time of the `simd` engine for each way, over that with the built-in loss. They take turns."""
    own = (replace(PLAIN, path=f"{__name__}.Lit", args=json.dumps({"way": way})) for way in WAYS)
    cells = [with_recipe(Cell(completed(x, 2), TrainSettings(epochs=epochs)), ()) for x in (PLAIN, *own)]
    ensembles = [Ensemble([Member(cell, seed) for seed in range(16)]) for cell in cells]
    built_in, *others = median_seconds([partial(simd.train, x, range(epochs)) for x in ensembles], repeats)
    return {way: seconds / built_in for way, seconds in zip(WAYS, others, strict=True)}
