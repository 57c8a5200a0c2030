"""`tunnelmap paper` at a sixteenth of its effort, and the slides' constructions."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from commands import without_ray
from pages import Page
from problems import ROOT

from tunnelmap.analysis.figures.style import files_of
from tunnelmap.cli import main
from tunnelmap.paper import floor, gradients, min_width, run, shallow
from tunnelmap.paper.result import order
from tunnelmap.paper.run import FIGURES, paper

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs" / "paper.md").read_text()


@pytest.fixture(scope="module")
def saved():
    """The figures of `out`."""
    return []


@pytest.fixture(scope="module")
def out(tmp_path_factory, saved):
    out = tmp_path_factory.mktemp("paper")
    with without_ray(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            run, "files_of", lambda name, figure, dpi: saved.append(figure) or files_of(name, figure, dpi)
        )
        paper(out, None, 1 / 16)
    return out


def test_no_heading_label_or_legend_covers_another(out, saved):
    for name, figure in zip(FIGURES, saved, strict=True):
        # Another layout would mend the one that was saved.
        figure.set_layout_engine("none")
        figure.draw_without_rendering()
        texts = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label)]
        parts = [*figure.legends, *(text for text in (*figure.texts, *texts) if text.get_text())]
        for one, other in combinations(parts, 2):
            assert not one.get_window_extent().overlaps(other.get_window_extent()), name


def test_every_figure_and_claim_is_on_the_page(out):
    claims, page = pd.read_csv(out / "claims.csv"), Page(out / "index.html")
    assert {"1", "2", *map(str, range(10, 21)), "regions"} < set(FIGURES)
    assert sorted(path.stem for path in out.glob("figures/*.png")) == sorted(FIGURES)
    assert sum(tag == "img" for tag, _ in page.tags) == len(FIGURES)
    assert list(claims) == ["claim", "source", "measured", "status"]
    assert set(claims["status"]) == {"holds", "holds with correction", "not reproduced"}
    assert all(text in page.text for text in claims["measured"])


def test_the_docs_have_every_claim_and_the_status_of_those_that_need_no_training(out):
    documented, claims = (pd.read_csv(folder / "claims.csv") for folder in (ROOT / "docs", out))
    rows = re.findall(r"^\| (.+?) \| .+ \| (holds.*|not reproduced) \|$", GUIDE.replace(r"\|", "|"), re.M)
    failing = documented.query("status != 'holds'")
    assert rows == list(zip(failing["claim"], failing["status"], strict=True))
    assert f"Of the {len(documented)} claims" in GUIDE
    assert f", {len(documented) - len(failing)} hold as" in GUIDE
    assert documented["claim"].tolist() == claims["claim"].tolist()
    is_exact = claims["source"].str.contains(
        r"Theorem|Corollary|Proposition|Lemma|Remark [2-4]|5\.1|adjoint|Després"
    )
    assert documented["status"][is_exact].tolist() == claims["status"][is_exact].tolist()


def test_one_figure_is_drawn_alone(tmp_path, refused):
    assert "figure must be" in refused("paper", "figure=3")
    (tmp_path / "index.html").write_text("mine")
    assert "would be overwritten" in refused("paper", "--out", tmp_path)
    assert main(["paper", "figure=despres"]) == 0
    written = sorted(path.name for path in tmp_path.glob("runs/paper/**/[!.]*.*"))
    assert written == ["despres-caption.txt", "despres.png"]


def test_the_map_of_theorems_names_tests_that_exist():
    named = re.findall(r"`(test_\w+\.py)::(\w+)`", GUIDE)
    assert len(named) > 15
    assert [
        name for file, name in named if f"def {name}(" not in next(ROOT.glob(f"tests/*/{file}")).read_text()
    ] == []


def test_a_polynomial_activation_has_a_floor_and_tanh_has_none():
    least = shallow.polynomial_floor(3)
    assert shallow.shallow_error(lambda z: z**3, 200, 0) == pytest.approx(least)
    assert shallow.shallow_error(np.tanh, 64, 0) < least / 100


def test_despres_sum_is_of_second_order():
    x, cells = np.linspace(-1, 1, 101), np.array([200, 400, 800])
    errors = [abs(np.exp(-3) + shallow.despres(np.exp, -3, 3, count)(x) - np.exp(x)).max() for count in cells]
    assert order(1 / cells, errors) == pytest.approx(2, abs=0.02)


def test_training_stays_above_the_floor_of_width_1_and_passes_it_at_width_2():
    best, floors = (
        min_width.trained_errors(150).groupby(["target", "width"])["fresh"].min(),
        min_width.floors(),
    )
    # Half of ‖x‖² is along either axis, and the half circle has the variances 1/2 − 4/π² and 1/2.
    assert floors == pytest.approx((0.5, (0.5 - 4 / np.pi**2) / (1 - 4 / np.pi**2)), abs=1e-3)
    for target, least in enumerate(floors):
        assert best[target, 2] < least / 3 < least * 0.999 <= best[target, 1]


@pytest.mark.parametrize("dim", [1, 2])
def test_the_floor_network_has_width_2_and_the_value_of_each_cell(dim):
    def function(x):
        return np.sin(9 * x[:, 0]) - 3 * x[:, -1] ** 2

    layers, points = floor.build(function, dim, 7), np.random.default_rng(0).random((500, dim))
    assert {(len(layer.w), layer.activation) for layer in layers} == {(2, "floor"), (2, "relu"), (1, "")}
    np.testing.assert_allclose(
        floor.evaluate(layers, points), function((np.floor(points * 7) + 0.5) / 7), atol=1e-9
    )
    assert floor.evaluate(layers, np.ones((1, dim))) == pytest.approx(function(np.ones((1, dim))))


def test_gradients_vanish_without_skips_alone():
    plain, residual = (np.median(gradients.gradient_norms(alpha, 40, 8), axis=0) for alpha in (np.inf, 0.1))
    assert (plain[-1], residual[-1]) == pytest.approx((1, 1))
    assert plain[0] < 1e-3 < 0.3 < residual[0]
