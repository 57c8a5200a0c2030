"""Figures and tables under a user's own Matplotlib set-up, and with their own names."""

import shutil
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from commands import command_here, finish, start, swept
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text

import tunnelmap as tm
from tunnelmap.analysis.figures.style import png
from tunnelmap.errors import InputWarning

pytestmark = pytest.mark.slow

GRID = ["model.alpha=[0.1,1]", "model.depth=2", "train.epochs=2", "seeds=2", "executor=local"]
RC = """savefig.format: pdf
savefig.bbox: tight
savefig.transparent: True
text.usetex: True
text.color: white
font.size: 22
font.family: serif
figure.autolayout: True
backend: TkAgg
"""
NAME = "=1+矿石.csv"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, points = tmp_path_factory.mktemp("names"), np.random.default_rng(0).uniform(-1, 1, (200, 2))
    for name, radius in ((NAME, 0.5), ("plain.csv", 0.6)):
        table = pd.DataFrame(points, columns=["矿", "石"]).assign(label=np.hypot(*points.T) > radius)
        table.to_csv(folder / name, index=False)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        swept(
            *GRID, data={"name": "file", "path": [folder / NAME, folder / "plain.csv"]}, out=folder / "study"
        )
    return folder / "study"


def fonts(monkeypatch, *more):
    usual = [font for font in font_manager.fontManager.ttflist if font.name.startswith(("DejaVu", "Last"))]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", usual)
    for path in more:
        font_manager.fontManager.addfont(path)


def test_written_files_are_the_same_under_any_matplotlibrc_and_back_end(tmp_path):
    swept(*GRID, out=tmp_path / "usual")
    theirs = shutil.copytree(
        tmp_path / "usual", tmp_path / "theirs", ignore=shutil.ignore_patterns("figures")
    )
    command_here("report", tmp_path / "usual")
    (tmp_path / "matplotlibrc").write_text(RC)
    commands = [["sweep", *GRID, f"out={theirs}"], ["report", str(theirs)], ["paper", "figure=2"]]
    code = f"from tunnelmap.cli import main; raise SystemExit(sum(map(main, {commands})))"
    _, err = finish(start([sys.executable, "-c", code], cwd=tmp_path, MPLBACKEND="module://absent_inline"))
    assert err == ""
    for name in ("figures/rates.png", "figures/phases-expressivity.png", "report/rates.pdf"):
        assert (theirs / name).read_bytes() == (tmp_path / "usual" / name).read_bytes()
    assert {path.read_bytes()[:4] for path in tmp_path.rglob("*.png")} == {b"\x89PNG"}


def test_a_returned_figure_follows_the_users_style(study):
    with matplotlib.rc_context({"font.size": 13, "font.family": "serif"}):
        label = tm.plot_phases(tm.load(study).networks.query("file == 'plain.csv'")).axes[0].xaxis.label
    assert (label.get_fontsize(), label.get_fontfamily()) == (13, ["serif"])


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_is_drawn_in_a_font_that_has_it_and_never_as_boxes(study, tmp_path, monkeypatch):
    def texts():
        loaded = tm.load(study)
        figures = tm.plot_phases(loaded.networks), tm.plot(loaded.network(file=NAME, alpha=1, seed=0))
        return {text.get_text() for each in figures if png(each, 40) for text in each.findobj(Text)}

    fonts(monkeypatch)
    with pytest.warns(InputWarning, match="no installed font"):
        assert {"[U+77FF]", "=1+[U+77FF][U+77F3].csv"} < texts()
    builder, names = FontBuilder(1000, isTTF=True), [".notdef", "first", "second"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord("矿"): "first", ord("石"): "second"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Two Characters", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "two.ttf")
    fonts(monkeypatch, tmp_path / "two.ttf")
    assert {"矿", NAME} < texts()


def test_a_name_is_no_formula_in_any_csv_file(study):
    command_here("report", study)
    tables = [pd.read_csv(path) for path in study.rglob("*.csv")]
    assert len(tables) > 3
    assert all(set(table["file"]) == {f"'{NAME}", "plain.csv"} for table in tables)
