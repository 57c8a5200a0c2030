"""Reads the optimiser that a `LightningModule` makes, and runs its schedulers ahead of the training."""

import inspect
import random
import warnings
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks
from torch.overrides import TorchFunctionMode

from tunnelmap.arguments import canonical
from tunnelmap.graph.tracing.escapes import INTO_PYTHON
from tunnelmap.graph.tracing.reach import Reach
from tunnelmap.graph.tracing.state import generator_states, plain_state, tensors_of, weights_of
from tunnelmap.graph.tracing.texts import plain
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.models.building import Built, build
from tunnelmap.training.own.findings import Groups
from tunnelmap.training.own.parts import NeedsATrainerError, without_a_trainer
from tunnelmap.training.own.trainer import StopFitError, fit_module
from tunnelmap.training.settings import TRAINING_STEP, Cell
from tunnelmap.user_code import package_of

_IN_A_KERNEL = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)
_LACKING_OPTIONS = ("amsgrad", "maximize", "dampening", "differentiable")
# Steps times groups.
_LONGEST_SCHEDULE = 2_000_000
_LOOKS = 64
_BY_SEED = "its optimiser depends on the seed"


class Optimiser(NamedTuple):
    """`settings` is as in a `Recipe`. There are `groups` unless an `obstacle` keeps it out of a kernel."""

    settings: dict[str, set[Any]]
    groups: Groups | None
    obstacle: str


class _ObstacleError(Exception):
    pass


def optimiser_in(cell: Cell) -> Optimiser:
    """Lightning itself calls `configure_optimizers`, so each form of its result means what it does there."""
    first = _read(cell, seed=0)
    if first.groups and has_other_groups(cell, 1, first.groups):
        return first._replace(groups=None, obstacle=_BY_SEED)
    return first


def has_other_groups(cell: Cell, seed: int, groups: Groups) -> bool:
    own = _read(cell, seed).groups
    return own is None or not all(map(np.array_equal, vars(groups).values(), vars(own).values()))


def _read(cell: Cell, seed: int) -> Optimiser:
    built, found = build(cell.model, cell.data.dim, seed), list[Optimiser]()
    before, options = _state_of(cell, built), dict[str, str]()
    reads, generators = _Reads(weights_of(built.module)), list[object]()

    def on_fit_start(trainer: Any, _: object) -> None:
        optimisers, schedules = trainer.optimizers, trainer.lr_scheduler_configs
        may_vary = reads.has_used_values or generators != _random_states()
        settings = _settings(optimisers, schedules)
        try:
            if _state_of(cell, built) != before:
                raise _ObstacleError("its setup or configure_optimizers changes the module")
            if changed := dict(_options_of(trainer).items() - options.items()):
                raise _ObstacleError(f"it sets trainer.{min(changed)}")
            groups = _groups(cell, built, optimisers, schedules)
            if may_vary:
                raise _ObstacleError(_BY_SEED)
            found.append(Optimiser(settings, groups, ""))
        except _ObstacleError as error:
            found.append(Optimiser(settings, None, str(error)))
        raise StopFitError

    def setup(trainer: Any, *_: object, **__: object) -> None:
        options.update(_options_of(trainer))
        # A module that asks for the number of steps would start the data loader, which draws a seed.
        trainer.fit_loop.setup_data()
        generators[:], reads.has_used_values = _random_states(), False

    with reads:
        fit_module(cell, built.module, seed, {"setup": setup, "on_fit_start": on_fit_start})
    return found[0]


def _random_states() -> list[object]:
    return [torch.get_rng_state().tolist(), *generator_states().values()]


def _options_of(trainer: Any) -> dict[str, str]:
    """What a module may set of its `Trainer`, as it has no other way to ask for accumulation, say."""
    names = [*inspect.signature(type(trainer)).parameters, "should_stop"]
    return {name: plain(getattr(trainer, name, None)) for name in names}


