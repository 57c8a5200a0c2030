"""Traces a PyTorch model, which maps a batch of points to a logit or some scores for each."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tunnelmap.errors import InputError, cause_of
from tunnelmap.graph.graph import MAX_PRODUCTS, Graph
from tunnelmap.graph.scalar import OTHER_POINT, TRAINED, VARIES, Scalar, leaves
from tunnelmap.graph.tracing import formulas, heads
from tunnelmap.graph.tracing.escapes import Escapes
from tunnelmap.graph.tracing.heads import Head, wrong_call
from tunnelmap.graph.tracing.reach import spoken
from tunnelmap.graph.tracing.recorder import Mode, Recorder, TooLargeError
from tunnelmap.graph.tracing.state import frozen_in, plain_state, tensors_of, undisturbed, weights_of

# The size of each of two batches, and the point that is followed. No layer is likely to be as wide.
TRACED_POINTS = 11
_BATCHES = ((TRACED_POINTS, 0), (13, 12))
_COUNTS = "it counts its batches"
TOO_LARGE = f"it has over {MAX_PRODUCTS:,} weights or products for a point, which is the limit"


class WrongCallError(InputError):
    """The model fails on the points that it is traced on."""


class Trace(NamedTuple):
    """A graph whose outputs are the logit, the model's own output, and new values for the `updated` weights.

    The graph stands for the model only if there is no `obstacle`. A model that is not `pure` does
    something that PyTorch's batching over networks would get wrong. One with batch norm `takes_statistics`.
    In training, PyTorch gives no gradient to the `idle` tensors. Where the output has two columns, the graph
    `with_second` has the second as a third output. Where the head has several `scores`, the graph has the
    output's columns in place of the logit and the own output.
    """

    graph: Graph
    head: Head
    obstacle: str
    updated: tuple[int, ...] = ()
    is_pure: bool = False
    takes_statistics: bool = False
    idle: tuple[str, ...] = ()
    with_second: Graph | None = None


def trace(
    call: Callable[[Tensor], Any],
    module: nn.Module,
    dim: int,
    training: bool = False,
    numbering: Mapping[str, Any] | None = None,
    several: bool = False,
    recorder: type[Recorder] = Recorder,
    once: bool = False,
    fixed: bool = False,
) -> Trace:
    """Follows `call`, which is the module or a function that uses it, and leaves the module as it was.

    `numbering` gives the entries of the module's tensors their numbers among the graph's weights, and the
    graph then holds for any values of those, unless they are `fixed`. Without it, they are those of
    `weights_of` in turn, and fixed at their present values. Other tensors become constants. With `several`,
    the output is read as a score for each class. A second batch must give the same graph, unless `once` is
    enough.
    """
    precision, is_fixed = torch.finfo(batch_for(module, []).dtype).eps, fixed or numbering is None
    numbering = numbered(weights_of(module)) if numbering is None else numbering
    recorders = [recorder(Mode(*_BATCHES[0], training, is_fixed, precision))]
    first = _traced(call, module, dim, numbering, several, recorders[0])
    if first.obstacle or once:
        return first
    # It must give the same graph, so its rules need no test.
    recorders.append(recorder(Mode(*_BATCHES[1], training, is_fixed, precision, tests_rules=False)))
    second = _traced(call, module, dim, numbering, several, recorders[1])
    if all(each.met_an_unseen_batch for each in recorders):
        return first._replace(obstacle="a part of it runs where it cannot be followed, as in another thread")
    if first != second:
        obstacle = "its result for a point depends on the batch, or changes from call to call"
        return first._replace(obstacle=second.obstacle or obstacle)
    if not training and _drifts(call, module, dim, first.head.name):
        return first._replace(obstacle="its result changes from call to call, even in evaluation mode")
    return first


def _drifts(call: Callable[[Tensor], Any], module: nn.Module, dim: int, output: str) -> bool:
    """Each trace starts from the module as it was, and so cannot see what a call leaves to the next."""
    with undisturbed(module), torch.no_grad():
        batches = (trial_batch(module, TRACED_POINTS, dim) for _ in range(2))
        first, second = (outputs_of(call(batch), TRACED_POINTS)[output].clone() for batch in batches)
    return not first.allclose(second, equal_nan=True)


def numbered(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    ends = np.cumsum([each.numel() for each in weights.values()], dtype=int)
    pairs = zip(weights.items(), ends, strict=True)
    return {name: np.arange(end - x.numel(), end).reshape(x.shape) for (name, x), end in pairs}


def batch_for(module: nn.Module, points: Any) -> Tensor:
    """The points in the type, and on the device, of the module's weights."""
    return torch.tensor(points).to(next(iter(weights_of(module).values()), torch.zeros(())))


