"""The work of one trial: train an ensemble, and on a CPU judge it too."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tunnelmap.checks import first_line
from tunnelmap.running.assessment import Unjudged, assess
from tunnelmap.running.jobs import Cost, Training
from tunnelmap.store.keys import cell_key
from tunnelmap.training.engines.race import is_card_faster
from tunnelmap.training.engines.self_check import self_check_failure
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import Fitter
from tunnelmap.training.settings import Member

# A shard, or networks for the CPUs to judge, or why the CPUs must train them.
Result = tuple[bytes, Cost] | Unjudged | str
SLOWER = "the card is slower"


def run_job(job: Training, fit: Fitter) -> Result | list[Result]:
    """A GPU has a result for the job and for each beside it. It leaves the verdicts to other workers."""
    if not job.on_gpu:
        return assess(trained(job, fit))
    jobs = job, *job.beside
    try:
        refusals = [_refusal(each, sum(map(len, jobs))) for each in jobs]
        # One after the other, as building a user's modules draws on PyTorch's one random generator.
        runs = [_prepared(each, fit) for each, refusal in zip(jobs, refusals, strict=True) if not refusal]
        with ThreadPoolExecutor(len(jobs)) as threads:
            results = iter(list(threads.map(_on_a_stream, runs)) if len(runs) > 1 else [x() for x in runs])
    except RuntimeError as error:
        # The driver, cuBLAS and PyTorch each raise their own kind. Any other fault shows again on the CPUs.
        return [f"it failed on this card ({first_line(error)})"] * len(jobs)
    return [refusal or next(results) for refusal in refusals]


def _refusal(job: Training, networks: int) -> str:
    if failure := self_check_failure(job.shape, "cuda", job.engine):
        return failure
    return SLOWER if job.rivals and not is_card_faster(job.shape, job.engine, networks, job.rivals) else ""


def _on_a_stream(run: Callable[[], Unjudged]) -> Unjudged:
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        return run()


def trained(job: Training, fit: Fitter) -> Unjudged:
    return _prepared(job, fit)()


def _prepared(job: Training, fit: Fitter) -> Callable[[], Unjudged]:
    started = time.time()
    members = [
        Member(cell, seed, job.starts.get((cell, seed)))
        for cell, seeds in job.parts
        for seed in seeds.tolist()
    ]
    members.sort(key=lambda member: member.seed)
    return partial(_fitted, job, Ensemble(members), fit, started)


def _fitted(job: Training, ensemble: Ensemble, fit: Fitter, started: float) -> Unjudged:
    keys, members = {cell: cell_key(cell) for cell, _ in job.parts}, ensemble.members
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
            "start": starts[index],
            "initial_weights": starts[index] if cell.stores_its_start else None,
            "history": [{"epoch": epoch, "weights": each[index]} for epoch, each in snapshots.items()]
            or None,
        }
        for index, (cell, seed, _) in enumerate(members)
    ]
    # A GPU's networks go to other processes, which draw the points sooner than they could receive them.
    points = (
        {}
        if job.on_gpu
        else {x.seed: ensemble.rows[k] for x, k in zip(members, ensemble.sources, strict=True)}
    )
    return Unjudged(rows, [cell for cell, _, _ in members], job.box, started, seconds, points)
