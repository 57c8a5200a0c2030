"""The examples, at a size that CI can afford."""

import runpy
import sys

import pytest
from commands import without_ray
from problems import ROOT

pytestmark = pytest.mark.slow

SMALL = ["seeds=4", "train.epochs=10"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [path.name, *SMALL])
    with without_ray():
        runpy.run_path(path, run_name="__main__")
    assert "_high" in capsys.readouterr().out
    (figure,) = tmp_path.glob("runs/*.png")
    assert figure.stat().st_size > 10_000