def _state_of(cell: Cell, built: Built) -> str:
    """All that the module's step could notice of it."""
    module: Any = built.module
    # First, since Lightning adds an attribute to the module when these are first read.
    hyperparameters = dict(module.hparams)
    reach = Reach(module, package_of(cell.model.path), also=TRAINING_STEP)
    tensors = [
        (name, id(x), x.tolist(), x.requires_grad, x._backward_hooks, x._post_accumulate_grad_hooks)
        for name, x in tensors_of(module).items()
    ]
    modes = [(name, part.training) for name, part in module.named_modules()]
    objects = [(place, type(each).__name__) for place, each in reach.objects]
    return repr([reach.values, objects, sorted(reach.code), reach.tensors, tensors, modes, hyperparameters])


def _settings(optimisers: list[Any], schedules: list[Any]) -> dict[str, set[Any]]:
    groups = [group for each in optimisers for group in each.param_groups]
    numbers = {
        name: {canonical(float(group.get(name) or 0)) for group in groups}
        for name in ("weight_decay", "momentum")
    }
    # A scheduler has lowered the rate already if it starts with a warm-up.
    peaks = (group.get("max_lr", group.get("initial_lr", group.get("lr"))) for group in groups)
    numbers["lr"] = {canonical(float(each or 0)) for each in peaks}
    kinds = " and ".join(type(each).__name__.lower() for each in optimisers)
    scheduled = " and ".join(type(each.scheduler).__name__ for each in schedules) or "constant"
    return numbers | {"optimizer": {kinds}, "schedule": {scheduled}, "warmup": {0.0}}


def _groups(cell: Cell, built: Built, optimisers: list[Any], schedules: list[Any]) -> Groups:
    optimiser, *others = optimisers
    if others or type(optimiser) not in _IN_A_KERNEL:
        raise _ObstacleError(f"its optimiser is {' and '.join(type(each).__name__ for each in optimisers)}")
    if _hooks_of(optimiser):
        raise _ObstacleError("its optimiser has a hook, or a method of its own")
    if any(optimiser.state.values()):
        raise _ObstacleError("its optimiser starts with a state, as from a checkpoint")
    for name in _LACKING_OPTIONS:
        if any(group.get(name) for group in optimiser.param_groups):
            raise _ObstacleError(f"its optimiser has {name}")
    forms = {_form(optimiser, group) for group in optimiser.param_groups}
    numbers = _scheduled(cell, built, optimiser, schedules)
    has_momentum = numbers[..., 2] > 0
    if len(forms) > 1 or (has_momentum != has_momentum[0]).any():
        raise _ObstacleError("its optimiser changes its rule from group to group, or from step to step")
    return Groups(*forms.pop(), _group_of_each_weight(built, optimiser), numbers)


def _hooks_of(optimiser: Any) -> list[object]:
    """With those for all optimisers, and the methods that were replaced. A scheduler wraps `step` itself."""
    tables = (
        optimiser._optimizer_step_pre_hooks,
        optimiser._optimizer_step_post_hooks,
        _global_optimizer_pre_hooks,
        _global_optimizer_post_hooks,
    )
    methods = {name: each for name, each in vars(optimiser).items() if callable(each)}
    step = methods.get("step")
    if hasattr(step, "_wrapped_by_lr_sched") and getattr(step, "__wrapped__", None) is type(optimiser).step:
        del methods["step"]
    return [*(hook for table in tables for hook in table.values()), *methods.values()]


def _form(optimiser: Any, group: dict[str, Any]) -> tuple[str, bool]:
    name = "adamw" if group.get("decoupled_weight_decay") else type(optimiser).__name__.lower()
    return name, bool(group.get("nesterov"))


def _group_of_each_weight(built: Built, optimiser: Any) -> Any:
    names, found = (
        {id(each): name for name, each in weights_of(built.module).items()},
        np.full(built.size, -1),
    )
    for number, group in enumerate(optimiser.param_groups):
        for each in group["params"]:
            if id(each) not in names or (found[built.numbering[names[id(each)]]] >= 0).any():
                raise _ObstacleError("its optimiser has a tensor twice, or one that is not the module's")
            if each.requires_grad and not isinstance(each, torch.nn.Parameter):
                raise _ObstacleError("its optimiser has a tensor that is no parameter")
            found[built.numbering[names[id(each)]]] = number
    return found[: built.trainable]


