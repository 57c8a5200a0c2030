"""`train.schedule` and `train.warmup`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.graph.reproducible import cos
from tunnelmap.training.settings import TrainSettings

# The factor on the learning rate, as the steps after the warm-up go from 0 toward 1.
_SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": np.ones_like,
    "cosine": lambda progress: (1 + cos(np.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}


def rate_factors(train: TrainSettings, steps: ArrayLike, total: int) -> NDArray[np.float64]:
    """At those of `total` steps, which count from 0."""
    done, rising = np.asarray(steps, np.float64), round(train.warmup * total)
    falling = _SCHEDULES[train.schedule]((done - rising) / max(1, total - rising))
    return np.where(done < rising, (done + 1) / max(1, rising), falling)
