"""The parts of a user's `LightningModule`, from either of the two packages that Lightning comes in."""

import importlib
import inspect
import warnings
from typing import Any

from torch import nn

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.graph.tracing.state import weights_of
from tunnelmap.models.building import build
from tunnelmap.models.settings import WHOLE, ModelSettings
from tunnelmap.user_code import cached_by_path

_PACKAGES = ("pytorch_lightning", "lightning.pytorch")
# A sweep brings its own data, and neither tests, predicts nor saves checkpoints through Lightning.
_NEVER_RUN = ("test_", "predict_", "_dataloader", "_checkpoint")


class NeedsATrainerError(Exception):
    """The user's code has asked for something that only a real `Trainer` has."""


def lightning_of(module: nn.Module) -> Any:
    """The package of which the module is a `LightningModule`, or None."""
    homes = [each.__module__ for each in type(module).__mro__ if each.__name__ == "LightningModule"]
    names = [name for name in _PACKAGES if any(home.startswith(name) for home in homes)]
    return importlib.import_module(names[0]) if names else None


def own_methods(module: nn.Module) -> dict[str, Any]:
    """Those of the methods that Lightning knows, and PyTorch does not, which the user has written."""
    if not (package := lightning_of(module)):
        return {}
    base = package.LightningModule
    known = [name for name, _ in inspect.getmembers(base, inspect.isfunction) if not hasattr(nn.Module, name)]
    return {
        name: getattr(module, name)
        for name in known
        if inspect.getattr_static(module, name) is not inspect.getattr_static(base, name)
    }


def is_never_run(method: str) -> bool:
    return any(part in method for part in _NEVER_RUN)


def has_a_training_step(model: ModelSettings, dim: int) -> bool:
    """Whether the user's whole model says how it trains. Warns of a class whose methods cannot count."""
    methods = _method_names(model.shape, model.path, dim)
    if model.block == WHOLE and "training_step" in methods:
        return True
    if "training_step" in methods:
        raise InputError(f"a block cannot have a training_step; give {model.path} as model._target_")
    if methods:
        note = f"{model.path} has no training_step, so it trains as a plain module, without its {methods[0]}"
        warnings.warn(note, InputWarning, stacklevel=1)
    return False


def check_parameters(model: ModelSettings, dim: int) -> None:
    """A sweep's optimiser trains what requires a gradient, and a user's would train `module.parameters()`."""
    if {"training_step", "configure_optimizers"} <= {*_method_names(model.shape, model.path, dim)}:
        return
    module = build(model, dim).module
    trained = {id(x) for x in weights_of(module).values() if isinstance(x, nn.Parameter) and x.requires_grad}
    if trained != {id(x) for x in module.parameters() if getattr(x, "requires_grad", True)}:
        raise InputError(
            f"the parameters() of {model.path} are not those that require a gradient; leave that method as "
            "it is, and freeze a layer with requires_grad_(False)"
        )


@cached_by_path
def _method_names(model: ModelSettings, _path: str, dim: int) -> list[str]:
    module: Any = build(model, dim).module
    return list(own_methods(module if model.block == WHOLE else module.blocks[0]))


class Absent:
    """Stands in for the `Trainer`, or for the number of a batch, and notes any use in `asked`."""

    def __init__(self, name: str, asked: list[str]) -> None:
        vars(self).update(_name=name, _asked=asked)

    def _refuse(self, what: str) -> Any:
        self._asked.append(what)
        raise NeedsATrainerError(what)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._refuse(f"{self._name}.{name}")

    def __setattr__(self, name: str, _: object) -> None:
        self._refuse(f"{self._name}.{name}")


class AbsentNumber(Absent):
    def _used(self, *_: object) -> Any:
        return self._refuse(self._name)

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __format__ = __repr__ = _used
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _used
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __and__ = __pow__ = _used
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = _used


def without_a_trainer(module: Any) -> list[str]:
    """Lets the module's steps run by themselves. Returns a list of what they then ask a Trainer for."""
    asked: list[str] = []
    vars(module).update(_trainer=Absent("trainer", asked), log=_ignore, log_dict=_ignore, print=_ignore)
    return asked


def run_step(method: Any, batch: tuple[Any, Any], asked: list[str]) -> Any:
    """Lightning gives a step the number of the batch only if it has an argument for it."""
    takes_a_number = len(inspect.signature(method).parameters) > 1
    return method(batch, AbsentNumber("batch_idx", asked)) if takes_a_number else method(batch)


def _ignore(*_: object, **__: object) -> None:
    """What a module logs plays no part in its training, unless a scheduler or a callback reads it."""
