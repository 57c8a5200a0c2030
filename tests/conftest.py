import gc
import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

from tunnelmap.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
matplotlib.use("Agg")
# Two test processes share the cores, and idle threads would spin.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_finish():
    """The libraries' million objects live for good, and each full collection would visit them all."""
    gc.freeze()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def undrawn(monkeypatch):
    """Sweeps draw no figures, which would take most of the time of a test that is about something else."""
    monkeypatch.setattr("tunnelmap.sweeps.publish._figures", lambda study: {})


@pytest.fixture
def refused(capsys, tmp_path, monkeypatch):
    """Runs a command that must be refused in one line, and returns the line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return run
