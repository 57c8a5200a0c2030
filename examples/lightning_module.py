"""Does a penalty on the residuals keep a narrow ResNet from closing the region?

The `LightningModule` below is swept as it is written, with its penalty and its learning rate for each layer.

Run it with `python examples/lightning_module.py`. Further arguments are settings, such as `seeds=512`.
"""

import sys

import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn import functional

import tunnelmap as tm


class Penalised(pl.LightningModule):
    def __init__(self, alpha, penalty, depth=10):
        super().__init__()
        self.save_hyperparameters()
        self.input, self.output = nn.Linear(2, 2), nn.Linear(2, 1)
        self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(depth))

    def logits_and_energy(self, points):
        h, energy = self.input(points).tanh(), 0
        for layer in self.layers:
            residual = self.hparams.alpha * layer(h).tanh()
            h, energy = h + residual, energy + residual.square().mean()
        return self.output(h).squeeze(1), energy

    def forward(self, points):
        return self.logits_and_energy(points)[0]

    def training_step(self, batch, batch_idx):
        points, labels = batch
        logits, energy = self.logits_and_energy(points)
        loss = functional.binary_cross_entropy_with_logits(logits, labels) + self.hparams.penalty * energy
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        # The nearer a layer is to the input, the more slowly it learns.
        layers = [self.output, *reversed(self.layers), self.input]
        groups = [{"params": each.parameters(), "lr": 0.02 * 0.9**rank} for rank, each in enumerate(layers)]
        return torch.optim.Adam(groups)


study = tm.sweep(
    "seeds=64",
    *sys.argv[1:],
    model={"_target_": Penalised, "args": {"alpha": [0.1, 0.3, 1, 3], "penalty": [0.0, 0.01, 0.1]}},
    out="runs/penalised",
)
print(tm.compare(study.networks, "penalty", 0, 0.1).round(3).to_string(index=False))
tm.plot_phases(study.networks, y="penalty").savefig("runs/penalised.png", dpi=200)
