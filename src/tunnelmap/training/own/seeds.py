"""A user's class is traced under seed 0, so under any other seed it may differ only in its float tensors."""

from dataclasses import replace
from types import FunctionType
from typing import TypeGuard

import torch

from tunnelmap.errors import InputError
from tunnelmap.graph.tracing.reach import Reach
from tunnelmap.graph.tracing.state import content_hash, tensors_of
from tunnelmap.models.building import Built, build
from tunnelmap.models.storable import check_storable
from tunnelmap.models.traces import graph_of
from tunnelmap.training.own.optimiser import has_other_groups
from tunnelmap.training.own.recipe import recipe_of, training_trace
from tunnelmap.training.own.step import OwnStep
from tunnelmap.training.own.step_trace import step_graph
from tunnelmap.training.settings import TRAINING_STEP, Cell
from tunnelmap.user_code import cached_by_path, package_of

# Before any work, so many seeds are tried, or fewer if they would have more than so many weights in all.
_MOST_SEEDS, _MOST_WEIGHTS = 32, 4096


def check_first_seeds(cell: Cell) -> None:
    """The others are checked as they are trained."""
    for seed in range(1, min(_MOST_SEEDS, 2 + _MOST_WEIGHTS // cell.size)):
        check_seed(cell, seed, build(cell.model, cell.data.dim, seed))


def check_seed(cell: Cell, seed: int, built: Built) -> None:
    """Refuses a module that seed 0's graphs do not stand for."""
    if _make_up(cell, built) == _usual_make_up(cell.shape, cell.model.path):
        return
    if not (_predicts_alike(cell, seed) and _may_train_alike(cell, seed)):
        raise InputError(
            f"{cell.model.name} is built otherwise under seed {seed} than under seed 0, in something that is "
            "no float parameter or buffer, so it could not be stored; keep what it draws with "
            "register_buffer, and a mask as mask.float()"
        )


@cached_by_path
def _usual_make_up(shape: Cell, _path: str) -> list[object]:
    return _make_up(shape, build(shape.model, shape.data.dim))


def _make_up(cell: Cell, built: Built) -> list[object]:
    """All that its code can reach, but for the values of its stored tensors. A trace takes far longer."""
    tensors = tensors_of(built.module)
    stored = {id(tensors[name]) for name in built.numbering}
    layers = [(name, type(each).__qualname__, each.training) for name, each in built.module.named_modules()]
    reach = Reach(
        OwnStep(cell, built.module) if cell.train.recipe else built.module, package_of(cell.model.path)
    )
    held = [*tensors.items(), *reach.objects]
    return [
        layers,
        repr(reach.values),
        [(name, each.shape, each.requires_grad) for name, each in tensors.items()],
        [(place, each.__code__) for place, each in held if isinstance(each, FunctionType)],
        [(place, x.shape, content_hash(x)) for place, x in held if _is_plain(x) and id(x) not in stored],
    ]


def _is_plain(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _predicts_alike(cell: Cell, seed: int) -> bool:
    model, dim, traces = cell.model, cell.data.dim, cell.traces
    first, other = build(model, dim), build(model, dim, seed)
    if (first.size, first.trainable) != (other.size, other.trainable):
        return False
    other.load(torch.tensor([*first.start, model.eps, model.delta]))
    if graph_of(model, other, dim, training=False) != traces.evaluation.graph:
        return False
    if traces.evaluation.obstacle:
        # The graph misses a part of the model.
        check_storable(model, dim, other)
    return True


def _may_train_alike(cell: Cell, seed: int) -> bool:
    """An engine that takes networks one at a time runs each seed's own module, so that may differ."""
    recipe = recipe_of(cell) if cell.train.recipe else None
    if recipe and recipe.obstacle and cell.train.loss == TRAINING_STEP:
        return True
    trace = training_trace(cell)
    if (recipe or trace).obstacle and not trace.is_pure:
        return True
    if recipe is None:
        return (
            graph_of(cell.model, build(cell.model, cell.data.dim, seed), cell.data.dim, True) == trace.graph
        )
    shape = replace(cell, model=cell.model.shape)
    has_other_optimiser = recipe.groups and has_other_groups(shape, seed, recipe.groups)
    return step_graph(shape, seed) == trace.graph and not has_other_optimiser
