"""What a flood fill on a picture of the prediction would have said, where a proof says what is so."""

import numpy as np
from numpy.typing import NDArray

import tunnelmap as tm

PIXELS = 201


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
