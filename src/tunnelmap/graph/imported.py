"""The user's code at an import path, and their activation: a function of a tensor, or a module class."""

import functools
import pkgutil
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap.checks import InputError, first_line
from tunnelmap.graph.activations import Activation, of_graph
from tunnelmap.graph.graph import only
from tunnelmap.graph.operations.kinds import Floats

_PROBES = np.linspace(-6, 6, 24)


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", name))


def as_import_path(given: object) -> str:
    """With a dot for the colon that may follow the module; empty if this is no import path."""
    path = given.replace(":", ".", 1) if isinstance(given, str) else ""
    return path if is_import_path(path) else ""


def resolved(path: str) -> Any:
    """What the path names. It is sought in the working directory too, as `python -m` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return pkgutil.resolve_name(path)


@functools.cache
def imported(path: str) -> Activation:
    try:
        function = resolved(path)
        function = function() if isinstance(function, type) else function
    except Exception as error:
        raise InputError(f"cannot import the activation {path}: {first_line(error)}") from None
    try:
        _check(function)
        return _with_graph(_wrapped(function))
    except Exception as error:
        raise InputError(f"the activation {path} cannot be used: {first_line(error)}") from None


def fingerprint(path: str) -> list[float]:
    """Values by which a study notices that the function behind a path has changed."""
    return [float(value) for value in imported(path).value(_PROBES)]


def is_same(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two fingerprints are of one function."""
    return bool(np.allclose(first, second, rtol=1e-6, atol=1e-9))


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
    if not is_same(of_graph(graph).value(_PROBES).tolist(), activation.value(_PROBES).tolist()):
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
