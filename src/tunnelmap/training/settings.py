"""The `train` settings, and the cell: all the settings that affect a network's weights."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tunnelmap.checks import InputError, canonical, choice, number, whole
from tunnelmap.data.settings import MAX_TRAIN_SIZE, DataSettings
from tunnelmap.models.layout import Layout
from tunnelmap.models.settings import ModelSettings
from tunnelmap.proofs.judge import check_smooth

if TYPE_CHECKING:
    from tunnelmap.models.traces import Traces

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
        if train.batch_size == 1 and cell.has_batch_norm:
            cause = "model.batch_norm=true" if model.batch_norm else f"the batch norm in {model.name}"
            raise InputError(f"train.batch_size must be at least 2 with {cause}, got 1")
        if cell.units * cell.batch_size > MAX_ACTIVATIONS:
            names, sizes = (
                "model.depth × model.width",
                f"{model.evaluations} × {cell.units // max(1, model.evaluations)}",
            )
            if model.path:
                names, sizes = "the model's activations", str(cell.units)
            raise InputError(
                f"{names} × train.batch_size must be at most {MAX_ACTIVATIONS}, "
                f"got {sizes} × {cell.batch_size}"
            )
        if data.goal != "enclosure":
            check_smooth(model.activation, f"proving a {data.goal} on data={data.name}")
        return cell

    @property
    def layout(self) -> Layout:
        return self.model.layout(self.data.dim)

    @property
    def size(self) -> int:
        return self.model.size(self.data.dim)

    @property
    def trainable(self) -> int:
        return self.traces.trainable if self.model.is_general else self.layout.trainable

    @property
    def traces(self) -> "Traces":
        """This imports PyTorch, and the user's code."""
        from tunnelmap.models.traces import traces_of

        return traces_of(self.model, self.data.dim)

    @property
    def units(self) -> int:
        """Roughly how many activations a forward pass takes for one point."""
        if self.model.path and self.model.blueprint:
            graph = self.model.blueprint.graph
            return 1 + (graph.functions if graph else self.size // 4)
        return self.model.evaluations * max(self.model.width, self.model.inner_width)

    @property
    def has_batch_norm(self) -> bool:
        return self.traces.training.takes_statistics if self.model.path else self.model.batch_norm

    @property
    def batch_size(self) -> int:
        return min(self.train.batch_size, self.data.train_size)

    @property
    def points_per_epoch(self) -> int:
        """One point has no batch statistics, so with batch norm a last batch of one is left out."""
        lone = self.data.train_size % self.batch_size == 1 and self.has_batch_norm
        return self.data.train_size - lone

    @property
    def shape(self) -> "Cell":
        """What the networks of one ensemble must share: the model's shape, and all else but the rate."""
        return Cell(self.model.shape, replace(self.train, lr=0.01), self.data)


class Member(NamedTuple):
    """One network of a sweep."""

    cell: Cell
    seed: int


def tracked_epochs(epochs: int, every: int) -> frozenset[int]:
    """The start, every so many epochs, and the end; none where `every` is 0."""
    return frozenset((*range(0, epochs, every), epochs) if every else ())
