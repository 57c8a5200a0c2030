"""The passes of one step of training, and of scoring a batch, for a model's graphs."""

import functools
import pickle
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from tunnelmap.graph.cuts import layer_ends
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, ZERO, Scalar, leaves, ordered
from tunnelmap.jit.cache import cached, source_digest
from tunnelmap.tasks.objective import Objective
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.codegen.backward import Backward, PerPoint
from tunnelmap.training.codegen.passes import Body, Pass, Schedule
from tunnelmap.training.codegen.recomputing import recomputed
from tunnelmap.training.own.recipe import training_trace
from tunnelmap.training.settings import Cell, TrainSettings

_READ_BY_A_PLAN = tuple(
    Path(__file__).parents[2] / name for name in ("graph", "networks", "models", "tasks", "training/codegen")
)


class Plan(NamedTuple):
    """A step leaves each trained weight's gradient, and each other weight's next value, as its result.

    Scoring leaves one more result after those, which is the sum of the task's score over the points.
    """

    bodies: tuple[Body, ...]
    step: list[Pass]
    scoring: list[Pass]
    constants: list[float]
    kept: int
    streams: int

    @property
    def work(self) -> int:
        """A measure of the code's size."""
        return sum(body.work for body in self.bodies)


def plan_of(cell: Cell, recomputes: bool = False) -> Plan:
    """A plan that `recomputes` each layer in the backward pass takes more arithmetic and less memory."""
    if cell.model.blueprint or cell.train.recipe:
        return _traced_plan(cell, recomputes)
    train = TrainSettings(protocol=cell.train.protocol, loss=cell.train.loss)
    data = DataSettings(cell.data.name, dim=cell.data.dim)
    return _stored_plan(Cell(cell.model.shape, train, data), recomputes)


@functools.lru_cache(maxsize=64)
def _stored_plan(cell: Cell, recomputes: bool) -> Plan:
    """The paper's blocks depend on no code of the user's, so their sweeps need not load PyTorch."""
    identity = f"{source_digest(_READ_BY_A_PLAN)} {metadata.version('torch')} {cell} {recomputes}"
    plan: Plan = pickle.loads(cached("plan", identity, lambda: pickle.dumps(_traced_plan(cell, recomputes))))
    return plan


def _traced_plan(cell: Cell, recomputes: bool) -> Plan:
    evaluation, _, size, trainable, _ = cell.traces
    training, scored = training_trace(cell), evaluation.graph if cell.train.protocol == "rollback" else None
    return _plan(
        training.graph, training.updated, scored, size, trainable, cell.data.dim, cell.objective, recomputes
    )


@functools.lru_cache(maxsize=64)
def _plan(
    graph: Graph,
    updated: tuple[int, ...],
    scored: Graph | None,
    size: int,
    trainable: int,
    dim: int,
    objective: Objective,
    recomputes: bool,
) -> Plan:
    """The graph is a model's or, if it takes the target as one more input, that of a batch's loss."""
    *point, target = leaves("input", dim + 1)
    weights, constants = leaves("weight", size + 2), dict[float, int]()
    traced = graph.scalars([*point, target], weights)
    ends = _layer_ends(traced)
    if graph.dim > dim:
        (_, result, *updates), adjoint = traced, ONE
    else:
        outputs, updates = objective.outputs_in(traced)
        result, adjoint = objective.descent(outputs, target)
        adjoint /= Scalar("count")
    backward, start = Backward(set(ends)), Scalar("mark").serial
    gradients = backward.gradients(result, weights[:trainable], adjoint)
    results = {k: x for k, x in enumerate(gradients) if x is not ZERO}
    results |= zip(updated, updates, strict=True)
    cuts = [*backward.cuts, *(each.serial + 1 for each in ends)]
    if recomputes:
        results, cuts = recomputed(results, cuts, start)
    step = Schedule(results, cuts, len(point) + 1, constants)
    schedules = [step]
    if scored:
        traced = scored.scalars(point, weights)
        score = objective.score(objective.outputs_in(traced)[0], target).apply("total")
        cuts = [each.serial + 1 for each in _layer_ends(traced)]
        schedules.append(Schedule({size: score}, cuts, len(point) + 1, constants))
    return Plan(
        bodies=tuple(dict.fromkeys(each.body for schedule in schedules for each in schedule.passes)),
        step=step.passes,
        scoring=schedules[1].passes if scored else [],
        constants=list(constants),
        kept=max(each.kept for each in schedules),
        streams=max(each.streams for each in schedules),
    )


def _layer_ends(results: list[Scalar]) -> list[Scalar]:
    per_point = PerPoint()
    steps = [each for each in ordered(results) if per_point[each]]
    return [steps[end - 1] for end in layer_ends(steps, set(results))]
