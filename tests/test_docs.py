"""The code of the manual, run as a reader would: in order, in an empty folder."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import command_here, finish, start, without_ray
from matplotlib import pyplot
from PIL import Image, ImageSequence
from problems import ROOT

import tunnelmap as tm

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def here(arguments):
    # Tuning starts Ray Tune, and has a slow test of its own.
    return "" if arguments[0] == "tune" else command_here(*arguments)[0]


def in_a_process(*arguments):
    return finish(start([sys.executable, "-P", "-m", "tunnelmap", *arguments], cwd=Path.cwd()))[0]


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a page's code, and returns what it printed and the names that it defined."""
    monkeypatch.chdir(tmp_path)
    # A run of W&B would take longer than these sweeps, and no page's code reads one.
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "mine", raising=False)

    def run(page, command=here):
        names, output = {}, ""
        for language, title, code in BLOCK.findall(text_of(page)):
            if title:
                Path(title).write_text(code)
            elif language == "sh":
                program, *arguments = shlex.split(code)
                assert program == "tunnelmap"
                output += command(arguments)
            elif language == "python":
                with without_ray():
                    exec(code, names)
        return output + capsys.readouterr().out, names

    yield run
    sys.modules.pop("mine", None)


def assert_pictures(*paths, frames=1):
    """Each decodes, is large enough to read, and has more colours than empty axes in grey have."""
    for path in paths:
        with Image.open(path) as image:
            pictures = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
        assert len(pictures) == frames, path
        for picture in pictures:
            assert min(picture.shape[:2]) >= 200, path
            coloured = picture[np.ptp(picture, axis=2) > 20]
            assert len(coloured) > 1000, path
            assert len(np.unique(coloured @ [1 << 16, 1 << 8, 1])) > 20, path


def test_the_tutorial_shows_what_it_says(follow):
    output, names = follow("tutorial")
    (table,) = (code for language, _, code in BLOCK.findall(text_of("tutorial")) if language == "text")
    assert table in output
    assert "4 confirmed, 0 not checked, 0 refuted" in output
    assert "48 stored, 48 to train" in output

    closed = tm.load("runs/first").cells.set_index(["width", "alpha"])["closed"]
    assert closed[2, 0.01] == closed[2, 100] == 0
    assert min(closed[2, 1], closed[3, 100]) > 8
    assert names["result"].outcome == "tunnel"
    assert (names["net"].logit(names["result"].evidence.path) < 0).all()

    gate = tm.load("runs/gate").cells
    assert gate[["block", "networks", "sampled"]].to_numpy().tolist() == [["mine.Gate", 16, 0]] * 2
    assert Path("mine.py").read_text() == (ROOT / "examples" / "own_block" / "mine.py").read_text()
    phases = [f"runs/{study}/figures/phases-expressivity.png" for study in ("first", "gate")]
    assert_pictures("tunnel.png", "runs/first/figures/rates.png", *phases)


def test_the_guide_to_sweeping(follow):
    follow("sweeping")
    cells = tm.load("runs/deep").cells.sort_values("depth")
    assert cells["epochs"].tolist() == cells["depth"].tolist() == [5, 10, 20]
    assert cells["delta"].tolist() == pytest.approx(cells["depth"] ** -0.5)
    assert (tm.load("runs/sweep").network(seed=0).w.ravel() * [-1, 1] > 2).all()


def test_the_guide_to_python(follow):
    output, names = follow("python")
    networks = names["study"].networks
    assert "max_slope_high" in output
    assert len(networks) == 32
    assert ((networks["mean_slope"] > 0) & (networks["mean_slope"] <= networks["max_slope"])).all()
    assert len(names["judge"].verdicts) >= 2
    assert_pictures("slopes.png")


def test_the_guide_to_own_data(follow):
    output, names = follow("own-data")
    assert "inner class 'ore', 2 anchors" in output
    assert sorted(names["net"].anchors[:, 0]) == pytest.approx([116, 144], abs=4)
    assert tm.load("runs/rings").cells["spread"].tolist() == [0.1, 0.4]
    assert_pictures("ore.png")


def test_the_guide_to_own_activations(follow):
    output, _ = follow("own-activation")
    assert "16 to train on simd (CPU)\n" in output
    assert tm.verdict(tm.load("runs/swish").network(activation="mine.swish", seed=0)).method != "sampled"


@pytest.mark.slow
def test_the_workers_of_ray_find_the_readers_file(follow):
    output, _ = follow("own-activation", lambda arguments: in_a_process(*arguments, "cluster.workers=1"))
    assert "16 to train on simd (CPU)\n" in output
    assert tm.load("runs/swish").cells[["networks", "sampled"]].to_numpy().tolist() == [[8, 0]] * 2


def test_the_guide_to_own_models(follow):
    output, _ = follow("own-model")
    assert "ONNX agrees: True" in output
    assert "it uses aten.atan" in output


def test_the_guide_to_expressivity(follow):
    output, _ = follow("expressivity")
    assert output.startswith("closed 105")
    assert "pieces=1, holes=0, leaking=0, proved=True" in output


@pytest.mark.slow
def test_the_example_of_tuning(follow):
    quickly = "cluster.workers=1", "executor=local"
    follow("expressivity", lambda arguments: in_a_process(*arguments, *quickly))
    tuned = pd.read_csv("runs/tuned/tuned.csv")
    assert tuned["alpha"].tolist() == [0.01, 1]
    assert tuned["lr"].between(1e-3, 1).all()


def test_the_guide_to_odes_and_mlps(follow):
    output, _ = follow("odes-and-mlps")
    distances = re.findall(r"Distance\(measured=([\d.e+-]+), theorem=([\d.e+-]+)", output)
    assert len(distances) == 2
    assert all(0 < float(measured) <= float(bound) for measured, bound in distances)


def test_the_guide_to_one_network(follow):
    output, names = follow("one-network")
    assert "theorem_4_17_general" in output
    assert names["result"].outcome == "tunnel"
    assert names["history"]["epoch"].tolist() == [0, 20, 40]
    assert_pictures("network.png", "layers.png")
    losses, barriers = tm.plot(names["history"]).axes
    assert losses.lines[0].get_ydata().tolist() == names["history"]["train_loss"].tolist()
    assert "barrier" in barriers.get_ylabel()
    assert np.ptp(pyplot.imread("history.png")[..., :3]) > 0.5
    assert_pictures("training.gif", frames=3)


@pytest.mark.slow
def test_the_analysis_guide_runs_on_the_published_results(follow):
    Path("analysis").symlink_to(ROOT / "analysis")
    output, _ = follow("analysis")
    assert all(word in output for word in ("certified_share", r"\toprule", "never"))
    captions = [pyplot.figure(number).get_label() for number in pyplot.get_fignums()]
    words = ("tunnel rate", "accuracy", "crossover", "against epoch")
    assert [word in caption for word, caption in zip(words, captions, strict=True)] == [True] * 4


def test_the_index_of_the_api_has_each_public_name_once():
    assert sorted(re.findall(r"^- `(\w+)`", text_of("api"), re.MULTILINE)) == sorted(tm.__all__)


def test_the_contents_list_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", text_of("README")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_every_link_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, section in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (section and section not in sections_of(target)):
                broken.append(f"{page.name}: {name}#{section}")
    assert broken == []


def sections_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings}
