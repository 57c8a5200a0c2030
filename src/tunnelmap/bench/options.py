"""What it costs to sweep from Python, and to turn an option of training on."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tunnelmap.bench.processes import output_of
from tunnelmap.bench.timings import median_seconds
from tunnelmap.models.settings import ModelSettings
from tunnelmap.training.engines import simd
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell, Member, TrainSettings

OPTIONS: dict[str, dict[str, Any]] = {
    "weight decay": {"weight_decay": 0.01},
    "AdamW": {"optimizer": "adamw", "weight_decay": 0.01},
    "SGD with momentum": {"optimizer": "sgd", "momentum": 0.9},
    "clipping": {"clip": 1.0},
    "cosine with warm-up": {"schedule": "cosine", "warmup": 0.1},
}
_TWO_SWEEPS = """
import sys, time, tunnelmap as tm
for name in "ab":
    tm.sweep(seeds=32, device="cpu", out=f"{sys.argv[1]}/{name}")
    print("done", time.time())
"""


def python_sweeps(repeats: int) -> tuple[float, float]:
    """The seconds from an interpreter's start to the end of `tm.sweep`, and those of a second call."""
    seconds = []
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory() as out:
            began, lines = time.time(), output_of(["-c", _TWO_SWEEPS, out]).splitlines()
        seconds.append(np.diff([began, *(float(line[5:]) for line in lines if line.startswith("done"))]))
    # The first round fills the caches.
    first, second = np.median(seconds[1:], axis=0).tolist()
    return first, second


def option_costs(epochs: int, repeats: int) -> dict[str, float]:
    """The time of the `simd` engine with each option, over that without. They take turns."""
    usual, free = TrainSettings(epochs=epochs), ModelSettings(batch_norm=False)
    cells = [Cell(train=replace(usual, **each)) for each in ({}, *OPTIONS.values())]
    # These two are for networks without batch norm.
    scaled = replace(free, scale_input=0.5, scale_blocks=2.0, scale_output=2.0)
    cells += [Cell(free, usual), Cell(free, replace(usual, weight_bound=3.0)), Cell(scaled, usual)]
    ensembles = [Ensemble([Member(cell, seed) for seed in range(16)]) for cell in cells]
    runs = [partial(simd.train, each, range(epochs)) for each in ensembles]
    plain, *others, without_norm, bounded, matched = median_seconds(runs, repeats)
    ratios = {name: seconds / plain for name, seconds in zip(OPTIONS, others, strict=True)}
    return ratios | {"weight bound": bounded / without_norm, "matched factors": matched / without_norm}
