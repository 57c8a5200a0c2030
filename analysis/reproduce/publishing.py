"""Keeps the part of each study that is small enough for the repository, and measures what needs weights."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tunnelmap as tm
from analysis.reproduce import possible, sweeps
from analysis.reproduce.raster import raster_outcome
from analysis.reproduce.results import RESULTS
from tunnelmap.store.outcomes import ABOUT
from tunnelmap.store.study import history_of, networks_of, stored_rows
from tunnelmap.store.tables import as_csv, cell_table, varying

_LEFT_OUT = (
    r"^(?!initial_corners_margin|fold_block).*_(margin|block|loss)$|^(boxes|saddle_logit|critical_points)$"
)
_RASTER_SAMPLE = "init_scale == 1 and seed < 32 and outcome in ['closed', 'tunnel']"


def publish_all(runs: Path) -> None:
    shutil.rmtree(RESULTS, ignore_errors=True)
    for name, (about, _) in sweeps.STUDIES.items():
        (RESULTS / name).mkdir(parents=True)
        (RESULTS / name / ABOUT).write_text(f"{about}\n", encoding="utf-8")
        (_keep_whole if name in sweeps.WHOLE else _keep_outcomes)(runs / name)
    shutil.copy(runs / "refined" / "refined.csv", RESULTS / "refined")
    time = tm.load(runs / "time")
    _write(_compact(time.histories), RESULTS / "time" / "histories.parquet")
    _write(_sign_changes(time), RESULTS / "time" / "signs.parquet")
    _write(_rasters(tm.load(runs / "phase")), RESULTS / "phase" / "rasters.parquet")
    possible.keep_smallest(_closed_networks(runs))


def _keep_whole(run: Path) -> None:
    for part in (run / name for name in ("shards", "graphs") if (run / name).exists()):
        shutil.copytree(part, RESULTS / run.name / part.name)
    for name in ("study.json", "cells.csv", "networks.parquet"):
        shutil.copy(run / name, RESULTS / run.name)


def _keep_outcomes(run: Path) -> None:
    networks = _compact(tm.load(run).networks)
    _write(networks, RESULTS / run.name / "networks.parquet")
    (RESULTS / run.name / "cells.csv").write_bytes(as_csv(cell_table(networks)))


def _compact(networks: pd.DataFrame) -> pd.DataFrame:
    """The barrier's bounds are rounded outward to 1/64, so they still hold."""
    left_out = networks.filter(regex=_LEFT_OUT).columns
    if not networks["track_every"].any():
        left_out = left_out.append(pd.Index(["initial_corners_margin"]))
    return networks.drop(columns=left_out).assign(
        barrier_low=np.floor(networks["barrier_low"] * 64) / 64,
        barrier_high=np.ceil(networks["barrier_high"] * 64) / 64,
    )


def _write(frame: pd.DataFrame, file: Path) -> None:
    frame.to_parquet(file, index=False, compression="zstd", compression_level=19)


def _networks_in(study: tm.Study, rows: pd.DataFrame) -> list[tm.Network]:
    return networks_of(study._folder, stored_rows(study._folder, rows))


def _sign_changes(study: tm.Study) -> pd.DataFrame:
    """The shares of a network's block weights whose sign has changed in the end, and at any tracked epoch."""
    shares = []
    for row in stored_rows(study._folder, study._table):
        weights = np.array([network.w for network in history_of(study._folder, row)["network"]])
        has_changed = (weights * weights[0] < 0).reshape(len(weights), -1)
        is_finite = np.isfinite(weights).all()
        shares.append(
            (has_changed[-1].mean(), has_changed.any(axis=0).mean()) if is_finite else (np.nan,) * 2
        )
    rows = study.networks[[*varying(study.cells), "seed"]]
    return rows.join(pd.DataFrame(shares, rows.index, ["changed_in_the_end", "changed_ever"]))


def _rasters(study: tm.Study) -> pd.DataFrame:
    rows = study._table.query(_RASTER_SAMPLE)
    outcomes = list(map(raster_outcome, _networks_in(study, rows)))
    return rows[[*varying(study.cells), "seed", "outcome"]].assign(raster=outcomes)


def _closed_networks(runs: Path) -> Iterator[tm.Network]:
    """The closed networks of the bounded studies, and a witness for each α."""
    for name in sweeps.BOUNDED:
        study = tm.load(runs / name)
        rows = study._table.query("outcome == 'closed'").drop_duplicates("weights_digest")
        yield from _networks_in(study, rows)
    for alpha in tm.load(runs / "bound").cells["alpha"].unique():
        yield tm.witness(alpha, 10)
