"""The `train` settings, and the cell: all the settings that affect a network's weights."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from tunnelmap.checks import InputError, canonical, choice, number, whole
from tunnelmap.data.settings import MAX_TRAIN_SIZE, DataSettings
from tunnelmap.models.layout import Layout
from tunnelmap.models.settings import ModelSettings
from tunnelmap.proofs.judge import check_smooth

ADAM_BETAS = (0.9, 0.999)
ADAM_EPS = 1e-8
MAX_EPOCHS = 1_000_000
MAX_ACTIVATIONS = 2**21


@dataclass(frozen=True)
class TrainSettings:
    """The defaults are left out of stored keys, so they must never change."""

    epochs: int = 300
    batch_size: int = 128
    lr: float = 0.01
    protocol: str = "plain"
    optimizer: str = "adam"

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        return cls(
            epochs=whole("train.epochs", given["epochs"], 0, MAX_EPOCHS),
            batch_size=whole("train.batch_size", given["batch_size"], 1, MAX_TRAIN_SIZE),
            lr=canonical(number("train.lr", given["lr"], 0, 1e30)),
            protocol=choice("train.protocol", given["protocol"], ("plain", "rollback")),
            optimizer=choice("train.optimizer", given["optimizer"], ("adam", "sgd")),
        )


@dataclass(frozen=True)
class Cell:
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    data: DataSettings = field(default_factory=DataSettings)

    @classmethod
    def checked(cls, model: ModelSettings, train: TrainSettings, data: DataSettings) -> Self:
        cell = cls(model, train, data)
        if model.batch_norm and train.batch_size == 1:
            raise InputError("train.batch_size must be at least 2 with model.batch_norm=true, got 1")
        if (
            model.evaluations * (width := max(model.width, model.inner_width)) * cell.batch_size
            > MAX_ACTIVATIONS
        ):
            raise InputError(
                f"model.depth × model.width × train.batch_size must be at most {MAX_ACTIVATIONS}, "
                f"got {model.evaluations} × {width} × {cell.batch_size}"
            )
        if data.goal != "enclosure":
            check_smooth(model.activation, f"proving a {data.goal} on data={data.name}")
        return cell

    @property
    def layout(self) -> Layout:
        return self.model.layout(self.data.dim)

    @property
    def batch_size(self) -> int:
        return min(self.train.batch_size, self.data.train_size)

    @property
    def points_per_epoch(self) -> int:
        """One point has no batch statistics, so with batch norm a last batch of one is left out."""
        lone = self.model.batch_norm and self.data.train_size % self.batch_size == 1
        return self.data.train_size - lone

    @property
    def shape(self) -> "Cell":
        """What the networks of one ensemble must share: all but ε, δ, the initial weights and the rate."""
        model = replace(self.model, eps=1.0, delta=1.0, init_scale=1.0, init_scope="blocks", init_weights="")
        return Cell(model, replace(self.train, lr=0.01), self.data)


class Member(NamedTuple):
    """One network of a sweep."""

    cell: Cell
    seed: int


def tracked_epochs(epochs: int, every: int) -> frozenset[int]:
    """The start, every so many epochs, and the end; none where `every` is 0."""
    return frozenset((*range(0, epochs, every), epochs) if every else ())
