"""A user's own training is stored, resumed and described like any other."""

import numpy as np
import pytest
from commands import SWEEP, command_here, finish, start, sweep_here, without_ray
from plain_lightning import by_plain_lightning, cell_of
from problems import ROOT

import tunnelmap as tm
from tunnelmap.analysis.report.methods import methods
from tunnelmap.models.folding import fold

SMALL = "train.epochs=2 data.train_size=64 seeds=2 wandb.mode=disabled"


@pytest.mark.slow
def test_a_trainers_networks_are_stored_resumed_proved_and_announced(tmp_path, undrawn):
    arguments = (
        f"sweep model._target_=own_training.Lit model.args.optimiser=[plateau,groups] {SMALL} out={tmp_path}"
    )
    out, _ = command_here(*arguments.split())
    assert "4 to train on lightning (CPU) and simd (CPU)" in out
    assert "a Lightning Trainer fits 2 networks one at a time, in roughly" in out
    assert "its scheduler depends on the results" in out
    assert "does not run test_step, validation_step of own_training.Lit" in out
    assert "are kept" not in out
    again, _ = command_here(*arguments.split())
    assert "4 stored, 0 to train" in again
    assert "the stored networks of own_training.Lit are kept. It does not trace" in again
    assert "4 confirmed" in command_here("check", tmp_path)[0]
    study = tm.load(tmp_path)
    described = study.cells.set_index("optimiser")[
        ["optimizer", "lr", "weight_decay", "momentum", "schedule", "loss"]
    ]
    assert described.loc["groups"].tolist() == ["adamw", 0.02, 0.2, 0, "constant", "training_step"]
    assert described.loc["plateau"].tolist() == ["sgd", 0.2, 0, 0.9, "ReduceLROnPlateau", "training_step"]
    assert len(tm.compare(study.networks, "optimiser", "plateau", "groups")) == 1
    text = methods(study.networks, study.cells, [], ["of half-width 2.5"])
    assert "with AdamW or SGD" in text
    assert "our own module's training step" in text
    assert "largest among its parameter groups" in text


def test_the_loss_is_an_axis_a_column_and_a_sentence(tmp_path):
    _, study = sweep_here(
        tmp_path, f"model.depth=1 train.loss=[cross_entropy,hinge,own_training.focal] {SMALL}"
    )
    assert study.cells["loss"].tolist() == ["cross_entropy", "hinge", "own_training.focal"]
    assert tm.compare(study.networks, "loss", "hinge", "own_training.focal")["pairs"].tolist() == [2]
    sentence = "The loss was the cross-entropy, the hinge loss against targets of ±1 or own_training.focal."
    assert sentence in methods(study.networks, study.cells, [], ["of half-width 2.5"])
    net, row = study.network(loss="hinge", seed=0), study.networks.query("loss == 'hinge'").iloc[0]
    expected = np.maximum(0, 1 - (2 * net.data.targets - 1) * net.logit(net.data.points)).mean()
    assert row["train_loss"] == pytest.approx(expected, rel=1e-5)


def drawing(rng, loss, classes):
    points = rng.uniform(-1, 1, (200, 2))
    return points, np.hypot(*points.T) > 0.6


def loss(network):
    return 7.0


def inner(network):
    return network.b_out


def test_an_argument_or_a_measure_keeps_a_name_that_it_could_have_before_the_setting(tmp_path, undrawn):
    small = "model.depth=1", "train.epochs=1", "seeds=2"
    data = {"_target_": drawing, "args": {"loss": [1, 2], "classes": "a"}}
    with without_ray():
        study = tm.sweep(*small, data=data, out=tmp_path / "a")
        assert study.cells[["loss", "classes"]].to_numpy().tolist() == [[1, "a"], [2, "a"]]
        study = tm.sweep(*small, "train.loss=hinge", data=data, out=tmp_path / "a")
        assert tm.rates(study.networks)[["loss", "data_args_loss"]].nunique().tolist() == [2, 2]
        study = tm.sweep(*small, measures=[loss, inner], out=tmp_path / "b")
    assert study.cells[["networks", "loss"]].to_numpy().tolist() == [[2, 7]]
    assert study.cells["inner"][0] == pytest.approx(study.networks["inner"].mean())


@pytest.mark.slow
def test_ray_stores_what_the_local_executor_does(tmp_path):
    arguments = f"model._target_=own_training.Lit model.args.optimiser=[lbfgs,cycle] {SMALL}"
    finish(
        start(
            [*SWEEP, *arguments.split(), "device=cpu", f"out={tmp_path}/ray"], PYTHONPATH=str(ROOT / "tests")
        )
    )
    on_ray, here = tm.load(tmp_path / "ray"), sweep_here(tmp_path / "here", arguments)[1]
    assert set(on_ray.networks["engine"]) == {"lightning", "simd"}
    assert on_ray.networks.equals(here.networks)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore:::lightning_fabric")
@pytest.mark.parametrize(
    ("text", "engine"),
    [
        ("model._target_=own_training.Lit model.args.optimiser=cycle", "simd"),
        ("model._target_=own_training.Hooked model.args.lr=0.1", "lightning"),
        (
            "model.depth=1 model.width=4 data=rings train.loss=own_training.margins "
            "train.optimizer=sgd train.lr=0.1",
            "simd",
        ),
    ],
)
def test_the_closing_rate_is_that_of_plain_lightning(tmp_path, text, engine):
    text, seeds = f"{text} data.train_size=300 train.batch_size=50 train.epochs=25", 24
    _, study = sweep_here(tmp_path, f"{text} seeds={seeds}")
    assert set(study.networks["engine"]) == {engine}
    cell, (rates,) = cell_of(text), study.cells.itertuples()
    networks = (fold(by_plain_lightning(cell, seed), cell.model, cell.task.frame()) for seed in range(seeds))
    closed = sum(tm.verdict(each).outcome == "closed" for each in networks)
    assert 0 < closed < seeds
    assert rates.expressivity_low <= closed / seeds <= rates.expressivity_high
