"""What it costs that kernels and proofs are generated: for users' models, and against another release."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.bench import own_models
from tunnelmap.bench.processes import output_of, swept
from tunnelmap.models.folding import fold
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import OWN_BLOCK, WHOLE, ModelSettings
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.judge import judge
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.training.engines import simd
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell, Member, TrainSettings

_PACK = 16
_COSTS = ("training", "verdict")
PLAIN = ModelSettings(depth=0, width=0, batch_norm=False, block=WHOLE, path=f"{own_models.__name__}.Plain")
GATED = ModelSettings(batch_norm=False, block=OWN_BLOCK, path=f"{own_models.__name__}.Gated")


def trained(model: ModelSettings, networks: int, epochs: int) -> Ensemble:
    """From the seeds on, so that building a user's modules counts."""
    cell = Cell(completed(model, 2), TrainSettings(epochs=epochs))
    ensemble = Ensemble([Member(cell, seed) for seed in range(networks)])
    simd.train(ensemble, range(epochs))
    return ensemble


def undecided(block: str, networks: int, epochs: int) -> int:
    model = completed(ModelSettings(block=block, inner_width=2 * (block == "canonical")), 2)
    ensemble = trained(model, networks, epochs)
    folded = [fold(each, model, ensemble.cell.task.frame()) for each in ensemble.weights.T]
    return sum(
        judge(*pair).outcome is Outcome.UNDECIDED for pair in zip(folded, certify(folded), strict=True)
    )


def cold_start(depth: int) -> float:
    """The seconds to trace the plain model and compile its kernel, in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        return float(output_of(["-m", __name__, str(depth)], TUNNELMAP_CACHE_DIR=cache))


def against(source: Path, networks: int, repeats: int) -> list[dict[str, float]]:
    """What sweeps of the default cell record as CPU seconds a network: for this release, and for another.

    `source` is the folder that holds the other's package. The two take turns, after a round that compiles.
    What a sweep of one pack records is taken off, since the releases book their loading differently.
    """
    folders = Path(__file__).parents[2], source
    for folder in folders:
        _recorded(folder, _PACK)
    costs = [
        [(_recorded(folder, _PACK + networks) - _recorded(folder, _PACK)) / networks for folder in folders]
        for _ in range(repeats)
    ]
    return [dict(zip(_COSTS, each.tolist(), strict=True)) for each in np.median(costs, axis=0)]


def _recorded(source: Path, networks: int) -> Floats:
    settings = f"seeds={networks}", "device=cpu", "cluster.workers=1", "wandb.mode=disabled"
    with swept(*settings, PYTHONPATH=str(source)) as (_, cost):
        return np.array([cost[f"{name}_cpu_seconds"] for name in _COSTS])


if __name__ == "__main__":
    started = time.perf_counter()
    trained(replace(PLAIN, args=json.dumps({"depth": int(sys.argv[1])})), 1, 0)
    print(time.perf_counter() - started)
