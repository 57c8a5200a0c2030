import re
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

pytestmark = pytest.mark.slow


def test_the_benchmark_runs(monkeypatch):
    def run(command, **options):
        if command[2] != "tunnelmap":
            return subprocess.run(command, **options)
        assert command[1:3] == ["-m", "tunnelmap"]
        return CompletedProcess(command, 0, *command_here(*command[3:]))

    monkeypatch.setattr("tunnelmap.bench.processes.subprocess", SimpleNamespace(run=run))
    out, _ = command_here("bench", "--quick")
    lines = re.findall(r"(?m)^  (\S.{25}) *([\d,.]+)\S* ?\S*\s*?(.*)$", out)
    figures = {label.strip(): float(figure.replace(",", "")) for label, figure, _ in lines}
    timed = ["one-network PyTorch loop", "torch engine", "simd engine", "depth 2", "gated block", "clipping"]
    timed += ["verdict", "networks a second", "from Python's start", "a second call"]
    assert all(0 < figures[label] < np.inf for label in timed)
    assert figures["post_activation"] in range(5)
    # Each ratio is that of the times beside it.
    for label, _, note in (line for line in lines if "times the loop's speed" in line[2]):
        ratio = figures["one-network PyTorch loop"] / figures[label.strip()]
        assert float(note.split()[0].replace(",", "")) == pytest.approx(ratio, rel=0.01, abs=0.51)


def test_the_jax_peer_trains_the_same_networks():
    pytest.importorskip("jax", reason="needs JAX")
    from tunnelmap.bench.jax_peer import trainer

    cell = Cell(data=DataSettings(train_size=256))
    ensemble, trainable = Ensemble([Member(cell, seed) for seed in range(3)]), cell.layout.trainable
    start, weights = ensemble.weights.T[:, :trainable].copy(), trainer(ensemble, 3)()
    load_engine("simd")(ensemble, range(3))
    assert abs(weights[:, :trainable] - start).max() > 0.03
    np.testing.assert_allclose(weights[:, :trainable], ensemble.weights.T[:, :trainable], atol=2e-4)
