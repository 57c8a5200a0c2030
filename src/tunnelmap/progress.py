"""Shows what a slow question about one network is doing. A quick one prints nothing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

QUIET_SECONDS = 3.0

_stages: ContextVar[list[Callable[[], str]] | None] = ContextVar("stages", default=None)


@contextmanager
def shown(first_stage: str) -> Iterator[None]:
    """Within it, a line on the error stream names the current stage, once the quiet seconds have passed."""
    if _stages.get() is not None:
        with stage(lambda: first_stage):
            yield
        return
    stages, done = [lambda: first_stage], threading.Event()
    token, painter = _stages.set(stages), threading.Thread(target=_paint, args=(stages, done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
        _stages.reset(token)


def stage(describe: Callable[[], str]) -> AbstractContextManager[None]:
    """`describe` is called from another thread, also while compiled code runs in this one."""
    stages = _stages.get()
    return _listed(describe, stages) if stages else nullcontext()


@contextmanager
def _listed(describe: Callable[[], str], stages: list[Callable[[], str]]) -> Iterator[None]:
    stages.append(describe)
    try:
        yield
    finally:
        stages.pop()


def _paint(stages: list[Callable[[], str]], done: threading.Event) -> None:
    began = time.monotonic()
    is_live, wait, width = sys.stderr.isatty() or "ipykernel" in sys.modules, QUIET_SECONDS, 0
    while not done.wait(wait):
        line = f"{stages[-1]()} ({time.monotonic() - began:.0f} s so far)"
        print(
            f"\r{line:{width}}" if is_live else line, end="" if is_live else "\n", file=sys.stderr, flush=True
        )
        # A log gets a line now and then, and a terminal one line that is drawn again.
        wait, width = 0.5 if is_live else 10, len(line)
    if is_live and width:
        print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
