import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import command_here, sweep_here, swept
from pages import Page
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.analysis.report.tables import as_latex, readable
from tunnelmap.cli import main
from tunnelmap.proofs.goals.goal import Words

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
    lines = as_latex(
        readable(frame.assign(rate_low=0.25, rate_high=0.5), ["alpha"], Words()), ""
    ).splitlines()
    assert lines[3:7] == [
        r"file & $\alpha$ & rate \\",
        r"\midrule",
        r"\textless{}script\textgreater{}a\_b \& 5\% \$x\$ & 0.0316228 & 0.333 [0.250, 0.500] \\",
        r"{[\textbackslash{}x]} & $\infty$ & -- \\",
    ]


def test_a_column_has_one_precision():
    frame = pd.DataFrame(
        {"lower": [0.0412, 3.2, 0.5], "expressivity": [0.0, 1.0, 0.5], "loss": [1e-9, 2.0, 30.0]}
    )
    assert readable(frame.assign(lower_low=0.0, lower_high=np.inf), [], Words()) == (
        ["lower", "closing rate", "loss"],
        [
            ["0.041 [0.000, ∞]", "0.000", "1.00e-09"],
            ["3.200 [0.000, ∞]", "1.000", "2.00e+00"],
            ["0.500 [0.000, ∞]", "0.500", "3.00e+01"],
        ],
    )


def test_each_figure_has_a_caption_beside_it_and_the_methods_cite_the_paper(folder):
    for path in (*folder.glob("report/*.pdf"), *folder.glob("figures/*.png")):
        assert "width 2" in path.with_name(f"{path.stem}-caption.txt").read_text("utf-8")
    texts = [path.read_text("utf-8") for path in folder.glob("report/*.tex")]
    assert all(text.isascii() for text in texts)
    (key,) = re.findall(r"\\citet{(\w+)}", "".join(texts))
    assert (folder / "report" / "references.bib").read_text().startswith(f"@misc{{{key},")


def test_the_methods_give_the_true_domain_of_own_data(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    points[:2] = [[-1, -1], [1, 1]]
    table = pd.DataFrame(100 + 10 * points).add_prefix("x").assign(label=np.hypot(*points.T) > 0.5)
    table.to_csv(tmp_path / "own.csv", index=False)
    data = {"name": "file", "path": tmp_path / "own.csv"}
    swept("model.depth=1", "train.epochs=1", seeds=1, data=data, out=tmp_path / "study")
    command_here("report", tmp_path / "study")
    text = (tmp_path / "study" / "report" / "methods.txt").read_text()
    assert "On the domain [89.5, 110.5] × [89.5, 110.5], we call" in text
