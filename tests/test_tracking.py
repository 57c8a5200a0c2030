import os
import socket

import pandas as pd
import pytest
from commands import SWEEP, finish, start

from tunnelmap.sweep.tracking import Tracker


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def test_a_fault_of_wandb_is_one_warning(tmp_path, monkeypatch, capsys):
    class Failing:
        def log(self, _):
            raise ConnectionError("service gone")

    monkeypatch.setattr("wandb.init", lambda **_: Failing())
    with Tracker("offline", tmp_path, {}) as tracker:
        tracker.log_cells(pd.DataFrame({"alpha": [1, 2]}))
        tracker.log_study(pd.DataFrame({"alpha": [1, 2]}), [])
    assert capsys.readouterr().err == "warning: W&B failed, and the sweep goes on without it: service gone\n"


def test_online_without_a_key_is_refused_before_any_work(tmp_path):
    os.environ.pop("WANDB_API_KEY", None)
    with socket.create_server(("127.0.0.1", 0)) as mock:
        environment = {"HOME": str(tmp_path), "WANDB_BASE_URL": f"http://127.0.0.1:{mock.getsockname()[1]}"}
        out, err = finish(
            start([*SWEEP, "+grid=smoke", "wandb.mode=online", f"out={tmp_path / 'study'}"], **environment), 2
        )
    assert (out, err.count("\n")) == ("", 1)
    assert "set WANDB_API_KEY" in err
