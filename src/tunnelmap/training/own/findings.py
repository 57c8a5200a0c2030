"""What is found out about a user's own training, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tunnelmap.arrays import Floats, Ids

if TYPE_CHECKING:
    from tunnelmap.graph.tracing.tracer import Trace


@dataclass(frozen=True, eq=False)
class Groups:
    """An optimiser with its scheduler, in the terms of a kernel.

    Attributes:
        optimizer: "adam", "adamw" or "sgd".
        nesterov: Whether the momentum is Nesterov's.
        of_each_weight: The parameter group of each trainable weight, or -1 for one that is in none.
        numbers: Of shape (steps, groups, 6): the learning rate, the decay, the momentum, and Adam's β₁, β₂
            and ε. The last row holds for all later steps.
    """

    optimizer: str
    nesterov: bool
    of_each_weight: Ids
    numbers: Floats


@dataclass(frozen=True, eq=False)
class Recipe:
    """A user's loss function, or the training of their `LightningModule`.

    Attributes:
        name: The import path of the function or the class.
        digest: It changes with whatever changes the training.
        obstacle: Why no kernel can do that training, if none can.
        step: The trace of a batch's loss, whose last input is the target. None if it needs a `Trainer`.
        idle: The numbers of the trainable weights that this loss gives no gradient.
        groups: A module's own optimiser, if it makes one and there is no obstacle.
        settings: For each setting of `train` that such an optimiser settles, the values that it starts with.
        unused: The methods of a module that no sweep runs.
        watching: Its methods that change nothing, and that only a `Trainer` runs.
        seconds_an_epoch: The time that a `Trainer` was seen to take.
        optimisers: A digest of the options of the optimisers and schedulers that this `Trainer` got.
    """

    name: str
    digest: str
    obstacle: str
    step: Trace | None
    idle: tuple[int, ...] = ()
    groups: Groups | None = None
    settings: dict[str, set[Any]] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    watching: tuple[str, ...] = ()
    seconds_an_epoch: float = 0.0
    optimisers: str = ""
