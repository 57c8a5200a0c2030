"""`tunnelmap check` confirms a true study, and no forged one."""

import shutil

import pandas as pd
import pytest
from commands import command_here, swept
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.cli import main
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.tables import as_csv, cell_table

SMALL = ("model.depth=3", "train.epochs=40", "train.lr=0.03", "wandb.mode=disabled")


@pytest.fixture(scope="module")
def true_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    swept(*SMALL, "model.alpha=[0.03,1]", "train.track_every=20", seeds=4, out=folder)
    assert {"closed", "tunnel"} <= set(tm.load(folder).networks["outcome"])
    return folder


@pytest.fixture
def study(true_study, tmp_path):
    return shutil.copytree(true_study, tmp_path / "study")


@pytest.fixture
def outcomes(true_study, tmp_path):
    """As the published results are."""
    for name in ("networks.parquet", "cells.csv"):
        shutil.copy(true_study / name, tmp_path)
    tm.load(true_study).histories.to_parquet(tmp_path / "histories.parquet")
    return tmp_path


@pytest.fixture
def refuted(capsys):
    def run(folder, *options):
        assert main(["check", str(folder), "--all", *options]) == 1
        return capsys.readouterr().out

    return run


def write_tables(folder, networks):
    networks.to_parquet(folder / "networks.parquet")
    (folder / "cells.csv").write_bytes(as_csv(cell_table(networks)))


def forge(study, change):
    """Changes the shards, and makes the tables agree with them."""
    folder = Folder(study)
    rows = [row for path in folder.shard_paths() for row in shards.read(path).to_pylist()]
    folder.write_json("study.json", folder.manifest() | {"shards": []})
    shutil.rmtree(folder.shards)
    folder.add_shard(shards.encode([row | change(row, rows) for row in rows]))
    write_tables(study, tm.load(study).networks)


def test_a_true_study_is_confirmed_with_and_without_its_weights(true_study, outcomes):
    for arguments in ([true_study, "--retrain"], [outcomes]):
        out, _ = command_here("check", *arguments, "--all")
        assert "8 came out as listed, bit for bit" in out
        assert "8 confirmed, 0 not checked, 0 refuted" in out


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
@pytest.mark.slow
def test_no_study_of_an_earlier_release_is_refuted(fixture):
    assert " 0 refuted" in command_here("check", fixture, "--sample", 6)[0]


def test_falsified_tables_are_refuted(study, refuted):
    write_tables(study, tm.load(study).networks.assign(outcome="closed"))
    out = refuted(study)
    assert "the column outcome of networks.parquet differs" in out
    assert "the column expressivity of cells.csv differs" in out


@pytest.mark.parametrize(
    ("true", "claim"),
    [
        ("tunnel", {"outcome": "closed", "method": "sampled"}),
        ("closed", {"outcome": "diverged"}),
        ("tunnel", {"outcome": "undecided"}),
    ],
)
def test_relabelled_verdicts_are_refuted(study, refuted, true, claim):
    forge(study, lambda row, _: claim if row["outcome"] == true else {})
    assert f"refuted: {claim['outcome']} at" in refuted(study)


def test_weights_that_are_copied_to_other_seeds_are_refuted(study, refuted):
    def copied(row, rows):
        return next(x for x in rows if x["cell"] == row["cell"]) | {"seed": row["seed"]}

    forge(study, copied)
    assert "8 networks have the very weights of another seed" in refuted(study, "--sample", "1")


def test_networks_that_have_changed_places_are_refuted_by_their_seeds(outcomes, refuted):
    networks = pd.read_parquet(outcomes / "networks.parquet")
    write_tables(outcomes, networks.assign(seed=3 - networks["seed"]))
    assert "its weights_digest is listed as" in refuted(outcomes)


def test_a_falsified_history_is_refuted(outcomes, refuted):
    histories = pd.read_parquet(outcomes / "histories.parquet")
    histories.assign(folds=histories["folds"] + 1).to_parquet(outcomes / "histories.parquet")
    assert "its folds at epoch 0 is listed as" in refuted(outcomes)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: pd.concat([x, x[x["seed"] == 0].assign(seed=9)]), "are not the tracked epochs"),
        (lambda x: x[x["outcome"] != "tunnel"], "are not the tracked epochs"),
        (lambda x: x.assign(fold_epoch=7), "the column fold_epoch of histories.parquet differs"),
    ],
)
def test_histories_that_do_not_fit_the_networks_are_refuted_whatever_the_sample(
    outcomes, capsys, change, words
):
    change(pd.read_parquet(outcomes / "histories.parquet")).to_parquet(outcomes / "histories.parquet")
    assert main(["check", str(outcomes), "--sample", "1"]) == 1
    assert words in capsys.readouterr().out


def at_step(index, **change):
    return lambda row, _: {"history": [x | change if k == index else x for k, x in enumerate(row["history"])]}


FAR = {"barrier_low": 50.0, "barrier_high": 51.0}


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda *_: FAR, [], "its barrier lies outside"),
        (at_step(1, **FAR), ["--retrain"], "its barrier at epoch 20 lies outside"),
        (at_step(1, weights=[0.0]), [], "its weights_digest at epoch 20 is listed as"),
        (at_step(2, outcome="unfitted"), [], "its outcome at its last tracked epoch is listed as"),
    ],
)
def test_false_barriers_and_snapshots_are_refuted(study, refuted, change, options, words):
    forge(study, change)
    assert words in refuted(study, *options)


def test_a_check_that_leaves_out_the_histories_says_so(true_study):
    assert "checked only with --retrain" in command_here("check", true_study, "--sample", 1)[1]


@pytest.mark.parametrize("data", ["xor", "parabola"])
def test_saddles_and_minima_are_verified(data, tmp_path, refuted):
    width = ["model.width=1"] * (data == "parabola")
    study = swept(*SMALL, *width, f"data={data}", "model.alpha=[0.01,1]", seeds=3, out=tmp_path)
    assert {"closed", "tunnel"} <= set(study.networks["outcome"])
    assert "not checked: closed" not in command_here("check", tmp_path, "--all")[0]
    forge(tmp_path, lambda row, _: {"outcome": "closed"})
    assert "it is verified to be tunnel" in refuted(tmp_path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"initial_corners_margin": 0.123}, "its initial_corners_margin is listed as"),
        ({"barrier_low": float("nan")}, "its barrier lies outside"),
        ({"arithmetic": 0}, "0 confirmed, 8 not checked"),
    ],
)
def test_no_edited_column_of_a_table_without_weights_passes(outcomes, refuted, change, words):
    write_tables(outcomes, pd.read_parquet(outcomes / "networks.parquet").assign(**change))
    assert words in refuted(outcomes)


def test_a_missing_history_is_named(outcomes):
    (outcomes / "histories.parquet").unlink()
    assert "its history is not in histories.parquet" in command_here("check", outcomes, "--sample", 1)[0]
