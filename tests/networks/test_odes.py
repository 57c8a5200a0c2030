import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import sweep_here
from reference import members
from torch import nn

import tunnelmap as tm
from tunnelmap.models.folding import fold
from tunnelmap.paper.sample_networks import line_network, plane, random_network
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit

POINTS = plane(5)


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
    assert (tm.verdict(ode).outcome, tm.verdict(ode).method) == ("tunnel", "theorem_3_9")
    assert (ode.gradient(np.linspace(-1, 1, 101)[:, None]) > 0).all()
    assert tm.critical_points(ode).complete
    assert {each.status for each in tm.certificates(ode).values()} == {"not_applicable"}


@pytest.mark.parametrize(
    "call", [tm.level_sets, tm.plot_layers, tm.mlp_distance, tm.MLP.from_resnet, lambda ode: ode.to_dict()]
)
def test_an_ode_is_never_taken_for_its_resnet(call):
    with pytest.raises(tm.InputError, match="neural ODE"):
        call(tm.NeuralODE.from_resnet(random_network(0, 1, 0.5, 1.0)))


@pytest.mark.slow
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
    for index, (cell, seed, _) in enumerate(group):
        module = fold(before.weights[:, index], cell.model, cell.task.frame()).to_torch()
        rows = torch.from_numpy(cell.task.draw(seed).train).double()
        nn.functional.binary_cross_entropy_with_logits(module(rows[:, :2]), rows[:, 2]).backward()
        steps = cell.layout.split(torch.tensor(before.weights - after.weights)[:, index] / cell.train.lr)
        for ours, layers in (
            (steps.w, module.blocks),
            (steps.w_tilde, module.tildes),
            (steps.w_in, [module.input]),
        ):
            np.testing.assert_allclose(ours, torch.stack([each.weight.grad for each in layers]), atol=2e-5)


@pytest.mark.slow
def test_in_a_sweep_the_augmented_ode_closes_and_the_narrow_one_does_not(tmp_path):
    _, study = sweep_here(tmp_path, "model=ode model.width=[2,3] train.epochs=15 train.lr=0.03 seeds=3")
    assert study.cells["closed"].tolist() == [0, pytest.approx(3, abs=1)]
    assert set(study.networks["method"]) == {"theorem_3_9", "quadtree"}
    ode = study.network(width=3, seed=0)
    assert tm.verdict(ode).outcome == study.networks["outcome"][3]
    assert "neural ODE" in tm.plot(ode).get_label()
    _, study = sweep_here(tmp_path / "wild", "model=ode model.eps=1e4 train.epochs=0 seeds=2")
    assert study.cells["diverged"].tolist() == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=ode model.batch_norm=true", "has no batch norm"),
        ("model=ode model.solver_steps=0", "must be at least 1"),
        ("model.solver_steps=2", "needs model=ode"),
        ("model=node", "did you mean ode"),
    ],
)
def test_bad_settings_are_refused(refused, arguments, message):
    assert message in refused("sweep", *arguments.split())
