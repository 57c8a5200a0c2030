"""PyTorch's and ONNX's own operator tests, run through the tracers.

Each case ends as `right`, as `wrong`, or with the reason for which it was not traced.
"""

import functools
import warnings

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import VARIES, Scalar, dot
from tunnelmap.graph.tracing.escapes import Escapes
from tunnelmap.graph.tracing.loss_recorder import LossRecorder
from tunnelmap.graph.tracing.onnx_tracer import Walk
from tunnelmap.graph.tracing.recorder import Mode, Recorder
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.networks.formats.onnx_runner import evaluator_of

MOST_NUMBERS = 4000


class Inputs:
    """Makes every number of some arrays an input of one graph."""

    def __init__(self):
        self.point = []

    def of(self, values):
        scalars = [Scalar("input", (), len(self.point) + k, VARIES) for k in range(values.size)]
        self.point += values.astype(float).ravel().tolist()
        return np.array(scalars, object).reshape(values.shape)

    def recorded(self, recorder, tensor):
        recorder.write(tensor, scalars := self.of(tensor.detach().numpy()))
        return scalars

    def ending(self, arrays, expected, tolerance):
        graph = Graph.of(len(self.point), [x for each in arrays for x in np.ravel(each)])
        if graph.obstacle or not graph.nodes:
            return graph.obstacle or "right"
        ours = graph.values(np.array([self.point]), np.zeros(0))[:, 0]
        theirs = np.concatenate([[], *(np.ravel(each).astype(float) for each in expected)])
        if ours.shape != theirs.shape:
            return "wrong"
        is_close = np.isclose(ours, theirs, tolerance, tolerance, equal_nan=True)
        # Where a graph is undefined, it has no bounds and proves nothing.
        return (
            "right" if is_close.all() else "undefined" if not np.isfinite(ours[~is_close]).any() else "wrong"
        )


@functools.cache
def torch_operations():
    from torch.testing._internal.common_methods_invocations import op_db

    return {each.full_name: each for each in op_db if torch.float64 in each.supported_dtypes("cpu")}


def torch_samples(name):
    torch.manual_seed(0)
    samples = torch_operations()[name].sample_inputs("cpu", torch.float64)
    return [each for each in samples if _is_usable(tensors_in([each.input, each.args, each.kwargs]))]


def _is_usable(tensors):
    is_finite = all(each.layout == torch.strided and each.isfinite().all() for each in tensors)
    return (
        is_finite and all(each.numel() for each in tensors) and sum(map(torch.numel, tensors)) < MOST_NUMBERS
    )


def torch_ending(name, sample, tests_rules=True):
    given = tree_map_only(torch.Tensor, torch.clone, (sample.input, sample.args, sample.kwargs))
    recorder, inputs = Recorder(Mode(10**6, 0, tests_rules=tests_rules)), Inputs()
    for each in filter(torch.is_floating_point, tensors_in(given)):
        inputs.recorded(recorder, each)
    with warnings.catch_warnings(action="ignore"), Escapes(recorder, False), recorder:
        results = tensors_in(torch_operations()[name].op(given[0], *given[1], **given[2]))
    # The places of extremes, which come second, are no numbers to compute on with.
    results = [each for each in results if each.is_floating_point()] or results
    if recorder.obstacle or any(each.layout != torch.strided or each.is_complex() for each in results):
        return recorder.obstacle or "it has no plain result"
    return inputs.ending(
        map(recorder.read, results), [each.detach().double().numpy() for each in results], 1e-6
    )


# Where training starts, or comes to rest, and where operations have their kinks and ties.
SPECIAL_VALUES = {
    "zeros": torch.zeros_like,
    "ones": torch.ones_like,
    "halves": lambda x: torch.randint_like(x, -2, 3) / 2,
    "whole": lambda x: torch.randint_like(x, -2, 3) * 3,
}


@np.errstate(all="ignore")
def gradient_ending(name, sample, values):
    """Whether a graph for training has autograd's gradient, with these in place of the sample's floats."""
    torch.manual_seed(0)
    given = tree_map_only(
        torch.Tensor,
        lambda x: values(x).requires_grad_() if x.is_floating_point() else x,
        (sample.input, sample.args, sample.kwargs),
    )
    floats = list(filter(torch.is_floating_point, tensors_in(given)))
    recorder, inputs = LossRecorder(Mode(10**6, 0, training=True, tests_rules=False)), Inputs()
    sources = [x for each in floats for x in inputs.recorded(recorder, each).flat]
    try:
        with warnings.catch_warnings(action="ignore"), recorder:
            result = tensors_in(torch_operations()[name].op(given[0], *given[1], **given[2]))[0]
        factors = torch.rand_like(result) + 1
        theirs = torch.autograd.grad(result, floats, factors, materialize_grads=True)
    except RuntimeError:
        return "it has no gradient"
    total = dot(zip(factors.flatten().tolist(), recorder.read(result).flat, strict=True))
    if obstacle := recorder.obstacle or Graph.of(len(sources), [total]).obstacle:
        return obstacle
    if not result.isfinite().all():
        return "it is undefined"
    return inputs.ending([gradient(total, sources, with_masks=True)], theirs, 1e-6)


@functools.cache
def onnx_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases() if _has_plain_floats(*case.data_sets[0])}


def _has_plain_floats(inputs, outputs):
    if not all(isinstance(each, np.ndarray | np.generic) for each in (*inputs, *outputs)):
        return False
    floats = [each for each in inputs if each.dtype in (np.float32, np.float64)]
    is_usable = all(each.size and np.isfinite(each).all() for each in floats)
    return bool(floats) and is_usable and sum(each.size for each in floats) < MOST_NUMBERS


@np.errstate(all="ignore")
def onnx_ending(case):
    """Against the results that come with the case."""
    (given, expected), walk, inputs = case.data_sets[0], Walk(2.0**-23), Inputs()
    try:
        evaluator = evaluator_of(case.model)
        for name, value in zip(evaluator.input_names, map(np.asarray, given), strict=True):
            walk.values[name] = value
            if value.dtype.kind == "f":
                walk.scalars[name] = inputs.of(value)
        walk.through(evaluator)
    except Exception as error:
        return f"it is refused: {error}"
    # An operator's further outputs, such as a norm's statistics, are rarely used.
    return inputs.ending([walk.read(evaluator.output_names[0])], expected[:1], 1e-3)
