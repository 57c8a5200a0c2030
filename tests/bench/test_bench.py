import re
import subprocess
import sys
from subprocess import CompletedProcess
from types import SimpleNamespace

import numpy as np
import pytest
from commands import command_here, finish, start
from problems import H100
from stand_in_card import Card

from tunnelmap import machine
from tunnelmap.cli import main
from tunnelmap.models.settings import ModelSettings
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.engines import cuda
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
    timed = [
        "one-network PyTorch loop",
        "torch engine",
        "simd engine",
        "depth 2",
        "trained, proved and stored",
        "clipping",
    ]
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

    cells = [Cell(ModelSettings(init_scale=x), data=DataSettings(train_size=256)) for x in (0.5, 1, 2)]
    ensemble = Ensemble([Member(cell, 0) for cell in cells])
    before, weights = ensemble.weights.copy(), trainer(ensemble, 3)()
    load_engine("simd")(ensemble, range(3))
    assert abs(ensemble.weights - before)[: cells[0].layout.trainable].max() > 0.03
    for name, found in weights.items():
        expected = getattr(cells[0].layout.split(ensemble.weights), name)
        np.testing.assert_allclose(np.moveaxis(found, 0, -1), expected, atol=2e-4)


@pytest.mark.parametrize("factor", [1, 1.1])
def test_the_benchmark_of_a_card_prints_a_table_and_catches_a_wrong_kernel(monkeypatch, capsys, factor):
    def train(ensemble, epochs, _, train=cuda.train):
        ensemble.rates[0] *= factor
        train(ensemble, epochs, "cpu")

    Card(monkeypatch)
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    monkeypatch.setattr(cuda, "train", train)
    status = main(["bench", "--gpu", "--quick"])
    out, err = capsys.readouterr()
    assert re.search(r"(?m)^\| default( \| \de-\d+){2}( \| [\d,]+){2} \|$", out)
    assert (bool(status), "the card differs" in err) == (factor != 1,) * 2


@pytest.mark.skipif(bool(machine.cards()), reason="needs a machine without a GPU")
def test_the_benchmark_of_a_card_needs_a_card_but_no_ray_hydra_or_wandb():
    code = "import sys; sys.modules.update(dict.fromkeys(['ray', 'hydra', 'omegaconf', 'wandb']))"
    code += "; from tunnelmap.cli import main; main(['bench', '--gpu'])"
    assert "--gpu needs an NVIDIA GPU" in finish(start([sys.executable, "-c", code]))[1]
