"""A sweep from its command line to its files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tunnelmap.config.compose import Config
from tunnelmap.errors import FaultError
from tunnelmap.store import sources
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, settings_to_match
from tunnelmap.store.measures import Measure
from tunnelmap.store.repair import make_usable, warn_of_lost_shards
from tunnelmap.store.request import Seeds
from tunnelmap.store.study import Study
from tunnelmap.store.tables import COUNTED_FROM, as_csv, measure_columns
from tunnelmap.sweeps import terminal
from tunnelmap.sweeps.executors import cluster
from tunnelmap.sweeps.executors.execution import Call, Execution
from tunnelmap.sweeps.executors.identity import Identity, checked_nodes
from tunnelmap.sweeps.executors.local import LocalExecution
from tunnelmap.sweeps.executors.private_ray import private_ray
from tunnelmap.sweeps.measuring import Measuring, checked_measures
from tunnelmap.sweeps.planning.jobs import Cost
from tunnelmap.sweeps.planning.plan import Plan, plan
from tunnelmap.sweeps.planning.settings import SweepSettings, checked
from tunnelmap.sweeps.provenance import CommandRecord
from tunnelmap.sweeps.publish import publish, set_aside
from tunnelmap.sweeps.refining import refined
from tunnelmap.sweeps.tally import Tally
from tunnelmap.tracking.tracker import Tracker
from tunnelmap.training.settings import Cell


class Result(NamedTuple):
    settings: SweepSettings
    study: Study
    refinement: pd.DataFrame | None


def sweep_of(config: Config) -> Result | None:
    """A dry run has no result."""
    settings, measures = checked(config), checked_measures(config.values["measures"])
    folder = Folder(settings.out)
    make_usable(folder, settings.box, settings.dry_run)
    if settings.dry_run:
        work, _ = _survey(settings, folder, terminal.print_damage)
        terminal.print_plan(settings, work)
        terminal.print_dry_run(settings, work)
        return None
    with ExitStack() as stack:
        return Run(settings, folder, stack).complete(config.as_json(), measures)


def print_result(result: Result) -> None:
    (settings, study, refinement), folder = result, Folder(result.settings.out)
    own = settings_to_match((folder.cell(cell_key(cell)) for cell in settings.cells), study.cells)
    terminal.print_rates(
        study.cells.merge(own) if len(study.cells) else study.cells, measure_columns(study.networks)
    )
    if refinement is not None:
        terminal.print_refined(refinement)
    terminal.print_files(settings.out, settings.wandb_mode)


def _survey(
    settings: SweepSettings,
    folder: Folder,
    on_damage: Callable[[Path], None],
    asked: dict[Cell, Seeds] | None = None,
) -> tuple[Plan, Tally]:
    records = folder.records(settings.box, COUNTED_FROM, on_damage)
    work = plan(settings, folder, records, asked)
    return work, Tally(work, records[work.kept], folder, settings.box)


class _TrialsFailedError(FaultError):
    """The rest of the work is done, so the study is published all the same."""


class Run:
    """A cluster is joined and checked first, as the plan depends on it. Any other workers start last."""

    def __init__(self, settings: SweepSettings, folder: Folder, stack: ExitStack) -> None:
        self._settings, self._folder, self._stack = settings, folder, stack
        self._identity = Identity.of(settings.cells)
        self._scratch: Path | None = None
        self._workers = ExitStack()
        self._started: Execution | None = None
        self._nodes: list[dict[str, Any]] = []
        self._costs: list[Cost] = []
        self._done = 0
        if settings.address:
            self._scratch = stack.enter_context(cluster.joined(settings.address))
            self._nodes = checked_nodes(self._identity)
            self._settings = settings.on_cluster(self._nodes)
            terminal.print_cluster(self._nodes)

    def complete(self, config: dict[str, Any], measures: Sequence[Measure]) -> Result:
        """Train, judge and measure what is missing."""
        settings, folder = self._settings, self._folder
        work, tally, tracker, record = self._begin(config)
        terminal.print_plan(settings, work)
        tracker.log_cells(tally.complete())
        refinement, failure = None, None
        try:
            with self._workers:
                self._execute(work, tally, tracker)
                if settings.refinement:
                    refinement = refined(settings, folder, partial(self._add, tracker))
                    folder.write("refined.csv", as_csv(refinement))
                self._measure(measures)
        except _TrialsFailedError as error:
            failure = error
        study, figures = publish(folder)
        tracker.log_study(study, figures)
        record.add_costs(self._costs, self._done)
        if failure:
            raise failure
        return Result(settings, study, refinement)

    @contextmanager
    def adding(self, config: dict[str, Any]) -> Iterator[Callable[[dict[Cell, Seeds]], None]]:
        """Yields a function that trains and judges those of some networks that are missing.

        The workers last from one call to the next. Nothing is written but the networks and their record.
        """
        settings, folder = self._settings, self._folder
        self._stack.enter_context(folder.locked())
        warn_of_lost_shards(folder)
        folder.prepare(settings.box, ())
        # A record's request has the same seeds for every cell, so it cannot say what is asked here.
        record = CommandRecord(folder, config, replace(settings, cells=()), self._nodes)
        with self._workers:
            yield partial(self._add, Tracker("disabled", folder.path, config))
        folder.list_shards()
        record.add_costs(self._costs, self._done)

    def _begin(self, config: dict[str, Any]) -> tuple[Plan, Tally, Tracker, CommandRecord]:
        """The study is written to only once its plan and W&B have been accepted."""
        settings, folder = self._settings, self._folder
        self._stack.enter_context(folder.locked())
        warn_of_lost_shards(folder)
        work, tally = _survey(settings, folder, set_aside(folder))
        tracker = self._stack.enter_context(Tracker(settings.wandb_mode, settings.out, config))
        folder.prepare(settings.box, settings.cells)
        sources.record(folder, settings.cells)
        return work, tally, tracker, CommandRecord(folder, config, settings, self._nodes)

    def _add(self, tracker: Tracker, asked: dict[Cell, Seeds]) -> None:
        work, tally = _survey(self._settings, self._folder, set_aside(self._folder), asked)
        self._folder.prepare(self._settings.box, asked)
        sources.record(self._folder, asked)
        if work.jobs:
            terminal.print_adding(work)
        self._execute(work, tally, tracker)

    def _execute(self, work: Plan, tally: Tally, tracker: Tracker) -> None:
        def on_shard(shard: bytes, cost: Cost, seconds: float) -> None:
            self._folder.add_shard(shard)
            tracker.log_cells(tally.add(shard))
            self._costs.append(cost)
            progress.advance(seconds, cost.ended - cost.began, f"{tally.done:,} of {tally.total:,} networks")

        for data, seeds in work.draws:
            self._folder.keep_draws(data, seeds.tolist())
        if not work.jobs:
            return
        with closing(terminal.Progress(work.seconds, "starting workers")) as progress:
            faults = self._execution().run(work, on_shard)
        self._done += tally.done
        # Tune returns normally whatever became of its trials, so the shards say whether all is done.
        if tally.done < tally.total:
            raise _TrialsFailedError(
                f"{tally.total - tally.done:,} networks are missing because trials kept failing "
                f"({faults[0] if faults else 'no cause was given'}); "
                f"the rest are stored in {self._folder.path}"
            )

    def _measure(self, measures: Sequence[Measure]) -> None:
        if not measures:
            return
        work, faults = Measuring(self._folder, measures, self._settings.box), list[str]()

        def store(task: Call, result: Any) -> None:
            task.then(result)
            progress.advance(task.seconds, 0, "measuring")

        if work.tasks:
            with closing(terminal.Progress(sum(x.seconds for x in work.tasks), "measuring")) as progress:
                faults = self._execution().run_tasks(x._replace(then=partial(store, x)) for x in work.tasks)
        work.finish(faults)

    def _execution(self) -> Execution:
        settings = self._settings
        if self._started is None and settings.executor == "local":
            self._started = self._workers.enter_context(closing(LocalExecution(settings, self._identity)))
        elif self._started is None:
            scratch = self._scratch or self._workers.enter_context(
                private_ray(settings.workers, settings.gpus)
            )
            from tunnelmap.sweeps.executors.on_ray import RayExecution

            self._started = RayExecution(settings, self._identity, scratch)
        return self._started
