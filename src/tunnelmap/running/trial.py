"""The work of one trial: train an ensemble, and on a CPU judge it too."""

import time

from tunnelmap.checks import first_line
from tunnelmap.running.assessment import Unjudged, assess
from tunnelmap.running.plan import Cost, Training
from tunnelmap.store.keys import cell_key
from tunnelmap.training.engines.self_check import self_check_failure
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Fitter
from tunnelmap.training.settings import Member


def run_job(job: Training, fit: Fitter) -> tuple[bytes, Cost] | Unjudged | str:
    """A GPU leaves the verdicts to other workers and trains on, or says why it cannot be trusted or used."""
    if not job.on_gpu:
        return assess(trained(job, fit))
    import torch

    try:
        return self_check_failure(job.parts[0][0].shape, "cuda", job.engine) or trained(job, fit)
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        return f"it failed on this card ({first_line(error)})"


def trained(job: Training, fit: Fitter) -> Unjudged:
    started = time.time()
    members = [
        Member(cell, seed, job.starts.get((cell, seed)))
        for cell, seeds in job.parts
        for seed in seeds.tolist()
    ]
    members.sort(key=lambda member: member.seed)
    keys = {cell: cell_key(cell) for cell, _ in job.parts}
    ensemble = Ensemble(members)
    starts = ensemble.weights.T.copy()
    clock = time.perf_counter if job.on_gpu else time.process_time
    began = clock()
    snapshots = fit(ensemble, job.engine, job.on_gpu, job.track_every)
    seconds = clock() - began
    weights = ensemble.weights.T.copy()
    rows = [
        {
            "cell": keys[cell],
            "seed": seed,
            "engine": job.engine,
            "track_every": job.track_every,
            "weights": weights[index],
            "initial_weights": starts[index] if cell.stores_its_start else None,
            "history": [{"epoch": epoch, "weights": each[index]} for epoch, each in snapshots.items()]
            or None,
        }
        for index, (cell, seed, _) in enumerate(members)
    ]
    return Unjudged(rows, [cell for cell, _, _ in members], job.box, started, seconds)
