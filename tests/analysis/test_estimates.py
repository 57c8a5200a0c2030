"""Rates, differences, crossovers and exponents, on studies with a known answer.

Of 200 true 95% intervals, fewer than 180 hold the answer once in a thousand times.
"""

import numpy as np
import pandas as pd
import pytest
from problems import FIXTURES
from simulated_study import ALPHAS, by_depth, chance, curve, study

import tunnelmap as tm


def covers(table, name, truth):
    return (table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])


@pytest.mark.slow
def test_crossover_intervals_cover_the_truth_and_no_more():
    assert chance([0.07, 3]) == pytest.approx(0.5)
    found = pd.concat(tm.crossovers(study(number, curve())) for number in range(200))
    assert set(found["crossovers"]) == {"two"}
    for side, truth in (("lower", 0.07), ("upper", 3)):
        assert 180 <= covers(found, side, truth).sum() < 200
        width = np.log(found[f"{side}_high"] / found[f"{side}_low"]).median()
        assert width == pytest.approx(2 * 1.96 * np.log(found[side]).std(), rel=0.2)


@pytest.mark.slow
def test_a_pooled_interval_covers_only_because_whole_seeds_are_resampled():
    cells = pd.DataFrame({"depth": range(1, 11), "rate": 0.4})
    studies = [study(number, cells, seeds=64) for number in range(200)]
    assert (
        180 <= covers(pd.concat(tm.rates(each, by=[]) for each in studies), "expressivity", 0.4).sum() < 200
    )
    unshared = pd.concat(tm.rates(each.assign(seed=range(640)), by=[]) for each in studies)
    assert covers(unshared, "expressivity", 0.4).sum() < 160


@pytest.mark.slow
def test_paired_intervals_cover_the_truth_and_gain_from_the_pairing():
    cells = pd.DataFrame({"protocol": ["plain", "rollback"], "rate": [0.6, 0.45]})
    found = pd.concat(
        tm.compare(study(number, cells, correlation=0.9), "protocol", "plain", "rollback")
        for number in range(200)
    )
    assert 180 <= covers(found, "difference", -0.15).sum() < 200
    unpaired = 2 * 1.96 * np.sqrt((0.6 * 0.4 + 0.45 * 0.55) / 128)
    assert (found["difference_high"] - found["difference_low"]).median() < 0.7 * unpaired


@pytest.mark.slow
def test_exponent_intervals_cover_the_truth():
    found = pd.concat(tm.scaling(study(number, by_depth(0.8))) for number in range(200))
    assert 180 <= covers(found, "exponent", 0.8).sum() < 200


@pytest.mark.parametrize(("exponent", "collapse"), [(0.5, "sqrt"), (1, "linear"), (0.75, "unclear")])
def test_the_right_rescaling_collapses_the_curves(exponent, collapse):
    (row,) = tm.scaling(study(0, by_depth(exponent), seeds=512)).to_dict("records")
    assert (row["collapse"], row["depths"]) == (collapse, "2 5 10 20")
    assert row["misfit"] < 0.02
    assert row["spread_sqrt"] == pytest.approx((exponent - 0.5) * np.log10([2, 5, 10, 20]).std(), abs=0.03)


def test_depths_without_a_crossover_are_left_out_of_the_fit():
    cells = by_depth(1)
    some = cells.assign(rate=cells["rate"].where(cells["depth"] > 2, 0.1), batch_norm=True)
    table = tm.scaling(study(0, pd.concat([some, cells.assign(rate=0.1, batch_norm=False)])))
    assert table["depths"].tolist() == ["", "5 10 20"]
    assert table["exponent"].tolist() == pytest.approx([np.nan, 1], abs=0.15, nan_ok=True)


@pytest.mark.parametrize(
    ("rate", "count", "lower", "upper"),
    [
        (0.2 + 0 * ALPHAS, "none", np.nan, np.nan),
        (0.9 + 0 * ALPHAS, "none", np.nan, np.nan),
        (chance(ALPHAS, upper=1e9), "one", 0.07, np.nan),
        (chance(ALPHAS, lower=1e-9), "one", np.nan, 3),
    ],
)
def test_a_curve_may_have_one_crossover_or_none(rate, count, lower, upper):
    ends = pd.DataFrame({"alpha": [0, np.inf], "rate": 0.0})
    (row,) = tm.crossovers(study(0, pd.concat([curve().assign(rate=rate), ends]), 512)).to_dict("records")
    assert row["crossovers"] == count
    assert [row["lower"], row["upper"]] == pytest.approx([lower, upper], rel=0.15, nan_ok=True)


