"""The plan and the trials, run in this process without Ray."""

import numpy as np
import pandas as pd
import pytest
from commands import planned, sweep_here

import tunnelmap as tm
from tunnelmap.sweeps.planning.jobs import Rejudging

QUICK = "model.depth=3 train.epochs=20 data.train_size=300 seeds=5"


@pytest.mark.parametrize(
    "arguments", ["+grid=init seeds=37 first_seed=5", "+grid=depth seeds=1", "model.width=[2,9] seeds=999"]
)
def test_a_plan_holds_each_network_once(tmp_path, arguments):
    settings, work = planned(tmp_path, arguments)
    networks = [(cell, seed) for job in work.jobs for cell, seeds in job.parts for seed in seeds]
    assert len(networks) == len(set(networks)) == work.missing.total()
    assert set(networks) == {(cell, seed) for cell in settings.cells for seed in settings.seeds}
    assert all(len({cell.shape for cell, _ in job.parts}) == 1 for job in work.jobs)


def test_trials_do_not_grow_with_the_sweep(tmp_path):
    def largest(seeds):
        return max(
            sum(len(part) for _, part in job.parts) for job in planned(tmp_path, f"seeds={seeds}")[1].jobs
        )

    assert largest(1_000_000) <= 1.1 * largest(10_000) < 1000


def test_extending_trains_only_what_is_missing_and_ends_as_one_sweep_would(tmp_path):
    _, alone = sweep_here(tmp_path / "a", f"{QUICK} model.alpha=0.3 cluster.workers=1")
    work, extended = sweep_here(tmp_path / "a", f"{QUICK} model.alpha=[3e-1,7] seeds=19")
    _, whole = sweep_here(tmp_path / "b", f"{QUICK} model.alpha=[7,0.3] seeds=19")
    assert work.missing.total() == 2 * 19 - 5
    pd.testing.assert_frame_equal(extended.networks, whole.networks, check_exact=True)
    pd.testing.assert_frame_equal(
        alone.networks, whole.networks[lambda t: (t.alpha == 0.3) & (t.seed < 5)], check_exact=True
    )
    assert planned(tmp_path / "a", f"{QUICK} model.alpha=7 train.engine=torch")[1].jobs == []


def test_other_settings_make_cells_beside_the_old(tmp_path):
    sweep_here(tmp_path, QUICK)
    _, study = sweep_here(tmp_path, f"{QUICK} train.epochs=5 train.engine=torch")
    assert study.cells[["epochs", "networks"]].values.tolist() == [[5, 5], [20, 5]]
    assert study.networks.groupby("epochs")["engine"].unique().map(list).to_dict() == {
        5: ["torch"],
        20: ["simd"],
    }


def test_another_box_judges_the_stored_weights_again(tmp_path):
    arguments = "model.width=3 model.depth=1 model.eps=0 seeds=5"
    _, before = sweep_here(tmp_path, arguments)
    work, after = sweep_here(tmp_path, f"{arguments} verdict.box=0.3")
    assert {type(job) for job in work.jobs} == {Rejudging}
    assert before.networks[["box", "outcome"]].values.tolist() == [[2.5, "closed"]] * 5
    assert after.networks[["box", "outcome"]].values.tolist() == [[0.3, "tunnel"]] * 5
    assert after.networks["train_loss"].equals(before.networks["train_loss"])
    assert tm.verdict(after.network(seed=0)).outcome == "tunnel"
    work, back = sweep_here(tmp_path, arguments)
    assert work.jobs == []
    pd.testing.assert_frame_equal(back.networks, before.networks)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["plain", "rollback"])
def test_diverged_networks_are_counted(tmp_path, protocol):
    _, study = sweep_here(
        tmp_path, f"{QUICK} model.eps=[1,20] model.depth=100 train.epochs=2 train.protocol={protocol}"
    )
    assert dict(zip(study.cells["eps"], study.cells["diverged"], strict=True)) == {1: 0, 20: 5}
    assert tm.verdict(study.network(eps=20, seed=0)).outcome == "diverged"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("model.depth=10", 464 / 512), ("model.depth=20 model.delta=0.1 train.epochs=100", 356 / 512)],
)
def test_closing_rates_agree_with_a_separate_implementation(tmp_path, arguments, expected):
    _, study = sweep_here(tmp_path, f"{arguments} seeds=256")
    assert study.cells["expressivity"][0] == pytest.approx(expected, abs=0.1)


def test_no_narrow_network_without_a_skip_closes(tmp_path):
    _, study = sweep_here(tmp_path, "model.eps=0 model.depth=5 seeds=64")
    assert set(study.networks["method"]) <= {"certificate", "anchor"}
    assert study.cells["tunnel"][0] > 56
    assert study.cells["certified_share"][0] == 1
    assert set(study.networks["theorem_4_17"]) == {"certified"}


