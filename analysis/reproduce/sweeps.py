"""The published sweeps, and the part of each that is small enough to keep in the repository."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tunnelmap as tm
from analysis.reproduce.raster import raster_outcomes

SWEEPS = {
    **{grid: f"+grid={grid}" for grid in ("phase", "protocol", "scope", "eps", "epochs", "xor", "width")},
    "figure16": "model.delta=0.1 model.depth=20 train.epochs=100 train.protocol=[plain,rollback] seeds=512",
    "refined": "+grid=alpha seeds=32 refine=alpha refine_width=0.05",
}
BOXES = (2, 2.5, 5, 10)
# A whole study with its weights and histories, for the notebook on one network.
EXAMPLES = "model.alpha=[0.01,1,10] train.track_every=30 seeds=8"
_LEFT_OUT = "_margin$|_block$|_loss$|^(boxes|saddle_logit|critical_points|track_every)$"


def run_all(runs: Path, results: Path) -> None:
    for name, settings in SWEEPS.items():
        _keep([_sweep(settings, runs / name)], results / name)
    shutil.copy(runs / "refined" / "refined.csv", results / "refined")
    # A study shows one box at a time.
    _keep([_sweep(f"+grid=box verdict.box={box}", runs / "box") for box in BOXES], results / "box")
    _sweep(EXAMPLES, runs / "examples")
    shutil.rmtree(results / "examples", ignore_errors=True)
    shutil.copytree(runs / "examples" / "shards", results / "examples" / "shards")
    shutil.copy(runs / "examples" / "study.json", results / "examples")
    _keep_networks(raster_outcomes(runs / "phase"), results / "raster")


def _sweep(settings: str, out: Path) -> tm.Study:
    command = ["tunnelmap", "sweep", *settings.split(), "device=cpu", "wandb.mode=disabled", f"out={out}"]
    print(*command, flush=True)
    if status := subprocess.call([sys.executable, "-m", *command]):
        sys.exit(status)
    return tm.load(out)


def _keep(studies: list[tm.Study], folder: Path) -> None:
    _keep_networks(pd.concat([study.networks for study in studies]), folder)
    cells = pd.concat([study.cells for study in studies])
    cells.round(dict.fromkeys(cells.filter(regex="rate|expressivity|share"), 4)).to_csv(
        folder / "cells.csv", index=False
    )


def _keep_networks(networks: pd.DataFrame, folder: Path) -> None:
    """The barrier's bounds are rounded outward to 1/64, so they still hold."""
    compact = networks.drop(columns=networks.filter(regex=_LEFT_OUT).columns).assign(
        barrier_low=np.floor(networks["barrier_low"] * 64) / 64,
        barrier_high=np.ceil(networks["barrier_high"] * 64) / 64,
    )
    folder.mkdir(parents=True, exist_ok=True)
    compact.to_parquet(folder / "networks.parquet", index=False, compression="zstd", compression_level=19)
