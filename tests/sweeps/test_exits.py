"""The user's code cannot end a sweep as if it were done, nor outlive it."""

import os
import signal
import sys

import psutil
import pytest
from commands import finish, is_alive, start, wait_until, without_ray

from tunnelmap.cli import main
from tunnelmap.errors import exit_refused

# Tracing takes a few points at a time, so only training meets a batch of this size.
MINE = """
import ctypes, os, pathlib, sys
from torch import nn

class Leaving(nn.Linear):
    def __init__(self):
        super().__init__(2, 1)

    def forward(self, x):
        if len(x) == 77:
            sys.exit()
        return super().forward(x)

def stuck(network):
    pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
    ctypes.PyDLL(None).sleep(300)
"""
SMALL = ["train.epochs=1", "seeds=1", "wandb.mode=disabled", "device=cpu", "cluster.workers=1"]
LEAVING = ["model._target_=leaving.Leaving", "train.engine=torch", "train.batch_size=77"]
WITH_WORKERS = """
import sys
from tunnelmap.cli import main
from tunnelmap.sweeps.executors import local
local._START_SECONDS = -1
sys.exit(main(["sweep", *sys.argv[1:]]))"""


def exiting(rng):
    sys.exit(0)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "leaving.py").write_text(MINE)
    return tmp_path


def test_an_exit_in_a_data_function_is_an_error(refused):
    error = refused("sweep", f"data._target_={__name__}.exiting")
    assert f"exiting called sys.exit(0) in {__file__}" in error


def test_an_exit_in_a_model_that_the_driver_trains_is_an_error(home, monkeypatch, capsys):
    monkeypatch.syspath_prepend(home)
    with without_ray():
        assert main(["sweep", *SMALL, *LEAVING, f"out={home / 'study'}"]) == 2
    assert "leaving.py, line 11" in capsys.readouterr().err


def test_the_exit_by_which_ray_stops_a_worker_passes():
    with pytest.raises(SystemExit), exit_refused("your code"):
        exec("raise SystemExit(1)", {"__name__": "ray._private.worker"})


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_an_exit_in_a_model_that_a_worker_trains_is_an_error(home, executor):
    command = [sys.executable, "-c", WITH_WORKERS, *SMALL, *LEAVING, f"executor={executor}"]
    _, err = finish(start(command, cwd=home), 2)
    assert err.splitlines()[-1] == f"error: your code called sys.exit() in {home / 'leaving.py'}, line 11"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs the kernel's help")
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_a_worker_that_holds_the_gil_ends_with_its_driver(home, executor):
    arguments = [*SMALL, "model.depth=2", "measures=leaving.stuck", f"executor={executor}"]
    driver = start([sys.executable, "-c", WITH_WORKERS, *arguments], cwd=home)
    wait_until(lambda: list(home.glob("*.pid")), "the measure to start")
    worker = psutil.Process(int(next(home.glob("*.pid")).stem))
    assert worker.pid != driver.pid
    driver.kill()
    try:
        wait_until(lambda: not is_alive(worker), "the worker to end", 40)
    finally:
        if is_alive(worker):
            os.kill(worker.pid, signal.SIGKILL)
    finish(driver, -signal.SIGKILL)
