"""A study keeps a network's float tensors and nothing else, so a user's class must predict from those."""

import torch
from torch import Tensor, nn

from tunnelmap.errors import InputError
from tunnelmap.graph.tracing.state import counters_of, undisturbed
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, Trace, outputs_of, trace, trial_batch
from tunnelmap.models.building import Built, build, seeded
from tunnelmap.models.settings import ModelSettings

# Points are tried within the data, at the edge of the usual domain, and beyond.
_REACHES = (2, 3, 8)


def check_storable(model: ModelSettings, dim: int, trained: Built, evaluation: Trace | None = None) -> None:
    """Refuses a class whose trained module predicts otherwise than a new one that is given its tensors.

    Given the class's trace in `evaluation` mode, it compares the graphs that proofs would be about.
    """
    if evaluation and not evaluation.obstacle:
        is_storable = _has_the_graph(evaluation, _trace(model, dim, trained, fixed=False))
    else:
        is_storable = _predicts_as_a_new_one(model, dim, trained, may_trace=bool(evaluation))
    if not is_storable:
        before, now = counters_of(_new(model, dim, trained).module), counters_of(trained.module)
        changed = [place for place in now if repr(before.get(place)) != repr(now[place])]
        raise InputError(
            f"{model.name} predicts from something that training changes and that a study cannot store"
            f"{f', such as {changed[0]}' if changed else ''}; "
            "keep that as a float tensor, with register_buffer"
        )


def _predicts_as_a_new_one(model: ModelSettings, dim: int, trained: Built, may_trace: bool) -> bool:
    new = _new(model, dim, trained)
    # A class that does not trace may do so for its present weights, and is then proved for those.
    if may_trace and not (alone := _trace(model, dim, new, fixed=True)).obstacle:
        return _has_the_graph(alone, _trace(model, dim, trained, fixed=True))
    theirs, again, ours = (_prediction(each.module, dim) for each in (trained, trained, new))
    # One that draws from a generator of its own has no one prediction, and its verdicts are sampled.
    return _agree(theirs, ours) or not _agree(theirs, again)


def _has_the_graph(expected: Trace, found: Trace) -> bool:
    return not found.obstacle and found.graph == expected.graph


def _new(model: ModelSettings, dim: int, trained: Built) -> Built:
    new = build(model, dim)
    new.load(torch.tensor([*trained.vector(), model.eps, model.delta]))
    return new


def _trace(model: ModelSettings, dim: int, built: Built, fixed: bool) -> Trace:
    with seeded(0):
        module = built.module
        return trace(module, module, dim, False, built.numbering, model.has_scores, once=True, fixed=fixed)


def _prediction(module: nn.Module, dim: int) -> Tensor:
    with undisturbed(module), seeded(0), torch.no_grad():
        batches = (reach * trial_batch(module, TRACED_POINTS, dim) for reach in _REACHES)
        outputs = [outputs_of(module(batch), TRACED_POINTS) for batch in batches]
        return torch.hstack(tensors_in(outputs)).double().cpu()


def _agree(first: Tensor, second: Tensor) -> bool:
    """Within what a GPU and a CPU differ by."""
    return first.shape == second.shape and first.allclose(second, rtol=1e-3, atol=1e-4, equal_nan=True)
