"""Networks that start from others: `train.start_from`, and `model.init_weights` with a whole network."""

import shutil

import numpy as np
import pytest
from commands import swept

import tunnelmap as tm
from tunnelmap.errors import InputError, InputWarning

pytestmark = pytest.mark.slow

GRID = ["model.alpha=[0.1,1,10]", "model.depth=2", "seeds=3"]
POINTS = np.random.default_rng(0).uniform(-2, 2, (20, 2))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    swept(*GRID, "train.epochs=5", out=(folder := tmp_path_factory.mktemp("first")))
    return folder


@pytest.mark.parametrize("engine", ["simd", "torch"])
def test_each_network_starts_from_its_own_seed_in_the_matching_cell(first, tmp_path, engine):
    train = {"start_from": first, "epochs": 1, "track_every": 1, "engine": engine}
    study, source = swept(*GRID, train=train, out=tmp_path), tm.load(first)
    for row in source.networks[["alpha", "seed"]].to_dict("records"):
        start, end = study.history(**row)["network"]
        assert np.array_equal(start.logit(POINTS), source.network(**row).logit(POINTS))
        assert not np.array_equal(start.logit(POINTS), end.logit(POINTS))
    assert study.networks["initial_corners_margin"].equals(source.networks["corners_margin"])


def test_warm_and_cold_starts_pair_up_and_the_study_needs_its_origin_no_more(first, tmp_path):
    origin = str(shutil.copytree(first, tmp_path / "origin"))
    swept(*GRID, train={"start_from": [None, origin], "epochs": 2}, out=tmp_path / "both")
    shutil.rmtree(origin)
    networks = swept(*GRID, "train.epochs=2", "verdict.box=2", out=tmp_path / "both").networks
    assert tm.compare(networks, "start_from", "none", origin, "accuracy")["pairs"].tolist() == [3, 3, 3]
    assert tm.crossovers(networks)["start_from"].tolist() == [origin, "none"]


def test_a_source_with_the_same_settings_and_other_networks_is_refused(first, tmp_path):
    settings = {"train": {"start_from": first, "epochs": 1}, "out": tmp_path / "tuned"}
    swept(*GRID, **settings)
    swept(*GRID, "train.epochs=5", "train.engine=torch", out=tmp_path / "other")
    assert len(swept(*GRID, **settings).networks) == 9
    settings["train"]["start_from"] = tmp_path / "other"
    with pytest.raises(InputError, match="has another network for seed"):
        swept(*GRID, **settings)


def test_one_cell_starts_a_whole_axis(tmp_path):
    source = swept("model.depth=2", "seeds=2", "train.epochs=2", out=tmp_path / "one")
    with pytest.warns(InputWarning, match="another α"):
        study = swept(
            *GRID, "seeds=2", train={"start_from": tmp_path / "one", "epochs": 0}, out=tmp_path / "many"
        )
    assert np.array_equal(study.network(alpha=10, seed=1).w, source.network(seed=1).w)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.depth=3", "no cell with this architecture"),
        ("model.alpha=0.5", "must have one cell with alpha=0.5, and has 0"),
        ("model.init_scale=2", "init_scale=2.0"),
        ("seeds=4", "lacks seed 3"),
        ("out={first}", "choose another out="),
        ("train.start_from=absent", "is not a study"),
    ],
)
def test_a_start_that_is_not_there_is_refused(first, arguments, message, refused, tmp_path):
    assert message in refused("sweep", *GRID, f"train.start_from={first}", arguments.format(first=first))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("more", [[], ["data._target_=own_data.rings", "model.block=canonical"]])
def test_init_weights_takes_a_whole_network_with_its_eps_and_delta(tmp_path, more):
    arguments = "model.depth=2", "seeds=1", *more
    net = swept(*arguments, "model.alpha=0.3", "train.epochs=3", out=tmp_path / "a").network()
    model = {"init_weights": net.to_dict(), "batch_norm": False}
    again = swept(*arguments, "train.epochs=0", model=model, out=tmp_path / "b").network()
    np.testing.assert_allclose(again.logit(net.data.points), net.logit(net.data.points), atol=1e-5)
    with pytest.raises(tm.InputError, match=r"a network with model\.activation=tanh, but the sweep has sin"):
        swept(*arguments, model=model | {"activation": "sin"}, dry_run=True)
    with pytest.warns(InputWarning, match="training starts from another function"):
        swept(*arguments, model=model | {"batch_norm": True}, dry_run=True)
