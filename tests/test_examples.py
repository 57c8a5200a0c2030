"""The examples, at a size that CI can afford."""

import runpy
import sys

import numpy as np
import pytest
from commands import without_ray
from matplotlib.figure import Figure
from PIL import Image
from problems import ROOT

import tunnelmap as tm

SMALL = ["seeds=4", "train.epochs=10"]
# The metric that each example estimates, and words from the labels of its figure's two axes.
SHOWN = {
    "depth_scaling": ("expressivity", "depth", "close"),
    "lightning_module": ("expressivity", "α", "penalty"),
    "momentum_resnet": ("expressivity", "α", "gamma"),
    "own_measure": ("steepness", "α", "depth"),
    "weight_decay": ("expressivity", "α", "decay"),
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [path.name, *SMALL])
    saved, save = {}, Figure.savefig

    def save_and_keep(figure, target, **options):
        saved[target] = figure
        save(figure, target, **options)

    monkeypatch.setattr(Figure, "savefig", save_and_keep)
    with without_ray():
        study = runpy.run_path(str(path), run_name="__main__")["study"]
    assert "_high" in capsys.readouterr().out

    metric, across, upward = SHOWN[path.stem]
    rates = tm.rates(study.networks, metric)
    assert (rates["networks"] == 4).all()
    assert rates[metric].between(rates[f"{metric}_low"], rates[f"{metric}_high"]).all()

    (file,) = tmp_path.glob("runs/*.png")
    figure = saved[f"runs/{file.name}"]
    ax = figure.axes[0]
    assert ax.has_data()
    assert across in ax.get_xlabel() + figure.get_supxlabel()
    assert upward in ax.get_ylabel() + figure.get_supylabel()
    with Image.open(file) as image:
        picture = np.asarray(image.convert("RGB"))
    assert min(picture.shape[:2]) >= 200
    assert (np.ptp(picture, axis=2) > 20).sum() > 1000