def trial_batch(module: nn.Module, points: int, dim: int) -> Tensor:
    """Points to try the module on, which are the same every time."""
    return batch_for(module, np.sin(np.arange(points * dim) + 1.0).reshape(points, dim))


def outputs_of(result: Any, points: int) -> dict[str, Tensor]:
    """The tensors in a result that have a row for each point, as (points, columns), by their place in it."""
    tensors = dict(_tensors_in(result, "output"))
    found = {
        name: each.reshape(points, -1)
        for name, each in tensors.items()
        if each.is_floating_point() and heads.columns_in(tuple(each.shape), points)
    }
    if not found:
        first = next(iter(tensors.values()), None)
        got = type(result).__name__ if first is None else f"shape {tuple(first.shape)}"
        is_flags = first is not None and not first.is_floating_point()
        raise ValueError(f"it returns {'true or false, or labels' if is_flags else got} for {points} points")
    return found


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor | np.ndarray):
        yield name, torch.as_tensor(value)
        return
    value = value._asdict() if hasattr(value, "_asdict") else value
    value = vars(value) if dataclasses.is_dataclass(value) else value
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _tensors_in(each, f"{name}.{key}")
    elif isinstance(value, tuple | list):
        for index, each in enumerate(value):
            yield from _tensors_in(each, f"{name}[{index}]")


def _traced(
    call: Callable[[Tensor], Any],
    module: nn.Module,
    dim: int,
    numbering: Mapping[str, Any],
    several: bool,
    recorder: Recorder,
) -> Trace:
    points, followed, training, *_ = recorder.mode
    inputs = np.full((points, dim), OTHER_POINT)
    inputs[followed] = leaves("input", dim, VARIES)
    if sum(each.size for each in numbering.values()) > MAX_PRODUCTS:
        return _too_large(call, module, dim, several)
    frozen = frozen_in(module)
    try:
        with undisturbed(module, training), torch.inference_mode(False), torch.set_grad_enabled(training):
            tensors, batch = tensors_of(module), trial_batch(module, points, dim)
            recorder.write(batch, inputs)
            for name, numbers in numbering.items():
                recorder.write(
                    tensors[name], formulas.weights(numbers, TRAINED * tensors[name].requires_grad)
                )
            for name, each in tensors.items():
                if (training or not recorder.mode.has_fixed_weights) and name.endswith("num_batches_tracked"):
                    recorder.write(each, Scalar("opaque", value=_COUNTS))
            counters = {name: each.clone() for name, each in tensors.items() if not recorder.follows(each)}
            before = plain_state(module)
            with Escapes(recorder, training), recorder:
                result = call(batch)
            if training and (thawed := frozen - frozen_in(module)):
                raise InputError(
                    f"it unfreezes {min(thawed)} as it runs; build it with that parameter trained"
                )
            if training and frozen_in(module) != frozen:
                recorder.stop("it freezes a parameter as it runs")
            results = outputs_of(result, points)
            outputs = {name: recorder.read(x)[followed] for name, x in results.items()}
            head, judged = heads.chosen(outputs, several)
            idle = _idle(recorder, results[head.name], tensors) if training else ()
            changed = [
                name for name, value in plain_state(module).items() if before.get(name, value) != value
            ]
            changed += [f"its tensor {name}" for name, x in counters.items() if not x.equal(tensors[name])]
            after = tensors_of(module)
            updates = _updates(recorder, after, numbering) if training else {}
    except TooLargeError:
        return _too_large(call, module, dim, several)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise WrongCallError(wrong_call(dim, cause_of(error))) from None
    if telling := [name for name in changed if training or "random state" in name]:
        recorder.stop(f"it changes {spoken(telling[0])} as it runs")
    if training and _has_backward_hooks(module):
        recorder.stop("it has a backward hook")
    graph = Graph.of(dim, [*judged, *updates.values()])
    obstacle = recorder.obstacle or graph.obstacle or graph.excess
    if obstacle and (recorder.is_random or any("random state" in name for name in changed)):
        # What got no gradient in this step may have been skipped by chance.
        idle = ()
    replaces_a_tensor = any(after.get(name) is not tensors[name] for name in numbering)
    is_pure = not (recorder.obstacle or recorder.is_random or (training and replaces_a_tensor))
    is_pure &= recorder.can_be_batched and (training or graph.obstacle != _COUNTS)
    with_second = None if training or several else heads.with_second(dim, judged, outputs[head.name])
    return Trace(graph, head, obstacle, tuple(updates), is_pure, recorder.takes_statistics, idle, with_second)


