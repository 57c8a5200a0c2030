"""Training time as an axis of the analysis."""

import pandas as pd
import pytest
from commands import command_here, swept, wandb_records

import tunnelmap as tm


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    grid = "model.alpha=[0.001,0.3,1] model.depth=3 train.epochs=40 train.lr=0.03 train.track_every=15"
    swept(*grid.split(), "wandb.mode=offline", seeds=5, out=folder)
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return tm.load(folder)


def test_histories_end_in_the_networks_and_give_the_first_times(study):
    histories, networks = study.histories, study.networks
    assert histories["epoch"].tolist() == [0, 15, 30, 40] * 15
    last = histories.query("epoch == 40").drop(columns=["epoch", "folds"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(last, networks)
    for name, holds in (("fold_epoch", "folds > 0"), ("closed_epoch", "outcome == 'closed'")):
        firsts = histories.query(holds).groupby(["alpha", "seed"])["epoch"].min()
        assert networks.set_index(["alpha", "seed"])[name].dropna().to_dict() == firsts.to_dict()
    steps = study.history(alpha=1, seed=0)["network"]
    counts = [(tm.folds(network)["status"] == "folds").sum() for network in steps]
    assert histories.query("alpha == 1 and seed == 0")["folds"].tolist() == counts


def test_a_network_that_never_folds_counts(study):
    table = tm.rates(study.networks, "fold_epoch")
    assert table["networks"].tolist() == [5, 5, 5]
    assert (table["never"][0], table["fold_epoch"][0], table["never"][2]) == (5, 40, 0)
    with pytest.raises(tm.InputError, match="would leave out the networks that never fold"):
        tm.rates(study.networks, "fold_block")


def test_the_epoch_is_one_more_setting(study):
    histories = study.histories
    assert tm.rates(histories)[["alpha", "epoch"]].drop_duplicates().shape == (12, 2)
    assert tm.crossovers(histories)["epoch"].tolist() == [0, 15, 30, 40]
    assert tm.compare(histories, "epoch", 0, 40)["second"].tolist() == study.cells["expressivity"].tolist()
    assert "and epoch" in tm.plot_phases(histories, y="epoch").get_label()


def test_curves_show_the_rates_and_their_intervals(study):
    table, (ax,) = tm.rates(study.histories), tm.plot_rates(study.histories, x="epoch").axes
    for line, bars, (_, part) in zip(ax.lines, ax.collections, table.groupby("alpha"), strict=True):
        assert line.get_xydata().tolist() == part[["epoch", "expressivity"]].to_numpy().tolist()
        ends = [segment[:, 1].tolist() for segment in bars.get_segments()]
        assert ends == part[["expressivity_low", "expressivity_high"]].to_numpy().tolist()


def test_panels_share_their_colour_limits(study):
    figure = tm.plot_phases(study.histories, "test_loss", "epoch", vmin=0, vmax=2)
    assert figure.axes[0].collections[0].get_clim() == (0, 2)


def test_any_result_is_a_latex_table(study):
    assert "0.001 & 5 & 0.000 [0.000, 0.434]" in tm.latex(tm.rates(study.networks))
    assert tm.latex(tm.folds(study.network(alpha=1, seed=0))).count(r"\\") == 4


@pytest.mark.slow
def test_the_report_and_wandb_have_the_epochs(folder, study):
    command_here("report", folder)
    epochs = pd.read_csv(folder / "report" / "epochs.csv")
    assert epochs["expressivity"].tolist() == tm.rates(study.histories)["expressivity"].tolist()
    assert pd.read_csv(folder / "report" / "fold-epoch.csv")["never"][0] == 5
    assert "@misc{tunnelmap," in (folder / "report" / "references.bib").read_text()
    assert "cells_by_epoch" in str(wandb_records(folder))


def test_a_pair_counts_only_if_both_of_its_networks_have_a_value(study):
    networks = study.networks.query("alpha > 0.1")
    some = networks.assign(
        track_every=networks["track_every"].where(networks.eval("alpha < 1 or seed < 2"), 0)
    )
    tables = [tm.compare(x, "alpha", 0.3, 1, "closed_epoch") for x in (some, networks.query("seed < 2"))]
    assert tables[0]["pairs"].tolist() == [2]
    pd.testing.assert_frame_equal(*(x[["first", "second", "difference"]] for x in tables))


def test_a_caption_names_the_weights_and_formulas_that_are_unusual(study):
    networks = study.networks.assign(eps=2.0, formulas="model.scale_input=delta")
    assert all(x in tm.plot_rates(networks).get_label() for x in ("ε 2", "model.scale_input=delta"))
