"""Models and losses of users that keep something between steps, or take it from outside."""

import io
import itertools
import os
import random
from collections import deque
from pathlib import Path

import numpy as np
import torch
from own_training import Lit, bce
from torch import nn, optim
from torch.nn import functional
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint

from tunnelmap.models.seeding import Stream, generator


def _has_waited(holder, way, loss):
    """Whether this is the sixth step or a later one, by some way of remembering that holds no plain count."""
    if way == "lazy":
        holder.count = getattr(holder, "count", 0) + 1
        return holder.count > 5
    if way in ("list", "deque"):
        (kept := holder.kept[way]).append(loss.detach())
        return len(kept) > 5
    if way == "hparams":
        holder.hparams.lr += 1
        return holder.hparams.lr > 6
    if way == "parameter":
        weight = holder.layers[0].weight
        weight.count = getattr(weight, "count", 0) + 1
        return weight.count > 5
    if way == "method":
        return holder.kept["method"]() > 4
    if way == "buffer":
        holder.kept["buffer"].write(".")
        return holder.kept["buffer"].tell() > 7
    if way == "optimiser":
        return hasattr(holder, "own") and holder.own.state[holder.layers[1].weight].get("step", 0) > 4
    if way == "previous":
        was, holder.previous = holder.previous, loss.detach()
        return was is not None
    return next(holder.kept["iterator"]) > 4


class Remembering(Lit):
    """Its `step` argument says how. With "hidden" it only keeps the last state for its loss to read."""

    def __init__(self, step, optimiser="some"):
        super().__init__(optimiser, step)
        self.kept, self.previous = {"list": [], "deque": deque(maxlen=9), "iterator": None}, None
        if step == "iterator":
            self.kept["iterator"] = iter(range(10_000))
        if step in ("method", "buffer"):
            self.kept[step] = itertools.count().__next__ if step == "method" else io.StringIO()

    def states(self, points):
        self.hidden = super().states(points)
        return self.hidden

    def training_step(self, batch):
        loss = self.fit_of(*batch)
        is_due = self.hparams.step == "hidden" or _has_waited(self, self.hparams.step, loss)
        return loss + self.hidden[0].square().mean() if is_due else loss


class Peeking(Remembering):
    def configure_optimizers(self):
        self.own = optim.Adam(self.parameters(), lr=0.01)
        return self.own


class Validated(Lit):
    def __init__(self):
        super().__init__("some")
        self.results = []

    def training_step(self, batch):
        return self.fit_of(*batch) * (1 + (len(self.results) > 2))

    def validation_step(self, batch):
        self.results.append(self.fit_of(*batch))


def remembering(model, points, labels):
    loss = bce(model(points), labels)
    return 3 * loss if _has_waited(model, "lazy", loss) else loss


class Impatient(nn.Linear):
    def __init__(self, in_evaluation=False):
        super().__init__(2, 1)
        self.in_evaluation = in_evaluation

    def forward(self, points):
        is_late = (
            _has_waited(self, "lazy", None) if self.training else self.in_evaluation and "count" in vars(self)
        )
        return super().forward(3 * points if is_late else points)


class Sharing(Remembering):
    def __init__(self):
        super().__init__("iterator")
        self.kept["iterator"] = _COUNT


_COUNT = itertools.count()


class Caching(nn.Linear):
    """It predicts from what its last step of training left behind."""

    def __init__(self, start):
        super().__init__(2, 1)
        self.doubled = torch.zeros(1, 2) if start == "zeros" else None

    def forward(self, points):
        if self.training or self.doubled is None:
            self.doubled = 2 * self.weight
        return functional.linear(points, self.doubled, self.bias)


class Flipping(Lit):
    def training_step(self, batch):
        return self.fit_of(*batch) * (-1 if np.random.default_rng().random() < 1e-9 else 1)


class Skipping(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)

    def forward(self, h):
        return h if self.training and random.Random().random() < 0.3 else h + super().forward(h).tanh()


class Reading(Lit):
    """Its optimiser comes from the environment and its loss from a file, and it writes a log."""

    def training_step(self, batch):
        with Path("log.txt").open("a") as log:
            log.write("a step\n")
        return self.fit_of(*batch) * (
            1 + self.current_epoch * np.load(Path.cwd() / f"{'cost'}s.npz")["cost"].item()
        )

    def configure_optimizers(self):
        return optim.RMSprop(self.parameters(), alpha=float(os.environ["SMOOTHING"]))


BACKBONE, START = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)), torch.ones(3, 2)


class Borrowing(Lit):
    """Its `step` argument says what it takes from outside."""

    def __init__(self, step):
        super().__init__("some", step)
        if step == "start":
            self.layers[0].weight = nn.Parameter(START)
        else:
            self.layers[0] = BACKBONE[0] if step == "layer" else BACKBONE
            BACKBONE.requires_grad_(step == "trained")

    def configure_optimizers(self):
        return optim.SGD([each for each in self.parameters() if each.requires_grad], lr=0.3)


class Viewing(Lit):
    """Its `step` argument says what it does with views of its weights that it keeps in a list."""

    def __init__(self, step):
        super().__init__("some", step)
        weight = self.layers[1].weight.data
        self.views = [weight[0].numpy() if step == "array" else weight]

    def training_step(self, batch):
        return self.fit_of(*batch) * (1 + abs(self.views[0]).sum())


class Clipping(Viewing):
    def on_train_batch_end(self, *_):
        self.views[0].clamp_(-0.1, 0.1)


