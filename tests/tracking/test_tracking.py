import base64
import os
import secrets
import shlex
import shutil
import signal
import socket
import sys
from pathlib import Path

import matplotlib
import pandas as pd
import psutil
import pytest
from commands import SWEEP, command_here, finish, is_alive, start, sweep_here, wait_until
from hosts import OWN_MOUNTS, after, mounted, works
from mock_wandb import serving

import tunnelmap as tm
from tunnelmap.errors import InputError
from tunnelmap.tracking import tracker
from tunnelmap.tracking.tracker import Tracker

pytestmark = pytest.mark.slow

QUICK = "model.alpha=[0.1,10] model.depth=3 train.epochs=5 data.train_size=100 seeds=4"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.fixture
def server():
    with serving() as server:
        os.environ["WANDB_BASE_URL"] = server.url
        yield server


@pytest.fixture
def online(server, tmp_path):
    """The server, with a key for it. No process that was started with its address may outlast the test."""
    os.environ.update(HOME=str(tmp_path), WANDB_API_KEY="0" * 40)
    yield server
    wait_until(lambda: not processes_of(server), "W&B's processes to end", 30)


def processes_of(server):
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("WANDB_BASE_URL") == server.url and is_alive(process)
    ]


@pytest.fixture
def deadline():
    def fail(*_):
        pytest.fail("it hangs")

    handler = signal.signal(signal.SIGALRM, fail)
    signal.alarm(100)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, sweep_here(out, QUICK)[1]


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a small sweep's time."""
    monkeypatch.setattr("tunnelmap.sweeps.publish._figures", lambda _: {})
    monkeypatch.setattr("tunnelmap.tracking.panels._gallery", lambda _: [])


def sync(cwd, *arguments):
    command = [Path(sys.executable).with_name("wandb"), "sync", *arguments]
    finish(start(command, cwd=cwd, WANDB_ERROR_REPORTING="false"))


def assert_has_the_tables(server, cells):
    pd.testing.assert_frame_equal(server.table("cells").fillna(-1), cells.fillna(-1), check_dtype=False)
    points = server.table("expressivity_against_alpha_table").drop_duplicates("log10_alpha")
    assert points["log10_alpha"].tolist() == [-1, 1]
    expected = cells[["expressivity", "expressivity_low", "expressivity_high"]]
    assert points[["rate", "low", "high"]].values.tolist() == expected.values.tolist()


def test_an_online_run_prints_its_address_at_once_and_uploads_everything(tmp_path, online, study, capsys):
    (figure := tmp_path / "rates.png").write_bytes(
        Path(matplotlib.get_data_path(), "images/home.png").read_bytes()
    )
    (tmp_path / "rates-caption.txt").write_text("The rates.\n")
    with Tracker("online", tmp_path, {}) as run:
        (folder,) = tmp_path.glob("wandb/run-*")
        address = f"{online.url}/someone/tunnelmap/runs/{folder.name.rpartition('-')[2]}"
        assert capsys.readouterr().out.split()[-1] == address
        run.log_cells(study[1].cells)
        run.log_study(study[1], [figure])
    assert capsys.readouterr() == ("", "")
    assert_has_the_tables(online, study[1].cells)
    *steps, last = online.history
    assert [step["alpha"] for step in steps] == [0.1, 10]
    assert online.files[last["rates"]["path"]] == figure.read_bytes()
    assert {online.files[name][:4] for name in last["tunnels"]["filenames"]} == {b"\x89PNG"}


def test_a_moved_offline_run_is_enough_to_upload_its_tables(tmp_path, online, study, no_pictures):
    command_here("merge", study[0], "--out", tmp_path / "old")
    assert online.requests == []
    (folder,) = tmp_path.glob("old/wandb/offline-run-*")
    moved = shutil.move(folder, tmp_path)
    shutil.rmtree(tmp_path / "old")
    sync(tmp_path, moved)
    assert_has_the_tables(online, study[1].cells)


@pytest.mark.parametrize(
    "moment",
    [rb".", rb"file_stream", rb"upload/media/table", rb'"complete":true'],
    ids=["start", "midway", "table", "finish"],
)
def test_a_silent_server_costs_one_warning_and_the_run_can_be_uploaded_later(
    tmp_path, online, study, monkeypatch, deadline, no_pictures, moment
):
    monkeypatch.setattr(tracker, "_START_SECONDS" if moment == b"." else "_UPLOAD_SECONDS", 1.5)
    online.silent_from = moment
    out = tmp_path / "study"
    _, err = command_here("sweep", *QUICK.split(), "wandb.mode=online", f"out={out}")
    (warning,) = (line for line in err.splitlines() if line.strip() and not line.rstrip().endswith(" left"))
    assert online.is_silent
    pd.testing.assert_frame_equal(tm.load(out).networks, study[1].networks)
    wait_until(lambda: not processes_of(online), "W&B's processes to end", 30)
    with serving() as other:
        os.environ["WANDB_BASE_URL"] = other.url
        sync(tmp_path, *shlex.split(warning.partition("wandb sync")[2]))
        assert_has_the_tables(other, study[1].cells)


