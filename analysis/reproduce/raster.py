"""What a flood fill on a picture of the prediction would have said, where a proof says what is so."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import tunnelmap as tm
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.tables import with_settings

PIXELS = 201
SAMPLE = "init_scale == 1 and seed < 48 and outcome in ['closed', 'tunnel']"


def raster_outcomes(path: Path) -> pd.DataFrame:
    """The rows of the `SAMPLE`, with the raster's outcome in the column `raster`."""
    folder = Folder(path)
    rows = with_settings(folder.records(None), folder.cell).query(SAMPLE)
    outcomes = {index: raster_outcome(network) for index, network in _networks(folder, rows)}
    return rows.drop(columns=["shard", "row", "current"]).assign(raster=pd.Series(outcomes))


def _networks(folder: Folder, rows: pd.DataFrame) -> Iterator[tuple[int, tm.Network]]:
    """Shard by shard, which for thousands is much faster than `Study.network`."""
    for name, part in rows.groupby("shard", observed=True):
        stored = shards.read(folder.shards / str(name), ["cell", "weights"]).take(part["row"].to_numpy())
        for index, row in zip(part.index, stored.to_pylist(), strict=True):
            yield index, shards.network_of(row, folder.cell(row["cell"]), None)


def raster_outcome(network: tm.Network) -> str:
    axis = np.linspace(-network.box, network.box, PIXELS)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    region = _region(network.logit(points).reshape(PIXELS, PIXELS) < 0)
    return "tunnel" if region[[0, -1]].any() or region[:, [0, -1]].any() else "closed"


def _region(inner: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The inner pixels that the centre reaches through their sides, found a whole run of pixels at a time."""
    region, size = np.zeros_like(inner), 0
    region[PIXELS // 2, PIXELS // 2] = inner[PIXELS // 2, PIXELS // 2]
    runs = [
        np.cumsum(~np.pad(each, ((0, 0), (1, 0)))).reshape(PIXELS, -1)[:, 1:] for each in (inner, inner.T)
    ]
    while region.sum() > size:
        size = int(region.sum())
        for labels in (runs[0], runs[1].T):
            region = inner & np.isin(labels, labels[region], kind="table")
    return region
