"""Verdicts as Ray tasks on the CPUs, for stored weights and beside a GPU's training. Needs a running Ray."""

from collections import deque
from collections.abc import Callable
from typing import Any

import ray

from tunnelmap.checks import InputError, last_line
from tunnelmap.proofs.judge import ContradictionError
from tunnelmap.running.assessment import Unjudged, assess
from tunnelmap.running.executors.identity import Identity, check_here
from tunnelmap.running.plan import ATTEMPTS, Cost


def _assessed(identity: Identity, work: Unjudged) -> tuple[bytes, Cost] | Exception:
    try:
        check_here(identity)
        return assess(work)
    except (InputError, ContradictionError) as error:
        return error


_task = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1, retry_exceptions=True)(_assessed)


class Judges:
    """At most `room` tasks are out at a time. `on_shard` also gets the seconds that were expected of one."""

    def __init__(self, room: int, identity: Identity, on_shard: Callable[[bytes, Cost, float], None]) -> None:
        self._room, self._identity, self._on_shard = room, identity, on_shard
        self._waiting: deque[tuple[Callable[[], Unjudged], float]] = deque()
        self._running: dict[Any, float] = {}
        self.faults: list[str] = []

    def add(self, fetch: Callable[[], Unjudged], seconds: float) -> None:
        """`fetch` is called when the work's turn has come."""
        self._waiting.append((fetch, seconds))

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def poll(self, timeout: float = 0) -> None:
        while self._waiting and len(self._running) < self._room:
            fetch, seconds = self._waiting.popleft()
            self._running[_task.remote(self._identity, fetch())] = seconds
        while self._running and (ready := ray.wait(list(self._running), timeout=timeout)[0]):
            seconds, timeout = self._running.pop(ready[0]), 0
            try:
                result = ray.get(ready[0])
            except ray.exceptions.RayError as error:
                self.faults.append(last_line(error))
                continue
            if isinstance(result, Exception):
                raise result
            shard, cost = result
            self._on_shard(shard, cost, seconds)
