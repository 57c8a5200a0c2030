"""A small process that clears up after the driver, even one that was killed.

Its input, a line for each process id, closes when the driver ends. It then kills those processes
and removes the scratch folder. Without it, Ray's agents outlive a killed driver by a minute.
This file runs as a script, so that the janitor does not import the package.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def janitor(scratch: Path) -> Iterator[Callable[[Iterable[psutil.Process]], None]]:
    """Yields the function that hands processes over."""
    command = [sys.executable, "-P", __file__, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as process:
        yield lambda started: print(*(each.pid for each in started), sep="\n", file=process.stdin, flush=True)


def _clear_up(scratch: str) -> None:
    # A Process remembers when it began, so a later one with the same id is safe.
    processes = []
    for line in sys.stdin:
        with suppress(psutil.Error, ValueError):
            processes.append(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])
