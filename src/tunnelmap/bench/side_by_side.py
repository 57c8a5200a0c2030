"""Times whole trials and the JAX peer in turns, in a process that is held to one core.

With several cores, JAX's threads would spend CPU time on waiting for each other.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tunnelmap.bench.processes import output_of
from tunnelmap.machine import ONE_THREAD
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.store.folder import Folder
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.trial.training import prepare, train
from tunnelmap.sweeps.trial.trial import assess
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.settings import Cell, Member, TrainSettings

PEER_SIZES = (8, 16, 32, 64, 128)
_PEER_EPOCHS = 10
Timings = Iterator[tuple[str, float]]


def measured(quick: bool) -> dict[str, float]:
    """The median CPU seconds a network, by names such as "10 verdict", "gated training" and "10 JAX 64"."""
    # As in a sweep's workers. PyTorch's threads would spin on the one core, each waiting for the other.
    return dict(json.loads(output_of(["-m", __name__, str(int(quick))], JAX_PLATFORMS="cpu", **ONE_THREAD)))


def _trial(name: str, cell: Cell, networks: int, track_every: int = 0) -> Timings:
    """From the seeds to a stored shard."""
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        job = Training(((cell, np.arange(networks)),), "simd", False, track_every, None, 0, {})
        shard, cost = assess(train(prepare(job), fit))
        Folder(Path(out)).add_shard(shard)
        whole = time.process_time() - began
    for part, seconds in {"whole": whole, "training": cost.training, "verdict": cost.verdicts}.items():
        yield f"{name} {part}", seconds / networks


def _peer(name: str, run: Callable[[], object], share: float) -> Timings:
    began = time.process_time()
    run()
    yield name, (time.process_time() - began) / share


def _main(quick: bool) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from tunnelmap.bench.any_model import GATED

    networks, repeats, train = (2, 1, TrainSettings(epochs=1)) if quick else (256, 5, TrainSettings())
    models = {
        "10": ModelSettings(),
        "40": ModelSettings(depth=2 if quick else 40),
        "gated": completed(GATED, 2),
    }
    runs = [partial(_trial, name, Cell(model, train), networks) for name, model in models.items()]
    runs.append(partial(_trial, "tracked", Cell(train=train), networks, max(1, train.epochs // 10)))
    for size in PEER_SIZES[: 1 if quick else None] if find_spec("jax") else ():
        from tunnelmap.bench.jax_peer import trainer

        ensemble, epochs = Ensemble([Member(Cell(), k) for k in range(size)]), min(train.epochs, _PEER_EPOCHS)
        for name in ("10", "gated"):
            run = trainer(ensemble, epochs, name == "gated")
            runs.append(partial(_peer, f"{name} JAX {size}", run, size * epochs / train.epochs))
    seconds = defaultdict(list)
    for name, each in (pair for run in runs * (repeats + 1) for pair in run()):
        seconds[name].append(each)
    # The first round compiles.
    print(json.dumps({name: statistics.median(each[1:]) for name, each in seconds.items()}))


if __name__ == "__main__":
    _main(sys.argv[1] == "1")
