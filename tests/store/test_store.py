import dataclasses
import json
import shutil
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from commands import sweep_here
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.models.settings import ModelSettings
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, cell_of
from tunnelmap.store.tables import OUTCOMES, with_rates
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task
from tunnelmap.training.settings import Cell, TrainSettings


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "study")


def test_a_study_of_format_1_opens_whole(folder):
    study = tm.load(folder)
    cells = pd.read_csv(folder / "cells.csv")
    pd.testing.assert_frame_equal(study.cells[cells.columns], cells)
    assert len(study.networks) == 12
    for row in study.networks.itertuples():
        net = study.network(alpha=row.alpha, batch_norm=row.batch_norm, seed=row.seed)
        test = Task(DataSettings()).draw(row.seed).test
        logits = net.logit(test[:, :2])
        assert tm.verdict(net).outcome == row.outcome
        assert np.mean((logits >= 0) == test[:, 2]) == row.test_accuracy
        assert np.mean(np.logaddexp(0, logits) - logits * test[:, 2]) == pytest.approx(row.test_loss)


def test_a_sweep_fills_in_what_format_1_lacks_without_training(folder):
    before, shards = tm.load(folder), set(folder.glob("shards/*"))
    assert before.networks[["barrier_low", "corners"]].isna().all(axis=None)
    config = json.loads(next(folder.glob("commands/*")).read_text())["config"]
    work, after = sweep_here(
        folder, f"model.depth={config['model']['depth']} train.epochs={config['train']['epochs']} seeds=2"
    )
    assert (work.missing.total(), work.stale.total()) == (0, 12)
    assert after.networks[["barrier_low", "corners"]].notna().all(axis=None)
    pd.testing.assert_frame_equal(after.cells, before.cells)
    assert shards < set(folder.glob("shards/*"))


def test_a_study_of_format_2_opens_whole():
    folder = FIXTURES / "format-2"
    study, stored = tm.load(folder), pd.read_parquet(folder / "networks.parquet")
    pd.testing.assert_frame_equal(study.networks[stored.columns], stored)
    assert set(stored["data"]) == {"file", "xor", "parabola"}
    for row in stored.itertuples():
        net = study.network(data=row.data, seed=row.seed)
        assert tm.verdict(net).outcome == row.outcome
        logits, targets = net.logit(net.data.points), net.data.targets
        losses = (
            (logits - targets) ** 2 if row.data == "parabola" else np.logaddexp(0, logits) - logits * targets
        )
        assert losses.mean() == pytest.approx(row.train_loss, rel=1e-4)
    assert study.history(data="file", seed=0)["epoch"].tolist() == [0, 50, 100]


def test_keys_are_pinned():
    cell = Cell(
        ModelSettings(delta=0.1, batch_norm=False), TrainSettings(epochs=5), DataSettings(train_size=99)
    )
    key = '{"data.train_size":99,"model.batch_norm":false,"model.delta":0.1,"train.epochs":5}'
    assert (cell_key(cell), cell_of(key), cell_key(Cell())) == (key, cell, "{}")
    defaults = [
        tuple(getattr(group, each.name) for each in dataclasses.fields(group) if each.compare)
        for group in cell_of("{}").groups.values()
    ]
    assert defaults == [
        (1, 1, 10, 2, True, 1, "blocks", "outer", "tanh", 0, True, "", "resnet", 0, "", "", 1, 1, 1, 2),
        (300, 128, 0.01, "plain", "adam", 0, np.inf, "constant", 0, np.inf, 0, "", "", ""),
        ("circle", 1400, 2, "", "", 0.1, 0, "", 2, 0, 0.2, ""),
    ]


def test_last_names_of_settings_are_unique_among_the_columns(folder):
    names = [field.name for group in Cell().groups.values() for field in fields(group)]
    # The data's arguments are in the column data_args.
    names.remove("args")
    # The model has as many classes as its data.
    names.remove("classes")
    assert len(set(names)) == len(names)
    assert tm.load(folder).networks.columns.is_unique


