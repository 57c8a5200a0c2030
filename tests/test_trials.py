"""The plan and the trials, run in this process without Ray."""

import pandas as pd
import pytest
from commands import planned, sweep_here

import tunnelmap as tm
from tunnelmap.sweep.plan import Rejudging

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


@pytest.mark.parametrize("protocol", ["plain", "rollback"])
def test_diverged_networks_are_counted(tmp_path, protocol):
    _, study = sweep_here(
        tmp_path, f"{QUICK} model.eps=[1,20] model.depth=100 train.epochs=2 train.protocol={protocol}"
    )
    assert dict(zip(study.cells["eps"], study.cells["diverged"], strict=True)) == {1: 0, 20: 5}
    assert tm.verdict(study.network(eps=20, seed=0)).outcome == "diverged"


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
