"""The executor `local`: a process for each core and each GPU of this machine, and no Ray.

The processes are loky's, which start afresh and do not run the user's script again.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psutil

from tunnelmap import machine
from tunnelmap.errors import exit_refused, first_line
from tunnelmap.jit.cache import cache_root
from tunnelmap.sweeps.executors.execution import FATAL, Call, Execution, checked_call
from tunnelmap.sweeps.executors.identity import Identity
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.plan import ATTEMPTS
from tunnelmap.sweeps.planning.settings import SweepSettings
from tunnelmap.sweeps.trial.trial import run_job
from tunnelmap.training.fitting import fit

# About what it takes to start a worker. Less work than this is done sooner by the driver itself.
_START_SECONDS = 1.5
_PR_SET_PDEATHSIG = 1


class _Worker:
    """One process, in a pool of its own, so that its death costs no other its work."""

    def __init__(self, card: str | None) -> None:
        self.card = card
        self._pool: Any = None

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        if self._pool is not None:
            return self._pool.submit(function)  # type: ignore[no-any-return]
        import loky

        environment = machine.ONE_THREAD | {"TUNNELMAP_CACHE_DIR": str(cache_root().parent)}
        environment["CUDA_VISIBLE_DEVICES"] = self.card or ""
        self._pool = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=environment)
        with _deaf_children():
            return self.submit(function)

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool = None


@contextmanager
def _deaf_children() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too. Those started in here ignore it from their first moment."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main else None
    try:
        yield
    finally:
        if is_main:
            signal.signal(signal.SIGINT, handler)


def _serve(driver: int) -> None:
    """A worker ends with its driver, even with one that was killed."""
    if sys.platform == "linux":
        # The thread below cannot run while a C call holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(driver)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalExecution(Execution):
    """Its workers start when they are first needed, and last until `close`."""

    def __init__(self, settings: SweepSettings, identity: Identity) -> None:
        super().__init__(settings, identity)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(settings.gpus)))).split(",")
        self._workers = [_Worker(card) for card in [*visible[: settings.gpus], *[None] * settings.workers]]
        self._running: dict[Future[Any], tuple[_Worker, Call, int]] = {}
        self._faults: list[str] = []

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def drain(self) -> list[str]:
        self._faults = []
        self._work_here()
        self._fill()
        while self._running:
            future = next(iter(wait(self._running, return_when=FIRST_COMPLETED).done))
            worker, task, attempt = self._running.pop(future)
            if error := future.exception():
                worker.stop()
                if attempt < ATTEMPTS:
                    self._start(worker, task, attempt + 1)
                else:
                    self._faults.append(first_line(error))
            elif isinstance(future.result(), FATAL):
                raise future.result()
            else:
                # The worker goes on while its result is stored.
                if worker.card is None:
                    self._fill()
                task.then(future.result())
            self._fill()
        return self._faults

    def _work_here(self) -> None:
        """While what is left is expected to take less than starting workers would save."""
        expected = taken = 0.0
        while not self.for_gpus and (self.tasks or self.for_cpus):
            left = sum(x.seconds for x in self.tasks) + sum(x.seconds for x in self.for_cpus)
            if left * max(1, taken / expected if expected else 1) > _START_SECONDS:
                return
            task, began = self._next_for_a_cpu(), time.perf_counter()
            try:
                with exit_refused("your code"):
                    result = task.prepare()()
            except FATAL:
                raise
            except Exception as error:
                self._faults.append(f"{type(error).__name__}: {first_line(error)}")
                continue
            # The first task also loads the kernels, which says nothing about the rest.
            taken += max(0, time.perf_counter() - began - (0 if expected else _START_SECONDS))
            expected += task.seconds
            task.then(result)

    def _fill(self) -> None:
        busy = {worker for worker, _, _ in self._running.values()}
        for worker in (each for each in self._workers if each not in busy):
            if worker.card is None and (self.tasks or self.for_cpus):
                self._start(worker, self._next_for_a_cpu(), 1)
            elif worker.card is not None and self.for_gpus and not self.is_behind():
                self._start(worker, self._trial(self.for_gpus), 1)

    def _start(self, worker: _Worker, task: Call, attempt: int) -> None:
        call = partial(checked_call, self.identity, task.prepare())
        try:
            future = worker.submit(call)
        except RuntimeError:
            # It died while it was idle.
            worker.stop()
            future = worker.submit(call)
        self._running[future] = worker, task, attempt

    def _next_for_a_cpu(self) -> Call:
        return self.tasks.popleft() if self.tasks else self._trial(self.for_cpus)

    def _trial(self, queue: deque[Training]) -> Call:
        job = queue.popleft()
        return Call(lambda: partial(run_job, job, fit), partial(self.on_trained, job), job.seconds)