def test_a_doubtful_crossover_has_an_open_interval():
    networks = study(0, pd.DataFrame({"alpha": [0.1, 1, 10], "rate": 0.0}), seeds=100)
    networks.loc[(networks["alpha"] == 1) & (networks["seed"] < 52), "outcome"] = "closed"
    (row,) = tm.crossovers(networks).to_dict("records")
    assert (row["crossovers"], row["lower_high"], row["upper_low"], row["peak"]) == ("two", np.inf, 0, 0.52)


def test_rates_are_those_of_the_cells_table():
    stored = tm.load(FIXTURES / "format-2")
    for metric in ("expressivity", "tunnel_rate", "certified_share"):
        table = tm.rates(stored.networks, metric, by="data")
        cells = stored.cells.set_index("data").loc[table["data"]]
        np.testing.assert_allclose(table[metric], cells[metric])
        assert not (table[f"{metric}_high"].to_numpy() < cells[f"{metric}_high"] - 1e-12).any()
    own = tm.rates(stored.networks, stored.networks["test_loss"], by=[])
    assert own["mean"][0] == pytest.approx(stored.networks["test_loss"].mean())


def test_a_comparison_keeps_to_shared_seeds_and_never_claims_certainty():
    networks = study(0, pd.DataFrame({"epochs": [1, 2], "rate": 0.0}), seeds=100)
    networks.loc[networks["seed"] >= 60, "outcome"] = "closed"
    (row,) = tm.compare(networks.query("epochs == 1 or seed < 60"), "epochs", 1, 2).to_dict("records")
    assert (row["pairs"], row["first"], row["difference"]) == (60, 0, 0)
    assert row["difference_high"] == pytest.approx(3 / 60, rel=0.15)
    networks = study(0, pd.DataFrame({"epochs": [1, 2], "rate": 0.0}))
    networks.loc[:3, "outcome"] = "closed"
    # Four of four differing pairs go one way with a chance of 1 in 8.
    assert covers(tm.compare(networks, "epochs", 1, 2), "difference", 0).all()


def test_unanimous_cells_leave_a_crossover_open():
    step = pd.DataFrame({"alpha": [0.01, 0.1, 1], "rate": [0.0, 0.0, 1.0]})
    (row,) = tm.crossovers(study(0, step, seeds=64)).to_dict("records")
    assert (row["lower_low"], row["lower_high"]) == pytest.approx((0.1, 1), rel=0.15)
    assert tm.scaling(study(0, by_depth(0.75), seeds=1))["collapse"][0] not in ("sqrt", "linear")
    assert tm.crossovers(study(0, step, seeds=32), level=0.01)["crossovers"][0] == "one"


def test_curves_with_other_settings_are_never_joined():
    widths = [curve(ALPHAS[k::2], lower=lower).assign(width=2 + k) for k, lower in enumerate((0.3, 0.03))]
    assert tm.crossovers(study(0, pd.concat(widths)))["lower"].tolist() == pytest.approx([0.3, 0.03], rel=0.2)
    grid = pd.MultiIndex.from_product([[0, 0.5, 1], [0.01, 0.1, 1]], names=["eps", "delta"]).to_frame(
        index=False
    )
    networks = study(0, grid.assign(alpha=grid["delta"] / grid["eps"], rate=[0, 0, 0, 0, 0.8, 1, 0, 0.6, 1]))
    assert tm.crossovers(networks)[["eps", "crossovers"]].values.tolist() == [[0.5, "one"], [1, "one"]]
    assert tm.compare(networks, "eps", 0.5, 1)["delta"].tolist() == [0.01, 0.1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: tm.crossovers(frame.query("alpha == 1")), "at least two values of alpha"),
        (lambda frame: tm.crossovers(frame[:0]), "holds no networks"),
        (lambda frame: tm.crossovers(frame.drop(columns="seed")), "one row a network"),
        (lambda frame: tm.crossovers(pd.concat([frame, frame])), "a seed of some cell twice"),
        (lambda frame: tm.crossovers(frame, level=50), "level must be at most"),
        (lambda frame: tm.scaling(frame.query("depth == 2")), "at least two depths"),
        (lambda frame: tm.rates(frame, 1 / frame["seed"]), "must not be infinite"),
        (lambda frame: tm.rates(frame, "tunnels"), "metric must be"),
        (lambda frame: tm.rates(frame, by=["dept"]), "did you mean depth"),
        (lambda frame: tm.compare(frame, "depth", 2, 3), "there is depth = 2, 5, 10, 20"),
        (lambda frame: tm.compare(frame, "depth", 2, 2), "two values of depth"),
        (lambda frame: tm.compare(frame.assign(seed=range(len(frame))), "depth", 2, 5), "share no seed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tm.InputError, match=message):
        call(study(0, by_depth(1), seeds=4))
