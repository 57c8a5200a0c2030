"""Finds out whether a kernel can do a user's own training, and what identifies that training."""

import time
import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.func import functional_call
from torch.overrides import TorchFunctionMode

from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar
from tunnelmap.graph.tracing.escapes import Readings, Writings
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.graph.tracing.memory import Snapshot
from tunnelmap.graph.tracing.reach import Reach
from tunnelmap.graph.tracing.state import plain_state, set_mode, tensors_of, uncompiled, weights_of
from tunnelmap.graph.tracing.texts import plain
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, Trace, WrongCallError
from tunnelmap.models.building import build, seeded
from tunnelmap.models.rehearsal import rehearsal, steady_part
from tunnelmap.models.storable import check_storable
from tunnelmap.models.traces import hashed, try_one_step
from tunnelmap.training.own.findings import Groups, Recipe
from tunnelmap.training.own.optimiser import Optimiser, optimiser_in
from tunnelmap.training.own.parts import is_never_run, own_methods, run_step
from tunnelmap.training.own.step import new_step, within
from tunnelmap.training.own.step_trace import traced_step
from tunnelmap.training.own.trainer import fit_module
from tunnelmap.training.settings import TRAINING_STEP, Cell
from tunnelmap.user_code import package_of

_TRIED_STEPS = 32
_NEEDS_MORE_POINTS = f"it does not run on the {TRACED_POINTS} points of a trace"
_OPTIMISER, _VALIDATION = "configure_optimizers", "validation_step"


def try_out(cell: Cell) -> None:
    """Takes a few steps of the user's training, on a new module."""
    if cell.train.loss == TRAINING_STEP:
        _try_module(cell)
    elif cell.train.recipe:
        _try_function(cell)
    else:
        try_one_step(cell.model, cell.data.dim)


def of_a_function(cell: Cell) -> Recipe:
    """For `train.loss`."""
    name = cell.train.loss
    try:
        _try_function(cell)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {cause_of(error)}"
        raise InputError(f"train.loss={name} fails on (model, points, labels): {cause}") from None
    try:
        step, idle = traced_step(cell)
    except WrongCallError:
        # It has run on the cell's own batches, and needs more points, as a `topk` may.
        unknown = Graph.of(cell.data.dim + 1, [Scalar("opaque", value=_NEEDS_MORE_POINTS)] * 2)
        step = Trace(unknown, Head("output"), _NEEDS_MORE_POINTS)
        return Recipe(name, hashed(_reached(cell, name)), step.obstacle, step)
    step = step._replace(is_pure=step.is_pure and _can_be_batched(cell))
    if step.obstacle:
        ran = rehearsal(lambda: new_step(cell)[0], package_of(name), cell.data.dim + 1, "output")
        return Recipe(name, hashed([ran, _reached(cell, name)]), step.obstacle, step, idle)
    return Recipe(name, hashed(step.graph.digest), "", step, idle)


def _try_function(cell: Cell) -> None:
    step, built = new_step(cell)
    rows, before = torch.tensor(cell.task.draw(0).train), plain_state(step)
    of_the_model = Reach(built.module).values.keys()
    with seeded(0), uncompiled(), torch.enable_grad():
        set_mode(step, True)
        for size in cell.batch_sizes:
            loss = step(rows[:size])[0]
            if not loss.requires_grad:
                raise InputError("its result does not depend on the model's parameters, or is detached")
            loss.backward()
    for place, value in plain_state(step).items():
        is_shared = place not in of_the_model and not place.startswith("its attribute model.")
        if is_shared and before.get(place, value) != value:
            raise InputError(f"it changes {place}, which all networks would share; write a LightningModule")


def _can_be_batched(cell: Cell) -> bool:
    """Some of PyTorch's losses do not run under `torch.vmap`."""
    step, built = new_step(cell)
    tensors = {name: torch.stack([each] * 2) for name, each in within(weights_of(built.module)).items()}
    rows = torch.tensor(np.array([cell.task.draw(0).train[: cell.batch_size]] * 2))
    try:
        with uncompiled(), warnings.catch_warnings(action="ignore"), torch.enable_grad():
            torch.vmap(partial(functional_call, step))(tensors, rows).sum().backward()
    except Exception:
        return False
    return True


