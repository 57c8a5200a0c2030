"""Losses and Lightning modules as users write them."""

from collections import defaultdict
from functools import partial

import pytorch_lightning as pl
import torch
from torch import nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler

bce = functional.binary_cross_entropy_with_logits


def focal(model, points, labels):
    logits = model(points)
    miss = torch.where(labels == 1, 1 - logits.sigmoid(), logits.sigmoid())
    return (miss**2 * bce(logits, labels, reduction="none")).sum() / len(points)


def penalised(model, points, labels):
    return bce(model(points), labels) + 0.05 * sum(each.square().sum() for each in model.parameters())


def of_probabilities(model, points, labels):
    return functional.binary_cross_entropy(model(points).sigmoid(), labels)


def saturated(model, points, labels):
    return functional.binary_cross_entropy((80 * model(points)).sigmoid(), labels)


def guarded(model, points, labels):
    p = (80 * model(points)).sigmoid()
    return -(labels * p.clamp(min=1e-9).log() + (1 - labels) * (1 - p + 0.01).log()).mean()


def unguarded(model, points, labels):
    p = (80 * model(points)).sigmoid()
    return -(labels * p.log() + (1 - labels) * (1 - p).log()).mean()


def spread(model, points, labels):
    logits = model(points)
    return functional.huber_loss(logits, 2 * labels - 1) + 0.3 * logits.std() + 0.01 * logits.norm()


def smoothed(model, points, labels):
    weight = torch.tensor([1.0, 2, 0.5]).to(points)
    return functional.cross_entropy(model(points), labels, weight=weight, label_smoothing=0.1)


def picked(model, points, labels):
    logs = model(points).log_softmax(dim=1)
    costs = torch.tensor([1.0, 3, 2]).to(points)
    by_flags = (functional.one_hot(labels, 3) * logs).sum(dim=1)
    return -(costs[labels - 1] * logs.gather(1, labels[:, None])[:, 0] + by_flags).mean()


def margins(model, points, labels):
    return functional.multi_margin_loss(model(points), labels)


def gradient_penalty(model, points, labels):
    logits = model(points.requires_grad_())
    (slopes,) = torch.autograd.grad(logits.sum(), points, create_graph=True)
    return bce(logits, labels) + slopes.square().mean()


def favouring(model, points, labels):
    """No trace follows the fourth point."""
    shares = torch.ones_like(labels)
    shares[3:4] = 9
    return bce(model(points), labels, weight=shares)


def hardest(model, points, labels):
    losses = bce(model(points), labels, reduction="none")
    return losses.topk(12).values.mean()


def pairwise(model, points, labels):
    logits = model(points)
    return functional.softplus(logits[:, None] - logits).mul((1 - labels)[:, None] * labels).mean()


def unreduced(model, points, labels):
    return bce(model(points), labels, reduction="none")


def detached(model, points, labels):
    return bce(model(points), labels).detach()


def two_arguments(logits, labels):
    return bce(logits, labels)


_CALLS = [0]


def counting(model, points, labels):
    _CALLS[0] += 1
    return bce(model(points), labels) * min(1, _CALLS[0] / 100)


def _by_layer(module):
    layers = enumerate(module.layers)
    return [{"params": x.parameters(), "lr": 0.02 / (1 + k), "weight_decay": 0.1 * k} for k, x in layers]


def _each_step(optimiser, scheduler, **options):
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step", **options}}


def _one_cycle(module):
    optimiser, steps = optim.Adam(module.parameters()), module.trainer.estimated_stepping_batches
    return _each_step(optimiser, lr_scheduler.OneCycleLR(optimiser, 0.05, total_steps=steps))


def _scheduled(make):
    def configure(module):
        optimiser = optim.SGD(module.parameters(), lr=0.2, momentum=0.9, nesterov=True)
        return make(module, optimiser)

    return configure


def _meddling(act):
    def factor(module, optimiser, epoch):
        act(module, optimiser, epoch)
        return 1.0

    return _scheduled(lambda m, x: ([x], [lr_scheduler.LambdaLR(x, partial(factor, m, x))]))


