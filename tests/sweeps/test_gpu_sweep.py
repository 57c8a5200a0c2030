"""How a sweep uses GPUs. Ray's GPU is only a number here, and the trials on it train on the CPU."""

import sys
import types

import pandas as pd
import pytest
from commands import finish, planned, start, sweep_here
from problems import H100
from stand_in_card import Card

import tunnelmap as tm
from tunnelmap import machine
from tunnelmap.store import shards
from tunnelmap.sweeps.executors.execution import Execution
from tunnelmap.sweeps.planning.plan import for_the_cards
from tunnelmap.sweeps.trial.trial import run_job
from tunnelmap.training import lightning
from tunnelmap.training.engines import cuda, race
from tunnelmap.training.engines.choice import bytes_per_network
from tunnelmap.training.engines.race import is_card_faster
from tunnelmap.training.engines.self_check import self_check_failure
from tunnelmap.training.settings import Cell, TrainSettings

ARGUMENTS = "model.depth=[2,3,4] train.epochs=5 data.train_size=100 seeds=40 cluster.workers=1"
SCRIPT = """
import dataclasses, os, pathlib, sys, time
from tunnelmap import machine
from tunnelmap.cli import main
from tunnelmap.sweeps import run

machine.cards = lambda: [machine.Card("none", 1, 2**30)]
out = pathlib.Path(sys.argv[1])

def execute(*arguments, execute=run.Run._execute):
    from tunnelmap.sweeps.executors import ray_tune

    class OnAPretendCard(ray_tune.EnsembleTrial):
        def _run_job(self, job):
            from tunnelmap.sweeps.trial import training, trial
            from tunnelmap.training.lightning import fit

            if not job.on_gpu:
                return trial.run_job(job, fit)
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
            depth = job.parts[0][0].model.depth
            if depth == 3:
                # The real self-check, which finds no card.
                return trial.run_job(job, fit)
            # The last trial ends only once the first one's verdicts are in.
            while depth == 4 and not list(out.glob("shards/*.parquet")):
                time.sleep(0.1)
            on_the_cpu = dataclasses.replace(job, engine="simd", on_gpu=False)
            return training.train(training.prepare(on_the_cpu), fit)

        def setup(self, config):
            pass

    ray_tune.EnsembleTrial = OnAPretendCard
    return execute(*arguments)

run.Run._execute = execute
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
sys.exit(main(["sweep", *sys.argv[2:], "wandb.mode=disabled", f"out={out}"]))"""


@pytest.mark.slow
@pytest.mark.skipif(bool(machine.cards()), reason="pretends to have a GPU")
def test_verdicts_run_beside_the_training_and_a_distrusted_card_leaves_its_work_to_the_cpus(tmp_path):
    out, err = finish(start([sys.executable, "-c", SCRIPT, tmp_path / "gpu", *ARGUMENTS.split()]))
    assert "120 to train on cuda (GPU)" in out
    assert err.count("warning: the CPUs take over from the cuda engine, as it failed on this card") == 1
    _, expected = sweep_here(tmp_path / "cpu", ARGUMENTS)
    pd.testing.assert_frame_equal(tm.load(tmp_path / "gpu").networks, expected.networks, check_exact=True)


@pytest.mark.parametrize(
    ("card", "depth", "least"),
    [(H100, 10, 4000), (H100, 1000, 500), (machine.Card("small", 14, 2**31), 10, 400)],
)
def test_trials_fill_the_card_and_fit_its_memory(tmp_path, monkeypatch, card, depth, least):
    monkeypatch.setattr(machine, "cards", lambda: [card])
    monkeypatch.setattr(machine, "usable_memory", lambda: 2**36)
    settings, work = planned(tmp_path, f"model.depth={depth} seeds=100000")
    largest = max(len(job.parts[0][1]) for job in work.jobs)
    assert least < largest <= 32 * card.multiprocessors
    assert largest * bytes_per_network(settings.cells[0], "cuda", 0) <= card.memory / 2
    assert work.missing.total() == sum(len(job.parts[0][1]) for job in work.jobs) == 100_000


