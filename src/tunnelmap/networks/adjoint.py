"""Gradients of a cost of an ODE's final state, by the adjoint method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tunnelmap.arguments import number, of_type
from tunnelmap.errors import FaultError, InputError, first_line

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjointGradients:
    """This result of `adjoint_gradients` holds a cost and its gradients.

    Attributes:
        cost: The cost of the final state.
        parameters: The gradient for each of the field's parameters that requires one, by name.
        state: The gradient for the first state.
        start: The derivative for the start time.
        end: The derivative for the end time.
    """

    cost: float
    parameters: dict[str, Tensor]
    state: Tensor
    start: float
    end: float


def adjoint_gradients(
    field: nn.Module, cost: Callable[[Tensor], Tensor], state: Tensor, start: float, end: float, **solver: Any
) -> AdjointGradients:
    """Differentiate a cost of an ODE's final state by the adjoint method.

    The ODE is z′ = field(t, z) with z(start) = state. The adjoint a = ∂cost/∂z is solved backward with z,
    so memory does not grow with the steps.

    Args:
        field: A module that maps the time t and the state z to z′.
        cost: A function that maps z(end) to a tensor of one number.
        state: The first state z(start), as a tensor of floats.
        start: The time at which the solution starts.
        end: The time at which the cost is taken. It must differ from `start`.
        **solver: Further arguments for torchdiffeq's `odeint_adjoint`, such as `method` and `rtol`.

    Returns:
        The cost, and its gradients for the field's parameters, the first state and both times.

    Raises:
        InputError: `field`, `state` or the result of `cost` is not as above, or the times are equal or are
            not numbers within ±1e30.
        RuntimeError: The solver failed, as when its step size underflows.

    Example:
        >>> class Decay(torch.nn.Module):
        ...     def forward(self, t, z):
        ...         return -z
        >>> found = tm.adjoint_gradients(Decay(), torch.sum, torch.ones(1), start=0, end=1)
        >>> round(found.state.item(), 3)
        0.368
    """
    import torch
    from torchdiffeq import odeint_adjoint

    if not isinstance(field, torch.nn.Module) or not (torch.is_tensor(state) and state.is_floating_point()):
        raise InputError("field must be a torch.nn.Module of (t, z), and state a tensor of floats")
    of_type("cost", cost, Callable, "a function")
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
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"the field, the cost or a solver's option is wrong: {first_line(error)}") from error
    except AssertionError as error:
        raise FaultError(f"the solver failed: {first_line(error)}") from None
    return AdjointGradients(
        cost=value.item(),
        parameters=dict(zip(named, rest, strict=True)),
        state=by_state,
        start=by_time[0].item(),
        end=by_time[1].item(),
    )
