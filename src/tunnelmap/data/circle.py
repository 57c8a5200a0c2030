"""Circle: a disc (label 0) inside a ring (label 1)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.data.settings import DataSettings
from tunnelmap.networks.seeding import Stream, generator

_DISC = (0.0, 0.4)
_RING = (0.5, 1.0)


class Sample(NamedTuple):
    """Each row is a point's coordinates, then its label."""

    train: NDArray[np.float32]
    test: NDArray[np.float32]


def draw(data: DataSettings, seed: int) -> Sample:
    """Equal classes, uniform in area, standardised together and then split at random."""
    random = generator(seed, Stream.DATA)
    count = data.train_size + data.test_size
    labels = np.arange(count) >= count // 2
    least, most = np.where(labels[:, None], _RING, _DISC).T
    radius = np.sqrt(random.uniform(least**2, most**2))
    angle = random.uniform(0, 2 * np.pi, count)
    coordinates = [(x - x.mean()) / x.std() for x in (radius * np.cos(angle), radius * np.sin(angle))]
    rows = np.column_stack([*coordinates, labels]).astype(np.float32)[random.permutation(count)]
    return Sample(rows[: data.train_size], rows[data.train_size :])
