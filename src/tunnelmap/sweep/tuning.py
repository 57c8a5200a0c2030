"""Schedules jobs as Ray Tune trials. Import this only inside `private_ray`."""

import gc
import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from tunnelmap.sweep.plan import Cost, Job
from tunnelmap.topology.judge import ContradictionError

_ATTEMPTS = 3

OnResult = Callable[[Job, bytes, Cost], None]


class EnsembleTrial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # PyTorch is imported in the workers alone. Its objects live for good, and collecting
        # garbage among them would add a quarter to the time that takes.
        gc.disable()
        from tunnelmap.sweep.trial import run_job

        gc.freeze()
        gc.enable()
        self._run_job = run_job

    def step(self) -> dict[str, Any]:
        try:
            return {"done": True, "result": self._run_job(self.config["job"])}
        except ContradictionError as error:
            return {"done": True, "result": error}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Lets the next trial reuse the worker, which saves seconds of imports."""
        return True


_reuse_any_actor = TuneController._maybe_reuse_cached_actor


def _reuse_unless_starting(controller: TuneController, trial: Trial) -> bool:
    """Tune gives a free worker the trial of one that is still starting, and kills that one.

    Starting takes longer than a trial, so a worker that is late once would never get to work.
    """
    launched = controller._actor_manager._live_actors_to_ray_actors_resources
    if controller._trial_to_actor.get(trial) in launched and trial not in controller._resetting_trials:
        return False
    return _reuse_any_actor(controller, trial)


TuneController._maybe_reuse_cached_actor = _reuse_unless_starting  # type: ignore[method-assign, assignment]


class _Queue(Searcher):
    """Hands out the jobs in order. Tune's grid search would copy the whole list for each."""

    def __init__(self, jobs: dict[int, Job]) -> None:
        super().__init__()
        self._jobs = iter(list(jobs.items()))

    def suggest(self, trial_id: str) -> dict[str, Any]:
        number, job = next(self._jobs)
        return {"number": number, "job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results do not steer the queue."""

    def save(self, checkpoint_path: str) -> None:
        """A sweep resumes from its shards, never from Tune's state."""
        Path(checkpoint_path).touch()


class _Collector(tune.Callback):
    def __init__(self, jobs: Sequence[Job], on_result: OnResult) -> None:
        self.unfinished = dict(enumerate(jobs))
        self.on_result = on_result
        self.fatal: Exception | None = None

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        # Taken out of the result, or Tune would keep every shard in memory.
        outcome = result.pop("result")
        try:
            if isinstance(outcome, ContradictionError):
                raise outcome
            self.on_result(self.unfinished.pop(trial.config["number"]), *outcome)
        except Exception as error:
            self.fatal = error
            raise


def run_trials(jobs: Sequence[Job], on_gpu: bool, scratch: Path, on_result: OnResult) -> list[str]:
    """Calls `on_result` in this process as each job ends. Returns the causes of trials that kept failing."""
    collector = _Collector(jobs, on_result)
    # Tune's own retries miss a worker that dies between two trials, so whatever is left runs again.
    for attempt in range(_ATTEMPTS):
        faults = _tune(collector, on_gpu, scratch, f"{'gpu' if on_gpu else 'cpu'}-{attempt}")
        if not collector.unfinished:
            return []
    return faults


def _tune(collector: _Collector, on_gpu: bool, scratch: Path, name: str) -> list[str]:
    tuner = tune.Tuner(
        tune.with_resources(EnsembleTrial, {"cpu": 1, "gpu": int(on_gpu)}),
        tune_config=tune.TuneConfig(
            search_alg=_Queue(collector.unfinished),
            num_samples=len(collector.unfinished),
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name=name,
            storage_path=str(scratch / "tune"),
            callbacks=[collector],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
    try:
        # Tune prints a banner even at verbose=0.
        with redirect_stdout(io.StringIO()):
            errors = tuner.fit().errors
    except Exception:
        if collector.fatal is None:
            raise
    if collector.fatal is not None:
        raise collector.fatal
    return [str(error).strip().rpartition("\n")[2][:200] for error in errors]
