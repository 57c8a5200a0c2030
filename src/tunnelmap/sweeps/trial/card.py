"""Trains jobs on a GPU, unless it fails its self-check or would be slower than the CPUs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tunnelmap.errors import first_line
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.trial.training import Unjudged, prepare, train
from tunnelmap.training.engines.race import is_card_faster
from tunnelmap.training.engines.self_check import self_check_failure
from tunnelmap.training.fitting import Fitter

SLOWER = "the card is slower"


def trained_on_a_card(job: Training, fit: Fitter) -> list[Unjudged | str]:
    """For the job and each beside it: its networks, or why the CPUs must train them."""
    jobs = job, *job.beside
    try:
        refusals = [_refusal(each, sum(map(len, jobs))) for each in jobs]
        # One after the other, as building a user's modules draws on PyTorch's one random generator.
        runs = [
            partial(train, prepare(each), fit)
            for each, refusal in zip(jobs, refusals, strict=True)
            if not refusal
        ]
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
