"""The update rules. Each is written once, in arithmetic that tensors and a kernel's values both have."""

import math
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunnelmap.graph.reproducible import power
from tunnelmap.training.bounding import matrices_of
from tunnelmap.training.own.findings import Groups
from tunnelmap.training.own.recipe import recipe_of
from tunnelmap.training.schedules import rate_factors
from tunnelmap.training.settings import Cell

ADAM_BETAS = (0.9, 0.999)
ADAM_EPS = 1e-8
_CLIP_EPS = 1e-6


class Rates(NamedTuple):
    """The settings of `train` in which the networks of one ensemble may differ."""

    lr: Any
    weight_decay: Any
    momentum: Any
    clip: Any


class Step(NamedTuple):
    """What all networks share at one step, for one group of their weights.

    The first three are factors on the `Rates`. The others are Adam's: its β₁ and β₂, what each leaves for
    the new gradient, its ε, and its two bias corrections.
    """

    lr: Any
    weight_decay: Any
    momentum: Any
    beta1: Any
    beta2: Any
    rest1: Any
    rest2: Any
    eps: Any
    first_bias: Any
    second_bias: Any


class Rule(NamedTuple):
    """Which parts of the update are in use. A kernel holds no code for the others.

    `bounded` is the shape of the matrices whose norm is bounded, and empty if none is.
    """

    optimizer: str
    decays: bool
    has_momentum: bool
    clips: bool
    bounded: tuple[int, ...] = ()
    nesterov: bool = False

    @classmethod
    def of(cls, cell: Cell) -> Self:
        train, bounded, clips = cell.train, matrices_of(cell), cell.train.clip < math.inf
        if own := own_groups(cell):
            decays, has_momentum = (bool(own.numbers[..., k].any()) for k in (1, 2))
            return cls(own.optimizer, decays, has_momentum, clips, nesterov=own.nesterov)
        uses = train.weight_decay > 0, train.momentum > 0, clips
        return cls(train.optimizer, *uses, bounded.shape[1:] if len(bounded) else ())


def own_groups(cell: Cell) -> Groups | None:
    """Those of the optimiser that the cell's `LightningModule` makes, if it makes one that a kernel has."""
    return recipe_of(cell).groups if cell.train.recipe else None


def rates_of(cell: Cell) -> Rates:
    """A module's own optimiser has its rates in its steps."""
    train = cell.train
    return (
        Rates(*(1.0,) * 3, train.clip)
        if own_groups(cell)
        else Rates(*(getattr(train, x) for x in Rates._fields))
    )


def idle_in(cell: Cell) -> tuple[int, ...]:
    """The numbers of the trainable weights that the cell's loss gives no gradient, not even one of 0."""
    return recipe_of(cell).idle if cell.train.recipe else cell.idle


def runs_of(cell: Cell) -> list[tuple[int, int, int]]:
    """The weights that are updated, in runs: the first of each, its end, and its group.

    `torch.optim` passes over a weight that gets no gradient, so neither decay nor momentum moves it.
    """
    own = own_groups(cell)
    groups = own.of_each_weight.copy() if own else np.zeros(cell.trainable, int)
    groups[list(idle_in(cell))] = -1
    ends = [0, *(1 + np.flatnonzero(np.diff(groups))).tolist(), len(groups)]
    return [(start, end, int(groups[start])) for start, end in pairwise(ends) if groups[start] >= 0]


def clipping(rates: Rates, maths: Any, squared_norm: Any) -> Any:
    """The factor of `clip_grad_norm_` on each network's gradient. `maths` has `sqrt` and `at_most`."""
    return maths.at_most(rates.clip / (maths.sqrt(squared_norm) + _CLIP_EPS), 1.0)


class Update:
    """One step of `torch.optim`, on a gradient that is multiplied by `shrinking` if the rule clips."""

    def __init__(self, rule: Rule, rates: Rates, step: Step, maths: Any, shrinking: Any) -> None:
        self._rule, self._step, self._sqrt, self._shrinking = rule, step, maths.sqrt, shrinking
        self._lr, self._decay = rates.lr * step.lr, rates.weight_decay * step.weight_decay
        self._momentum = rates.momentum * step.momentum
        self._adam_lr, self._correction = self._lr / step.first_bias, 1.0 / maths.sqrt(step.second_bias)

    def __call__(self, weight: Any, gradient: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        """The next weight, and its next moments. The first moment of SGD is its momentum buffer."""
        rule, step = self._rule, self._step
        if rule.clips:
            gradient = gradient * self._shrinking
        if rule.decays and rule.optimizer == "adamw":
            weight = weight - self._lr * self._decay * weight
        elif rule.decays:
            gradient = gradient + self._decay * weight
        if rule.optimizer == "sgd":
            if rule.has_momentum:
                first = first * self._momentum + gradient
                gradient = gradient + self._momentum * first if rule.nesterov else first
            return weight - self._lr * gradient, first, second
        first = first * step.beta1 + gradient * step.rest1
        second = second * step.beta2 + gradient * step.rest2 * gradient
        move = self._adam_lr * first / (self._sqrt(second) * self._correction + step.eps)
        return weight - move, first, second


def steps_in(cell: Cell, epochs: range) -> NDArray[np.float32]:
    """The numbers of each `Step` of these epochs, as (steps, groups, numbers)."""
    each = cell.steps_per_epoch
    done = np.arange(epochs.start * each, epochs.stop * each)[:, None]
    if own := own_groups(cell):
        *rates, beta1, beta2, eps = np.moveaxis(own.numbers[done[:, 0].clip(max=len(own.numbers) - 1)], -1, 0)
    else:
        rates, (beta1, beta2), eps = (
            [rate_factors(cell.train, done, cell.train.epochs * each), 1, 1],
            ADAM_BETAS,
            ADAM_EPS,
        )
    biases = [1 - power(beta, done + 1) for beta in (beta1, beta2)]
    columns = np.broadcast_arrays(*rates, beta1, beta2, 1 - beta1, 1 - beta2, eps, *biases)
    return np.stack(columns, axis=-1, dtype=np.float32)