def of_a_module(cell: Cell) -> Recipe:
    """For a `LightningModule` with a `training_step`. A short fit comes first, and shows any error in it."""
    seconds, optimisers = _try_module(cell)
    module = build(cell.model, cell.data.dim).module
    methods = own_methods(module)
    own = optimiser_in(cell) if _OPTIMISER in methods else Optimiser({}, None, "")
    hooks = [x for x in methods if x not in (TRAINING_STEP, _OPTIMISER, _VALIDATION) and not is_never_run(x)]
    obstacle = "it optimises manually" * (not module.automatic_optimization) or own.obstacle
    obstacle = obstacle or (
        f"it has the hook {hooks[0]}" if hooks else _modes_of(module) or _need_of_a_trainer(cell)
    )
    step: Trace | None = None
    idle: tuple[int, ...] = ()
    if not obstacle:
        try:
            step, idle = traced_step(cell)
            obstacle = step.obstacle
        except InputError as error:
            obstacle = _NEEDS_MORE_POINTS if isinstance(error, WrongCallError) else str(error)
    content = (
        _reached(cell, cell.model.path) if obstacle or not step else [step.graph.digest, _summary(own.groups)]
    )
    return Recipe(
        name=cell.model.path,
        digest=hashed(content),
        obstacle=obstacle,
        step=step,
        idle=idle,
        groups=None if obstacle else own.groups,
        settings=own.settings,
        unused=tuple(filter(is_never_run, methods)),
        watching=(_VALIDATION,) * (_VALIDATION in methods),
        seconds_an_epoch=seconds,
        optimisers=optimisers,
    )


def _try_module(cell: Cell) -> tuple[float, str]:
    """Fits one epoch or its first steps. Returns about how long an epoch takes, and an optimiser digest."""
    built, ends, options = build(cell.model, cell.data.dim), list[float](), list[object]()

    def on_train_start(trainer: Any, _: object) -> None:
        groups = [group for each in trainer.optimizers for group in each.param_groups]
        for each in (*groups, *(vars(each.scheduler) for each in trainer.lr_scheduler_configs)):
            options.append(
                {name: plain([*x.items()] if isinstance(x, dict) else x) for name, x in each.items()}
            )
        ends.append(time.perf_counter())

    def on_train_batch_end(trainer: Any, *_: object) -> None:
        ends.append(time.perf_counter())
        trainer.should_stop |= len(ends) > min(_TRIED_STEPS, cell.steps_per_epoch)

    hooks = {"on_train_start": on_train_start, "on_train_batch_end": on_train_batch_end}
    fit_module(cell, built.module, 0, hooks)  # type: ignore[arg-type]
    check_storable(cell.model, cell.data.dim, built, cell.traces.evaluation)
    # The end of an epoch costs about as much as one more step.
    seconds_a_step = float(np.median(np.diff(ends)) if len(ends) > 1 else 0.01)
    return seconds_a_step * (cell.steps_per_epoch + 1), hashed(options)


def _modes_of(module: nn.Module) -> str:
    """A kernel trains the module as `train()` leaves it, and Lightning as it was built."""
    for name, part in module.named_modules():
        if not part.training:
            return f"it is built with {name or 'all of itself'} in evaluation mode"
        if (type(part).train, type(part).eval) != (nn.Module.train, nn.Module.eval):
            return "it has its own way to change modes"
    return ""


def _need_of_a_trainer(cell: Cell) -> str:
    """Why the module's steps cannot run alone, or why its validation cannot be left out."""
    step, built = new_step(cell)
    rows = torch.tensor(cell.task.draw(0).train[: cell.batch_size])

    def run(name: str, *watchers: TorchFunctionMode) -> str:
        try:
            batch = step.batch(rows)
            with seeded(0), uncompiled(), torch.set_grad_enabled(name == TRAINING_STEP), ExitStack() as stack:
                for each in watchers:
                    stack.enter_context(each)
                run_step(step.code[name], batch, step.asked)
        except Exception as error:
            step.asked.append(f"something of its Trainer ({cause_of(error)})")
        return f"its {name} reads {step.asked[0]}" if step.asked else ""

    set_mode(step, True)
    if (need := run(TRAINING_STEP)) or _VALIDATION not in step.code:
        return need
    set_mode(step, False)
    snapshot = partial(Snapshot, step, package_of(cell.model.path), tensors_of(step))
    weights, state, before = built.vector().tobytes(), plain_state(step), snapshot()
    readings, writings = Readings(), Writings(tensors_of(step).values())
    if need := run(_VALIDATION, readings, writings):
        return need
    is_as_it_was = (weights, state) == (built.vector().tobytes(), plain_state(step))
    if writings.names or before.changes(snapshot()) or not is_as_it_was:
        return f"its {_VALIDATION} changes the module"
    if readings.names:
        # What it does once the network is good enough cannot be seen on an untrained one.
        return f"its {_VALIDATION} uses Tensor.{readings.names[0]}, and so may act on its results"
    return ""


def _reached(cell: Cell, path: str) -> list[object]:
    """All the code and the values that the training can reach by name."""
    first, second = (Reach(new_step(cell)[0], package_of(path), every_method=True) for _ in range(2))
    return [steady_part(first, second)[0], sorted(first.tensors.items() & second.tensors.items())]


def _summary(groups: Groups | None) -> list[object]:
    """Rounded, because libraries differ in the last bits of a cosine."""
    if groups is None:
        return []
    numbers = hashed(groups.numbers.astype(np.float32).tolist())
    return [groups.optimizer, groups.nesterov, groups.of_each_weight.tolist(), numbers]
