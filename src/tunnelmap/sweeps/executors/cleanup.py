"""A small process that clears up after the driver, even one that was killed.

Whatever the driver starts inherits a mark in its environment. This process's input closes when the driver
ends; it then kills the marked processes and removes the scratch folder. Without it, Ray's agents outlive
a killed driver by a minute. This file runs as a script, so that it does not import the package.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_MARK = "TUNNELMAP_SCRATCH"
_PATIENCE = 10


@contextmanager
def cleanup_process(scratch: Path) -> Iterator[None]:
    command = [sys.executable, "-P", __file__, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        # Without SPT_NOENV, the titles that Ray gives its processes would overwrite the mark.
        os.environ.update({_MARK: str(scratch), "SPT_NOENV": "1"})
        try:
            yield
        finally:
            del os.environ[_MARK]


def _marked(scratch: str) -> list[psutil.Process]:
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get(_MARK) == scratch]


def _clear_up(scratch: str) -> None:
    sys.stdin.read()
    deadline = time.monotonic() + _PATIENCE
    # Again and again, as one of them may just have started another.
    while (processes := _marked(scratch)) and time.monotonic() < deadline:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])
