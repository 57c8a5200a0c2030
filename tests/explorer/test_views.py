"""The explorer's pages and files, through its web application and without a browser."""

import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from commands import sweep_here
from problems import CASES
from sites import CELL, GRID, Site

import tunnelmap as tm
from tunnelmap.explorer import server, zoom

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    sweep_here(folder, f"{GRID} seeds=6 train.track_every=20")
    return folder


@pytest.fixture(scope="module")
def site(folder, tmp_path_factory):
    return Site(folder, tmp_path_factory.mktemp("scratch"))


@pytest.mark.parametrize(
    "query",
    ["x=alpha", "metric=tunnel_rate&x=depth&y=batch_norm&at.alpha=inf", "metric=test_loss&x=delta&y=eps"],
)
def test_a_diagram_has_the_numbers_of_its_python_lines_and_each_square_leads_to_its_cell(site, query):
    shown, made = site.table(f"/?{query}"), site.run(f"/?{query}")
    pd.testing.assert_frame_equal(shown[made["table"].columns], made["table"])
    squares = re.findall(r'href="\.(/cell[^"]*)" aria-label="([^"]*)"', site.get(f"/?{query}").text)
    assert len(squares) == len(shown)
    for link, details in squares:
        counts = site.table(html.unescape(link))["outcome"].value_counts()
        assert {name: int(x) for x, name in re.findall(r"(\d+) ([a-z]+)[,.]", details)} == {
            "networks": 6
        } | dict(counts)


@pytest.mark.parametrize(
    "query",
    [
        "metric=accuracy&x=alpha&y=none",
        "metric=accuracy&x=none",
        "metric=barrier&x=eps&y=depth&at.delta=0.1",
        "metric=fold_epoch",
        "metric=folds&y=epoch",
        "at.epoch=20",
    ],
)
def test_the_page_its_files_and_its_python_lines_show_one_thing(site, query):
    made, pdf = site.run(f"/?{query}"), site.get(f"/?{query}&as=pdf")
    (quantity,) = re.findall("<caption>(.*?)[,<]", site.get(f"/?{query}").text)
    assert made["figure"].get_label().startswith(quantity)
    name = pdf.headers["Content-Disposition"].partition("filename=")[2]
    assert (pdf.data[:5], (site.temporary / name).read_bytes()[:5]) == (b"%PDF-", b"%PDF-")
    table = site.table(f"/?{query}")
    assert table[["closed", "tunnel", "unfitted", "undecided"]].sum(axis=None) == len(made["chosen"])
    assert set(table["batch_norm"]) == set(made["chosen"]["batch_norm"]) == {True}
    assert "batch_norm-on" in name


def test_the_caption_of_a_pdf_file_lies_below_its_legend(site):
    address = server.Address("/", {})
    figure, places = server.Diagram(address, site.explorer._library.source(address)).file_figure(), []
    parts = figure.legends[0], figure.texts[-1]
    figure.canvas.mpl_connect(
        "draw_event", lambda _: places.append([x.get_window_extent().frozen() for x in parts])
    )
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    legend, caption = places[-1]
    assert caption.y1 <= legend.y0


def test_a_cell_has_one_interval(site, folder):
    cells = tm.load(folder).cells.query("batch_norm").sort_values(["depth", "alpha"], ignore_index=True)
    columns = ["expressivity", "expressivity_low", "expressivity_high"]
    pd.testing.assert_frame_equal(site.table("/?")[columns], cells[columns])


def test_an_address_shows_what_it_names(site):
    for alpha, norm in (("0.1", "false"), ("1e-1", "OFF"), (".10", "0")):
        table = site.table(f"/?at.alpha={alpha}&at.batch_norm={norm}")
        assert table[["alpha", "batch_norm", "depth"]].to_numpy().tolist() == [
            [0.1, False, 2],
            [0.1, False, 3],
        ]
    (pdf,) = (x for x in site.links("/?x=alpha&y=none&at.delta=1", "/") if x.endswith("as=pdf"))
    assert site.table(pdf.removesuffix("&as=pdf"))["alpha"].tolist() == [1, np.inf]
    assert "All values of α are shown" in site.text("/?x=alpha&at.alpha=1")
    assert "There is no page 9" in site.text(f"/cell?{CELL}&page=9")


