"""The cell: all the settings that affect a network's weights."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tunnelmap import schema
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.models.layout import Layout
from tunnelmap.models.settings import ModelSettings
from tunnelmap.proofs.goals.goal import check_smooth
from tunnelmap.tasks.objective import Objective
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task
from tunnelmap.user_code import as_import_path, is_import_path

if TYPE_CHECKING:
    from tunnelmap.models.traces import Traces

MAX_ACTIVATIONS = 2**21
# The `loss` of a user's `LightningModule`.
TRAINING_STEP = "training_step"


def usual_decay(optimizer: str) -> float:
    """PyTorch's default."""
    return 0.01 if optimizer == "adamw" else 0.0


@dataclass(frozen=True)
class TrainSettings(schema.Optimisation):
    """The defaults are left out of stored keys, so they must never change.

    `origin` is a digest of the cell whose trained networks these start from, in the study `start_from`.
    `loss` is empty for the task's own. Where it is the user's function or their module's `training_step`,
    `recipe` is a digest of that code. A module's own optimiser is described in the other fields.
    """

    weight_decay: float = 0.0
    origin: str = ""
    loss: str = ""
    recipe: str = ""
    start_from: str = field(default="", compare=False)

    @classmethod
    def checked(cls, given: schema.Train) -> Self:
        """The `origin` is still to be found in the study, and until then is its path."""
        return cls(
            **{each.name: getattr(given, each.name) for each in fields(schema.Optimisation)},
            weight_decay=usual_decay(given.optimizer) if given.weight_decay is None else given.weight_decay,
            loss=as_import_path(given.loss) or ("" if given.loss is None else str(given.loss)),
            origin=given.start_from or "",
            start_from=given.start_from or "",
        )

    @property
    def shape(self) -> Self:
        """What networks that train together must share. Of the rates, that is only whether each is used."""
        return replace(
            self,
            lr=0.01,
            weight_decay=0.5 if self.weight_decay else 0.0,
            momentum=0.5 if self.momentum else 0.0,
            clip=0.5 if self.clip < math.inf else math.inf,
            weight_bound=0.5 if self.weight_bound < math.inf else math.inf,
            origin="",
            start_from="",
        )


@dataclass(frozen=True)
class Cell:
    """`formulas` says which settings were worked out from others, as in "model.delta=1/depth"."""

    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    data: DataSettings = field(default_factory=DataSettings)
    formulas: str = field(default="", compare=False)

    @classmethod
    def checked(cls, model: ModelSettings, train: TrainSettings, data: DataSettings) -> Self:
        usual, *others = Task(data).losses
        if train.loss not in ("", usual, *others) and not is_import_path(train.loss):
            raise InputError(
                f"train.loss must be {', '.join([usual, *others])} or an import path such as mine.focal, "
                f"got {shown(train.loss)}{suggestion(train.loss.lower(), [usual, *others])}"
            )
        cell = cls(model, replace(train, loss="") if train.loss == usual else train, data)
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
        if train.weight_bound < math.inf and (model.path or model.batch_norm):
            raise InputError(
                f"train.weight_bound needs a built-in block, whose W is known, got {model.path}"
                if model.path
                else "train.weight_bound needs model.batch_norm=false, since batch norm would undo it"
            )
        if cell.task.goal.needs_second_derivatives:
            check_smooth(model.activation, f"proving a {cell.task.data_set.goal} on data={data.name}")
        return cell

    @property
    def task(self) -> Task:
        return Task(self.data)

    @property
    def objective(self) -> Objective:
        """Beside a loss of the user's own, only its score counts."""
        return self.task.objective(self.train.loss)

    @property
    def is_a_provable_flow(self) -> bool:
        """Whether it is a neural ODE whose verdicts are proved. Earlier releases sampled them."""
        if self.model.kind != "ode" or is_import_path(self.model.activation):
            return False
        return self.model.width <= self.data.dim or not self.task.goal.needs_second_derivatives

    @property
    def stores_its_start(self) -> bool:
        """Whether its starting weights cannot be made again from the seed alone."""
        return bool(self.train.origin) or self.layout is None

    @property
    def groups(self) -> dict[str, Any]:
        return {"model": self.model, "train": self.train, "data": self.data}

    @property
    def changed(self) -> dict[str, Any]:
        """The fields that tell cells apart and differ from their defaults, under their full names."""
        return {
            f"{group}.{each.name}": getattr(settings, each.name)
            for group, settings in self.groups.items()
            for each in fields(settings)
            if each.compare and getattr(settings, each.name) != each.default
        }

    @property
    def layout(self) -> Layout | None:
        return self.model.layout(self.data.dim)

    @property
    def size(self) -> int:
        return self.model.size(self.data.dim)

    @property
    def trainable(self) -> int:
        return (self.layout or self.traces).trainable

    @property
    def idle(self) -> tuple[int, ...]:
        """The numbers of the trainable weights that get no gradient."""
        return self.traces.idle if self.model.path else ()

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
    def batch_sizes(self) -> tuple[int, int]:
        """Of an epoch's first batch and of its last."""
        return self.batch_size, self.points_per_epoch % self.batch_size or self.batch_size

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.points_per_epoch // self.batch_size)

    @property
    def shape(self) -> "Cell":
        """What the networks of one ensemble must share."""
        return Cell(self.model.shape, self.train.shape, self.data)


class Member(NamedTuple):
    """One network of a sweep, with the weights that it starts from if its cell has an origin."""

    cell: Cell
    seed: int
    start: Any = None


def tracked_epochs(epochs: int, every: int) -> frozenset[int]:
    """The start, every so many epochs, and the end; none where `every` is 0."""
    return frozenset((*range(0, epochs, every), epochs) if every else ())