def _resumed(module):
    optimiser = optim.SGD(module.parameters(), lr=0.1, momentum=0.9)
    for each in module.parameters():
        optimiser.state[each]["momentum_buffer"] = torch.ones_like(each)
    return optimiser


def _stepping_twice(module):
    optimiser = optim.SGD(module.parameters(), lr=0.1)
    once = optimiser.step
    optimiser.step = lambda closure: [once(closure), once()][0]
    return optimiser


OPTIMISERS = {
    "resumed": _resumed,
    "twice": _stepping_twice,
    "ramping": _meddling(lambda m, _, epoch: epoch and setattr(m, "share", 0.5 * (epoch == 1))),
    "restarting": _meddling(lambda _, x, epoch: epoch and x.state.clear()),
    "replacing": _meddling(lambda _, x, epoch: epoch and setattr(x, "state", defaultdict(dict))),
    "dropping": _meddling(lambda _, x, epoch: epoch == 1 and x.param_groups[0]["params"].pop()),
    "adam": lambda m: optim.Adam(m.parameters(), lr=m.hparams.lr, betas=(0.8, 0.99), eps=1e-3),
    "groups": lambda m: optim.AdamW(_by_layer(m)),
    "some": lambda m: optim.SGD(m.layers[1:].parameters(), lr=0.3, weight_decay=0.1),
    "cycle": _one_cycle,
    "epochs": _scheduled(lambda _, x: ([x], [lr_scheduler.CosineAnnealingLR(x, 3)])),
    "seldom": _scheduled(lambda _, x: _each_step(x, lr_scheduler.ExponentialLR(x, 0.5), frequency=2)),
    "plateau": _scheduled(
        lambda _, x: {
            "optimizer": x,
            "lr_scheduler": lr_scheduler.ReduceLROnPlateau(x, patience=0, threshold=0.5),
            "monitor": "val_loss",
        }
    ),
    "peeking": _scheduled(
        lambda m, x: ([x], [lr_scheduler.LambdaLR(x, lambda _: m.layers[0].weight.norm().item())])
    ),
    "asking": _scheduled(
        lambda m, x: ([x], [lr_scheduler.LambdaLR(x, lambda _: 1 / (1 + m.global_step))]),
    ),
    "amsgrad": lambda m: optim.Adam(m.parameters(), lr=0.02, amsgrad=True),
    "lbfgs": lambda m: optim.LBFGS(m.parameters(), lr=0.1, max_iter=2),
    "by_seed": lambda m: optim.SGD(m.parameters(), lr=0.1 * m.layers[0].weight.norm().item()),
}


class Bare(pl.LightningModule):
    """It has no optimiser of its own."""

    def __init__(self, optimiser="adam", step="plain", scores=1, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.ModuleList([nn.Linear(2, 3), nn.Linear(3, 3), nn.Linear(3, scores)])

    def states(self, points):
        first = self.layers[0](points).tanh()
        return first, first + self.layers[1](first).tanh()

    def forward(self, points):
        return self.layers[2](self.states(points)[1]).squeeze(1)

    def fit_of(self, points, labels):
        assert (labels.dtype == torch.int64) == (self.hparams.scores > 1)
        return (functional.cross_entropy if self.hparams.scores > 1 else bce)(self(points), labels)

    def training_step(self, batch, batch_idx):
        (points, labels), step = batch, self.hparams.step
        loss = gradient_penalty(self, *batch) if step == "gradient" else self.fit_of(*batch)
        if step == "states":
            loss = loss + 0.3 * sum(each.pow(2).mean() for each in self.states(points))
        if step == "weights":
            loss = loss + 0.1 * self.layers[1].weight.norm() + 0.02 * self.layers[0].weight.abs().sum()
        if step == "leaf":
            loss = loss + nn.Parameter(self.layers[1].weight).square().sum()
        if step == "fisher" and (weight := self.layers[1].weight).grad is not None:
            loss = loss + (weight.grad.clone() * weight).sum()
        if step == "private" and (weight := self.layers[1].weight)._grad is not None:
            loss = loss + (weight._grad.clone() * weight).sum()
        if step == "epoch":
            loss = loss * (1 + self.current_epoch)
        if step == "first" and batch_idx == 0:
            loss = loss * 3
        if step == "skipping" and batch_idx % 2:
            return None
        if step == "raising":
            raise KeyError("no such thing")
        self.log_dict(
            {"loss": loss, "agree": (self(points).reshape(len(labels), -1).argmax(1) > 0).float().mean()}
        )
        return {"loss": loss}


class Lit(Bare):
    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.fit_of(*batch))

    def test_step(self, batch):
        raise AssertionError

    def configure_optimizers(self):
        return OPTIMISERS[self.hparams.optimiser](self)


