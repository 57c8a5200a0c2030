"""The explorer's pages and files, through its web application and without a browser."""

import html
import io
import re
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from commands import sweep_here, swept, without_ray
from problems import CASES, FIXTURES

import tunnelmap as tm
from analysis.reproduce import sweeps
from tunnelmap.explorer import server, zoom
from tunnelmap.explorer.library import Library
from tunnelmap.store.folder import Folder

pytestmark = pytest.mark.slow

GRID = "model.alpha=[0.1,1,inf] model.depth=[2,3] model.batch_norm=[true,false] train.epochs=40 train.lr=0.03"
CELL = "at.alpha=1.0&at.depth=3&at.batch_norm=True"
NAME = "<img src=x onerror=alert(1)>'\"&.csv"


class Site:
    def __init__(self, folder, temporary):
        self.explorer = server.Explorer(Library(folder, temporary))
        self.temporary = temporary
        self.get = self.explorer.app.test_client().get

    def text(self, address, status=200):
        response = self.get(address)
        assert response.status_code == status, response.text[-1500:]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())

    def links(self, address, path):
        return [html.unescape(x) for x in re.findall(rf'href="\.({path}[^"]*)"', self.get(address).text)]

    def table(self, address):
        return pd.read_csv(io.StringIO(self.get(f"{address}&as=csv").text))

    def run(self, address):
        """The names that the page's Python lines define."""
        (code,) = re.findall('<pre id="code".*?>(.*)</pre>', self.get(address).text, re.S)
        with without_ray(), chdir(self.temporary):
            exec(html.unescape(code), names := {})
        return names

    def follow(self):
        source = self.explorer._library.study(server.Address("/", {}))
        source._due = 0
        return self.get("/version").text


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


@pytest.mark.parametrize("study", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_every_cell_of_every_format_opens(study, tmp_path):
    site, expected = Site(study, tmp_path), tm.load(study).networks
    now = site.explorer._library.study(server.Address("/", {})).now
    assert site.links("/", "/cell")
    found = 0
    for cell in now.cells.index:
        links = site.links(
            str(server.Address("/cell", now.named(now.cells.loc[[cell]], "at.")))[1:], "/network"
        )
        assert "Certificates" in site.text(links[0])
        found += len(links)
    assert found == len(expected)


def test_a_study_is_followed_from_empty_to_damaged(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "study", ignore=shutil.ignore_patterns("*.parquet"))
    site, shards = Site(copy, tmp_path), Folder(folder).shard_paths()
    with Folder(copy).locked():
        assert "holds no networks yet" in site.text("/")
        assert site.follow() == site.follow()
        shutil.copy(shards[0], copy / "shards")
        site.follow()
        assert f"{72 - len(tm.load(copy).networks)} networks that a sweep asked for" in site.text("/")
    shutil.copytree(folder / "shards", copy / "shards", dirs_exist_ok=True)
    site.follow()
    assert "missing" not in site.text("/")
    (copy / "shards" / shards[0].name).write_bytes(b"cut short")
    site.follow()
    assert (
        f"1 of the study's files of networks are damaged and left out, among them shards/{shards[0].name}"
        in site.text("/")
    )
    shutil.rmtree(copy)
    site.follow()
    assert "as it last opened" in site.text("/")


def test_a_table_without_weights_trains_its_networks_again_and_says_if_they_differ(folder, tmp_path):
    networks = tm.load(folder).networks
    networks.loc[networks["seed"] == 5, "outcome"] = "undecided"
    networks.loc[networks["depth"] == 2, "block"] = "mine.Gate"
    networks.to_parquet(tmp_path / "networks.parquet")
    site, cell = Site(tmp_path, tmp_path), f"{CELL}&at.block=outer"
    assert "came out as listed" in site.text(f"/network?{cell}&seed=0")
    stored = tm.load(folder).network(alpha=1, depth=3, batch_norm=True, seed=0)
    assert np.array_equal(site.run(f"/network?{cell}&seed=0")["net"].w, stored.w)
    assert re.search("1 of 6 came out otherwise.* 5: undecided, but here ", site.text(f"/cell?{cell}"))
    assert "model.block=mine.Gate needs code that is not here" in site.text(
        f"/cell?{CELL.replace('=3', '=2')}"
    )


@pytest.mark.parametrize("name", sweeps.STUDIES)
def test_a_published_study_opens_on_its_own_grid_and_down_to_a_proof(name, tmp_path):
    site = Site(None, tmp_path)
    page, cells = site.get(f"/?study={name}").text, site.links(f"/?study={name}", "/cell")
    assert sweeps.STUDIES[name][0] in html.unescape(page)
    assert page.count("<td></td>") <= len(cells)
    assert not re.search(r"<select[^>]*>\s*<option[^>]*>[^<]*</option>\s*</select>", page)
    seed = site.table(cells[0])["seed"].min()
    text = site.text(f"{cells[0].replace('/cell', '/network')}&seed={seed}")
    assert "Certificates" in text
    assert name in sweeps.WHOLE or "The weights came out as listed" in text


def test_delta_runs_against_depth_in_the_published_phase_study(tmp_path):
    table = Site(None, tmp_path).table("/?x=delta&y=depth")
    assert table[["delta", "depth", "eps"]].nunique().tolist() == [9, 5, 1]


def test_names_stay_text(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    for name, radius in ((NAME, 0.5), ("plain.csv", 0.6)):
        pd.DataFrame(points).add_prefix("x").assign(label=np.hypot(*points.T) > radius).to_csv(
            tmp_path / name, index=False
        )
    files = {"name": "file", "path": [tmp_path / NAME, tmp_path / "plain.csv"]}
    swept("model.depth=2", "train.epochs=2", seeds=1, data=files, out=tmp_path / "study")
    site = Site(tmp_path / "study", tmp_path)
    cell = site.links("/", "/cell")[0]
    for address in ("/", cell, site.links(cell, "/network")[0], "/compare"):
        assert NAME in site.text(address)
        assert "<img src=x" not in site.get(address).text
        assert "figure" in site.run(address)


def test_what_is_no_study_is_refused(refused, tmp_path):
    assert "is not a study" in refused("explore", "absent")
    assert "--port must be at most 65535" in refused("explore", "--port", "70000")
    (tmp_path / "networks.parquet").write_text("nothing")
    assert "networks.parquet is damaged" in refused("explore", ".")
