"""The real command, on a real Ray."""

import json
import re
import sys
from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from commands import SWEEP, command_here, finish, start, sweep_here, wandb_records

import tunnelmap as tm
from tunnelmap.jit.cache import cache_root

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """Run inside what looks like a Slurm job, and into a folder with an awkward name."""
    folder = tmp_path_factory.mktemp("smoke") / "α = 1, (new)"
    slurm = {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "2", "SLURM_JOB_ID": "7"}
    home = tmp_path_factory.mktemp("home")
    places = {
        "HOME": str(home),
        "XDG_CACHE_HOME": "",
        "XDG_CONFIG_HOME": "",
        "TUNNELMAP_CACHE_DIR": str(cache_root().parent),
    }
    out, err = finish(start([*SWEEP, "+grid=smoke", f"out={folder}"], **slurm, **places))
    return SimpleNamespace(folder=folder, home=home, out=out, err=err, wandb=wandb_records(folder))


def test_the_tables_are_those_of_the_trials_run_by_hand(smoke, tmp_path):
    _, expected = sweep_here(tmp_path, "+grid=smoke cluster.workers=1")
    pd.testing.assert_frame_equal(
        pd.read_parquet(smoke.folder / "networks.parquet"), expected.networks, check_exact=True
    )
    pd.testing.assert_frame_equal(pd.read_csv(smoke.folder / "cells.csv"), expected.cells)
    assert (smoke.folder / "figures" / "rates.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_but_caches_is_written_to_the_home_folder(smoke):
    written = {path.relative_to(smoke.home).parts[1] for path in smoke.home.rglob("*") if path.is_file()}
    assert "matplotlib" in written
    assert written <= {"matplotlib", "fontconfig"}


def test_the_command_is_recorded(smoke):
    record = json.loads(min(smoke.folder.glob("commands/*.json")).read_text())
    assert record["config"]["model"]["alpha"] == [0.01, 1, 100]
    assert torch.__version__.startswith(record["versions"]["torch"])
    assert record["hardware"]["cores"] >= 1
    assert record["cost"]["networks"] == 48


def test_the_terminal_shows_progress_rates_and_files_and_nothing_else(smoke):
    first_words = [line.split()[0] for line in smoke.out.splitlines() if line]
    assert first_words == ["3", "alpha", "0.01", "1", "100", "Cells", "Networks", "Figure", "W&B"]
    assert all(line.endswith(" left") for line in map(str.strip, smoke.err.splitlines()) if line)
    assert "48 of 48 networks" in smoke.err


def test_one_wandb_run_mirrors_the_study(smoke):
    (run,) = (record["run"] for record in smoke.wandb if record["type"] == "run")
    assert run["config"]["update"]["model"]["alpha"] == [0.01, 1, 100]
    *steps, last = (record["history"]["item"] for record in smoke.wandb if record["type"] == "history")
    columns = ["alpha", "tunnel_rate", "expressivity"]
    assert (
        sorted([step[name] for name in columns] for step in steps)
        == tm.load(smoke.folder).cells[columns].values.tolist()
    )
    files = min(smoke.folder.glob("wandb/offline-run-*")) / "files"
    assert len(json.loads((files / last["cells.path"]).read_text())["data"]) == 3
    assert (files / last["rates.path"]).read_bytes() == (smoke.folder / "figures" / "rates.png").read_bytes()


def test_every_panel_of_the_dashboard_shows_something_that_the_run_logged(smoke):
    out, _ = finish(start([sys.executable, "-m", "tunnelmap", "dashboard", "--dry-run"]))
    sections = json.loads(out)["spec"]["section"]["panelBankConfig"]["sections"]
    # The closed section is for the further charts of a large grid.
    panels = [json.dumps(panel["config"]) for each in sections if each["isOpen"] for panel in each["panels"]]
    *_, logged = (record["history"]["item"] for record in smoke.wandb if record["type"] == "history")
    files, kinds = min(smoke.folder.glob("wandb/offline-run-*")) / "files", Counter()
    for panel in panels:
        (key,) = re.findall(r'(?:"mediaKeys": \[|"tableKey", [^}]*?"value": |"val": )"([^"]+)"', panel)
        kinds[logged[f"{key}._type"]] += 1
        names = logged.get(f"{key}.filenames") or [logged[f"{key}.path"]]
        assert all((files / name).stat().st_size for name in names)
        if fields := json.loads(panel).get("fieldSettings"):
            table = json.loads((files / names[0]).read_text())
            assert set(fields.values()) <= set(table["columns"])
            assert [row[0] for row in table["data"][::4]] == [-2, 0, 2]
    assert kinds == {"table-file": 3, "image-file": 3, "images/separated": 1}


def test_the_same_command_again_trains_nothing_and_its_run_shows_every_cell(smoke):
    shards = sorted(smoke.folder.glob("shards/*"))
    out, _ = command_here("sweep", "+grid=smoke", f"out={smoke.folder}")
    assert "48 stored, 0 to train" in out
    assert sorted(smoke.folder.glob("shards/*")) == shards
    assert len(list(smoke.folder.glob("wandb/offline-run-*"))) == 2
    *steps, last = (
        each["history"]["item"] for each in wandb_records(smoke.folder) if each["type"] == "history"
    )
    assert (sorted(step["alpha"] for step in steps), last["cells.nrows"]) == ([0.01, 1, 100], 3)


def test_a_trial_that_keeps_failing_is_reported_and_costs_no_other(tmp_path):
    script = f"""
import dataclasses, sys
from tunnelmap.cli import main
from tunnelmap.sweeps import run

def spoilt(*arguments, plan=run.plan):
    work = plan(*arguments)
    work.jobs[0] = dataclasses.replace(work.jobs[0], engine="broken")
    return work

run.plan = spoilt
sys.exit(main(["sweep", "+grid=smoke", "cluster.workers=1", "wandb.mode=disabled", {f"out={tmp_path}"!r}]))"""
    _, err = finish(start([sys.executable, "-c", script]), status=1)
    assert "16 networks are missing because trials kept failing (KeyError: 'broken')" in err.splitlines()[-1]
    assert len(pd.read_parquet(tmp_path / "networks.parquet")) == 32


def test_a_worker_that_starts_late_still_gets_to_work(tmp_path):
    script = f"""
import os, pathlib, time
from tunnelmap.sweeps.executors.identity import Identity
from tunnelmap.sweeps.executors.private_ray import private_ray

folder = pathlib.Path({str(tmp_path)!r})
with private_ray(2, 0) as scratch:
    from tunnelmap.sweeps.executors import ray_tune

    class Staggered(ray_tune.EnsembleTrial):
        def setup(self, config):
            while config["number"] == 1 and not (folder / "5").exists():
                time.sleep(0.05)

        def _run_job(self, job):
            (folder / str(job)).touch()
            return os.getpid()

    ray_tune.EnsembleTrial, workers = Staggered, []
    pool = ray_tune.Pool(size=2, identity=Identity.of([]), scratch=scratch)
    ray_tune.run_trials(range(6), pool, lambda job, worker: workers.append(worker))
print(len(workers), len(set(workers)))"""
    out, _ = finish(start([sys.executable, "-c", script]))
    assert out.split() == ["6", "2"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_sweep_on_a_gpu(tmp_path):
    out, _ = finish(start([*SWEEP, "+grid=smoke", "device=cuda", f"out={tmp_path}"]))
    assert "cuda (GPU)" in out
    assert tm.load(tmp_path).networks["test_accuracy"].mean() > 0.7
