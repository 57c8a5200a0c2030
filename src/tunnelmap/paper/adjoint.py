"""The slides on the adjoint method: its equations, and its memory."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchdiffeq import odeint

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim

_STEPS = (4, 16, 64, 256)


class _Growth(nn.Module):
    """z′ = θz."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = nn.Parameter(torch.tensor(rate, dtype=torch.float64))

    def forward(self, _: Tensor, z: Tensor) -> Tensor:
        return self.rate * z


def peak_saved_bytes(run: Callable[[], object]) -> int:
    """The most that autograd holds at one time for the backward pass."""
    held = peak = 0

    class Saved:
        def __init__(self, tensor: Tensor) -> None:
            nonlocal held, peak
            self.tensor = tensor.detach()
            held += tensor.nbytes
            peak = max(peak, held)
            weakref.finalize(self, release, tensor.nbytes)

    def release(size: int) -> None:
        nonlocal held
        held -= size

    with torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor):
        run()
    return peak


def memory(steps: int) -> tuple[int, int]:
    """Of backpropagation through the solver, and of the adjoint method, for a state of 1,000 numbers."""
    field, state = _Growth(0.5), torch.ones(1000, dtype=torch.float64)
    solver: dict[str, Any] = {"method": "rk4", "options": {"step_size": 1 / steps}}
    return (
        peak_saved_bytes(
            lambda: odeint(field, state, state.new_tensor([0, 1]), **solver)[-1].sum().backward()
        ),
        peak_saved_bytes(lambda: tm.adjoint_gradients(field, torch.sum, state, 0, 1, **solver)),
    )


def _adjoint(_: Materials) -> Result:
    figure, measured = style.new_figure(6, 4), np.array([memory(steps) for steps in _STEPS]) / 1000
    ax = figure.subplots()
    for values, label, colour, marker in zip(
        measured.T, ("backpropagation", "adjoint"), style.colours(2), "os", strict=True
    ):
        ax.plot(_STEPS, values, marker=marker, color=colour, label=label)
    style.tidy(
        ax,
        xscale="log",
        yscale="log",
        xlabel="Runge–Kutta steps",
        ylabel="peak kB saved for the backward pass",
    )
    ax.legend(frameon=False)
    caption = (
        f"For a state of 1,000 numbers and {_STEPS[-1]} steps, backpropagation saves "
        f"{measured[-1, 0]:,.0f} kB "
        f"and the adjoint method {measured[-1, 1]:,.0f} kB."
    )
    return Result(caption, figure, _adjoint_claims())


def _adjoint_claims() -> list[Claim]:
    """The slides' equations by hand: for z′ = θz and the cost z(t_N)² / 2, a(t) = a(t_N) e^(θ(t_N − t))."""
    rate, first, start, end = 0.7, 1.5, 0.2, 1.0
    state = torch.tensor(first, dtype=torch.float64)
    found = tm.adjoint_gradients(_Growth(rate), lambda z: z**2 / 2, state, start, end)
    growth = math.exp(rate * (end - start))
    last, by_state = first * growth, found.state.item()
    printed, mended = rate * last**2 * growth, last * growth
    # The field does not depend on time, so the third component, −a f, ends where it starts.
    third, by_rate = -last * rate * last, (end - start) * last**2

    def agree(one: float, other: float) -> bool:
        return math.isclose(one, other, rel_tol=1e-5)

    return [
        claim(
            "The adjoint starts from dCost/dt_N",
            "Slides, adjoint I",
            f"that gives dCost/dz₀ = {printed:.4f}; "
            f"from ∂Cost/∂z(t_N) it is {mended:.4f}, and computed {by_state:.4f}",
            agree(printed, by_state),
            agree(mended, by_state),
        ),
        claim(
            "The parameters' gradient is the integral of a ∂f/∂θ",
            "Slides, adjoint I",
            f"{by_rate:.4f} by hand, and {found.parameters['rate']:.4f} computed",
            agree(by_rate, found.parameters["rate"].item()),
        ),
        claim(
            "The third component of the augmented state ends at −dCost/dt₀",
            "Slides, adjoint III",
            f"it ends at {third:.4f}, and +dCost/dt₀ is {found.start:.4f}",
            agree(third, -found.start),
            agree(third, found.start),
        ),
        claim(
            "The third component starts at −a(t_N) f, which is −dCost/dt_N",
            "Slides, adjoint III",
            f"{third:.4f} by hand, and {-found.end:.4f} computed",
            agree(third, -found.end),
        ),
    ]


EXPERIMENT = Experiment("adjoint", "The adjoint method", _adjoint)
