"""What every executor does with the jobs of a plan. A subclass only says where they run."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from tunnelmap.errors import InputError, exit_refused
from tunnelmap.proofs.provers import ContradictionError
from tunnelmap.sweeps.executors.identity import Identity, check_here
from tunnelmap.sweeps.planning.jobs import Cost, Rejudging, Training
from tunnelmap.sweeps.planning.plan import Plan, for_the_cards, for_the_cpus, judged_together
from tunnelmap.sweeps.planning.settings import SweepSettings
from tunnelmap.sweeps.trial.card import SLOWER
from tunnelmap.sweeps.trial.training import Unjudged
from tunnelmap.sweeps.trial.trial import Result, assess

# It gets each shard, its cost, and the part of the plan's seconds that it stands for.
OnShard = Callable[[bytes, Cost, float], None]
# These end the sweep, since another attempt would meet them again.
FATAL = (InputError, ContradictionError)


class Call(NamedTuple):
    """In its turn, the driver calls `prepare` for a function to run on a CPU, and `then` on the result."""

    prepare: Callable[[], Callable[[], Any]]
    then: Callable[[Any], None]
    seconds: float


def checked_call(identity: Identity, function: Callable[[], Any]) -> Any:
    """What a worker runs. An error that is fatal is returned, so that it is not tried again."""
    try:
        with exit_refused("your code"):
            check_here(identity)
            return function()
    except FATAL as error:
        return error


class Execution(ABC):
    def __init__(self, settings: SweepSettings, identity: Identity) -> None:
        self.settings, self.identity = settings, identity
        self.for_gpus: deque[Training] = deque()
        self.for_cpus: deque[Training] = deque()
        self.tasks: deque[Call] = deque()
        self._on_shard: OnShard = lambda *_: None
        self._is_card_trusted = True
        self._tasks_a_trial = 0

    @abstractmethod
    def drain(self) -> list[str]:
        """Runs all that is queued, and all that this adds. Returns why any work kept failing."""

    def run(self, plan: Plan, on_shard: OnShard) -> list[str]:
        self._on_shard = on_shard
        for job in plan.jobs:
            if isinstance(job, Rejudging):
                self._judge(partial(Unjudged.stored, job), job.seconds)
            elif not job.on_gpu:
                self.for_cpus.append(job)
        self.for_gpus += for_the_cards(
            [x for x in plan.jobs if isinstance(x, Training) and x.on_gpu], self.settings
        )
        return self.drain()

    def run_tasks(self, tasks: Iterable[Call]) -> list[str]:
        self.tasks += tasks
        return self.drain()

    def is_behind(self) -> bool:
        """Weights that wait for a verdict are in memory alone, so the GPUs run only so far ahead."""
        return len(self.tasks) > 2 * self._tasks_a_trial * self.settings.gpus

    def on_trained(self, job: Training, result: Result | list[Result]) -> None:
        """Takes what `run_job` returns."""
        if isinstance(result, list):
            for each in zip((job, *job.beside), result, strict=True):
                self.on_trained(*each)
        elif result == SLOWER:
            self.for_cpus += for_the_cpus(job, self.settings)
        elif isinstance(result, str):
            if self._is_card_trusted:
                print(
                    f"\nwarning: the CPUs take over from the {job.engine} engine, as {result}",
                    file=sys.stderr,
                )
            self._is_card_trusted = False
            self.for_cpus += for_the_cpus(job, self.settings)
        elif isinstance(result, Unjudged):
            pieces = list(result.pieces(judged_together(job, self.settings)))
            self._tasks_a_trial = max(self._tasks_a_trial, len(pieces))
            for piece in pieces:
                self._judge(
                    partial(lambda work: work, piece), job.seconds * len(piece.rows) / len(result.rows)
                )
        else:
            self._on_shard(*result, job.seconds)

    def _judge(self, fetch: Callable[[], Unjudged], seconds: float) -> None:
        def store(result: tuple[bytes, Cost]) -> None:
            self._on_shard(*result, seconds)

        self.tasks.append(Call(lambda: partial(assess, fetch()), store, seconds))
