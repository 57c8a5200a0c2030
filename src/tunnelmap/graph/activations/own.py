"""A user's own activation: a function of a tensor, or a class of module, at an import path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.activations.built_in import Activation, of_graph
from tunnelmap.graph.graph import only
from tunnelmap.user_code import cached_by_path, resolved

_PROBES = np.linspace(-6, 6, 24)
# Close together near 0, and reaching far out.
_DENSE_PROBES = np.sinh(np.linspace(-8, 8, 2**15))


@cached_by_path
def own_activation(path: str) -> Activation:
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
    activation, is_near = own_activation(path), abs(_DENSE_PROBES) < 20
    forms = activation.value, activation.slope
    numbers = [x for form in forms for x in form(_PROBES)]
    for probes in (_DENSE_PROBES[is_near], _DENSE_PROBES[~is_near]):
        with np.errstate(all="ignore"):
            squashed = [np.nan_to_num(np.arctan(form(probes))) for form in forms]
        # Each mean stands for a stretch, so that a change between the single probes shows too.
        numbers += [stretch.mean() for each in squashed for stretch in np.array_split(each, 12)]
    return list(map(float, [*numbers, *_passed_back(activation)]))


def _passed_back(activation: Activation) -> Floats:
    """For gradients of both signs and many sizes, since a backward pass of the user's may clip them."""
    import torch

    arriving = np.geomspace(1e-4, 1e4, len(_PROBES)) * (-1.0) ** np.arange(len(_PROBES))
    with torch.enable_grad():
        inputs = torch.tensor(_PROBES, requires_grad=True)
        (passed,) = torch.autograd.grad(activation.on_tensor(inputs), inputs, torch.tensor(arriving))
    return np.asarray(np.nan_to_num(passed.numpy() / arriving))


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
    if not np.allclose(together, activation.value(grid)):
        raise ValueError("it must act the same way every time, so dropout or noise belongs in a block")
    if not np.allclose(together.ravel(), alone):
        raise ValueError("it must act on each element alone, and alike in every call")
    if isinstance(function, torch.nn.Module):
        was_training = function.training
        in_other_mode = _wrapped(function.train(not was_training)).value(grid)
        function.train(was_training)
        if not np.array_equal(together, in_other_mode):
            raise ValueError("it must act the same way in training and in evaluation mode")