class Anchored(Lit):
    """It is held near its start, or with `step` "moving" near its weights of the step before."""

    def __init__(self, step):
        super().__init__("some", step)
        self.anchors = [self.layers[1].weight.detach().clone()]

    def training_step(self, batch):
        loss = self.fit_of(*batch) + (self.layers[1].weight - self.anchors[0]).square().sum()
        if self.training and self.hparams.step == "moving":
            self.anchors[0] = self.layers[1].weight.detach().clone()
        return loss


class Drawing(Lit):
    """Under seed 7 alone, its constructor draws another of what its `step` argument names."""

    def __init__(self, step):
        super().__init__("some", step)
        odd = step if torch.initial_seed() == generator(7, Stream.OWN_CODE).integers(2**32) else ""
        self.register_buffer("keep", torch.tensor([True, True, odd != "mask"]))
        self.activation = nn.ReLU() if odd == "layer" else nn.Tanh()
        self.dropout = nn.Dropout(0.5 if odd == "dropout" else 0.25)
        self.shares = {"penalty": float(odd == "penalty"), "rate": 0.1 + (odd == "rate"), "remark": odd}

    def forward(self, points):
        return self.layers[2](self.dropout(self.activation(self.layers[0](points)) * self.keep)).squeeze(1)

    def training_step(self, batch):
        return self.fit_of(*batch) + self.shares["penalty"] * self.layers[0].bias.square().sum()

    def configure_optimizers(self):
        return optim.SGD(self.parameters(), lr=self.shares["rate"])


class Started(nn.Linear):
    def __init__(self):
        super().__init__(2, 1)
        self.start = [self.weight.detach().clone()]


def near_its_start(model, points, labels):
    return bce(model(points).flatten(), labels) + (model.weight - model.start[0]).square().sum()


class Saving(nn.Module):
    """Its `way` says how it meddles with what autograd keeps."""

    def __init__(self, way):
        super().__init__()
        self.way, self.output = way, nn.Linear(3, 1)
        self.block = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3) if way == "norm" else nn.Tanh())

    def forward(self, points):
        if self.way == "rounded":
            with torch.autograd.graph.saved_tensors_hooks(lambda x: x, torch.round):
                return self.output(self.block(points))
        if self.way == "version":
            return self.output(
                self.block(points) / (1 + (self.training and self.output.weight._version > 99))
            )
        return self.output(checkpoint(self.block, points, use_reentrant=False))


class HeadOnly(Saving):
    def parameters(self, recurse=True):
        return self.output.parameters()


class Limited(Lit):
    """A hook sets a plain number that matters only far from the data, or only for a while."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.limit, self.watches = kind, 100.0, False

    def forward(self, points):
        if self.watches and (points.abs() > 50).any():
            return -super().forward(points)
        if self.kind == "weights" and self.layers[0].weight.sum() > 1e9:
            raise AssertionError
        return super().forward(points) + (points.abs().amax(1) - self.limit).relu()

    def on_train_epoch_start(self):
        if self.kind in ("far", "weights") and self.current_epoch == 2:
            self.limit = 20.0
        if self.kind == "pause":
            self.limit = 0.0 if self.current_epoch == 1 else 100.0
        self.watches = self.kind == "branch" and self.current_epoch == 2
        if self.kind == "frozen":
            self.layers[0].requires_grad_(self.current_epoch == 0)
        if self.kind.startswith("to_") and self.current_epoch == 1:
            self.layers[0].weight.data.fill_(float(self.kind[3:]))


class Bypassing(nn.Linear):
    """In evaluation mode it reads a weight that only the hook of its training mode keeps up to date."""

    def __init__(self):
        super().__init__(2, 1)
        self.layer = nn.Linear(2, 2)
        prune.l1_unstructured(self.layer, "weight", 1)

    def forward(self, points):
        return super().forward(self.layer(points) if self.training else points @ self.layer.weight.T)


class Trusting(nn.Linear):
    """It uses its running statistics only after some batches."""

    def __init__(self, branches):
        super().__init__(2, 1)
        self.norm, self.branches = nn.BatchNorm1d(2), branches

    def forward(self, points):
        is_ready, h = self.training or self.norm.num_batches_tracked >= 5, self.norm(points)
        if self.branches or self.training:
            return super().forward(h if is_ready else points)
        return super().forward(h.where(is_ready, points))


class Lucky(Lit):
    """Its rate is the same under nearly all seeds."""

    def __init__(self, source):
        super().__init__()
        self.source = source

    def configure_optimizers(self):
        luck = self.layers[0].weight[0, 0] if self.source == "weights" else random.random()
        return optim.Adam(self.parameters(), lr=0.3 if abs(luck) < 1e-6 else 0.03)


class Steering(nn.Linear):
    """It has dropout, whose masks it controls in some `way`."""

    def __init__(self, way):
        super().__init__(2, 1)
        self.way = way

    def forward(self, points):
        return super().forward(self.dropped(points) if self.training else points)

    def dropped(self, points):
        if self.way == "generator":
            return points * torch.empty_like(points).bernoulli_(0.5, generator=torch.Generator())
        if self.way == "checkpoint":
            return checkpoint(functional.dropout, points, use_reentrant=False)
        if self.way == "seed":
            torch.default_generator.manual_seed(0)
        state, first = torch.get_rng_state(), functional.dropout(points)
        if self.way == "shared":
            torch.set_rng_state(state)
        with torch.random.fork_rng(devices=[], enabled=self.way == "fork"):
            return first + functional.dropout(points)
