"""A study that has lost its manifest, or shards."""

import json
import shutil
import warnings

import pandas as pd
import pytest
from commands import swept
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.errors import InputWarning
from tunnelmap.store.folder import Folder
from tunnelmap.store.repair import make_usable
from tunnelmap.training.settings import Cell

SMALL = ["train.epochs=1", "data.train_size=50", "seeds=2"]
LAST = [*SMALL, "model.depth=1", "verdict.box=1.25"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    swept(*SMALL, "model.depth=2", "model.delta=1/depth", out=out)
    swept(*LAST, out=out)
    return out


@pytest.fixture
def out(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "study")


@pytest.mark.slow
@pytest.mark.parametrize("end", [None, "", '"box": 1.2', '"formulas": {'])
def test_the_sweep_that_the_message_names_repairs_the_manifest(out, whole, end):
    text = (path := out / "study.json").read_text()
    path.unlink()
    if end is not None:
        path.write_text(cut := text[: text.index(end) + len(end)])
    with pytest.raises(tm.InputError, match="run the study's last sweep again"):
        tm.load(out)
    swept(*LAST, dry_run=True, out=out)
    with pytest.raises(tm.InputError, match=r"add verdict.box=1.25 to repair"):
        swept(*SMALL, out=out)
    assert not (out / "damaged").exists()
    with pytest.warns(InputWarning, match="written anew"):
        pd.testing.assert_frame_equal(swept(*LAST, out=out).networks, tm.load(whole).networks)
    assert [each.read_text() for each in out.glob("damaged/*")] == ([] if end is None else [cut])


def test_without_commands_the_box_is_that_of_the_verdicts(out):
    (out / "study.json").unlink()
    shutil.rmtree(out / "commands")
    with pytest.raises(tm.InputError, match=r"add verdict.box=1.25 to repair"):
        swept(*SMALL, out=out)


def test_the_paths_of_classes_come_back_and_half_a_fingerprint_does_not(tmp_path):
    out = shutil.copytree(FIXTURES / "format-3", tmp_path / "study")
    (out / "study.json").write_bytes((out / "study.json").read_bytes()[:300])
    with pytest.warns(InputWarning, match="written anew"):
        make_usable(Folder(out), None)
    pd.testing.assert_frame_equal(tm.load(out).networks, tm.load(FIXTURES / "format-3").networks)
    assert Folder(out).manifest()["activations"] == {}


def test_a_merge_does_not_give_a_study_without_a_manifest_another_box(out, refused):
    for name in ("study.json", "cells.csv", "networks.parquet"):
        (out / name).unlink()
    shutil.rmtree(out / "figures")
    assert "which repairs it" in refused("merge", FIXTURES / "format-1", "--out", out)


def test_another_programs_study_json_is_left_alone(tmp_path, refused):
    (tmp_path / "study.json").write_text("mine")
    assert "is not a study's manifest" in refused("sweep", f"out={tmp_path}")


@pytest.mark.parametrize("is_listed", [True, False])
def test_lost_shards_are_warned_of_until_a_sweep_has_replaced_them(out, is_listed):
    if is_listed:
        (out / "networks.parquet").unlink()
    else:
        manifest = Folder(out).manifest()
        (out / "study.json").write_text(json.dumps({x: manifest[x] for x in manifest if x != "shards"}))
    next(x for x in out.glob("shards/*") if '"model.depth":1' in pd.read_parquet(x)["cell"][0]).unlink()
    with pytest.warns(InputWarning, match="has lost"):
        assert len(tm.load(out).networks) == 2
    with warnings.catch_warnings(action="ignore"):
        swept(*LAST, out=out)
    with warnings.catch_warnings(action="error"):
        assert len(tm.load(out).networks) == 4


SLOPE = 1.0


def squash(z):
    return (SLOPE * z).tanh()


def test_a_repair_does_not_forget_the_activation(tmp_path, monkeypatch):
    swept(*LAST, model={"activation": squash}, out=tmp_path)
    (tmp_path / "study.json").unlink()
    monkeypatch.setitem(globals(), "SLOPE", 2.0)
    with pytest.warns(InputWarning), pytest.raises(tm.InputError, match="squash has changed"):
        swept(*LAST, model={"activation": squash}, out=tmp_path)


def test_a_formula_is_traced_once_however_many_networks_it_scores():
    assert Cell().objective.metrics == Cell().objective.metrics