def test_saved_addresses_show_the_same_after_the_study_has_grown(tmp_path):
    small = "model.alpha=[0.1,1] model.depth=2 train.epochs=3 seeds=2"
    sweep_here(tmp_path / "study", small)
    site = Site(tmp_path / "study", tmp_path)
    lasting = [re.search('id="lasting" href=".([^"]*)', site.get(x).text)[1] for x in ("/", "/compare")]
    addresses = [*map(html.unescape, lasting), *site.links("/", "/cell")]
    before = [site.table(address) for address in addresses]
    sweep_here(tmp_path / "study", small.replace("depth=2", "depth=[1,10]"))
    sweep_here(tmp_path / "study", f"{small} train.lr=0.001")
    site.follow()
    for address, table in zip(addresses, before, strict=True):
        pd.testing.assert_frame_equal(site.table(address)[table.columns], table)
    assert "names no learning rate, so it is the default" in site.text(addresses[-1])


def test_the_networks_of_an_earlier_epoch_are_shown(site, folder):
    address = f"/network?{CELL}&at.epoch=20&seed=2"
    step = tm.load(folder).history(alpha=1, depth=3, batch_norm=True, seed=2).iloc[1]
    assert np.array_equal(site.run(address)["net"].w, step["network"].w)
    anchor = site.table(address).query("part == 'anchor'")
    np.testing.assert_allclose(anchor["logit"], step["network"].logit([[0, 0]]))


def test_the_end_of_float64_is_a_note(site):
    text = site.text(f"/network?{CELL}&window=1,1.0000000000000002,1,1")
    assert "too few numbers for a narrower window" in text
    assert "as close as float64 resolves" in text


def test_every_metric_is_shown(site):
    metrics = re.findall('<option value="([^"]*)"', site.get("/").text.split("</select>")[0])
    assert {"expressivity", "barrier", "certified_share", "undecided_share", "train_loss"} < set(metrics)
    assert {site.get(f"/?metric={name}").status_code for name in metrics} == {200}


def test_a_gallery_filters_and_sorts(site, folder):
    address = "/cell?at.alpha=1.0&at.depth=3&at.batch_norm=False&outcome=tunnel&sort=test_loss&order=down"
    rows = tm.load(folder).networks.query("alpha == 1 and depth == 3 and ~batch_norm and outcome == 'tunnel'")
    seeds = rows.sort_values("test_loss")["seed"].tolist()[::-1]
    assert 1 < len(seeds) < 6
    assert [int(link.rpartition("=")[2]) for link in site.links(address, "/network")] == seeds
    assert site.table(address)["seed"].tolist() == site.run(address)["table"]["seed"].tolist() == seeds


def test_a_network_shows_its_proof(site, folder):
    closed = tm.load(folder).networks.query(
        "alpha == 1 and depth == 3 and batch_norm and outcome == 'closed'"
    )
    address = f"/network?{CELL}&seed={closed['seed'].iloc[0]}&window=-1,1,0,0.5"
    made, loop = site.run(address), site.table(address).query("part == 'loop 1'")
    np.testing.assert_allclose(loop[["x1", "x2"]], made["result"].evidence.loops[0])
    assert made["figure"].axes[0].get_ylim() == (0, 0.5)
    assert f"Pieces of the inner class: {made['shape'].pieces}," in site.text(address)
    for part in ("layer&layer=3", "history"):
        assert site.get(f"{address}&as=png&part={part}").data.startswith(b"\x89PNG")


def test_the_narrowest_point_shows_a_tunnel_that_no_picture_of_the_domain_does():
    from analysis.reproduce.raster import raster_outcome

    tunnels = [tm.Network.from_dict(case) for case in CASES if case["expected"] == "tunnel"]
    hidden = [x for x in tunnels if raster_outcome(x) == "closed" and tm.verdict(x).evidence.path is not None]
    assert hidden
    for network in hidden:
        _, window = zoom.along(network, tm.verdict(network).evidence.path, None)
        grid = np.stack(np.meshgrid(*(np.linspace(*side, 101) for side in window)), axis=-1)
        assert 0.005 < (network.logit(grid) < 0).mean() < 0.9