def test_rows_hold_the_barrier_and_the_conditions_before_and_after_training(tmp_path):
    _, study = sweep_here(tmp_path, "model.alpha=[0.01,0.1,1] train.epochs=[0,100] seeds=8")
    rows = study.networks
    for row in rows.itertuples():
        net = study.network(alpha=row.alpha, epochs=row.epochs, seed=row.seed)
        np.testing.assert_array_equal(
            tm.verdict(net).barrier or (np.nan,) * 2, (row.barrier_low, row.barrier_high)
        )
        for name, each in tm.certificates(net).items():
            assert [getattr(row, name + part) for part in ("", "_margin", "_block")] == [
                each.status,
                each.margin,
                each.block,
            ]
    assert rows["barrier_low"].isna().equals(rows["outcome"] == "unfitted")
    initial = rows[rows["epochs"] == 100].filter(regex="initial_(theorem|corners)")
    assert np.array_equal(initial, rows[rows["epochs"] == 0][initial.columns.str.removeprefix("initial_")])
    assert set(rows["theorem_3_10"]) == {"certified", "not_certified"}


def test_xor_has_a_saddle_with_a_skip_and_never_without(tmp_path):
    _, study = sweep_here(tmp_path, "data=xor model.eps=[0,1] train.epochs=100 seeds=64")
    assert study.cells["closed"].tolist() == [pytest.approx(52, abs=8), 0]
    assert study.cells["undecided"].sum() <= 3
    assert study.networks["saddle_logit"].notna().equals(study.networks["outcome"] == "closed")


def test_the_parabola_is_fitted_with_a_minimum_only_with_a_skip(tmp_path):
    _, study = sweep_here(
        tmp_path, "data=parabola model.eps=[0,1] model.depth=2 model.init_weights={w:[-2,1]} seeds=8"
    )
    rows = study.networks.groupby("eps")
    assert rows["outcome"].unique().map(list).tolist() == [["tunnel"], ["closed"]]
    assert rows["critical_points"].min().tolist() == [0, pytest.approx(1.5, abs=0.5)]
    assert rows["test_loss"].median()[1] < 0.01 < rows["test_loss"].min()[0]
    assert study.networks["test_accuracy"].isna().all()


@pytest.mark.slow
def test_a_ball_in_three_dimensions_is_closed_by_width_4_and_not_by_width_3(tmp_path):
    arguments = "data=ball model.width=[3,4] model.eps=0 model.depth=1 seeds=6"
    _, study = sweep_here(tmp_path, f"{arguments} train.engine=torch train.epochs=60 train.lr=0.03")
    assert study.cells[["tunnel", "undecided"]].values[0].tolist() == [6, 0]
    assert study.cells["closed"][1] >= 4


def test_tracking_adds_a_history_to_the_same_networks(tmp_path):
    _, before = sweep_here(tmp_path, QUICK)
    with pytest.raises(tm.InputError, match="not tracked"):
        before.history(seed=0)
    work, after = sweep_here(tmp_path, f"{QUICK} seeds=2 train.track_every=8")
    assert work.missing.total() == 2
    assert after.networks["track_every"].tolist() == [8, 8, 0, 0, 0]
    shared = before.networks.columns.drop("track_every")
    pd.testing.assert_frame_equal(before.networks[shared], after.networks[shared])
    assert (
        planned(tmp_path, f"{QUICK} seeds=2 train.track_every=16")[1].jobs
        == planned(tmp_path, QUICK)[1].jobs
        == []
    )
    _, short = sweep_here(tmp_path / "short", f"{QUICK} train.epochs=[0,8,16,20] verdict.box=1")
    history = sweep_here(tmp_path, f"{QUICK} verdict.box=1")[1].history(seed=1)
    columns = ["outcome", "train_loss", "test_accuracy", "barrier_low"]
    pd.testing.assert_frame_equal(
        history[columns], short.networks.query("seed == 1")[columns].reset_index(drop=True)
    )
    assert history["epoch"].tolist() == [0, 8, 16, 20]


def test_an_activation_that_does_not_trace_is_sampled_and_may_not_change(tmp_path, monkeypatch):
    arguments = "model.width=3 model.depth=1 train.epochs=30 seeds=4 train.engine=torch"
    _, study = sweep_here(tmp_path, f"{arguments} model.activation=[tanh,own_activations.untraceable_tanh]")
    own, proved = (rows.reset_index() for _, rows in study.networks.groupby("activation"))
    assert study.cells["sampled"].tolist() == [4, 0]
    assert (set(own["method"]), set(own["corners"])) == ({"sampled"}, {"not_applicable"})
    assert own["outcome"].equals(proved["outcome"])
    monkeypatch.setattr("tunnelmap.store.folder.fingerprint", lambda _: [0.0] * 24)
    with pytest.raises(tm.InputError, match="has changed"):
        planned(tmp_path, f"{arguments} model.activation=own_activations.untraceable_tanh")
    with pytest.raises(tm.InputError, match="has changed"):
        study.network(activation="own_activations.untraceable_tanh", seed=0)
