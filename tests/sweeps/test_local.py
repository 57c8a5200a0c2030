"""`tm.sweep` and the executor `local`, with real workers, as scripts and notebooks use them."""

import os
import signal
import sys

import nbformat
import pandas as pd
import psutil
import pytest
from commands import SWEEP, finish, is_alive, start, sweep_here, wait_until
from nbclient import NotebookClient
from problems import ROOT

import tunnelmap as tm
from tunnelmap import machine

pytestmark = pytest.mark.slow

# However little there is to do, workers do it.
WITH_WORKERS = """
import os, sys, tunnelmap as tm
from tunnelmap.sweeps.executors import local
local._START_SECONDS = 0
"""
OWN_CODE = """
from torch import nn
import own_data

class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, h):
        return h + self.linear(h).tanh()

def drawn(rng):
    return own_data.rings(rng)

def process(net):
    return os.getpid()

def run(out, **more):
    model, data = {"block": Block, "depth": [1, 2]}, {"_target_": drawn}
    return tm.sweep("train.epochs=3", "seeds=20", model=model, data=data, measures=[process], out=out, **more)
"""
LONG = "model.depth=[9,10] seeds=600 train.epochs=100 wandb.mode=disabled device=cpu"
TESTS = {"PYTHONPATH": str(ROOT / "tests")}


def test_a_script_without_a_guard_sweeps_its_own_code_on_both_executors(tmp_path):
    (tmp_path / "script.py").write_text(f"""{WITH_WORKERS}{OWN_CODE}
print("started", os.getpid())
before = dict(os.environ)
run("local")
assert "ray" not in sys.modules and dict(os.environ) == before
run("ray", executor="ray", cluster={{"workers": 1}})
""")
    out, err = finish(start([sys.executable, "script.py"], cwd=tmp_path, **TESTS))
    (driver,) = (int(line.split()[1]) for line in out.splitlines() if line.startswith("started"))
    assert "40 of 40 networks" in err
    local, ray = (tm.load(tmp_path / name).networks for name in ("local", "ray"))
    assert driver not in {*local["process"], *ray["process"]}
    assert not any(psutil.pid_exists(int(each)) for each in set(local["process"]))
    pd.testing.assert_frame_equal(
        local.drop(columns="process"), ray.drop(columns="process"), check_exact=True
    )


def test_a_notebook_sweeps_twice_and_a_class_that_is_defined_again_makes_new_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", TESTS["PYTHONPATH"])
    sources = [WITH_WORKERS, OWN_CODE, "run('study')", OWN_CODE.replace("tanh", "sin"), "run('study')"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
    assert "40 of 40 networks" in "".join(each.get("text", "") for each in outputs)
    cells = tm.load(tmp_path / "study").cells
    assert (len(cells), cells["graph"].nunique(), set(cells["block"])) == (4, 4, {"__main__.Block"})


def test_ctrl_c_and_killed_processes_lose_nothing_that_was_finished(tmp_path):
    def running():
        stored = len(list(tmp_path.glob("study/shards/*.parquet")))
        process = start([*SWEEP, *LONG.split(), "executor=local", f"out={tmp_path / 'study'}"])
        wait_until(lambda: len(list(tmp_path.glob("study/shards/*.parquet"))) > stored, "a shard")
        return process, process.children(recursive=True)

    process, children = running()
    os.killpg(process.pid, signal.SIGINT)
    _, err = finish(process, 128 + signal.SIGINT)
    assert "Traceback" not in err
    assert 0 < len(tm.load(tmp_path / "study").networks) < 1200
    wait_until(lambda: not any(map(is_alive, children)), "the workers to end", 20)

    process, children = running()
    process.kill()
    wait_until(lambda: not any(map(is_alive, children)), "the workers of a killed driver to end", 20)
    finish(process, -signal.SIGKILL)

    process, children = running()
    next(each for each in children if "popen_loky" in " ".join(each.cmdline())).kill()
    finish(process)
    found, (_, expected) = tm.load(tmp_path / "study"), sweep_here(tmp_path / "whole", f"{LONG} seeds=40")
    assert len(found.networks) == 1200
    pd.testing.assert_frame_equal(found.networks.query("seed < 40").reset_index(drop=True), expected.networks)


def test_a_measure_that_kills_its_worker_loses_no_network(tmp_path):
    call = "tm.sweep('model.depth=2', 'train.epochs=2', seeds=4, measures='own_data.deadly', out='study')"
    _, err = finish(start([sys.executable, "-c", WITH_WORKERS + call], cwd=tmp_path, **TESTS))
    assert "a measure kept failing" in err
    assert len(pd.read_parquet(tmp_path / "study" / "networks.parquet")) == 4


def test_a_warm_sweep_of_the_papers_model_loads_no_heavy_library(tmp_path):
    code = "import sys, tunnelmap as tm; tm.sweep('train.epochs=2', seeds=4, out=sys.argv[1])"
    code += "; print(*sys.modules)"
    for name in ("cold", "warm"):
        out, _ = finish(start([sys.executable, "-c", code, tmp_path / name], CUDA_VISIBLE_DEVICES=""))
    heavy = {"pytorch_lightning", "ray", "wandb"} | ({"torch"} if not machine.cards() else set())
    assert not heavy & set(out.split())


@pytest.mark.parametrize("arguments", ["executor=local cluster.address=auto", "executor=locl"])
def test_a_bad_executor_is_refused(arguments, refused):
    assert "executor" in refused("sweep", *arguments.split())
