"""The gap, the noise, and data that a user's function draws."""

import sys

import numpy as np
import own_data
import pandas as pd
import pytest
from commands import cells, command_here, swept

import tunnelmap as tm
from tunnelmap.errors import InputWarning

SMALL = ["model.depth=2", "train.epochs=3", "seeds=3"]


def task(*arguments):
    return cells(*arguments)[0].task


@pytest.mark.parametrize("name", ["circle", "ball"])
@pytest.mark.parametrize("gap", [0, 0.1, 0.6])
def test_the_gap_is_the_empty_band_and_the_domain_holds_the_points(name, gap):
    drawn = task(f"data={name}", f"data.gap={gap}", "data.train_size=1e5")
    rows = drawn.draw(0).train
    radii, is_outer = np.linalg.norm(rows[:, :-1], axis=1), rows[:, -1] == 1
    edges = np.array([radii[~is_outer].max(), radii[is_outer].min()]) / radii.max()
    np.testing.assert_allclose(edges, [0.45 - gap / 2, 0.45 + gap / 2], atol=0.01)
    assert abs(rows[:, :-1]).max() < drawn.box()


def test_noise_flips_its_share_of_the_training_labels_and_nothing_else():
    clean, some, more = (task(f"data.noise={share}").draw(3) for share in (0, 0.1, 0.25))
    flipped = [each.train[:, -1] != clean.train[:, -1] for each in (some, more)]
    assert [each.sum() for each in flipped] == [140, 350]
    assert flipped[1][flipped[0]].all()
    assert np.array_equal(more.train[:, :-1], clean.train[:, :-1])
    assert np.array_equal(more.test, clean.test)
    assert np.array_equal(task("data.noise=0.25").training_data(3).targets, more.train[:, -1])


def test_a_function_draws_each_seeds_points_and_its_study_opens_without_it(tmp_path, monkeypatch):
    settings = {"data": {"_target_": own_data.rings, "args": {"radius": [1, 1.5]}}, "out": tmp_path / "a"}
    study = swept("model.depth=3", "train.epochs=150", "seeds=6", **settings)
    assert study.cells[["data", "radius", "train_size"]].to_numpy().tolist() == [
        ["own_data.rings", 1, 210],
        ["own_data.rings", 1.5, 210],
    ]
    assert list(tm.rates(study.networks))[:2] == ["radius", "networks"]
    assert study.cells["closed"].sum() >= 4
    command_here("merge", tmp_path / "a", "--out", tmp_path / "b", "--wandb", "disabled")
    monkeypatch.setitem(sys.modules, "own_data", None)
    pd.testing.assert_frame_equal((merged := tm.load(tmp_path / "b")).networks, study.networks)
    first, second = (merged.network(radius=1, seed=seed) for seed in (0, 1))
    assert not set(first.data.points[:, 0]) & set(second.data.points[:, 0])
    assert np.array_equal(np.linalg.norm(second.data.points - [10, -5], axis=1) > 1.5, second.data.targets)
    assert np.linalg.norm(second.anchors - [10, -5]) < 1
    command_here("report", tmp_path / "b")
    assert "210 points of own_data.rings" in (tmp_path / "b" / "report" / "index.html").read_text()


def test_a_damaged_draw_is_named_and_restored(tmp_path):
    study = swept(*SMALL, "data._target_=own_data.rings", out=tmp_path)
    (path,) = tmp_path.glob("draws/*-1.npz")
    path.write_bytes(path.read_bytes()[:500] + b"x" + path.read_bytes()[501:])
    with pytest.raises(tm.InputError, match="damaged"):
        study.network(seed=1)
    with pytest.warns(InputWarning, match="drawn again"):
        study = swept(*SMALL, "seeds=1", "data._target_=own_data.rings", out=tmp_path)
    assert len(study.network(seed=1).data.points) == 210
    assert (tmp_path / "damaged" / path.name).exists()


STRETCH, NUDGED = 1.0, False


def band(rng):
    """Its inner class is long, so it has further anchors. `STRETCH` spares the seeds 0 and 1."""
    is_spared = rng.bit_generator.seed_seq.entropy[0] < 2
    points = rng.uniform(-1, 1, (600, 2))
    is_outer = np.hypot(points[:, 0] / 0.8, points[:, 1] / 0.2) > 1
    points *= 1 if is_spared else STRETCH
    return np.nextafter(points, 2) if NUDGED else points, is_outer


def of_band(out, *more):
    return swept(*SMALL, *more, data={"_target_": band}, out=out)


def test_an_edit_that_spares_seed_zero_is_refused_by_a_sweep_and_by_a_merge(tmp_path, monkeypatch, refused):
    of_band(tmp_path / "a")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setitem(globals(), "STRETCH", 1.01)
    for more in ("seeds=4", "seeds=1", "first_seed=9", "model.depth=1", "dry_run=true"):
        with pytest.raises(tm.InputError, match=r"band has changed .* seed 2"):
            of_band(tmp_path / "a", more)
    assert sorted(tmp_path.rglob("*")) == before
    of_band(tmp_path / "b")
    assert "has changed" in refused("merge", "a", "b", "--out", "all")
    assert "has changed" in refused("merge", "a", "--out", "b")
    assert not (tmp_path / "all").exists()


def test_draws_that_no_network_learned_from_give_way(tmp_path, monkeypatch):
    of_band(tmp_path)
    expected = tm.load(tmp_path).network(seed=2).data.points * 1.01
    for path in [*tmp_path.glob("shards/*"), tmp_path / "networks.parquet"]:
        path.unlink()
    monkeypatch.setitem(globals(), "STRETCH", 1.01)
    with pytest.warns(InputWarning, match="has lost"):
        np.testing.assert_allclose(of_band(tmp_path).network(seed=2).data.points, expected)


def test_other_last_bits_resume_without_training(tmp_path, monkeypatch):
    before, shards = of_band(tmp_path).networks, sorted(tmp_path.glob("shards/*"))
    assert set(before["anchors"]) != {"none"}
    monkeypatch.setitem(globals(), "NUDGED", True)
    pd.testing.assert_frame_equal(of_band(tmp_path).networks, before)
    assert sorted(tmp_path.glob("shards/*")) == shards


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data=xor data.gap=0.2", "data.gap needs data=ball or circle"),
        ("data=parabola data.noise=0.1", "data.noise needs data="),
        ("data.gap=0.9", "data.gap must be less than 0.9"),
        ("data.args.count=5", "data.args.count needs data=generator"),
        ("data=xor data._target_=own_data.rings", "data._target_ needs data=generator"),
        ("data._target_=own_data.absent", "cannot import own_data.absent"),
        ("data._target_=own_data.rings data.args.cont=5", "unexpected keyword argument 'cont'"),
        ("data._target_=own_data.unseeded", "draw from its argument rng alone"),
        ("data._target_=own_data.points_alone", "must return points of shape (N, dim) and N labels"),
        ("data._target_=own_data.three_classes", "no class is enclosed by the others"),
        ("data._target_=own_data.rings seeds=1e6", "at most 50,000,000"),
    ],
)
def test_bad_data_settings_are_refused(arguments, message, refused, tmp_path):
    assert message in refused("sweep", *arguments.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"), [("wandering", "moves with the seed"), ("uneven", "as many points")]
)
def test_a_function_whose_seeds_disagree_is_refused_before_training(name, message, tmp_path):
    with pytest.raises(tm.InputError, match=message):
        swept("seeds=20", f"data._target_=own_data.{name}", out=tmp_path)
    assert not list(tmp_path.glob("shards/*"))
