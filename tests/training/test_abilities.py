"""No engine may accept a setting and train as if it had not been given."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from commands import cells, planned, sweep_here
from stand_in_card import Card

from tunnelmap import InputError
from tunnelmap.config.grid import is_of_a_cell
from tunnelmap.schema import SETTINGS
from tunnelmap.training.engines.choice import ENGINES, choose_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.settings import Cell, Member, TrainSettings

SMALL = "model.depth=2 train.epochs=3 data.train_size=40 train.batch_size=16 train.lr=0.3 seeds=1 device=cpu"
FILE = "data=file data.path={folder}/points.csv"
GENERATOR = "data._target_=own_data.rings"
# For each setting: what it needs in order to count, and then other values than its default.
CHANGES = {
    **{f"model.{name}": ["", 0.5] for name in ("eps", "delta", "alpha", "init_scale")},
    **{f"model.scale_{name}": ["", 0.5] for name in ("input", "blocks", "output")},
    "train.weight_bound": ["model.batch_norm=false model.block=highway", 0.3],
    "model.depth": ["", 3],
    "model.width": ["", 3],
    "model.batch_norm": ["", "false"],
    "model.init_scope": ["model.init_scale=2", "all"],
    "model.block": ["", "canonical", "rezero"],
    "model.activation": ["", "sin"],
    "model.inner_width": ["model.block=canonical", 1],
    "model.input_layer": ["", "false"],
    "model.init_weights": ["", "{{b_out:1}}"],
    "model.kind": ["model.batch_norm=false", "ode"],
    "model.solver_steps": ["model.batch_norm=false model.kind=ode", 1],
    "model._target_": ["", "own_models.Scaled"],
    "model.args.factor": ["model._target_=own_models.Scaled", 3],
    "train.epochs": ["", 4],
    "train.batch_size": ["", 8],
    "train.loss": ["", "mse", "hinge", "own_training.penalised"],
    "data.classes": ["data=rings", 4],
    "train.lr": ["", 0.1],
    "train.protocol": ["train.epochs=12", "rollback"],
    "train.optimizer": ["train.weight_decay=0.1", "adamw", "sgd"],
    "train.momentum": ["train.optimizer=sgd", 0.5],
    "train.clip": ["", 0.01],
    "train.schedule": ["", "cosine", "linear"],
    "train.warmup": ["", 0.5],
    "train.weight_decay": ["", 0.1],
    "train.start_from": ["", "{folder}/first"],
    "data.name": ["", "xor"],
    "data.train_size": ["", 41],
    "data.dim": ["data=ball", 2],
    "data.thickness": ["data=link", 0.4],
    "data.gap": ["", 0.3],
    "data.noise": ["", 0.1],
    "data.path": [FILE, "{folder}/other.csv"],
    "data.columns": [FILE, "x2,x1,x3"],
    "data.label": [FILE, "x3"],
    "data.inner": [f"{FILE} data.anchors={{{{a:[0,0,0]}}}} data.inner=0", 1],
    "data._target_": ["", "own_data.rings"],
    "data.args.radius": [GENERATOR, 3],
}
# Anchors are for the verdict alone, and a decimal mark is right or is refused.
NOT_FOR_TRAINING = {"data.anchors", "data.decimal"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("abilities")
    sweep_here(folder / "first", SMALL)
    for seed, name in enumerate(("points", "other")):
        points = np.random.default_rng(seed).uniform(-1, 1, (200, 2))
        radii = np.hypot(*points.T)
        rows = np.column_stack([points, radii > 0.7, radii > 0.5])
        np.savetxt(folder / f"{name}.csv", rows, delimiter=",", header="x1,x2,x3,label", comments="")
    return folder


@functools.cache
def trained(engine, folder, arguments):
    """None if the engine refuses."""
    small = SMALL.replace("model.depth=2", "") if "model._target_" in arguments else SMALL
    hint = " data.inner=0 data.anchors={{a:[0,0,0]}}" * (
        "data=file" in arguments and "inner" not in arguments
    )
    _, work = planned(folder / "unused", f"{small} {arguments}{hint}".format(folder=folder))
    ((cell, _),) = work.jobs[0].parts
    if ENGINES[engine].lack(cell):
        return None
    fit(ensemble := Ensemble([Member(cell, 0, work.jobs[0].starts.get((cell, 0)))]), engine)
    assert np.isfinite(ensemble.weights).all()
    return ensemble.weights.round(4).tolist()


def test_every_setting_of_a_cell_is_tried():
    tried = {".".join(name.split(".")[:2]) for name in CHANGES}
    assert set(filter(is_of_a_cell, SETTINGS)) == tried | NOT_FOR_TRAINING


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["simd", "cuda", "torch"])
def test_an_engine_refuses_a_setting_or_trains_otherwise(engine, folder, monkeypatch):
    Card(monkeypatch)
    ignored, refused = [], set()
    for name, (context, *values) in CHANGES.items():
        results = [trained(engine, folder, context)]
        for value in values:
            if (result := trained(engine, folder, f"{context} {name}={value}")) is None:
                refused.add(name)
            elif result in results:
                ignored.append(f"{name}={value}")
            results.append(result)
    assert ignored == []
    assert refused == set()


def test_a_setting_that_no_engine_has_declared_is_refused():
    @dataclass(frozen=True)
    class WithMore(TrainSettings):
        nesterov: bool = False

    assert choose_engine(Cell(train=WithMore()), "auto", False) == "simd"
    for train in (WithMore(nesterov=True), TrainSettings(optimizer="lion")):
        with pytest.raises(InputError, match=r"needs train\.(nesterov=False|optimizer=adam or)"):
            choose_engine(Cell(train=train), "auto", False)


def test_adamw_decays_by_pytorchs_default_unless_told_otherwise():
    assert [cell.train.weight_decay for cell in cells("train.optimizer=[adam,adamw]")] == [0, 0.01]
    assert cells("train.optimizer=adamw", "train.weight_decay=0")[0].train.weight_decay == 0
    assert [x.train.momentum for x in cells("train.optimizer=[adam,sgd]", "train.momentum=0.9")] == [0, 0.9]


@pytest.mark.slow
def test_a_trainer_trains_otherwise_for_each_setting_of_training(folder):
    module = "model._target_=own_training.Bare"
    for name, (context, *values) in CHANGES.items():
        if name.startswith("train.") and name not in ("train.loss", "train.weight_bound", "train.start_from"):
            settings = ["", *(f"{name}={value}" for value in values)]
            results = [str(trained("lightning", folder, f"{module} {context} {each}")) for each in settings]
            assert len({"None", *results}) == 1 + len(results), name
