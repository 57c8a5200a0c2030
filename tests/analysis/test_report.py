import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import sweep_here
from matplotlib.contour import ContourSet
from pages import Page
from problems import FIXTURES
from simulated_study import by_depth, study

import tunnelmap as tm
from tunnelmap.analysis.report.tables import latex, readable
from tunnelmap.cli import main
from tunnelmap.proofs.theorems.certificate import CONDITIONS

pytestmark = pytest.mark.slow

AWKWARD = "<script>a_b & 5% $x$"


def reported(folder):
    assert main(["report", str(folder)]) == 0
    return Page(folder / "report" / "index.html")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / AWKWARD
    sweep_here(
        folder, "model.alpha=[0.01,0.1,1,inf] model.depth=[3,6] train.epochs=60 train.lr=0.03 seeds=16"
    )
    reported(folder)
    return folder


def test_the_page_needs_no_other_file_and_links_to_all(folder):
    page = Page(folder / "report" / "index.html")
    assert {tag for tag, _ in page.tags}.isdisjoint({"script", "link"})
    assert {attributes["src"][:22] for _, attributes in page.tags if "src" in attributes} == {
        "data:image/png;base64,"
    }
    links = {attributes["href"] for tag, attributes in page.tags if tag == "a"}
    anchors = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    assert links == anchors | {path.name for path in folder.glob("report/[!.]*")} - {"index.html"}
    assert {"phases-barrier.pdf", "scaling.pdf", "crossovers.tex", "phases.csv", "typical-tunnel.pdf"} < links
    assert AWKWARD in page.text
    assert "We trained 128 residual networks" in page.text


def test_figures_are_a_column_wide_and_the_numbers_are_the_studys(folder):
    for path in folder.glob("report/*.pdf"):
        assert set(re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", path.read_bytes())) == {b"241.2"}
    stored = tm.load(folder)
    pd.testing.assert_frame_equal(
        pd.read_csv(folder / "report" / "crossovers.csv"), tm.crossovers(stored.networks)
    )
    plotted = pd.read_csv(folder / "report" / "phases.csv").merge(stored.cells, on=["alpha", "depth"])
    assert len(plotted) == 8
    assert plotted["expressivity_x"].equals(plotted["expressivity_y"])


def test_the_networks_shown_have_the_median_loss(folder):
    stored, text = tm.load(folder), Page(folder / "report" / "index.html").text
    shown = re.findall(r"(\w+): number \d+ of \d+\.study\.network\((.*)\)", text)
    assert len(shown) == stored.networks["outcome"].nunique() > 1
    for outcome, arguments in shown:
        choice, alike = eval(f"dict({arguments})"), stored.networks.query(f"outcome == '{outcome.lower()}'")
        (loss,) = alike.merge(pd.DataFrame([choice]))["test_loss"]
        assert (alike["test_loss"] < loss).sum() == len(alike) // 2


def test_a_study_without_an_alpha_axis_has_a_report_that_replaces_only_its_own_files(folder, tmp_path):
    mixed = shutil.copytree(FIXTURES / "format-2", tmp_path / "mixed")
    shutil.copytree(folder / "report", mixed / "report")
    (mixed / "report" / "mine.pdf").write_text("mine")
    request = {"cells": ["{}"], "seeds": [0, 5], "parts": 1}
    (mixed / "commands").mkdir(exist_ok=True)
    (mixed / "commands" / "cut-short.json").write_text(json.dumps({"request": request}))
    text = reported(mixed).text
    assert "Crossovers" not in text
    assert "5 networks that a sweep asked for are missing" in text
    assert [(mixed / "report" / name).exists() for name in ("scaling.pdf", "mine.pdf")] == [False, True]


def test_what_cannot_be_reported_is_refused(tmp_path, refused):
    assert "is not a study" in refused("report", "absent")
    (tmp_path / "study.json").write_text('{"format": 2}')
    assert "holds no networks" in refused("report", ".")


def test_text_stays_text_in_latex():
    frame = pd.DataFrame({"file": [AWKWARD, "[\\x]"], "alpha": [0.0316228, np.inf], "rate": [1 / 3, np.nan]})
    lines = latex(readable(frame.assign(rate_low=0.25, rate_high=0.5), ["alpha"]), "").splitlines()
    assert lines[3:7] == [
        r"file & $\alpha$ & rate \\",
        r"\midrule",
        r"\textless{}script\textgreater{}a\_b \& 5\% \$x\$ & 0.0316228 & 0.333 [0.25, 0.5] \\",
        r"{[\textbackslash{}x]} & $\infty$ & -- \\",
    ]


@pytest.fixture
def simulated():
    networks = study(0, by_depth(1)).assign(
        test_accuracy=0.9, barrier_low=0.0, barrier_high=1.0, method="quadtree"
    )
    return networks.assign(**dict.fromkeys(CONDITIONS, "not_certified"))


def test_the_contour_passes_through_the_crossovers_and_the_band_around_them(simulated):
    ax = tm.plot_phases(simulated).axes[0]
    band, line = (each.get_paths()[0] for each in ax.collections if isinstance(each, ContourSet))
    for row, found in enumerate(tm.crossovers(simulated).itertuples()):
        at = np.sort(line.vertices[np.isclose(line.vertices[:, 1], row), 0])
        np.testing.assert_allclose(at, np.log10([found.lower, found.upper]), atol=0.005)
        assert band.contains_points([(at[0], row), (at[0] - 0.3, row), (at.mean(), row)]).tolist() == [
            True,
            False,
            False,
        ]


def test_no_contour_passes_between_two_whole_numbers_in_a_row(simulated):
    def lines(depths):
        networks = simulated.query("depth <= 5").replace({"depth": depths})
        return sum(
            isinstance(each, ContourSet) and not each.filled
            for each in tm.plot_phases(networks).axes[0].collections
        )

    assert (lines({5: 4}), lines({5: 3})) == (1, 2)


def test_a_single_network_of_any_other_outcome_stays_visible(simulated):
    simulated.loc[[0, 200, 400], "outcome"] = ["unfitted", "diverged", "undecided"]
    simulated.loc[:63, "corners"] = "certified"
    figure = tm.plot_phases(simulated.assign(method="sampled"), "accuracy")
    _, dots, *bars = figure.axes[0].collections[:5]
    assert [(each.get_label(), len(each.get_paths())) for each in bars] == [
        ("unfitted", 1),
        ("diverged", 1),
        ("undecided", 1),
    ]
    assert np.flatnonzero(dots.get_sizes()).tolist() == [0]
    assert "8,704 verdicts are sampled, not proved" in figure.get_suptitle()


def test_panels_follow_the_other_settings(simulated):
    both = pd.concat([simulated.assign(batch_norm=False), simulated.assign(batch_norm=True)[5:]])
    assert [ax.get_title() for ax in tm.plot_phases(both).axes[:-1]] == ["batch norm off", "batch norm on"]
    assert len(tm.plot_phases(both, "tunnel_rate", y="batch_norm").axes) == 4 + 1
    assert len(tm.plot_scaling(both).axes) == 2 * 3
    with pytest.raises(tm.InputError, match=r"y must be a setting that varies \(depth, batch_norm\)"):
        tm.plot_phases(both, y="width")
    with pytest.raises(tm.InputError, match="room for 24 combinations of epochs, got 128"):
        tm.plot_phases(simulated.assign(epochs=simulated["seed"]))