def _idle(recorder: Recorder, output: Tensor, tensors: dict[str, Tensor]) -> tuple[str, ...]:
    """The trained tensors that autograd does not reach. On its way it must meet no code of the user's."""
    recorder.check_gradients([output])
    nodes: set[Any] = set()
    waiting: list[Any] = [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [each for each, _ in node.next_functions]
    if any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in nodes):
        recorder.stop("it has an autograd.Function of its own")
    reached = {id(node.variable): node.variable for node in nodes if hasattr(node, "variable")}
    # A new leaf, such as nn.Parameter(weight), keeps the gradient that the graph would pass on.
    recorder.check_gradients(reached[key].detach() for key in reached.keys() - map(id, tensors.values()))
    return tuple(name for name, each in tensors.items() if each.requires_grad and id(each) not in reached)


def _too_large(call: Callable[[Tensor], Any], module: nn.Module, dim: int, several: bool) -> Trace:
    """Nothing is known of it but the name of its output."""
    try:
        with undisturbed(module):
            outputs = outputs_of(call(batch_for(module, np.zeros((3, dim)))), 3)
        name, *others = heads.candidates({name: each.shape[1] for name, each in outputs.items()}, several)
    except (Exception, SystemExit) as error:
        raise WrongCallError(wrong_call(dim, cause_of(error))) from None
    if others:
        raise InputError(f"the model's {name} and {others[0]} could each be its logit; return one")
    unknown = Scalar("opaque", value=TOO_LARGE)
    columns = [unknown] * outputs[name].shape[1]
    if several:
        return Trace(Graph.of(dim, columns), Head(name, scores=len(columns)), TOO_LARGE)
    with_second = heads.with_second(dim, [unknown] * 2, columns)
    return Trace(Graph.of(dim, [unknown] * 2), Head(name), TOO_LARGE, with_second=with_second)


def _updates(
    recorder: Recorder, tensors: dict[str, Tensor], numbering: Mapping[str, Any]
) -> dict[int, Scalar]:
    """The weights that the forward pass has written to, such as running statistics."""
    if any(name not in tensors or tensors[name].shape != each.shape for name, each in numbering.items()):
        recorder.stop("it replaces one of its tensors as it runs")
        return {}
    return {
        int(number): now
        for name, numbers in numbering.items()
        for number, now in zip(numbers.flat, recorder.read(tensors[name]).flat, strict=True)
        if (now.op, now.value) != ("weight", number)
    }


def _has_backward_hooks(module: nn.Module) -> bool:
    on_modules = (part._backward_hooks or part._backward_pre_hooks for part in module.modules())
    return any(on_modules) or any(
        each._backward_hooks or each._post_accumulate_grad_hooks for each in module.parameters()
    )
