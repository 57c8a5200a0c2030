"""The studies that the explorer opens: old, growing, damaged, published and oddly named ones."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import sweep_here, swept
from problems import FIXTURES
from sites import CELL, GRID, Site

import tunnelmap as tm
from analysis.reproduce import sweeps
from tunnelmap.explorer import server
from tunnelmap.store.folder import Folder

pytestmark = pytest.mark.slow

NAME = "<img src=x onerror=alert(1)>'\"&.csv"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    sweep_here(folder, f"{GRID} seeds=6 train.track_every=20")
    return folder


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
