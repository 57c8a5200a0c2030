"""The independent random streams of a seed. They ignore the cell, so cells compare in pairs."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    DATA = 0
    OUTER_LAYERS = 1
    BLOCKS = 2
    BATCH_ORDER = 3
    TILDES = 4
    OWN_CODE = 5
    LABEL_NOISE = 6
    SCORES = 7


def generator(seed: int, stream: Stream) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64([seed, int(stream)]))
