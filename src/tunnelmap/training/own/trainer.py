"""What a real Lightning `Trainer` needs to train one network as a sweep would."""

import copy
import importlib
import logging
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Sampler, TensorDataset

from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.tracing.state import uncompiled
from tunnelmap.models.building import seeded
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.own.parts import lightning_of, own_methods
from tunnelmap.training.own.step import has_whole_labels
from tunnelmap.training.schedules import rate_factors
from tunnelmap.training.settings import Cell, TrainSettings

_OPTIMISERS: dict[str, Any] = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
_LOGGERS = ("pytorch_lightning", "lightning_fabric", "lightning", "lightning.pytorch", "lightning.fabric")


class _SweepOrder(Sampler[int]):
    """The order in which a sweep takes a seed's points. Lightning tells it the epoch."""

    def __init__(self, cell: Cell, seed: int) -> None:
        self._cell, self._key, self._epoch = cell, np.array([order_key(seed)]), 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self._cell.points_per_epoch

    def __iter__(self) -> Iterator[int]:
        (order,) = batch_orders(self._key, self._epoch, self._cell.data.train_size)
        return map(int, order[: len(self)])


class _Points(TensorDataset):
    def __getitems__(self, indices: list[int]) -> tuple[Tensor, ...]:
        """A whole batch at once, which is many times faster than point by point."""
        return tuple(each[indices] for each in self.tensors)


def loaders(cell: Cell, seed: int) -> tuple[DataLoader[Any], DataLoader[Any]]:
    """The seed's training points in the batches of a sweep, and its test points in one batch."""
    kind = torch.int64 if has_whole_labels(cell) else torch.float32
    train, test = (
        _Points(torch.tensor(rows[:, :-1]), torch.tensor(rows[:, -1]).to(kind))
        for rows in cell.task.draw(seed)
    )
    return (
        DataLoader(train, cell.batch_size, sampler=_SweepOrder(cell, seed), collate_fn=tuple),
        DataLoader(test, len(test), collate_fn=tuple),
    )


def optimiser_of(train: TrainSettings, module: Any) -> Any:
    """What `configure_optimizers` returns for these settings."""
    momentum = {"momentum": train.momentum} if train.momentum else {}
    optimiser = _OPTIMISERS[train.optimizer](
        module.parameters(), lr=train.lr, weight_decay=train.weight_decay, **momentum
    )
    if train.schedule == "constant" and not train.warmup:
        return optimiser
    if not 0 <= (total := module.trainer.estimated_stepping_batches) < np.inf:
        raise InputError("train.schedule and train.warmup need a Trainer with max_epochs or max_steps")
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda k: float(rate_factors(train, k, int(total)))
    )
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


@contextmanager
def quietly() -> Iterator[None]:
    """Lightning reports on every fit, and gives advice that is meant for large ones."""
    levels = {logging.getLogger(name): logging.getLogger(name).level for name in _LOGGERS}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def trainer_of(package: Any, **options: Any) -> Any:
    # The environment is named, or Lightning would take a Slurm or MPI job's variables for a distributed fit.
    environment = importlib.import_module(f"{package.__name__}.plugins.environments").LightningEnvironment()
    return package.Trainer(devices=1, plugins=[environment], **options)


@contextmanager
def _callbacks_restored(module: Any) -> Iterator[None]:
    """A callback that outlives its module would carry its state into the next network's fit."""
    configure, states = module.configure_callbacks, list[tuple[Any, dict[str, Any]]]()

    def configure_and_remember() -> Any:
        # The hooks that follow must find the module as it was written.
        del module.configure_callbacks
        found = configure()
        for callback in found if isinstance(found, Sequence) else filter(None, [found]):
            state = dict(vars(callback))
            for name, value in state.items():
                # What cannot be copied, such as an open file, stays as it is.
                with suppress(TypeError, RuntimeError):
                    state[name] = copy.deepcopy(value, {id(module): module, id(callback): callback})
            states.append((callback, state))
        return found

    module.configure_callbacks = configure_and_remember
    try:
        yield
    finally:
        vars(module).pop("configure_callbacks", None)
        for callback, state in reversed(states):
            callback.__dict__ = state


class StopFitError(Exception):
    """A hook has seen all that it needs."""


def fit_module(cell: Cell, module: Any, seed: int, hooks: Mapping[str, Callable[..., None]]) -> None:
    """Trains the user's module in place. The `hooks` are those of a callback, without its `self`."""
    package, methods, train = lightning_of(module), own_methods(module), cell.train
    if "configure_optimizers" not in methods:
        module.configure_optimizers = partial(optimiser_of, train, module)
    callback = type(
        "Sweep", (package.Callback,), {name: staticmethod(each) for name, each in hooks.items()}
    )()
    batches, validation = loaders(cell, seed)
    on_interrupt = signal.getsignal(signal.SIGINT)
    with tempfile.TemporaryDirectory() as folder, quietly(), seeded(order_key(seed) % 2**32), uncompiled():
        trainer = trainer_of(
            package,
            accelerator="cpu",
            max_epochs=max(1, train.epochs),
            gradient_clip_val=train.clip if train.clip < np.inf else None,
            callbacks=[callback],
            logger=package.loggers.logger.DummyLogger(),
            default_root_dir=folder,
            **dict.fromkeys(("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False),
        )
        try:
            with torch.enable_grad(), _callbacks_restored(module):
                trainer.fit(module, batches, validation if "validation_step" in methods else None)
        except StopFitError:
            pass
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error.__context__, KeyboardInterrupt):
                # Lightning answers Ctrl-C by ignoring any further one, and exiting.
                signal.signal(signal.SIGINT, on_interrupt)
                raise KeyboardInterrupt from None
            raise InputError(
                f"{cell.model.path} fails in Trainer.fit: {type(error).__name__}: {cause_of(error)}"
            ) from None
