"""What a cell's own code says about its training. PyTorch is imported only for a cell that has such code."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tunnelmap.errors import SAME_CODE, InputError
from tunnelmap.training.own.findings import Recipe
from tunnelmap.training.settings import TRAINING_STEP, Cell, TrainSettings
from tunnelmap.user_code import cached_by_path, is_import_path

if TYPE_CHECKING:
    from tunnelmap.graph.tracing.tracer import Trace


def recipe_of(cell: Cell) -> Recipe:
    """For a cell with a loss of the user's own. The first call runs that code, and refuses it if it fails."""
    train = TrainSettings(epochs=cell.train.epochs, batch_size=cell.train.batch_size, loss=cell.train.loss)
    return _recipe(Cell(cell.model.shape, train, cell.data), cell.model.path)


@cached_by_path
def _recipe(cell: Cell, _path: str) -> Recipe:
    from tunnelmap.training.own.reading import of_a_function, of_a_module

    return of_a_module(cell) if cell.train.loss == TRAINING_STEP else of_a_function(cell)


def _digest(cell: Cell) -> str:
    from tunnelmap.models.traces import typical

    return recipe_of(replace(cell, model=typical(cell.model))).digest


def with_recipe(cell: Cell, given: Collection[str]) -> Cell:
    """The cell with what its own code settles. The `given` settings of `train` must not contradict that."""
    if cell.model.path:
        from tunnelmap.training.own.parts import has_a_training_step

        if has_a_training_step(cell.model, cell.data.dim):
            if "loss" in given:
                raise InputError(
                    f"train.loss contradicts the training_step of {cell.model.path}; leave it out"
                )
            cell = replace(cell, train=replace(cell.train, loss=TRAINING_STEP))
    if cell.train.loss != TRAINING_STEP and not is_import_path(cell.train.loss):
        return cell
    own = recipe_of(cell).settings
    _check_agreement(cell, own, given)
    train = replace(cell.train, recipe=_digest(cell), **{name: max(each) for name, each in own.items()})
    # Marked as worked out, or a rate that follows an argument would count as a second axis.
    derived = [f"train.{name}=configure_optimizers" for name in own]
    return replace(cell, train=train, formulas="; ".join(filter(None, [cell.formulas, *derived])))


def _check_agreement(cell: Cell, own: dict[str, set[Any]], given: Collection[str]) -> None:
    for name in sorted(own.keys() & given):
        if own[name] != {value := getattr(cell.train, name)}:
            raise InputError(
                f"train.{name}={value} contradicts the configure_optimizers of {cell.model.path}, which has "
                f"{' and '.join(map(str, sorted(own[name])[:4]))}; "
                "leave it out, or make it an argument of the class and give it in model.args"
            )


def check_recipe(cell: Cell) -> None:
    """For a worker, which may have other code under the same name."""
    if cell.train.recipe and _digest(cell) != cell.train.recipe:
        raise InputError(f"a worker has other code for {recipe_of(cell).name}; {SAME_CODE}")


def training_trace(cell: Cell) -> Trace:
    """That of the user's own loss, which must run without a Trainer, or else that of the model."""
    trace = recipe_of(cell).step if cell.train.recipe else cell.traces.training
    assert trace is not None
    return trace


def is_pure(cell: Cell) -> bool:
    """Whether PyTorch can train many of the cell's networks at once, and get the same as one by one."""
    if not (cell.model.blueprint or cell.train.recipe):
        return True
    return training_trace(cell).is_pure and cell.traces.evaluation.is_pure
