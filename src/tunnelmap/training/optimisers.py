"""The update rules. Each is written once, in arithmetic that tensors and a kernel's values both have."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.training.bounding import matrices_of
from tunnelmap.training.settings import Cell, TrainSettings

ADAM_BETAS = (0.9, 0.999)
ADAM_EPS = 1e-8
_CLIP_EPS = 1e-6
# The factor on the learning rate, as the steps after the warm-up go from 0 toward 1.
_SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": np.ones_like,
    "cosine": lambda progress: (1 + np.cos(np.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}


class Rates(NamedTuple):
    """The settings of `train` in which the networks of one ensemble may differ."""

    lr: Any
    weight_decay: Any
    momentum: Any
    clip: Any


class Step(NamedTuple):
    """What all networks share at one step: the factor on the learning rate, and Adam's bias corrections."""

    factor: Any
    first_bias: Any
    second_bias: Any


class Rule(NamedTuple):
    """Which parts of the update are in use. A kernel holds no code for the others.

    `bounded` is the shape of the matrices whose norm is bounded, and empty if none is. A rule that
    `spares` weights lets those that get no gradient keep their values, which decay would otherwise shrink.
    """

    optimizer: str
    decays: bool
    has_momentum: bool
    clips: bool
    bounded: tuple[int, ...] = ()
    spares: bool = False

    @classmethod
    def of(cls, cell: Cell) -> Self:
        train, bounded = cell.train, matrices_of(cell)
        uses = train.weight_decay > 0, train.momentum > 0, train.clip < math.inf
        spares = train.weight_decay > 0 and bool(cell.idle)
        return cls(train.optimizer, *uses, bounded.shape[1:] if len(bounded) else (), spares)


class Update:
    """One step of `torch.optim`, after `clip_grad_norm_`.

    `maths` has `sqrt` and `at_most`, and `squared_norm()` gives that of each network's gradient.
    """

    def __init__(
        self, rule: Rule, rates: Rates, step: Step, maths: Any, squared_norm: Callable[[], Any]
    ) -> None:
        self._rule, self._rates, self._sqrt = rule, rates, maths.sqrt
        self._lr = rates.lr * step.factor
        self._adam_lr, self._correction = self._lr / step.first_bias, 1.0 / maths.sqrt(step.second_bias)
        if rule.clips:
            self._shrinking = maths.at_most(rates.clip / (maths.sqrt(squared_norm()) + _CLIP_EPS), 1.0)

    def __call__(self, weight: Any, gradient: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        """The next weight, and its next moments. The first moment of SGD is its momentum buffer."""
        rule, rates, (beta1, beta2) = self._rule, self._rates, ADAM_BETAS
        if rule.clips:
            gradient = gradient * self._shrinking
        if rule.decays and rule.optimizer == "adamw":
            weight = weight - self._lr * rates.weight_decay * weight
        elif rule.decays:
            gradient = gradient + rates.weight_decay * weight
        if rule.optimizer == "sgd":
            if rule.has_momentum:
                gradient = first = first * rates.momentum + gradient
            return weight - self._lr * gradient, first, second
        first = first * beta1 + gradient * (1 - beta1)
        second = second * beta2 + gradient * (1 - beta2) * gradient
        move = self._adam_lr * first / (self._sqrt(second) * self._correction + ADAM_EPS)
        return weight - move, first, second


def rate_factors(train: TrainSettings, steps: ArrayLike, total: int) -> NDArray[np.float64]:
    """At those of `total` steps, which count from 0."""
    done, rising = np.asarray(steps, np.float64), round(train.warmup * total)
    falling = _SCHEDULES[train.schedule]((done - rising) / max(1, total - rising))
    return np.where(done < rising, (done + 1) / max(1, rising), falling)


def steps_in(cell: Cell, epochs: range) -> NDArray[np.float32]:
    """A row with the numbers of a `Step` for each step of these epochs."""
    each = cell.steps_per_epoch
    done = np.arange(epochs.start * each, epochs.stop * each)
    with np.errstate(under="ignore"):
        biases = [1 - beta ** (done + 1) for beta in ADAM_BETAS]
    return np.column_stack([rate_factors(cell.train, done, cell.train.epochs * each), *biases]).astype("f4")
