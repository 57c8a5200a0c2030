"""A real Ray head and worker nodes with token authentication, on hosts that share no storage."""

import json
import secrets
import shlex
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from commands import SWEEP, finish, sweep_here, wait_until
from hosts import ISOLATED, OWN_HOST, Network, after, mounted, works
from problems import ROOT

import tunnelmap as tm
from tunnelmap.errors import FaultError
from tunnelmap.jit.cache import cache_root
from tunnelmap.sweeps.executors import cluster
from tunnelmap.sweeps.executors.identity import Identity, difference
from tunnelmap.training.settings import Cell

pytestmark = pytest.mark.slow

HEAD = "127.0.0.2:6379"
ON_CLUSTER = [*SWEEP, f"cluster.address={HEAD}"]
ARGUMENTS = "model.alpha=[0.1,1] seeds=300"


def ray_start(number, *options):
    command = [str(Path(sys.executable).with_name("ray")), "start", f"--node-ip-address=127.0.0.{number}"]
    command += ["--object-store-memory=80000000", "--min-worker-port=0", "--max-worker-port=0"]
    return ["env", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1", *command, "--include-log-monitor=false", *options]


def node(network, name, number, *options, steps=()):
    return network.host(name, ray_start(number, "--block", *options), steps, PYTHONUNBUFFERED="1")


def started(process):
    assert any("Ray runtime started" in line for line in process.stdout), process.stderr.read()
    return process


@pytest.fixture(scope="module")
def network():
    if not works([*ISOLATED, *OWN_HOST, *after([mounted("/mnt")], [])]) or not shutil.which("nsenter"):
        pytest.skip("needs Linux namespaces, since a Ray head listens beyond loopback")
    network = Network(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
        RAY_health_check_period_ms="500",
        RAY_enable_worker_prestart="0",
        TUNNELMAP_CACHE_DIR=str(cache_root().parent),
    )
    try:
        # With this file, the head does not ask cloud metadata addresses where it is.
        steps = ["echo {} > /mnt/ray_bootstrap_config.yaml"]
        started(node(network, "head", 2, "--head", "--num-cpus=0", "--include-dashboard=false", steps=steps))
        yield network
    finally:
        network.close()


def test_a_wrong_token_is_refused(network, tmp_path):
    command = [*ON_CLUSTER, f"out={tmp_path / 'study'}"]
    _, err = finish(network.host("desk", command, RAY_AUTH_TOKEN="0" * 64), 2)
    assert err.count("\n") == 1
    assert "needs the cluster's token in RAY_AUTH_TOKEN" in err
    assert not list(tmp_path.iterdir())


def test_a_node_with_other_code_is_refused_by_name(network, tmp_path):
    with (shutil.copytree(ROOT / "src" / "tunnelmap", tmp_path / "tunnelmap") / "checks.py").open(
        "a"
    ) as file:
        file.write("# edited\n")
    steps = [f"mount --bind '{tmp_path}/tunnelmap' '{ROOT}/src/tunnelmap'"]
    odd = started(node(network, "odd-one", 5, f"--address={HEAD}", "--num-cpus=1", steps=steps))
    try:
        _, err = finish(network.host("desk", [*ON_CLUSTER, f"out={tmp_path / 'study'}"]), 2)
    finally:
        odd.kill()
    assert "on odd-one (127.0.0.5): its tunnelmap is not the driver's" in err
    assert not (tmp_path / "study").exists()


def test_losing_a_node_midway_changes_nothing(network, tmp_path):
    _, undisturbed = sweep_here(tmp_path / "undisturbed", ARGUMENTS)
    folder, hidden = tmp_path / "study", [mounted(tmp_path)]
    workers = [
        node(network, f"worker-{k}", k, f"--address={HEAD}", "--num-cpus=1", steps=hidden) for k in (3, 4)
    ]
    doomed, _ = map(started, workers)
    driver = network.host("desk", [*ON_CLUSTER, *ARGUMENTS.split(), f"out={folder}"])
    wait_until(lambda: len(list(folder.glob("shards/*.parquet"))) >= 2 or driver.poll() is not None, "shards")
    doomed.kill()
    assert len(tm.load(folder).networks) < 600
    out, err = finish(driver)
    assert "Traceback" not in err
    assert "Cluster: 2 worker nodes, 2 cores, 0 GPUs" in out
    pd.testing.assert_frame_equal(tm.load(folder).networks, undisturbed.networks, check_exact=True)
    record = json.loads(next(folder.glob("commands/*")).read_text())
    assert {each["name"] for each in record["nodes"]} == {"worker-3 (127.0.0.3)", "worker-4 (127.0.0.4)"}

    # From a node of the cluster, the stored weights travel to the worker that is left.
    join = shlex.join(ray_start(6, f"--address={HEAD}", "--num-cpus=0")) + " > /mnt/log 2>&1"
    command = [*SWEEP, "cluster.address=auto", *ARGUMENTS.split(), "verdict.box=1", "wandb.mode=disabled"]
    finish(network.host("login", [*command, f"out={folder}"], [join]))
    assert tm.load(folder).cells[["box", "networks"]].values.tolist() == [[1, 300]] * 2

    # That worker builds a user's block from its import path.
    own = "model.block=tunnelmap.bench.own_models.Gated model.depth=2 seeds=4 wandb.mode=disabled"
    finish(network.host("desk", [*ON_CLUSTER, *own.split(), f"out={tmp_path / 'own'}"]))
    pd.testing.assert_frame_equal(
        tm.load(tmp_path / "own").networks, sweep_here(tmp_path / "here", own)[1].networks
    )


def test_an_address_that_does_not_answer_is_refused(refused):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert f"{address} does not answer" in refused("sweep", f"cluster.address={address}")


def test_a_server_that_is_no_ray_head_is_refused(refused):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"cluster.address=127.0.0.1:{mute.getsockname()[1]}"
        assert "does not answer as a Ray head" in refused("sweep", address)


def test_another_own_activation_is_other_code():
    sources, name = Identity.of([Cell()]).sources, "own_activations.swish"
    assert difference(sources, ()) == ""
    assert difference(sources, ((name, (0.0,) * 24),)) == f"its {name} is not the driver's"
    assert "cannot import the activation absent.swish" in difference(sources, (("absent.swish", ()),))


def test_a_cluster_without_workers_is_given_up(monkeypatch):
    now, resources = SimpleNamespace(minutes=0), {"CPU": 1}
    monkeypatch.setattr(cluster, "time", SimpleNamespace(monotonic=lambda: 60 * now.minutes))
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(cluster_resources=lambda: resources))
    vigil = cluster.WorkerTimeout()
    for now.minutes, resources["CPU"] in ((30, 1), (39, 0)):
        vigil.check("CPU")
    now.minutes = 41
    with pytest.raises(FaultError, match="no CPU for 10 minutes"):
        vigil.check("CPU")
