"""Gradients of a cost of an ODE's final state, by the adjoint method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tunnelmap.checks import FaultError, InputError, first_line, number

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjointGradients:
    """The `cost`, and its gradients for the `parameters` by name, the first `state` and both times."""

    cost: float
    parameters: dict[str, Tensor]
    state: Tensor
    start: float
    end: float


def adjoint_gradients(
    field: nn.Module, cost: Callable[[Tensor], Tensor], state: Tensor, start: float, end: float, **solver: Any
) -> AdjointGradients:
    """For z′ = field(t, z) with z(start) = state, and the number cost(z(end)).

    The adjoint a = ∂cost/∂z is solved backward with z, so memory does not grow with the steps. Further
    arguments, such as `method` and `rtol`, go to torchdiffeq.
    """
    import torch
    from torchdiffeq import odeint_adjoint

    if not isinstance(field, torch.nn.Module) or not (torch.is_tensor(state) and state.is_floating_point()):
        raise InputError("field must be a torch.nn.Module of (t, z), and state a tensor of floats")
    times = state.new_tensor([number("start", start, -1e30, 1e30), number("end", end, -1e30, 1e30)])
    if times[0] == times[1]:
        raise InputError(f"start and end must differ, got {start} twice")
    named = {name: each for name, each in field.named_parameters() if each.requires_grad}
    inputs = [state.detach().requires_grad_(), times.requires_grad_(), *named.values()]
    try:
        with torch.enable_grad():
            value = cost(odeint_adjoint(field, *inputs[:2], **solver)[-1])
            if not torch.is_tensor(value) or value.numel() != 1:
                raise InputError("cost must return a tensor of one number")
            by_state, by_time, *rest = torch.autograd.grad(value, inputs)
    except AssertionError as error:
        raise FaultError(f"the solver failed: {first_line(error)}") from None
    return AdjointGradients(
        cost=value.item(),
        parameters=dict(zip(named, rest, strict=True)),
        state=by_state,
        start=by_time[0].item(),
        end=by_time[1].item(),
    )
