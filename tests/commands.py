"""Ways to run a sweep."""

import io
import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from problems import ROOT

import tunnelmap as tm
from tunnelmap.cli import main
from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import composed
from tunnelmap.store.folder import Folder
from tunnelmap.sweeps.executors.local import LocalExecution
from tunnelmap.sweeps.planning.jobs import Rejudging
from tunnelmap.sweeps.planning.plan import plan
from tunnelmap.sweeps.planning.settings import checked
from tunnelmap.sweeps.provenance import CommandRecord
from tunnelmap.sweeps.run import Run
from tunnelmap.sweeps.trial.training import Unjudged
from tunnelmap.sweeps.trial.trial import assess, run_job
from tunnelmap.training.fitting import fit

SWEEP = [sys.executable, "-m", "src.sweep"]


def planned(out, arguments):
    settings = checked(composed([*arguments.split(), f"out={out}"]))
    return settings, plan(settings, Folder(out), Folder(out).records(settings.box))


def sweep_here(out, arguments):
    """A sweep's plan and trials, in this process and without Ray."""
    settings, work = planned(out, f"device=cpu {arguments}")
    folder = Folder(out)
    with folder.locked():
        folder.prepare(settings.box, settings.cells)
        CommandRecord(folder, {}, settings, [])
        for job in work.jobs:
            folder.add_shard(_done(job)[0])
    return work, tm.load(out)


def _done(job):
    return assess(Unjudged.stored(job)) if isinstance(job, Rejudging) else run_job(job, fit)


@contextmanager
def without_ray():
    """Commands run their trials in this process, on the CPU. Workers take longer to start than they do."""
    with pytest.MonkeyPatch.context() as patch, mock.patch.dict(os.environ):
        patch.setattr("tunnelmap.machine.cards", list)
        patch.setattr("tunnelmap.sweeps.executors.local._START_SECONDS", math.inf)
        patch.setattr(Run, "_execution", lambda run: LocalExecution(run._settings, run._identity))
        yield


def command_here(*arguments):
    """What a command that must succeed prints, and what it warns of."""
    with without_ray(), redirect_stdout(out := io.StringIO()), redirect_stderr(err := io.StringIO()):
        status = main(list(map(str, arguments)))
    assert status == 0, err.getvalue()
    return out.getvalue(), err.getvalue()


def _interruptible():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(command, cwd=ROOT, **environment):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return psutil.Popen(
        command,
        cwd=cwd,
        env=os.environ | environment,
        text=True,
        start_new_session=True,
        preexec_fn=_interruptible,
        **pipes,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert process.returncode == status, err
    return out, err


def wait_until(condition, what, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wandb_records(study):
    """The records of the study's newest W&B run."""
    path = max(study.glob("wandb/offline-run-*/*.wandb"))
    command = [Path(sys.executable).with_name("wandb"), "leet", "inspect", "--json", path]
    out, _ = finish(start(command, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false"))
    return [json.loads(line) for line in out.splitlines()]


def cells(*arguments):
    return cells_of(composed(arguments))


def swept(*overrides, **settings):
    """`tm.sweep`, in this process."""
    with without_ray(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return tm.sweep(*overrides, **settings)
