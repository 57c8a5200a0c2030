"""A study keeps a network's float tensors and nothing else, so a user's class must predict from those."""

import torch
from torch import Tensor, nn

from tunnelmap.errors import InputError
from tunnelmap.graph.tracing.state import counters_of, undisturbed
from tunnelmap.graph.tracing.torch_calls import tensors_in
from tunnelmap.graph.tracing.tracer import TRACED_POINTS, outputs_of, trial_batch
from tunnelmap.models.building import Built, build, seeded
from tunnelmap.models.settings import ModelSettings


def check_storable(model: ModelSettings, dim: int, trained: Built) -> None:
    """Refuses a class whose trained module predicts otherwise than a new one that is given its tensors."""
    fresh = build(model, dim)
    fresh.load(torch.tensor([*trained.vector(), model.eps, model.delta]))
    theirs, again, ours = (_prediction(each.module, dim) for each in (trained, trained, fresh))
    # One that draws from a generator of its own has no one prediction, and its verdicts are sampled.
    if _agree(theirs, again) and not _agree(theirs, ours):
        before, now = counters_of(fresh.module), counters_of(trained.module)
        changed = [place for place in now if repr(before.get(place)) != repr(now[place])]
        raise InputError(
            f"{model.name} predicts from something that training changes and that a study cannot store"
            f"{f', such as {changed[0]}' if changed else ''}; "
            "keep that as a float tensor, with register_buffer"
        )


def _prediction(module: nn.Module, dim: int) -> Tensor:
    with undisturbed(module), seeded(0), torch.no_grad():
        outputs = outputs_of(module(2 * trial_batch(module, TRACED_POINTS, dim)), TRACED_POINTS)
        return torch.hstack(tensors_in(outputs)).double().cpu()


def _agree(first: Tensor, second: Tensor) -> bool:
    """Within what a GPU and a CPU differ by."""
    return first.shape == second.shape and first.allclose(second, rtol=1e-3, atol=1e-4, equal_nan=True)
