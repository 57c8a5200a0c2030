import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import sweep_here
from reference import members
from torch import nn
from torchdiffeq import odeint

import tunnelmap as tm
from tunnelmap.networks.weights import fold
from tunnelmap.paper.exhibit import line_network, plane, random_network
from tunnelmap.paper.odes import memory
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.lightning import fit

POINTS = plane(5)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def test_the_flow_has_its_closed_form():
    ode = tm.NeuralODE.from_resnet(line_network(1.0, 0.1, 10.0, 0.0))
    x = np.linspace(-1, 1, 9)
    exact = np.arcsinh(np.sinh(10 * x) * math.e) / 10
    np.testing.assert_allclose(ode.logit(x[:, None]), exact, atol=1e-6)
    np.testing.assert_allclose(
        ode.gradient(x[:, None])[:, 0], math.e * np.cosh(10 * x) / np.cosh(10 * exact), atol=1e-4
    )
    decaying = tm.NeuralODE.from_resnet(line_network(0.25, 1.0, [0.0, 0.0], 0.0))
    assert decaying.logit([1.0]) == pytest.approx(math.exp(-0.75 * 2))


def test_a_resnet_is_the_euler_method_of_its_ode():
    net = random_network(0, 3, 0.7, 0.4, inner=3)
    ode = tm.NeuralODE.from_resnet(net)
    assert (ode.to_resnet().to_dict(), ode.duration) == (net.to_dict(), pytest.approx(1.2))
    errors = [abs(ode.to_resnet(steps).logit(POINTS) - ode.logit(POINTS)).max() for steps in (32, 64)]
    assert errors[0] / errors[1] == pytest.approx(2, rel=0.05)
    again = tm.NeuralODE.from_resnet(ode.to_resnet(4))
    np.testing.assert_allclose(again.logit(POINTS), ode.logit(POINTS), atol=1e-6)


def test_a_narrow_flow_never_folds_though_its_euler_step_does():
    net = replace(line_network(1.0, 1.0, -4.0, 0.0), goal="minimum")
    ode = tm.NeuralODE.from_resnet(net)
    assert (tm.verdict(net).outcome, len(tm.critical_points(net))) == ("closed", 2)
    assert (tm.verdict(ode).outcome, tm.verdict(ode).method) == ("tunnel", "sampled")
    assert (ode.gradient(np.linspace(-1, 1, 101)[:, None]) > 0).all()
    assert tm.critical_points(ode).complete
    assert {each.status for each in tm.certificates(ode).values()} == {"not_applicable"}


@pytest.mark.parametrize(
    "call", [tm.level_sets, tm.plot_layers, tm.mlp_distance, tm.MLP.from_resnet, lambda ode: ode.to_dict()]
)
def test_an_ode_is_never_taken_for_its_resnet(call):
    with pytest.raises(tm.InputError, match="neural ODE"):
        call(tm.NeuralODE.from_resnet(random_network(0, 1, 0.5, 1.0)))


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("eps", [1e4, -1e5], ids=["overflows", "is stiff"])
def test_a_solvers_failure_is_divergence(width, eps):
    net = random_network(0, 1, eps, 1.0, width=width)
    ode = tm.NeuralODE.from_resnet(
        replace(net, w_in=net.w_in[:, :2], anchors=[[0.1, 0]], centre=0.0, scale=1.0)
    )
    assert tm.verdict(ode).outcome == "diverged"


def test_training_follows_the_gradient_of_the_flow():
    model = {"kind": "ode", "solver_steps": 8, "block": "canonical", "inner_width": 3}
    group = members(
        depth=2, batch_norm=False, model=model, epochs=1, batch_size=150, optimizer="sgd", rate=10
    )
    before, after = Ensemble(group), Ensemble(group)
    fit(after, "torch")
    for index, (cell, seed) in enumerate(group):
        module = fold(before.weights.detach().numpy()[:, index], cell.model, cell.data.frame()).to_torch()
        rows = torch.from_numpy(cell.data.draw(seed).train).double()
        nn.functional.binary_cross_entropy_with_logits(module(rows[:, :2]), rows[:, 2]).backward()
        steps = cell.layout.split((before.weights - after.weights).detach()[:, index] / cell.train.lr)
        for ours, layers in (
            (steps.w, module.blocks),
            (steps.w_tilde, module.tildes),
            (steps.w_in, [module.input]),
        ):
            np.testing.assert_allclose(ours, torch.stack([each.weight.grad for each in layers]), atol=2e-5)


def test_in_a_sweep_the_augmented_ode_closes_and_the_narrow_one_does_not(tmp_path):
    _, study = sweep_here(tmp_path, "model=ode model.width=[2,3] train.epochs=15 train.lr=0.03 seeds=3")
    assert study.cells["closed"].tolist() == [0, pytest.approx(3, abs=1)]
    assert set(study.networks["method"]) == {"sampled"}
    ode = study.network(width=3, seed=0)
    assert tm.verdict(ode).outcome == study.networks["outcome"][3]
    assert "neural ODE" in tm.plot(ode).axes[0].get_title()
    _, study = sweep_here(tmp_path / "wild", "model=ode model.eps=1e4 train.epochs=0 seeds=2")
    assert study.cells["diverged"].tolist() == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=ode model.batch_norm=true", "has no batch norm"),
        ("model=ode train.engine=simd", "needs a ResNet"),
        ("model=ode model.solver_steps=0", "must be at least 1"),
        ("model.solver_steps=2", "needs model=ode"),
        ("model=node", "did you mean ode"),
    ],
)
def test_bad_settings_are_refused(refused, arguments, message):
    assert message in refused("sweep", *arguments.split())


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
