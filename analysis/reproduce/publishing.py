"""Runs the published sweeps, and keeps the part of each that is small enough for the repository."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

import tunnelmap as tm
from analysis.reproduce import sweeps
from analysis.reproduce.raster import raster_outcome
from analysis.reproduce.results import RESULTS
from tunnelmap.store.folder import Folder
from tunnelmap.store.study import networks_of, stored_rows
from tunnelmap.store.tables import with_settings

_LEFT_OUT = "_margin$|_block$|_loss$|^(boxes|saddle_logit|critical_points|track_every)$"
_RASTER_SAMPLE = "init_scale == 1 and seed < 48 and outcome in ['closed', 'tunnel']"
_SHAPE_SAMPLE = "seed < 8 and outcome == 'closed'"


def publish_all(runs: Path) -> None:
    for name, settings in sweeps.SWEEPS.items():
        _keep([tm.load(sweeps.run(settings, runs / name))], name)
    _keep([tm.load(sweeps.run(sweeps.TUNED, runs / "tuned", "tune"))], "tuned")
    for name in ("refined", "tuned"):
        shutil.copy(runs / name / f"{name}.csv", RESULTS / name)
    # A study shows one box at a time.
    _keep([tm.load(sweeps.run(f"+grid=box verdict.box={x}", runs / "box")) for x in sweeps.BOXES], "box")
    sweeps.run(sweeps.EXAMPLES, runs / "examples")
    shutil.rmtree(RESULTS / "examples", ignore_errors=True)
    shutil.copytree(runs / "examples" / "shards", RESULTS / "examples" / "shards")
    shutil.copy(runs / "examples" / "study.json", RESULTS / "examples")
    _keep_networks(
        _measured(runs / "phase", _RASTER_SAMPLE, lambda x: {"raster": raster_outcome(x)}), "raster"
    )
    _keep_networks(_measured(runs / "phase", _SHAPE_SAMPLE, lambda x: asdict(tm.shape(x))), "shapes")
    _counts(runs).to_csv(RESULTS / "trained.csv", index=False)


def _keep(studies: list[tm.Study], name: str) -> None:
    _keep_networks(pd.concat([study.networks for study in studies]), name)
    cells = pd.concat([study.cells for study in studies])
    cells.round(dict.fromkeys(cells.filter(regex="rate|expressivity|share"), 4)).to_csv(
        RESULTS / name / "cells.csv", index=False
    )


def _keep_networks(networks: pd.DataFrame, name: str) -> None:
    """The barrier's bounds are rounded outward to 1/64, so they still hold."""
    compact = networks.drop(columns=networks.filter(regex=_LEFT_OUT).columns).assign(
        barrier_low=np.floor(networks["barrier_low"] * 64) / 64,
        barrier_high=np.ceil(networks["barrier_high"] * 64) / 64,
    )
    (RESULTS / name).mkdir(parents=True, exist_ok=True)
    compact.to_parquet(
        RESULTS / name / "networks.parquet", index=False, compression="zstd", compression_level=19
    )


def _measured(path: Path, sample: str, measure: Callable[[tm.Network], dict[str, object]]) -> pd.DataFrame:
    """The rows of a sample of a study, with the measure's columns."""
    folder = Folder(path)
    rows = with_settings(folder.records(None), folder.cell).query(sample)
    values = [measure(network) for network in networks_of(folder, stored_rows(folder, rows))]
    return rows.drop(columns=["shard", "row", "current"]).join(pd.DataFrame(values, rows.index))


def _counts(runs: Path) -> pd.DataFrame:
    """How many networks each study trained, and how many of them are in no study before it."""
    names = [*sweeps.SWEEPS, "tuned", "tuned/search", "box", "examples"]
    every = pd.concat(Folder(runs / x).records(None, ())[["cell", "seed"]].assign(study=x) for x in names)
    is_new = ~every.duplicated(["cell", "seed"])
    return is_new.groupby(every["study"], sort=False).agg(networks="size", new="sum").reset_index()