def test_rates_and_their_intervals():
    counts = pd.DataFrame([[81, 182, 30, 4, 3], [0, 20, 0, 0, 0], [0, 0, 5, 0, 0]], columns=OUTCOMES)
    table = with_rates(counts.assign(sampled=0, certified=[91, 20, 0]))
    assert table["certified_share"][:2].tolist() == [0.5, 1]
    assert table["networks"].tolist() == [300, 20, 5]
    assert table["expressivity"].tolist() == [0.27, 0, 0]
    assert table["tunnel_rate"][:2].tolist() == [182 / 263, 1]
    assert table.filter(like="tunnel_rate").iloc[2].isna().all()
    assert (table["expressivity_low"][1], table["tunnel_rate_high"][1]) == (0, 1)
    # A Wilson limit is the rate from which the observed one lies 1.96 standard errors away.
    for rate, size, limits in ((182 / 263, 263, "tunnel_rate_"), (0.27, 300, "expressivity_")):
        scores = [(rate - p) / np.sqrt(p * (1 - p) / size) for p in table.filter(like=limits).iloc[0]]
        assert scores == pytest.approx([1.959964, -1.959964])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"alpha": 1, "seed": 0}, "2 networks match, and they differ in batch_norm = False, True$"),
        ({"alpha": 0.2}, "no such network has alpha=0.2; there is alpha = 0.1, 1.0, inf"),
        ({"alhpa": 1}, "did you mean alpha"),
    ],
)
def test_a_choice_of_network_must_be_unique(folder, columns, message):
    with pytest.raises(tm.InputError, match=message):
        tm.load(folder).network(**columns)


def test_a_network_is_found_by_any_spelling_of_its_numbers(folder):
    assert tm.load(folder).network(alpha=0.3 - 0.2, batch_norm=True, seed=1).delta == 0.1


def test_a_newer_format_is_refused_and_left_alone(folder, refused):
    (folder / "study.json").write_text(json.dumps({"format": 99}))
    before = sorted(folder.rglob("*"))
    assert "has format 99" in refused("sweep", f"out={folder}")
    assert sorted(folder.rglob("*")) == before


def test_newer_settings_are_refused():
    with pytest.raises(tm.InputError, match="newer release"):
        cell_of('{"model.dropout":0.1}')


def test_what_is_not_a_study_is_refused(tmp_path, refused):
    with pytest.raises(tm.InputError, match="not a study"):
        tm.load(tmp_path)
    (tmp_path / "cells.csv").write_text("mine")
    assert "would be overwritten" in refused("sweep", f"out={tmp_path}")
    assert "is a file" in refused("sweep", f"out={tmp_path / 'cells.csv'}")
    assert "cannot write" in refused("sweep", f"out={tmp_path / 'cells.csv' / 'below'}")


def test_a_second_sweep_into_a_folder_is_refused(folder, refused):
    with Folder(folder).locked():
        assert f"another sweep is writing to {folder}" in refused("sweep", f"out={folder}")


def test_a_study_without_shards_is_empty(folder):
    shutil.rmtree(folder / "shards")
    study = tm.load(folder)
    assert (len(study.networks), len(study.cells)) == (0, 0)


def test_a_study_with_drawn_data_measures_formulas_and_an_origin_opens_whole():
    study = tm.load(FIXTURES / "format-3-extended")
    assert study.cells[
        ["data", "radius", "depth", "delta", "start_from", "formulas"]
    ].to_numpy().tolist() == [["own_data.rings", 2, 2, 0.5, "first", "model.delta=1/depth"]]
    for row in study.networks.to_dict("records"):
        net = study.network(**row)
        assert (net.b_out, tm.verdict(net).outcome) == (row["output_bias"], row["outcome"])
        assert net.data.points.shape == (42, 2)
