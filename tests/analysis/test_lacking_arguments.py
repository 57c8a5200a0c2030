"""A numeric argument that some of a study's cells lack is NaN there, and pandas likes to drop such rows."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from commands import command_here, swept, wandb_records
from matplotlib.collections import PolyCollection

import tunnelmap as tm
from tunnelmap.analysis.figures.study.plots import families
from tunnelmap.analysis.figures.study.rates import rate_figures
from tunnelmap.explorer.library import Library
from tunnelmap.explorer.server import Explorer
from tunnelmap.store.keys import settings_frame
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tracking.charts import charts
from tunnelmap.training.settings import Cell

GRID = ["model.alpha=[0.1,1]", "model.depth=[1,2]", "train.epochs=1", "seeds=2"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Every cell draws the same points, so that the argument alone tells them apart."""
    out = tmp_path_factory.mktemp("lacking")
    for more in ([], ["data.args.spare=[4,10]"]):
        swept(*GRID, *more, data={"_target_": drawn}, out=out)
    return out


def drawn(rng, spare=0):
    points = rng.uniform(-1, 1, (100, 2))
    return points, np.hypot(*points.T) > 0.5


@pytest.fixture(scope="module")
def study(out):
    return tm.load(out)


def test_it_is_a_number_and_every_network_counts(study, out):
    for networks in (study.networks, pd.read_parquet(out / "networks.parquet")):
        assert networks["spare"].fillna(-1).value_counts().to_dict() == {4: 8, 10: 8, -1: 8}
    assert study.cells["networks"].tolist() == tm.rates(study.networks)["networks"].tolist() == [2] * 12
    assert len(tm.rates(study.networks.query("spare != 10"))) == 8
    assert len(tm.crossovers(study.networks)) == 6
    assert len(tm.scaling(study.networks)) == len(families(study.networks)) == 3
    assert sum(len(each.points) for each in charts(study.cells, "expressivity")) == 4 * 12


@pytest.mark.parametrize(("first", "second"), [(4, np.nan), ("4", "none"), ("4.0", None), ("none", 10)])
def test_it_is_picked_by_number_or_by_text(study, first, second):
    for value in (first, second):
        assert study.network(spare=value, alpha=1, depth=2, seed=0).depth == 2
    assert tm.compare(study.networks, "spare", first, second)["pairs"].tolist() == [2] * 4
    assert tm.compare(study.networks, "depth", 1, 2)["pairs"].tolist() == [2] * 6
    with pytest.raises(tm.InputError, match=r"differ in spare = 4.0, 10.0, none"):
        study.network(alpha=1, depth=2, seed=0)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["true"], ["true"]), (["4", '"auto"'], ["4", "auto"]), ([str(2**53 + 1)], [str(2**53 + 1)])],
)
def test_what_no_float_can_hold_is_text(texts, expected):
    cells = [Cell(data=DataSettings(args=f'{{"spare":{x}}}')) for x in texts]
    assert settings_frame([*cells, Cell()])["spare"].tolist() == [*expected, "none"]


@pytest.mark.parametrize("sides", [{}, {"y": "spare"}, {"x": "spare"}])
def test_a_phase_diagram_has_every_cell(study, sides):
    axes = tm.plot_phases(study.networks, **sides).axes
    meshes = [x for ax in axes for x in ax.collections if type(x) is PolyCollection]
    corners = [path.vertices for mesh in meshes for path in mesh.get_paths()]
    assert len(corners) == 12
    assert np.isfinite(corners).all()


@pytest.mark.parametrize("chosen", ["depth > 0", "depth == 1", "depth == 1 and alpha == 1"])
def test_the_figure_of_rates_has_every_cell(study, chosen):
    (figure,) = rate_figures(cells := study.cells.query(chosen))
    points = np.vstack([line.get_xydata() for ax in figure.axes[1::2] for line in ax.lines])
    assert np.isfinite(points).all(axis=1).sum() == len(cells)


@pytest.mark.slow
def test_the_report_has_every_cell(out):
    command_here("report", out)
    table = (out / "report" / "cells.tex").read_text()
    assert [table.count(f"& {value} &") for value in ("10", "none")] == [4, 4]


@pytest.mark.slow
def test_the_explorer_reaches_every_cell(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    get = Explorer(Library(out, tmp_path)).app.test_client().get

    def links(address):
        response = get(address)
        assert response.status_code == 200, response.text[-500:]
        return {html.unescape(x) for x in re.findall(r'href="\.(/cell\?[^"]*)"', response.text)}

    cells = set().union(*(links(f"/?at.spare={x}") for x in ("4", "10.0", "none")))
    assert len(cells) == 12
    assert links("/?y=spare&at.depth=1") | links("/?x=spare&y=alpha&at.depth=2") == cells
    for page in ("/cell", "/network"):
        response = get(f"{page}?at.alpha=1.0&at.depth=1&at.spare=none")
        (code,) = re.findall('<pre id="code".*?>(.*)</pre>', response.text, re.S)
        exec(html.unescape(code), {})
    (code,) = re.findall('<pre id="code".*?>(.*)</pre>', get("/?at.spare=none").text, re.S)
    exec(html.unescape(code), names := {})
    assert len(names["chosen"]) == 8


@pytest.mark.slow
def test_a_block_with_an_argument_is_compared_and_logged_beside_one_without(tmp_path):
    small = ["model.alpha=[0.5,1]", "model.depth=1", "model.batch_norm=false", "train.epochs=1", "seeds=2"]
    swept(*small, out=tmp_path)
    own = [x for x in small if "norm" not in x] + ["model.block=own_models.Gate", "model.args.hidden=3"]
    printed, warned = command_here("sweep", *own, "measures=own_data.reach", f"out={tmp_path}")
    assert "4 to train" in printed
    assert "warning" not in warned
    networks = tm.load(tmp_path).networks
    assert tm.compare(networks, "block", "outer", "own_models.Gate")["pairs"].tolist() == [2, 2]
    steps = [x["history"]["item"] for x in wandb_records(tmp_path) if x["type"] == "history"]
    assert len([step for step in steps if "reach" in step]) == 4
