"""Schedules jobs as Ray Tune trials. Import this only inside a `ray_session`."""

import gc
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from tunnelmap.errors import last_line
from tunnelmap.sweeps.executors.execution import checked_call
from tunnelmap.sweeps.executors.identity import Identity
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.plan import ATTEMPTS
from tunnelmap.sweeps.trial.trial import run_job

# Each step of Tune's takes longer the more trials it has seen, so a long sweep starts it afresh.
_TRIALS_A_WORKER = 500
_experiments = count()

OnResult = Callable[[Training, Any], None]


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The `size` workers that trials may expect, and a `cap` on those at work.

    The driver calls `tick` between Tune's steps, and starts no trial while `is_held`.
    """

    size: int
    identity: Identity
    scratch: Path
    on_gpu: bool = False
    cap: int | None = None
    tick: Callable[[], None] = lambda: None
    is_held: Callable[[], bool] = lambda: False


class EnsembleTrial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # PyTorch is imported in the workers alone. Its objects live for good, and collecting
        # garbage among them would add a quarter to the time that takes.
        gc.disable()
        from tunnelmap.training.lightning import fit

        gc.freeze()
        gc.enable()
        self._run_job = partial(run_job, fit=fit)

    def step(self) -> dict[str, Any]:
        call = partial(self._run_job, self.config["job"])
        return {"done": True, "result": checked_call(self.config["identity"], call)}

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

    def __init__(self, jobs: Sequence[tuple[int, Training]], pool: Pool) -> None:
        super().__init__()
        self._jobs, self._pool = iter(jobs), pool

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if self._pool.is_held():
            return None
        number, job = next(self._jobs)
        return {"number": number, "job": job, "identity": self._pool.identity}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results do not steer the queue."""

    def save(self, checkpoint_path: str) -> None:
        """A sweep resumes from its shards, never from Tune's state."""
        Path(checkpoint_path).touch()

    def get_state(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Collector(tune.Callback):
    """Tune would hide an error of the driver's own behind one of its own, so it is kept as `fatal`."""

    def __init__(self, jobs: Sequence[Training], pool: Pool, on_result: OnResult) -> None:
        self.unfinished = dict(enumerate(jobs))
        self.pool, self.on_result = pool, on_result
        self.fatal: Exception | None = None

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        # Taken out of the result, or Tune would keep every shard in memory.
        outcome = result.pop("result")
        with self._keeping_errors():
            if isinstance(outcome, Exception):
                raise outcome
            self.on_result(self.unfinished.pop(trial.config["number"]), outcome)

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        with self._keeping_errors():
            self.pool.tick()

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fatal = error
            raise

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks, to restore a run that is never restored."""
        return {}


def run_trials(jobs: Sequence[Training], pool: Pool, on_result: OnResult) -> list[str]:
    """Calls `on_result` in this process as each job ends. Returns the causes of trials that kept failing."""
    collector, size = _Collector(jobs, pool, on_result), _TRIALS_A_WORKER * max(1, pool.size)
    # Tune's own retries miss a worker that dies between two trials, so whatever is left runs again.
    for _ in range(ATTEMPTS):
        left, faults = list(collector.unfinished.items()), []
        for start in range(0, len(left), size):
            faults += _tune(collector, left[start : start + size])
    return faults


def _tune(collector: _Collector, jobs: Sequence[tuple[int, Training]]) -> list[str]:
    pool = collector.pool
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(2 * pool.size)
    tuner = tune.Tuner(
        # A GPU's worker mostly waits for its card, so it leaves every core to the verdicts.
        tune.with_resources(EnsembleTrial, {"cpu": int(not pool.on_gpu), "gpu": int(pool.on_gpu)}),
        tune_config=tune.TuneConfig(
            search_alg=_Queue(jobs, pool),
            num_samples=len(jobs),
            max_concurrent_trials=pool.cap,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name=f"{pool.scratch.name}-{next(_experiments)}",
            storage_path=str(pool.scratch / "tune"),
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
    return [last_line(error) for error in errors]