class Manual(Lit):
    automatic_optimization = False

    def training_step(self, batch):
        optimiser = self.optimizers()
        for sign in (1, -0.5):
            optimiser.zero_grad()
            self.manual_backward(sign * self.fit_of(*batch))
            optimiser.step()


class Hooked(Lit):
    def on_train_epoch_end(self):
        self.layers[1].weight.data.mul_(0.9)


class Shrinking(pl.Callback):
    def on_train_batch_end(self, trainer, module, *_):
        module.layers[2].bias.data.mul_(0.9)


class Called(Lit):
    def configure_callbacks(self):
        return [Shrinking(), pl.callbacks.EarlyStopping("val_loss", min_delta=9, patience=1)]


class Meddling(Lit):
    def validation_step(self, batch):
        self.layers[1].bias.data.zero_()


class Satisfied(Lit):
    def validation_step(self, batch):
        if self.fit_of(*batch) < 0.01:
            self.trainer.should_stop = True


class Annealed(Lit):
    def forward(self, points):
        return super().forward(points) + self.current_epoch


class Untrained(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1)

    def forward(self, points):
        return self.layer(points)

    def configure_optimizers(self):
        return optim.SGD(self.parameters(), lr=1)


class Block(Untrained):
    def __init__(self, width):
        super().__init__()

    def forward(self, h):
        return h + self.layer(h)

    def training_step(self, batch):
        raise AssertionError


class Pairing(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)

    def forward(self, h):
        return h, super().forward(h)


class Configuring(Lit):
    """Its `step` argument says what `configure_optimizers` does to it on the way."""

    share = 0.0

    def training_step(self, batch):
        return self.fit_of(*batch) + self.share * self.layers[1].weight.square().sum()

    def configure_optimizers(self):
        way, layer = self.hparams.step, self.layers[0]
        layer.requires_grad_(way != "freezing")
        if way == "hooking":
            layer.weight.register_hook(torch.neg)
        if way == "starting":
            nn.init.constant_(layer.bias, 2.0)
        if way == "setting":
            self.share = 1 / self.trainer.estimated_stepping_batches
        return super().configure_optimizers()


class Frozen(Lit):
    def __init__(self):
        super().__init__()
        self.layers[1] = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3).eval())


class Moody(Lit):
    def train(self, mode=True):
        self.layers[0].requires_grad_(not mode)
        return super().train(mode)


def in_both_modes(model, points, labels):
    return sum(bce(model.train(mode)(points), labels) for mode in (True, False)) + 0 * model.train().training


class Constraining(Lit):
    """Its `step` argument says what it does to its Trainer, or in validation to a layer."""

    def validation_step(self, batch):
        if self.hparams.step == "clamp":
            self.layers[1].weight.data.clamp_(-9, 9)
        if self.hparams.step == "freeze":
            self.layers[1].requires_grad_(False)

    def configure_optimizers(self):
        if self.hparams.step == "clip":
            self.trainer.gradient_clip_val = 0.1
        if self.hparams.step == "accumulate":
            self.trainer.accumulate_grad_batches = 2
        return super().configure_optimizers()
