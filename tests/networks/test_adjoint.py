import math

import numpy as np
import pytest
import torch
from torch import nn
from torchdiffeq import odeint

import tunnelmap as tm
from tunnelmap.paper.adjoint import memory

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.tensor([[0.3, -1.1], [0.9, 0.2]], dtype=torch.float64))

    def forward(self, t, z):
        return torch.tanh(self.w @ z + t)


def cost(z):
    return z[0] * z[1] + z[0]


def flat(found):
    return np.array([*found.parameters["w"].ravel(), *found.state, found.start, found.end])


@pytest.mark.parametrize("times", [(0.2, 1.5), (1.0, -0.5)])
def test_adjoint_gradients_agree_with_backpropagation_and_finite_differences(times):
    field, state = Field(), torch.tensor([0.5, -0.4], dtype=torch.float64)
    found = flat(tm.adjoint_gradients(field, cost, state, *times, **TIGHT))

    def solved(x):
        """Over the unit interval, so that the times are parameters like any other."""
        span = x[7] - x[6]

        def scaled(s, z):
            return span * torch.func.functional_call(field, {"w": x[:4].view(2, 2)}, (x[6] + span * s, z))

        return cost(odeint(scaled, x[4:6], torch.linspace(0, 1, 41, dtype=torch.float64), method="rk4")[-1])

    x = torch.tensor([*field.w.detach().ravel(), *state, *times], dtype=torch.float64, requires_grad=True)
    np.testing.assert_allclose(found, torch.autograd.grad(solved(x), x)[0], atol=1e-6)
    with torch.no_grad():
        differences = [
            (solved(x + step) - solved(x - step)) / 2e-5 for step in 1e-5 * torch.eye(8, dtype=torch.float64)
        ]
    np.testing.assert_allclose(found, differences, atol=1e-6)
    assert field.w.grad is None


def test_adjoint_gradients_have_their_closed_form():
    class Growth(Field):
        def forward(self, t, z):
            return self.w.diagonal() * z

    state = torch.tensor([2.0, 3.0], dtype=torch.float64)
    found = tm.adjoint_gradients(Growth(), lambda z: z[0], state, 1, 3, **TIGHT)
    end = 2 * math.exp(0.3 * 2)
    np.testing.assert_allclose(
        [found.cost, *flat(found)], [end, 2 * end, 0, 0, 0, end / 2, 0, -0.3 * end, 0.3 * end], atol=1e-8
    )
    with pytest.raises(tm.InputError, match="one number"):
        tm.adjoint_gradients(Growth(), lambda z: z, state, 0, 1)


def test_the_adjoints_memory_does_not_grow_with_the_steps():
    (few, adjoint_few), (many, adjoint_many) = memory(8), memory(64)
    assert many / few == pytest.approx(8, rel=0.1)
    assert 0 < adjoint_many == adjoint_few < few
