"""Every tensor operation that is traced, through every reader of the graph, against float64 PyTorch."""

import warnings

import numpy as np
import pytest
import torch
from own_models import OPERATIONS, Around
from reference import assert_trains_as_pytorch_does
from torch import nn

import tunnelmap as tm
from tunnelmap.graph.graph import Graph
from tunnelmap.models.settings import ModelSettings
from tunnelmap.proofs.bounds.high_precision import _precise_logit
from tunnelmap.proofs.bounds.network import NetworkBounds

each_operation = pytest.mark.parametrize("name", OPERATIONS)
POINTS = np.random.default_rng(0).uniform(-2, 2, (24, 2))


def module_for(name):
    torch.manual_seed(0)
    module = Around(name).double()
    module(torch.tensor(POINTS))
    return module.eval()


@each_operation
def test_values_and_derivatives_are_pytorchs_and_lie_within_their_bounds(name):
    module, x = module_for(name), torch.tensor(POINTS, requires_grad=True)
    net, logits = tm.Network.from_torch(module), module(x)[:, 0]
    assert net.reason == ""
    assert Graph.from_json(net.computation.trace.to_json()) == net.computation.trace
    (gradients,) = torch.autograd.grad(logits.sum(), x)
    np.testing.assert_allclose(net.logit(POINTS), logits.detach(), rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(net.to_torch()(x).detach(), logits.detach(), rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(net.gradient(POINTS), gradients, rtol=1e-9, atol=1e-11)
    slopes, hessians = NetworkBounds(net).derivatives(POINTS, 0.0)
    if name == "powers_at_zero":
        # A power's slope has no bounds at a base of 0, which a ReLU gives on whole regions.
        assert ((slopes.low <= gradients.numpy() + 1e-8) & (gradients.numpy() - 1e-8 <= slopes.high)).all()
        return
    np.testing.assert_allclose(slopes, [gradients] * 2, rtol=1e-7, atol=1e-8)
    differences = np.stack([net.gradient(POINTS + h) - net.gradient(POINTS - h) for h in 1e-6 * np.eye(2)], 1)
    np.testing.assert_allclose(hessians, [differences / 2e-6] * 2, rtol=1e-4, atol=1e-6)


@each_operation
def test_bounds_hold_against_high_precision_and_are_tight(name):
    net, random = tm.Network.from_torch(module_for(name)), np.random.default_rng(1)
    bounds, excesses = NetworkBounds(net), []
    for point, low, high in zip(POINTS[:4], *bounds.logits(POINTS[:4], 0.0), strict=True):
        exact = _precise_logit(net, point)
        assert float(low) <= exact.a <= exact.b <= float(high) < low + 1e-9
    offsets = np.vstack([random.uniform(-1, 1, (60, 2)), [[1, 1], [1, -1], [-1, 1], [-1, -1]]])
    for radius in (2, 0.3, 1e-2, 1e-3, 1e-4):
        (low, high), inside = bounds.logits(POINTS, radius), POINTS[:, None] + radius * offsets
        logits, gradients = net.logit(inside), net.gradient(inside)
        assert (low <= logits.min(axis=1)).all()
        assert (logits.max(axis=1) <= high).all()
        slopes, _ = bounds.derivatives(POINTS, radius)
        assert (slopes.low <= gradients.min(axis=1)).all()
        assert (gradients.max(axis=1) <= slopes.high).all()
        excesses.append(np.median(high - low - np.ptp(logits, axis=1)))
    # Plain intervals would gain a factor of 10.
    assert excesses[-1] < excesses[-2] / 70 + 1e-10


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - {"dropout"}))
def test_the_generated_kernel_trains_as_pytorch_does(name):
    model = ModelSettings(block="whole", path="own_models.Around", args=f'{{"name":"{name}"}}')
    assert_trains_as_pytorch_does("simd", model, optimizer="sgd", lr=0.05)


def exported(module, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (torch.zeros(3, 2),), path, **options)
    return tm.Network.from_onnx(path)


# PyTorch cannot export the last three, and it leaves out what `in_place` writes through a view.
@pytest.mark.parametrize(
    "name", sorted(OPERATIONS.keys() - {"in_place", "special", "weight_norm", "distances"})
)
def test_an_onnx_file_gives_the_same_function(name, tmp_path):
    module = module_for(name).float()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "points"}}}
    net = exported(module, tmp_path / "net.onnx", dynamo=False, **options)
    assert net.reason == ""
    np.testing.assert_allclose(net.logit(POINTS), tm.Network.from_torch(module).logit(POINTS), atol=1e-5)


def test_batch_norm_in_an_old_operator_set_ignores_the_batch(tmp_path):
    module = module_for("padded_norm").float()
    net = exported(module, tmp_path / "net.onnx", dynamo=False, opset_version=11)
    np.testing.assert_allclose(net.logit(POINTS), tm.Network.from_torch(module).logit(POINTS), atol=1e-5)


def test_a_file_from_the_default_exporter_with_a_fixed_batch_and_a_head(tmp_path):
    module = nn.Sequential(module_for("layer_norm"), nn.Linear(1, 2), nn.Softmax(1)).float().eval()
    net = exported(module, tmp_path / "net.onnx", verbose=False)
    np.testing.assert_allclose(net.logit(POINTS), tm.Network.from_torch(module).logit(POINTS), atol=1e-5)
    assert tm.verdict(net).method != "sampled"