def test_small_trials_of_different_shapes_share_the_card(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    settings, work = planned(tmp_path, "model.depth=[2,3,4,5,6] seeds=1500")
    jobs = for_the_cards(work.jobs, settings)
    assert [[x.shape.model.depth for x in (job, *job.beside)] for job in jobs] == [[2, 3], [4, 5], [6]]


@pytest.fixture
def stand_in(monkeypatch):
    """Whatever asks for the card gets the stand-in, which works on tensors of the CPU."""
    card = Card(monkeypatch)
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    monkeypatch.setattr(
        cuda, "train", lambda *given, train=cuda.train, **rest: train(*given[:2], "cpu", **rest)
    )
    monkeypatch.setattr("torch.cuda.Stream", lambda: None)
    return card


@pytest.mark.slow
@pytest.mark.parametrize(("device", "engine"), [("cuda", "cuda"), ("auto", "simd")])
def test_a_card_trains_shapes_at_once_unless_it_may_choose_and_is_slower(tmp_path, stand_in, device, engine):
    arguments = "model.depth=[1,2,3] train.epochs=2 data.train_size=100 seeds=4"
    settings, work = planned(tmp_path, f"{arguments} device={device}")

    class InTurn(Execution):
        def drain(self):
            assert len(self.for_gpus) == 1
            while self.for_gpus or self.for_cpus:
                job = (self.for_gpus or self.for_cpus).popleft()
                self.on_trained(job, run_job(job, lambda ensemble, name, *_: lightning.fit(ensemble, name)))
            for task in self.tasks:
                task.then(task.prepare()())

    stored = []
    InTurn(settings, None).run(work, lambda shard, *_: stored.append(shards.decode(shard).to_pandas()))
    found, (_, expected) = pd.concat(stored), sweep_here(tmp_path / "cpu", f"{arguments} device=cpu")
    assert set(found["engine"]) == {engine}
    assert list(found["train_loss"]) == pytest.approx(list(expected.networks["train_loss"]), abs=1e-4)


def test_a_driver_error_after_the_self_check_leaves_the_trial_to_the_cpus(tmp_path, stand_in):
    (job,) = planned(tmp_path, "model.depth=1 train.epochs=2 data.train_size=100 seeds=4 device=cuda")[1].jobs
    assert self_check_failure(job.shape, "cuda", "cuda") == ""
    stand_in.status = 700
    (result,) = run_job(job, lambda ensemble, name, *_: lightning.fit(ensemble, name))
    assert result.startswith("it failed on this card (cuLaunchKernel failed with CUDA error 700")


@pytest.mark.parametrize(("cores", "is_faster"), [(1, True), (3, True), (5, False)])
def test_a_card_keeps_its_trial_only_if_it_beats_the_cores_together(monkeypatch, cores, is_faster):
    """On a clock that only the engines move, the card takes a quarter of a core's time for each network."""
    clock = types.SimpleNamespace(now=0.0)

    def engine(name):
        def train(ensemble, epochs, device):
            clock.now += (
                len(ensemble) * len(epochs) * {("cuda", "cuda"): 0.25, ("simd", "cpu"): 1}[name, device]
            )

        return train

    monkeypatch.setattr(race, "load_engine", engine)
    monkeypatch.setattr(race, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(race, "_seconds_each", race._seconds_each.__wrapped__)
    assert is_card_faster(Cell(train=TrainSettings(epochs=3)).shape, "cuda", 40, cores) is is_faster


def test_trials_also_fit_the_hosts_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    monkeypatch.setattr(machine, "usable_memory", lambda: 4 * 2**30)
    settings, work = planned(tmp_path, "seeds=100000")
    assert len(work.jobs[0].parts[0][1]) * bytes_per_network(settings.cells[0], "cuda", 0) <= 2**30
    assert settings.workers == 1


@pytest.mark.skipif(not machine.cards(), reason="needs a GPU")
@pytest.mark.parametrize("engine", ["cuda", "torch"])
def test_the_local_executor_trains_on_a_real_card(tmp_path, engine):
    arguments = "model.alpha=[0.1,3] model.depth=[2,3] train.epochs=2 train.optimizer=adamw seeds=40"
    found = tm.sweep(
        *arguments.split(), device="cuda", train={"engine": engine}, out=tmp_path / "gpu"
    ).networks
    _, expected = sweep_here(tmp_path / "cpu", arguments)
    assert set(found["engine"]) == {engine}
    assert (found["train_loss"] - expected.networks["train_loss"]).abs().quantile(0.9) < 1e-4