def test_two_cells_are_compared_by_seed_whatever_they_differ_in(site, folder):
    address = f"/compare?{CELL}&vs.alpha=0.1&vs.depth=2&vs.batch_norm=False&seed=4&metric=accuracy"
    accuracy = tm.load(folder).networks.groupby(["alpha", "depth", "batch_norm"])["test_accuracy"].mean()
    (row,) = site.table(address).to_dict("records")
    assert row["difference"] == pytest.approx(accuracy[0.1, 2, False] - accuracy[1, 3, True])
    made = site.run(address)["table"].iloc[0].to_dict()
    assert {name: row[name] for name in made} == pytest.approx(made)
    assert (row["depth_first"], row["depth_second"], row["epochs"]) == (3, 2, 40)
    assert "paired difference" in site.text("/compare")
    assert "Choose two different cells" in site.text(f"/compare?{CELL}&{CELL.replace('at.', 'vs.')}")


@pytest.mark.parametrize("address", ["/?", f"/cell?{CELL}", f"/network?{CELL}&seed=1", "/compare?"])
def test_each_view_is_a_pdf_file(site, address):
    response = site.get(f"{address}&as=pdf")
    assert (response.mimetype, response.data[:5]) == ("application/pdf", b"%PDF-")


def test_trying_trains_what_a_sweep_would_and_writes_nothing_into_the_study(site, folder):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    address = "/try?try.alpha=0.5&try.depth=2&try.block=canonical&try.data=xor&outcome=diverged"
    tried = site.table(address.removesuffix("&outcome=diverged"))
    swept_alike = site.run(address)["networks"]
    assert (len(tried), set(tried["block"]), set(tried["data"])) == (64, {"canonical"}, {"xor"})
    np.testing.assert_allclose(tried["test_loss"], swept_alike["test_loss"], rtol=1e-12)
    assert "Critical points" in site.text(site.links(address.replace("diverged", "all"), "/network")[0])
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/?metric=speed", "metric must be"),
        ("/cell?at.alpha=1", "4 cells match, and they differ in"),
        ("/?at.alpha=7", "no such cell with alpha='7', or not yet; it has 0.1, 1, ∞"),
        ("/?at.batchnorm=false", "no setting 'batchnorm'"),
        ("/?at.batch_norm=maybe", "no such cell with batch_norm='maybe'"),
        ("/?alpha=1", "the address has the name 'alpha', and this page takes"),
        ("/?y=colour", "y must be"),
        ("/?x=alpha&x=depth", "more than one value"),
        ("/try?try.width=3", "a setting to try must be"),
        (f"/network?{CELL}&turn=1,2", "turn is for a picture in three dimensions"),
        ("/cell?at.depth=4", "no such cell with depth='4'"),
        ("/cell?at.colour=red", "no setting 'colour'"),
        (f"/network?{CELL}&seed=6", "no network with the seed 6"),
        (f"/network?{CELL}&window=1,0,0,1", "window must rise"),
        (f"/network?{CELL}&window=1", "window must be left,right,bottom,top"),
        ("/try?try.alpha=1/depth", "α must be a number"),
        ("/try?try.depth=101", "depth must be at most 100"),
        ("/try?try.block=os.system", "block must be"),
    ],
)
def test_a_wrong_address_names_the_cause(site, address, cause):
    assert cause in site.text(address, 400)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin", "Origin": "http://localhost"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Host": "elsewhere.test"}, 400),
    ],
)
def test_other_origins_are_refused(site, folder, headers, status):
    response = site.get("/", headers=headers)
    assert (response.status_code, folder.name in response.text) == (status, status == 200)


def test_a_busy_explorer_says_so(site, monkeypatch):
    monkeypatch.setattr(server, "_PATIENCE", 0.01)
    with site.explorer._turn:
        assert "The explorer is working on another page" in site.text("/", 503)
