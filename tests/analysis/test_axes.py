"""Which settings count as axes, and which networks as pairs."""

import numpy as np
import pandas as pd
import pytest
from commands import cells
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.store.keys import settings_frame


def networks(*commands):
    """Four seeds a cell, which close from α = 1 on."""
    frame = settings_frame(cell for command in commands for cell in cells(*command.split()))
    frame = frame.merge(pd.DataFrame({"seed": range(4)}), how="cross")
    return frame.assign(outcome=np.where(frame["alpha"] >= 1, "closed", "tunnel"))


@pytest.fixture
def files(tmp_path):
    for seed, name in enumerate("ab"):
        points = np.random.default_rng(seed).uniform(-1, 1, (200 + 50 * seed, 2))
        np.savetxt(tmp_path / name, np.column_stack([points, np.hypot(*points.T) > 0.5]))
    return f"data=file data.path=['{tmp_path}/a','{tmp_path}/b']"


@pytest.mark.parametrize(
    ("second_axis", "setting"),
    [
        ("{files}", "file"),
        ("model.block=[outer,canonical]", "block"),
        ("data=ball data.dim=[2,3]", "dim"),
        ("model.kind=[resnet,ode] model.batch_norm=false", "kind"),
        ("data.name=[circle,ball]", "data"),
        ("train.optimizer=[adam,adamw]", "optimizer"),
        ("model.width=[2,3] model.block=canonical", "width"),
    ],
)
def test_alpha_stays_an_axis_and_what_follows_a_setting_does_not_part_its_pairs(second_axis, setting, files):
    frame = networks(f"model.alpha=[0.1,1,10] {second_axis.format(files=files)}")
    assert tm.crossovers(frame)["crossovers"].tolist() == ["one", "one"]
    compared = tm.compare(frame, setting, *frame[setting].unique())
    assert compared[["alpha", "pairs"]].to_numpy().tolist() == [[0.1, 4], [1, 4], [10, 4]]


@pytest.mark.parametrize(
    ("first", "second", "setting", "other"),
    [
        ("model.depth=5", "model.depth=10 train.lr=0.1", "depth", "lr"),
        ("model.depth=5", "model.depth=10 model.width=4", "depth", "width"),
        ("model.depth=5", "model.depth=10 data.train_size=99", "depth", "train_size"),
        ("model.depth=5", "model.depth=10 model.eps=2 model.delta=2", "depth", "eps and delta"),
        ("model.alpha=0.1", "model.eps=0.5 model.delta=0.5", "alpha", "eps and delta"),
        ("data=ball data.dim=2", "data=ball data.dim=3 model.width=7", "dim", "width"),
    ],
)
def test_networks_that_differ_in_a_second_setting_are_no_pairs(first, second, setting, other):
    frame = networks(first, second)
    with pytest.raises(tm.InputError, match=f"also differ in {other};"):
        tm.compare(frame, setting, *frame[setting].unique())


def test_pairs_stay_within_their_cells():
    frame = networks("model.depth=[5,10] model.alpha=[0.1,1]", "model.depth=10 train.lr=0.1")
    assert tm.compare(frame, "depth", 5, 10, by=[])["pairs"].item() == 8
    with pytest.raises(tm.InputError, match=r"epochs does not vary: it is 300 .* differ in alpha, depth, lr"):
        tm.compare(frame, "epochs", 300, 100)
    with pytest.raises(tm.InputError, match="both networks of a pair share, and depth differs"):
        tm.compare(frame, "depth", 5, 10, by=["depth"])


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_a_whole_row_of_the_table_finds_its_network(name):
    study = tm.load(FIXTURES / name)
    row = study.networks.iloc[-1]
    assert row.isna().any()
    expected = study.network(**row.dropna())
    assert np.array_equal(
        study.network(**row).logit(expected.data.points), expected.logit(expected.data.points)
    )