def test_an_interruption_does_not_wait_for_a_silent_server(tmp_path, online, monkeypatch, deadline, capsys):
    monkeypatch.setattr(tracker, "_INTERRUPTED_SECONDS", 0.2)
    online.silent_from = rb"file_stream"
    with pytest.raises(KeyboardInterrupt), Tracker("online", tmp_path, {}):
        raise KeyboardInterrupt
    assert capsys.readouterr().err.count("\n") == 1


def test_a_key_that_the_server_rejects_is_refused(tmp_path, online, deadline):
    online.rejects = rb"."
    with pytest.raises(InputError, match="not allowed"):
        Tracker("online", tmp_path, {})


def test_a_panel_that_fails_is_one_warning_and_costs_no_step(tmp_path, online, study, no_pictures, capsys):
    with Tracker("online", tmp_path, {}) as run:
        run.log_cells(study[1].cells)
        run.log_study(study[1], [tmp_path / "missing.png"])
    assert capsys.readouterr().err.count("\n") == 1
    assert [step["alpha"] for step in online.history] == [0.1, 10]


def test_a_rejected_upload_is_one_warning(tmp_path, online, deadline, capsys):
    online.rejects = rb"upload/"
    with Tracker("online", tmp_path, {}):
        pass
    assert capsys.readouterr().err.count("\n") == 1


def test_the_death_of_wandb_is_one_warning(tmp_path, online, study, deadline, no_pictures, capfd):
    before = psutil.Process().children()
    with Tracker("offline", tmp_path, {}) as run:
        (writer,) = set(psutil.Process().children()) - set(before)
        writer.kill()
        run.log_cells(study[1].cells)
        run.log_study(study[1], [])
    assert capfd.readouterr().err.count("\n") == 1


@pytest.mark.skipif(not works(OWN_MOUNTS), reason="needs a mount namespace")
def test_a_full_disk_is_one_warning(tmp_path, online, study):
    """One disk is full before the run starts, and the other fills up after that."""
    script = """
import subprocess, sys
from pathlib import Path
import tunnelmap as tm
from tunnelmap.tracking import panels, tracker
panels._gallery, study = lambda _: [], tm.load(sys.argv[1])
def fill(disk):
    subprocess.run(f"cat /dev/zero > {disk}/filler", shell=True, capture_output=True)
fill("early")
for disk in ("early", "late"):
    with tracker.Tracker("offline", Path(disk), {}) as run:
        fill(disk)
        run.log_cells(study.cells)
        run.log_study(study, [])
"""
    steps = ["mkdir early late", mounted("early", "size=200k"), mounted("late", "size=200k")]
    _, err = finish(
        start([*OWN_MOUNTS, *after(steps, [sys.executable, "-c", script, study[0]])], cwd=tmp_path)
    )
    assert [line.split()[0] for line in err.splitlines()] == ["warning:"] * 2
    assert err.count("No space left") >= 1


def test_online_without_a_key_is_refused_before_any_work(tmp_path):
    os.environ.pop("WANDB_API_KEY", None)
    with socket.create_server(("127.0.0.1", 0)) as mock:
        environment = {"HOME": str(tmp_path), "WANDB_BASE_URL": f"http://127.0.0.1:{mock.getsockname()[1]}"}
        out, err = finish(
            start([*SWEEP, "+grid=smoke", "wandb.mode=online", f"out={tmp_path / 'study'}"], **environment), 2
        )
    assert (out, err.count("\n")) == ("", 1)
    assert "set WANDB_API_KEY" in err


def test_the_dashboard_is_saved_for_the_keys_entity_and_refused_without_a_key(tmp_path, server):
    os.environ.pop("WANDB_API_KEY", None)
    command, environment = (
        [*SWEEP[:2], "tunnelmap", "dashboard"],
        {"HOME": str(tmp_path), "WANDB_BASE_URL": server.url},
    )
    assert "set WANDB_API_KEY" in finish(start(command, **environment), 2)[1]
    out, _ = finish(start(command, WANDB_API_KEY="0" * 40, **environment))
    assert "/someone/tunnelmap?nw=" in out
    assert any(b"upsertView" in body and b"phases-tunnel_rate" in body for _, body in server.requests)


def test_an_online_run_writes_its_key_nowhere(tmp_path, server):
    key = secrets.token_hex(20)
    arguments = "model.depth=3 train.epochs=5 data.train_size=100 seeds=4"
    sweep_here(tmp_path / "study", arguments)
    command = [*SWEEP, *arguments.split(), "wandb.mode=online", f"out={tmp_path / 'study'}"]
    printed = finish(start(command, HOME=str(tmp_path), WANDB_API_KEY=key, WANDB_BASE_URL=server.url))
    encoded = base64.b64encode(f"api:{key}".encode()).decode()
    assert any(header == f"Basic {encoded}" and b"tunnel_rate" in body for header, body in server.requests)
    files = {path: path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file()}
    assert [
        name for name, text in (files | {"": "".join(printed)}).items() if key in text or encoded in text
    ] == []
    assert len(pd.read_csv(tmp_path / "study" / "cells.csv")) == 1
