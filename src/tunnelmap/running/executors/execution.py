"""Gives each job of a plan to the workers that suit it. Needs a running Ray."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tunnelmap.running.assessment import Unjudged
from tunnelmap.running.executors.cluster import WorkerTimeout
from tunnelmap.running.executors.identity import Identity
from tunnelmap.running.executors.judges import Judges
from tunnelmap.running.executors.ray_tune import Pool, run_trials
from tunnelmap.running.plan import Cost, Plan, Rejudging, Training, for_simd, judged_together
from tunnelmap.running.settings import SweepSettings

OnShard = Callable[[bytes, Cost, float], None]


class Execution:
    """`on_shard` gets each shard, its cost, and the part of the plan's seconds that it stands for."""

    def __init__(self, settings: SweepSettings, identity: Identity, scratch: Path, on_shard: OnShard) -> None:
        self._settings, self._on_shard, self._timeout = settings, on_shard, WorkerTimeout()
        self._pool = partial(Pool, identity=identity, scratch=scratch)
        self._judges = Judges(settings.cluster_cap or 2 * settings.workers + 2, identity, on_shard)
        self._for_cpus: list[Training] = []
        self._failures: set[str] = set()
        self._tasks_a_trial = 0

    def run(self, plan: Plan) -> list[str]:
        """Returns the causes of the work that kept failing."""
        trainings = [job for job in plan.jobs if isinstance(job, Training)]
        self._for_cpus += [job for job in trainings if not job.on_gpu]
        gpus = self._pool(
            on_gpu=True, size=self._settings.gpus, tick=self._tend_gpus, is_held=self._is_behind
        )
        faults = run_trials([job for job in trainings if job.on_gpu], gpus, self._on_trained)
        for job in (job for job in plan.jobs if isinstance(job, Rejudging)):
            self._judges.add(partial(Unjudged.stored, job), job.seconds)
        while len(self._judges):
            self._timeout.check("CPU")
            self._judges.poll(timeout=0.5)
        cpus = self._pool(
            size=self._settings.workers,
            cap=self._settings.cluster_cap,
            tick=partial(self._timeout.check, "CPU"),
        )
        return faults + self._judges.faults + run_trials(self._for_cpus, cpus, self._on_judged)

    def _tend_gpus(self) -> None:
        self._timeout.check("CPU" if self._is_behind() else "GPU")
        self._judges.poll()

    def _is_behind(self) -> bool:
        """Weights that wait for a verdict are in memory alone, so the GPUs run only so far ahead."""
        return len(self._judges) > 2 * (self._tasks_a_trial * self._settings.gpus + self._settings.workers)

    def _on_judged(self, job: Training, result: Any) -> None:
        shard, cost = result
        self._on_shard(shard, cost, job.seconds)

    def _on_trained(self, job: Training, result: Unjudged | str) -> None:
        if isinstance(result, str):
            if not self._failures:
                print(f"\nwarning: simd takes over from the cuda engine, as {result}", file=sys.stderr)
            self._failures.add(result)
            self._for_cpus += for_simd(job, self._settings)
            return
        pieces = list(result.pieces(judged_together(job, self._settings)))
        self._tasks_a_trial = max(self._tasks_a_trial, len(pieces))
        for piece in pieces:
            self._judges.add(
                partial(lambda work: work, piece), job.seconds * len(piece.rows) / len(result.rows)
            )
