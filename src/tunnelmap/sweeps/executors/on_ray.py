"""The executor `ray`: trials through Ray Tune, and other work as Ray tasks. Needs a running Ray."""

from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import ray

from tunnelmap.errors import last_line
from tunnelmap.sweeps.executors.cluster import WorkerTimeout
from tunnelmap.sweeps.executors.execution import Call, Execution, checked_call
from tunnelmap.sweeps.executors.identity import Identity
from tunnelmap.sweeps.executors.ray_session import check_room
from tunnelmap.sweeps.executors.ray_tune import Pool, run_trials
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.plan import ATTEMPTS
from tunnelmap.sweeps.planning.settings import SweepSettings


class RayExecution(Execution):
    def __init__(self, settings: SweepSettings, identity: Identity, scratch: Path) -> None:
        super().__init__(settings, identity)
        self._pool, self._timeout = partial(Pool, identity=identity, scratch=scratch), WorkerTimeout()
        self._remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1, retry_exceptions=True)(checked_call)
        self._scratch = scratch
        self._running: dict[Any, Call] = {}
        self._faults: list[str] = []

    def drain(self) -> list[str]:
        settings, self._faults = self.settings, []
        self._tune(
            self.for_gpus,
            self._pool(on_gpu=True, size=settings.gpus, tick=self._tend, is_held=self.is_behind),
        )
        while self.tasks or self._running:
            self._check("CPU")
            self._poll(timeout=0.5)
        tick = partial(self._check, "CPU")
        self._tune(self.for_cpus, self._pool(size=settings.workers, cap=settings.cluster_cap, tick=tick))
        return self._faults

    def _tune(self, queue: deque[Training], pool: Pool) -> None:
        jobs = list(queue)
        queue.clear()
        try:
            self._faults.extend(run_trials(jobs, pool, self.on_trained))
        except OSError:
            # Tune's own error would not say which disk is full.
            check_room(self._scratch)
            raise

    def _check(self, resource: str) -> None:
        check_room(self._scratch)
        self._timeout.check(resource)

    def _tend(self) -> None:
        self._check("CPU" if self.is_behind() else "GPU")
        self._poll()

    def _poll(self, timeout: float = 0) -> None:
        room = self.settings.cluster_cap or 2 * self.settings.workers + 2
        while self.tasks and len(self._running) < room:
            task = self.tasks.popleft()
            self._running[self._remote.remote(self.identity, task.prepare())] = task
        while self._running and (ready := ray.wait(list(self._running), timeout=timeout)[0]):
            task, timeout = self._running.pop(ready[0]), 0
            try:
                result = ray.get(ready[0])
            except ray.exceptions.RayError as error:
                self._faults.append(last_line(error))
                continue
            if isinstance(result, Exception):
                raise result
            task.then(result)
