"""The user's code at an import path, and their activation: a function of a tensor, or a module class."""

import functools
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from tunnelmap.checks import InputError, cause_of, first_line
from tunnelmap.graph.activations import Activation, of_graph
from tunnelmap.graph.graph import only
from tunnelmap.graph.operations.kinds import Floats

_PROBES = np.linspace(-6, 6, 24)
# Close together near 0, and reaching far out.
_DENSE_PROBES = np.sinh(np.linspace(-8, 8, 2**15))
# The code that another process could not import, by its path. Workers get it from the driver.
GIVEN: dict[str, Any] = {}
_CACHES: list[Any] = []
_KEPT: set[str] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", name))


def as_import_path(given: object) -> str:
    """With a dot for the colon that may follow the module; empty if this is no import path."""
    path = given.replace(":", ".", 1) if isinstance(given, str) else ""
    return path if is_import_path(path) else ""


def path_of(code: Any) -> str:
    """An import path for a class or function, which `resolved` knows even where no import would find it."""
    named = getattr(code, "func", code)
    name = getattr(named, "__qualname__", type(named).__qualname__).rpartition("<locals>.")[2]
    module = getattr(named, "__module__", None) or "__main__"
    with suppress(Exception):
        if module != "__main__" and pkgutil.resolve_name(f"{module}.{name}") is code:
            return f"{module}.{name}"
        # PyTorch's functions give the names of private classes and modules as theirs.
        if (
            getattr(sys.modules[top := module.partition(".")[0]], named.__name__) is code
            and top != "__main__"
        ):
            return f"{top}.{named.__name__}"
    stem = re.sub(r"[^\w.]", "", f"{module}.{name}")
    path = next(x for x in (f"{stem}{f'_{k}' * (k > 1)}" for k in count(1)) if GIVEN.get(x, code) is code)
    GIVEN[path] = code
    return path


def resolved(path: str) -> Any:
    """What the path names. It is sought in the working directory too, as `python -m` would."""
    if path not in GIVEN:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        if not path.startswith("__main__."):
            return pkgutil.resolve_name(path)
        GIVEN[path] = pkgutil.resolve_name(path)
    return GIVEN[path]


def function_at(path: str) -> Any:
    try:
        found = resolved(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {first_line(error)}") from None
    if not callable(found):
        raise InputError(f"{path} must be a function or a class, got {type(found).__name__}")
    return found


def pickled(code: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(code))
    except Exception as error:
        raise InputError(f"your code cannot be sent to the workers: {first_line(error)}") from None


def cached_by_path(function: Function) -> Function:
    """Caches what follows from the code at an import path, until `forget`."""
    cached = functools.lru_cache(maxsize=1024)(function)
    _CACHES.append(cached)
    return cast(Function, cached)


def keep() -> None:
    """The code that has been given so far belongs to a module that lives on, so its paths stay its own."""
    _KEPT.update(GIVEN)


def forget() -> None:
    """Before a sweep, since a notebook may have given a name to other code since the last one."""
    for path in GIVEN.keys() - _KEPT:
        del GIVEN[path]
    for each in _CACHES:
        each.cache_clear()


@cached_by_path
def imported(path: str) -> Activation:
    try:
        function = resolved(path)
        function = function() if isinstance(function, type) else function
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import the activation {path}: {cause_of(error)}") from None
    try:
        _check(function)
        return _with_graph(_wrapped(function))
    except (Exception, SystemExit) as error:
        raise InputError(f"the activation {path} cannot be used: {cause_of(error)}") from None


def fingerprint(path: str) -> list[float]:
    """Values and slopes by which a study notices that the function behind a path has changed."""
    activation, near = imported(path), _DENSE_PROBES[abs(_DENSE_PROBES) < 20]
    with np.errstate(all="ignore"):
        # Each stands for a stretch, so that a change between the single probes shows too.
        dense = [
            np.array_split(np.nan_to_num(np.arctan(f(near))), 12)
            for f in (activation.value, activation.slope)
        ]
    means = [part.mean() for each in dense for part in each]
    return [float(x) for x in (*activation.value(_PROBES), *activation.slope(_PROBES), *means)]


def is_same(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two fingerprints are of one function. That of an older study has only its first numbers."""
    count = min(len(first), len(second))
    return bool(np.allclose(first[:count], second[:count], rtol=1e-6, atol=1e-9))


def _wrapped(function: Any) -> Activation:
    import torch

    def on_tensor(z: Any) -> Any:
        if isinstance(function, torch.nn.Module):
            function.to(z.device)
        # A copy, in case the function works in place.
        return function(z.clone())

    def value(z: Floats) -> Floats:
        return np.asarray(on_tensor(torch.tensor(z)).detach())

    def slope(z: Floats) -> Floats:
        with torch.enable_grad():
            inputs = torch.tensor(z, requires_grad=True)
            return np.asarray(torch.autograd.grad(on_tensor(inputs).sum(), inputs)[0])

    return Activation(value=value, slope=slope, on_tensor=on_tensor, graph=None)


def _with_graph(activation: Activation) -> Activation:
    import torch

    from tunnelmap.graph.tracing.tracer import trace

    traced = trace(lambda z: activation.on_tensor(z.double()), torch.nn.Module(), 1)
    if traced.obstacle:
        return replace(activation, reason=traced.obstacle)
    graph = only(traced.graph, 1)
    ours, theirs = of_graph(graph).value(_DENSE_PROBES), activation.value(_DENSE_PROBES)
    # Far out, a formula may overflow on its way to a finite value.
    has_overflowed = (abs(_DENSE_PROBES) > 20) & ~(np.isfinite(ours) & np.isfinite(theirs))
    if not (np.isclose(ours, theirs, rtol=1e-5, atol=1e-6, equal_nan=True) | has_overflowed).all():
        return replace(activation, reason="its trace does not give its values")
    return replace(activation, graph=graph)


def _check(function: Any) -> None:
    import torch

    if isinstance(function, torch.nn.Module) and list(function.parameters()):
        raise ValueError("it has parameters, which would not be trained")
    activation, grid = _wrapped(function), _PROBES.reshape(2, 3, 4)
    together = activation.value(grid)
    if together.shape != grid.shape or not np.isfinite([together, activation.slope(grid)]).all():
        raise ValueError("it must return a tensor of the same shape, with finite values and slopes")
    alone = [activation.value(np.full((1, 1, 1), z)).item() for z in _PROBES]
    if not np.allclose(together.ravel(), alone):
        raise ValueError("it must act on each element alone, and the same way every time")
    if isinstance(function, torch.nn.Module):
        was_training = function.training
        in_other_mode = _wrapped(function.train(not was_training)).value(grid)
        function.train(was_training)
        if not np.array_equal(together, in_other_mode):
            raise ValueError("it must act the same way in training and in evaluation mode")
