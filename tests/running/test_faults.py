"""Damaged files, full disks, and the limits of the machines that jobs land on."""

import os
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import SWEEP, command_here, finish, planned, start, sweep_here
from hosts import OWN_MOUNTS, after, mounted, works

import tunnelmap as tm
from tunnelmap import machine
from tunnelmap.cli import main
from tunnelmap.store.shards import file_name

QUICK = "model.depth=3 train.epochs=5 data.train_size=100 seeds=40 cluster.workers=2 wandb.mode=disabled"


def test_damaged_and_foreign_shards_are_set_aside_and_trained_again(tmp_path, capsys):
    _, before = sweep_here(tmp_path, QUICK)
    cut, *sound = sorted(tmp_path.glob("shards/*"))
    lost = len(pd.read_parquet(cut))
    pq.write_table(pa.table({"seed": [1]}), sink := pa.BufferOutputStream())
    foreign = bytes(sink.getvalue())
    spoilt = {cut.name: cut.read_bytes()[:-9], "mine.parquet": b"notes", file_name(foreign): foreign}
    for name, content in spoilt.items():
        (tmp_path / "shards" / name).write_bytes(content)
    with pytest.raises(tm.InputError, match="is damaged or no shard; run the study's sweep again"):
        tm.load(tmp_path)
    assert main(["sweep", *QUICK.split(), f"out={tmp_path}", "dry_run=true"]) == 0
    assert f"{lost} to train" in capsys.readouterr().out
    assert not (tmp_path / "damaged").exists()

    out, err = command_here("sweep", *QUICK.split(), f"out={tmp_path}")
    assert f"{lost} to train" in out
    assert err.count("is damaged or no shard. It is now") == 3
    assert {path.name: path.read_bytes() for path in (tmp_path / "damaged").iterdir()} == spoilt
    assert all(path.exists() for path in sound)
    pd.testing.assert_frame_equal(tm.load(tmp_path).networks, before.networks, check_exact=True)


@pytest.mark.skipif(not works(OWN_MOUNTS), reason="needs Linux namespaces")
def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    _, before = sweep_here(tmp_path / "study", QUICK)
    (disk := tmp_path / "disk").mkdir()
    room = sum(path.stat().st_size + 4096 for path in (tmp_path / "study").rglob("*") if path.is_file())
    script = '"$@"; status=$?; cp -r disk/study after; exit $status'
    command = [
        "sh",
        "-c",
        script,
        "sh",
        *SWEEP[:2],
        "tunnelmap",
        "sweep",
        *QUICK.split(),
        "seeds=2000",
        "cluster.workers=1",
        "out=disk/study",
    ]
    steps = [mounted(disk, f"size={room + 50_000}"), "cp -r study disk"]
    _, err = finish(start([*OWN_MOUNTS, *after(steps, command)], cwd=tmp_path), 1)
    assert "No space left on device. What is stored is safe" in err.splitlines()[-1]
    assert "Traceback" not in err
    left = tm.load(tmp_path / "after").networks
    pd.testing.assert_frame_equal(left[left["seed"] < 40], before.networks)
    assert not list((tmp_path / "after").rglob(".partial"))


def test_a_damaged_kernel_cache_is_made_anew(tmp_path):
    code = "import tunnelmap as tm; from tests.problems import well; print(tm.verdict(well(2, 0.5)))"
    first, _ = finish(start([sys.executable, "-c", code], NUMBA_CACHE_DIR=str(tmp_path)))
    for file in (files := [*tmp_path.rglob("*.nbc"), *tmp_path.rglob("code")]):
        file.write_bytes(file.read_bytes()[:100])
    assert {file.suffix for file in files} == {".nbc", ""}
    assert finish(start([sys.executable, "-c", code], NUMBA_CACHE_DIR=str(tmp_path)))[0] == first


@pytest.mark.parametrize(
    ("variables", "files", "workers"),
    [
        ({}, {"cpu.max": "max 100000", "memory.max": "max"}, 64),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8"}, {}, 4),
        ({"NSLOTS": "3", "NCPUS": "", "SLURM_CPUS_ON_NODE": "0"}, {}, 3),
        ({}, {"cpu.max": "250000 100000"}, 3),
        ({}, {"job/cpu.max": "500000 100000", "job/step/cpu.max": "max 100000"}, 5),
        ({}, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({}, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, {"job/memory.max": str(4 * 2**30)}, 5),
        ({}, {"memory/old/memory.limit_in_bytes": str(2**30)}, 1),
    ],
)
def test_workers_keep_within_the_cores_and_memory_of_the_job(
    tmp_path, monkeypatch, variables, files, workers
):
    for name, content in (files | {"own": "4:memory:/old\n0::/job/step\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: pd.Series({"total": 2**40}))
    assert planned(tmp_path / "study", "seeds=1")[0].workers == workers
