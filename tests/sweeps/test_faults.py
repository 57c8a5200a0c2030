"""Damaged files, full disks, and the limits of the machines that jobs land on."""

import os
import signal
import sys
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import SWEEP, command_here, finish, planned, start, sweep_here
from hosts import OWN_MOUNTS, after, mounted, works
from problems import H100

import tunnelmap as tm
from tunnelmap import machine
from tunnelmap.cli import main
from tunnelmap.errors import FaultError, InputWarning
from tunnelmap.store.shards import file_name
from tunnelmap.sweeps.executors import ray_session

pytestmark = pytest.mark.slow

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
        "executor=local",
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
    first, _ = finish(start([sys.executable, "-c", code], TUNNELMAP_CACHE_DIR=str(tmp_path)))
    for file in (files := list(tmp_path.rglob("code"))):
        # Within the machine code, so that the file would still load.
        content = file.read_bytes()
        place = max(0, content.find(b"\x7fELF")) + 64
        file.write_bytes(content[:place] + b"\xcc" * 200 + content[place + 200 :])
    assert files
    assert finish(start([sys.executable, "-c", code], TUNNELMAP_CACHE_DIR=str(tmp_path)))[0] == first


@pytest.mark.parametrize(("module", "number"), [("numpy", signal.SIGINT), ("ray", signal.SIGTERM)])
def test_a_signal_during_the_start_gives_its_status_and_no_traceback(tmp_path, module, number):
    """It arrives while NumPy is imported, or while Ray starts its processes."""
    moments = {"numpy": "event == 'import' and x[0] == 'numpy'"}
    moments["ray"] = "event == 'subprocess.Popen' and 'raylet' in str(x[0])"
    code = f"""
import os, runpy, sys
sys.addaudithook(lambda event, x: {moments[module]} and os.kill(os.getpid(), {int(number)}))
runpy.run_module("src.sweep", run_name="__main__")"""
    _, err = finish(start([sys.executable, "-c", code, *QUICK.split(), f"out={tmp_path}"]), 128 + number)
    assert "Traceback" not in err


def test_ray_is_not_started_or_waited_for_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    with pytest.raises(tm.InputError, match="set TMPDIR"):
        ray_session._scratch_folder()
    with pytest.raises(FaultError, match="is full"):
        ray_session.check_room(tmp_path)


def test_the_local_executor_uses_nothing_that_only_posix_has(tmp_path):
    code = """
import os, signal, sys, pandas, platformdirs, psutil, loky
for name in "getuid geteuid getpgid killpg setsid fork sched_getaffinity".split():
    delattr(os, name)
del signal.SIGHUP
from tunnelmap.cli import main
sys.exit(main(sys.argv[1:]))"""
    finish(start([sys.executable, "-c", code, "sweep", *QUICK.split(), "executor=local", f"out={tmp_path}"]))
    assert len(tm.load(tmp_path).networks) == 40


@pytest.mark.parametrize(
    ("driver", "capability", "message"),
    [
        (12060, (9, 0), "driver for CUDA 13.0 (580 or newer), and this one is for 12.6"),
        (13000, (7, 0), "needs sm_75 or newer, and V100 is sm_70"),
    ],
)
def test_a_driver_or_card_that_is_too_old_is_named(
    tmp_path, monkeypatch, refused, driver, capability, message
):
    monkeypatch.setattr(machine, "_driver_version", lambda: driver)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    answers = {"is_available": True, "device_count": 1, "get_arch_list": ["sm_75", "sm_100", "compute_120"]}
    for name, answer in (answers | {"get_device_capability": capability, "get_device_name": "V100"}).items():
        monkeypatch.setattr(f"torch.cuda.{name}", lambda *_, answer=answer: answer)
    assert message in (error := refused("sweep", "device=cuda"))
    assert "cu126" in error
    with pytest.warns(InputWarning, match="training on the CPU"):
        assert planned(tmp_path, "seeds=1")[0].gpus == 0


def test_a_gpu_of_rays_that_is_no_cuda_card_is_left_alone(tmp_path):
    settings, _ = planned(tmp_path, "cluster.address=head")
    other, nvidia = ({"CPU": 4, "GPU": 2, "cards": cards} for cards in ([], [H100._asdict()]))
    assert (settings.on_cluster([other]).gpus, settings.on_cluster([other, nvidia]).gpus) == (0, 2)


@pytest.mark.skipif(bool(machine.cards()), reason="pretends to have a GPU")
def test_the_torch_engine_finds_its_way_back_to_the_cpu(tmp_path, monkeypatch, capsys):
    arguments = f"{QUICK} seeds=3 cluster.workers=1 train.engine=torch"
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    found = tm.sweep(*arguments.split(), out=tmp_path / "gpu").networks
    assert "the CPUs take over from the torch engine" in capsys.readouterr().err
    pd.testing.assert_frame_equal(found, sweep_here(tmp_path / "cpu", arguments)[1].networks)


def test_wandbs_own_variable_switches_it_off_unless_the_setting_is_given(tmp_path, monkeypatch):
    for variable, typed, mode in [
        ("disabled", "", "disabled"),
        ("disabled", "wandb.mode=offline", "offline"),
        ("online", "", "offline"),
    ]:
        monkeypatch.setenv("WANDB_MODE", variable)
        assert planned(tmp_path, typed)[0].wandb_mode == mode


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
