import base64
import json
import os
import re
import secrets
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from commands import SWEEP, finish, start, sweep_here

from tunnelmap.tracking.tracker import Tracker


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
        tracker.log_study(None, [])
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


class MockWandb(BaseHTTPRequestHandler):
    """Answers enough of W&B's API to start a run, and has an error for every upload."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.headers.get("Authorization"), body))
        project = {"id": "1", "name": "tunnelmap", "entity": {"id": "1", "name": "someone"}}
        run = {"id": "1", "name": "run", "displayName": "run", "project": project}
        viewer = {
            "id": "1",
            "entity": "someone",
            "username": "someone",
            "flags": "{}",
            "teams": {"edges": []},
        }
        saved = {"upsertBucket": {"bucket": run}, "upsertView": {"view": {"id": "1", "name": "nw-abc-v"}}}
        answer = json.dumps({"data": {"viewer": viewer, **saved}})
        self.send_response(400 if re.search(rb"(?i)createArtifact|createRunFiles", body) else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockWandb) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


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
