import subprocess
from subprocess import CompletedProcess
from types import SimpleNamespace

import numpy as np
import pytest
from commands import command_here

from tunnelmap.data.settings import DataSettings
from tunnelmap.training.engines.choice import load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell, Member


def test_the_benchmark_runs(monkeypatch):
    def run(command, **options):
        if command[2] == "tunnelmap.bench.any_model":
            return subprocess.run(command, **options)
        assert command[1:3] == ["-m", "tunnelmap"]
        return CompletedProcess(command, 0, *command_here(*command[3:]))

    monkeypatch.setattr("tunnelmap.bench.processes.subprocess", SimpleNamespace(run=run))
    out, _ = command_here("bench", "--quick")
    engines = (
        "one-network PyTorch loop",
        "torch engine",
        "JAX",
        "simd engine",
        "share of the peak",
        "depth 2",
        "gated block",
        "post_activation",
    )
    for label in (*engines, "verdict", "networks a second"):
        assert label in out


def test_the_jax_peer_trains_the_same_networks():
    pytest.importorskip("jax", reason="needs JAX")
    from tunnelmap.bench.jax_peer import trainer

    cell = Cell(data=DataSettings(train_size=256))
    ensemble, trainable = Ensemble([Member(cell, seed) for seed in range(3)]), cell.layout.trainable
    weights = trainer(ensemble, 1)()
    load_engine("simd")(ensemble, range(1))
    np.testing.assert_allclose(weights[:, :trainable], ensemble.weights.detach().T[:, :trainable], atol=2e-4)
