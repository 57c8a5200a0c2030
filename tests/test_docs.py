"""The code of the guides, run as a reader would: in order, in an empty folder."""

import re
import shlex
import shutil
import sys

import pandas as pd
import pytest
from commands import command_here, finish, start, without_ray
from problems import ROOT

import tunnelmap as tm

pytestmark = pytest.mark.slow

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "printed", "written"),
    [
        ("own-data", "inner class 'ore', 2 anchors", ["ore.png"]),
        ("own-activation", "16 to train on simd (CPU)\n", []),
        ("own-model", "it uses aten.atan", ["gate.png", "runs/gate/figures/phases-expressivity.png"]),
        ("python", "max_slope_high", ["slopes.png"]),
        ("expressivity", "pieces=1, holes=0, leaking=0, proved=True", []),
        ("limits", "Distance(measured=", []),
        ("one-network", "theorem_4_17_general", ["network.png", "layers.png", "history.png", "training.gif"]),
    ],
)
def test_a_guide_runs(page, printed, written, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    names, output = {}, ""
    for language, title, code in BLOCK.findall((ROOT / "docs" / f"{page}.md").read_text()):
        if title:
            (tmp_path / title).write_text(code)
        elif language == "sh":
            command, *arguments = shlex.split(code)
            if page in ("own-activation", "expressivity"):
                # Ray's workers must find the reader's file too, and tuning imports Ray.
                command = [sys.executable, "-P", "-m", command, *arguments, "cluster.workers=1"]
                command += ["executor=local", "wandb.mode=disabled"] * (page == "expressivity")
                output += finish(start(command, cwd=tmp_path))[0]
            else:
                output += command_here(*arguments)[0]
        else:
            with without_ray():
                exec(code, names)
    assert printed in output + capsys.readouterr().out
    assert all((tmp_path / name).stat().st_size > 10_000 for name in written)


def test_the_analysis_guide_runs_on_the_published_results(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = (
        code
        for kind, _, code in BLOCK.findall((ROOT / "docs" / "analysis.md").read_text())
        if kind == "python"
    )
    exec(code, {})
    assert "certified_share" in capsys.readouterr().out


def test_a_data_set_and_a_goal_are_one_file_each(tmp_path):
    package = shutil.copytree(ROOT / "src" / "tunnelmap", tmp_path / "tunnelmap")
    shutil.copytree(ROOT / "conf", package / "conf")
    *files, (_, _, command) = BLOCK.findall((ROOT / "docs" / "extending.md").read_text())
    for _, title, code in files:
        (package / title).write_text(code)
    finish(start([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path))
    cells = pd.read_csv(tmp_path / "runs" / "sweep" / "cells.csv")
    assert cells[["tunnel", "sampled"]].iloc[0].tolist() == [8, 0]
    assert cells["closed"][1] > 4
    with pytest.raises(tm.InputError, match="newer release"):
        tm.load(tmp_path / "runs" / "sweep")


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, section in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if section:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                assert section in {re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings}, (
                    page.name
                )
