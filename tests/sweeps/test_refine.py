from functools import partial

import numpy as np
import pandas as pd
import pytest
from commands import command_here
from simulated_study import ALPHAS, Oracle, chance, curve, study

import tunnelmap as tm
from tunnelmap.analysis.stats.refinement import refine
from tunnelmap.store.folder import Folder

TRUTH = {"lower": 0.07, "upper": 3}


def refined(number, width, seeds=range(32), truth=chance):
    oracle = Oracle(number, {"only": truth})
    return refine({"only": list(ALPHAS)}, seeds, width, oracle), oracle


@pytest.fixture(scope="module")
def runs():
    return [refined(number, 0.05) for number in range(100)]


@pytest.mark.slow
def test_refined_intervals_have_the_width_and_cover_the_truth(runs):
    found = [each for crossovers, _ in runs for each in crossovers]
    assert len(found) == 200
    assert sum(each.is_confirmed(0.05) for each in found) >= 180
    assert sum(each.fresh.low <= np.log10(TRUTH[each.side]) <= each.fresh.high for each in found) >= 180


@pytest.mark.slow
def test_refining_takes_under_a_third_of_a_uniform_grid(runs):
    spent = np.mean([oracle.networks for _, oracle in runs])
    grids = pd.concat(
        tm.crossovers(study(k, curve(), seeds=round(3 * spent / len(ALPHAS)))) for k in range(10)
    )
    widths = [np.log10(grids[f"{side}_high"] / grids[f"{side}_low"]) for side in TRUTH]
    assert np.maximum(*widths).min() > 0.05


@pytest.mark.slow
def test_the_final_seeds_are_fresh(runs):
    for found, oracle in runs:
        first = found[0].seeds.start
        assert {seeds.start for each in oracle.asked for *_, seeds in each} == {0, first}
        assert all(seeds.stop <= first for each in oracle.asked for *_, seeds in each if seeds.start == 0)


def test_a_crossover_that_fresh_seeds_do_not_show_is_not_confirmed():
    oracle = Oracle(0, {"only": chance})

    def fickle(wanted):
        return [flags & (seeds.start == 0) for flags, (*_, seeds) in zip(oracle(wanted), wanted, strict=True)]

    found = refine({"only": list(ALPHAS)}, range(32), 0.1, fickle)
    assert [each.is_confirmed(0.1) for each in found] == [False, False]
    assert oracle.networks < 30_000


def test_without_a_crossover_nothing_is_added():
    found, oracle = refined(0, 0.05, truth=partial(chance, lower=50, upper=0.02))
    assert (found, oracle.networks) == ([], 32 * len(ALPHAS))


@pytest.mark.slow
def test_a_sweep_refines_and_resumes(tmp_path):
    arguments = "model.alpha=[0.03,0.1,0.3,1] model.eps=0.99 model.depth=5 train.epochs=100 train.lr=0.02"
    arguments += " seeds=32 refine=alpha refine_width=0.3 wandb.mode=disabled"
    out, _ = command_here("sweep", *arguments.split(), f"out={tmp_path}")
    table, networks = pd.read_csv(tmp_path / "refined.csv"), tm.load(tmp_path).networks
    (row,) = table.itertuples()
    assert (row.side, row.confirmed, set(networks["eps"])) == ("lower", True, {0.99})
    fresh = networks[networks["seed"] >= row.first_fresh_seed]
    assert fresh.groupby("alpha").size().to_dict() == dict.fromkeys(
        (row.alpha_below, row.alpha_above), row.fresh_seeds
    )
    assert tm.crossovers(fresh)["lower"][0] == pytest.approx(row.crossover)
    again, _ = command_here("sweep", *arguments.split(), f"out={tmp_path}")
    assert ("Adding" in out, "Adding" in again) == (True, False)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "refined.csv"), table)
    Folder(tmp_path).prepare(1.0, [])
    assert not (tmp_path / "refined.csv").exists()


def test_a_step_between_two_cells_of_a_coarse_grid_is_searched_for():
    oracles = [Oracle(number, {"only": lambda alpha: 1 / (1 + (0.05 / alpha) ** 6)}) for number in range(10)]
    found = [refine({"only": [0.001, 0.01, 0.1, 1]}, range(8), 0.1, oracle)[0] for oracle in oracles]
    assert sum(each.is_confirmed(0.1) for each in found) >= 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("refine=depth +grid=alpha", "refine must be alpha"),
        ("refine=alpha model.delta=[0.1,1]", "needs model.alpha as an axis"),
        ("refine=alpha model.alpha=[1,inf]", "at least two values"),
        ("refine=alpha +grid=alpha shard=1/2", "cannot run in parts"),
        ("refine=alpha +grid=alpha refine_width=0", "refine_width must be at least 0.01"),
        ("refine_width=0.1", "needs refine=alpha"),
    ],
)
def test_bad_settings_are_refused(refused, arguments, message):
    assert message in refused("sweep", *arguments.split())