def _numbers(optimiser: Any) -> list[list[float]]:
    return [
        [
            float(x)
            for x in (
                g["lr"],
                g["weight_decay"],
                g.get("momentum", 0),
                *g.get("betas", (0, 0)),
                g.get("eps", 0),
            )
        ]
        for g in optimiser.param_groups
    ]


class _Reads(TorchFunctionMode):
    """Notices any use of these tensors, and any that goes beyond their shapes and flags."""

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self._watched, self.has_read, self.has_used_values = set(map(id, tensors.values())), False, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not self._watched.isdisjoint(map(id, tensors_in((args, kwargs)))):
            makes_a_tensor = not self._watched.issuperset(map(id, tensors_in(result)))
            self.has_read = True
            self.has_used_values |= makes_a_tensor or getattr(func, "__name__", "") in INTO_PYTHON
        return result


class _Untouchable:
    """Stands for an optimiser's moments, which only training fills."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _ObstacleError("its scheduler uses the optimiser's state")

    def _used(self, *_: object) -> NoReturn:
        self.__getattr__("")

    __getitem__ = __setitem__ = __delitem__ = __contains__ = __iter__ = __len__ = _used


def _make_up(optimiser: Any) -> list[object]:
    """All of the optimiser that a kernel holds fixed."""
    options = (*_LACKING_OPTIONS, "nesterov", "decoupled_weight_decay")
    groups = [([*map(id, each["params"])], [*map(each.get, options)]) for each in optimiser.param_groups]
    return [id(optimiser.state), groups, _hooks_of(optimiser)]


def _scheduled(cell: Cell, built: Built, optimiser: Any, schedules: list[Any]) -> Any:
    """The `numbers` of `Groups`. Schedulers are stepped when Lightning would, and may change nothing else."""
    if not schedules:
        return np.array([_numbers(optimiser)])
    if any(each.reduce_on_plateau for each in schedules):
        raise _ObstacleError("its scheduler depends on the results")
    steps = max(1, cell.train.epochs) * cell.steps_per_epoch
    if steps * len(optimiser.param_groups) > _LONGEST_SCHEDULE:
        raise _ObstacleError(f"its schedule has over {_LONGEST_SCHEDULE:,} rates")
    module: Any = built.module
    trainer, rows, reads = module.trainer, [], _Reads(weights_of(module))
    asked, optimiser.state = without_a_trainer(module), _Untouchable()
    make_up, state, generators = _make_up(optimiser), _state_of(cell, built), plain_state(module)
    # Looking at the module takes far longer than a step. A change that is soon undone may escape these.
    looks = {steps, *range(1, _LOOKS), *random.Random(0).sample(range(steps), min(steps, _LOOKS))}
    try:
        for step in range(1, steps + 1):
            rows.append(_numbers(optimiser))
            with warnings.catch_warnings(action="ignore"), reads:
                _advance(schedules, step, cell.steps_per_epoch)
            if _make_up(optimiser) != make_up:
                raise _ObstacleError("its scheduler changes more of the optimiser than its numbers")
            if step in looks and not reads.has_read and _state_of(cell, built) != state:
                raise _ObstacleError("its scheduler changes the module")
    except NeedsATrainerError:
        pass
    finally:
        vars(module)["_trainer"], optimiser.state = trainer, {}
    if asked or reads.has_read or plain_state(module) != generators:
        raise _ObstacleError(
            f"its scheduler reads {asked[0] if asked else 'the weights, or draws at random'}"
        )
    return np.array(rows)


def _advance(schedules: list[Any], steps_done: int, steps_per_epoch: int) -> None:
    epoch, batch = divmod(steps_done - 1, steps_per_epoch)
    ended = {"step": batch + 1} | ({"epoch": epoch + 1} if batch + 1 == steps_per_epoch else {})
    for interval, done in ended.items():
        for each in schedules:
            if each.interval == interval and done % each.frequency == 0:
                each.scheduler.step()
