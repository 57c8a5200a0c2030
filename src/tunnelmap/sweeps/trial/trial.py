"""A job's way through a trial: its networks are prepared, trained, judged and encoded for the store."""

import time

from tunnelmap import machine
from tunnelmap.store import shards
from tunnelmap.sweeps.planning.jobs import Cost, Training
from tunnelmap.sweeps.trial.card import trained_on_a_card
from tunnelmap.sweeps.trial.judging import add_metrics, add_verdicts
from tunnelmap.sweeps.trial.training import Unjudged, prepare, train
from tunnelmap.training.fitting import Fitter

# A shard, or networks for the CPUs to judge, or why the CPUs must train them.
Result = tuple[bytes, Cost] | Unjudged | str


def run_job(job: Training, fit: Fitter) -> Result | list[Result]:
    """A GPU has a result for the job and for each beside it, and leaves `assess` to other workers."""
    if job.on_gpu:
        return [*trained_on_a_card(job, fit)]
    prepared = prepare(job)
    trained = train(prepared, fit)
    return assess(trained)


def assess(work: Unjudged) -> tuple[bytes, Cost]:
    """Judges trained or stored networks. Returns their shard, which the driver writes to the study."""
    add_metrics(work)
    began = time.process_time()
    add_verdicts(work)
    verdicts = time.process_time() - began
    shard = shards.encode(work.rows)
    return shard, Cost(work.began, time.time(), work.training, verdicts, machine.peak_memory())
