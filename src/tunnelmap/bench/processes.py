"""Runs what is timed in a process of its own, as users do."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunnelmap.errors import FaultError


@contextmanager
def swept(*settings: str, **environment: str) -> Iterator[tuple[str, dict[str, float]]]:
    """Yields the folder of a sweep that has just run, and what it recorded of its cost."""
    with tempfile.TemporaryDirectory() as out:
        output_of(["-m", "tunnelmap", "sweep", *settings, f"out={out}"], **environment)
        (record,) = Path(out, "commands").glob("*.json")
        yield out, json.loads(record.read_text())["cost"]


def output_of(arguments: list[str], **environment: str) -> str:
    """What Python prints when it is run with these arguments."""
    command = [sys.executable, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise FaultError(f"a timed process failed: {process.stderr.strip().rpartition(chr(10))[2]}")
    return process.stdout
