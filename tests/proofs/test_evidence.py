import dataclasses
import json
import pickle

import checker
import numpy as np
import pytest
import torch
from problems import CASES, changed, fitted, line, network, random_network, rim, well
from torch import nn

import tunnelmap as tm
from tunnelmap.graph.subnormals import is_flushing


def warped_well(seed, dim=2):
    random, base = np.random.default_rng(seed), well(dim, 0)
    warp = {"w": 0.4 * random.normal(size=(2, 2 * dim, 2 * dim)), "b": np.zeros((2, 2 * dim)), "delta": 0.3}
    net = changed(base, w_in=base.w_in + 0.2 * random.normal(size=base.w_in.shape), **warp)
    return fitted(net, [0] * dim, random.uniform(0.2, 1.6))


def raster_barrier(net, pixels=161):
    axis = np.linspace(-net.box, net.box, pixels)
    logits = net.logit(np.stack(np.meshgrid(axis, axis), axis=-1))
    peak = np.full((pixels + 2, pixels + 2), -np.inf)
    peak[1:-1, 1:-1] = np.inf
    while True:
        beside = np.min([peak[2:, 1:-1], peak[:-2, 1:-1], peak[1:-1, 2:], peak[1:-1, :-2]], axis=0)
        if (np.maximum(logits, beside) >= peak[1:-1, 1:-1]).all():
            return peak[1 + pixels // 2, 1 + pixels // 2]
        peak[1:-1, 1:-1] = np.maximum(logits, beside)


# Plain intervals need up to a minute for a loop at depth 10.
@pytest.mark.parametrize("case", [case for case in CASES if len(case["w"]) < 10])
def test_the_evidence_on_trained_networks_is_confirmed(case):
    net = tm.Network.from_dict(case)
    checker.confirm(net, tm.verdict(net))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_evidence_on_warped_wells_is_confirmed(dim):
    outcomes = set()
    for seed in range(24 // dim):
        net = warped_well(seed, dim)
        result = tm.verdict(net)
        checker.confirm(net, result)
        outcomes.add(result.outcome)
    assert outcomes == {"closed", "tunnel"}


@pytest.mark.parametrize("activation", ["relu", "softplus"])
def test_other_activations_and_blocks_in_a_shifted_domain(activation):
    outcomes = set()
    for seed in range(16):
        net = random_network(seed, width=4, inner=3, depth=2, delta=0.3, activation=activation)
        bowl = {"w_in": [[1, 0], [-1, 0], [0, 0.1], [0, -0.1]], "b_in": [-7, 7, 3, -3], "w_out": [1] * 4}
        net = changed(net, **bowl, centre=[7, -30], scale=[1, 10], anchors=[[7.2, -29]])
        net = fitted(net, net.anchors[0], 0.2 + seed / 8)
        checker.confirm(net, result := tm.verdict(net))
        outcomes.add(result.outcome)
    assert outcomes == {"closed", "tunnel"}


def test_the_checker_rejects_false_evidence():
    closed, open_ = well(2, 0.5), well(2, 2)
    walls, (loop,) = tm.verdict(closed).evidence.boxes, tm.verdict(closed).evidence.loops
    path = tm.verdict(open_).evidence.path
    checker.confirm_walls(closed, walls)
    for confirm, net, evidence, message in [
        (checker.confirm_path, closed, path, "wrong side"),
        (checker.confirm_path, open_, path[:-1], "stops short"),
        (checker.confirm_loops, open_, [loop], "wrong side"),
        (checker.confirm_loops, closed, [loop / 50 + 2], "not around"),
        (checker.confirm_walls, closed, walls[walls[:, 0, 0] < 0], "leak"),
        (checker.confirm_walls, open_, walls, "wrong side"),
        (checker.confirm_no_fold, random_network(0, scale=3), None, "may fold"),
    ]:
        with pytest.raises(AssertionError, match=message):
            confirm(net, evidence)


def test_a_certified_tunnel_has_its_certificate_a_path_and_an_exact_barrier():
    net = fitted(random_network(0, delta=0.05))
    result = tm.verdict(net)
    assert (result.method, result.evidence.certificate) == ("certificate", tm.certificates(net)["corners"])
    assert result.barrier == pytest.approx((-0.1, -0.1), abs=1e-10)
    checker.confirm(net, result)
    checker.confirm_path(net, result.evidence.path)


@pytest.mark.parametrize(("dim", "tolerance"), [(1, 1e-8), (2, 1e-3), (2, 0.1), (3, 0.1)])
@pytest.mark.parametrize("level", [0.3, 1.4, 1.5, 6])
def test_the_barrier_of_a_well_is_its_rim(dim, level, tolerance):
    low, high = tm.verdict(well(dim, level), tolerance=tolerance).barrier
    assert low <= rim() - level <= high <= low + tolerance * max(1, abs(rim() - level))


@pytest.mark.parametrize("seed", range(8))
def test_the_barrier_is_that_of_a_raster_and_the_level_at_which_the_region_opens(seed):
    net = warped_well(seed)
    low, high = tm.verdict(net, tolerance=0.01).barrier
    assert low - 0.005 <= raster_barrier(net) <= high + 0.005 <= low + 0.025
    for level, outcome in ((low - 0.01, "closed"), (high + 0.01, "tunnel")):
        checker.confirm(net, result := tm.verdict(net, level=level), level)
        assert result.outcome == outcome


def test_several_anchors_have_a_loop_each_and_the_least_barrier():
    steps = {
        "w_in": [[9, 0]] * 4 + [[0, 9]] * 2,
        "b_in": [15, 5, -5, -15, 5, -5],
        "w_out": [-1, 1, -1, 0.8, -1, 1],
    }
    net = network(eps=1, delta=1, w=[], b=[], b_out=3, anchors=[[-1, 0], [1, 0]], **steps)
    checker.confirm(net, result := tm.verdict(net, tolerance=0.01))
    assert (result.outcome, len(result.evidence.loops)) == ("closed", 2)
    assert result.barrier == tm.verdict(net, anchors=[[1, 0]], tolerance=0.01).barrier
    assert tm.verdict(net, anchors=[[1, 0], [0, 0]]).barrier is None


def test_a_verdict_is_still_a_plain_value():
    result = tm.verdict(well(2, 0.5))
    assert {result} == {tm.Verdict(outcome=result.outcome, method=result.method, boxes=result.boxes)}
    assert json.loads(json.dumps(dataclasses.asdict(result)))["outcome"] == "closed"
    assert np.array_equal(pickle.loads(pickle.dumps(result)).evidence.boxes, result.evidence.boxes)


def test_a_module_from_to_torch_is_proved_as_it_now_stands():
    module = well(2, 0.5).to_torch()
    assert tm.verdict(module) == tm.verdict(well(2, 0.5))
    with torch.no_grad():
        module.output.bias -= 2
    assert tm.verdict(module) == tm.verdict(well(2, 2.5))
    module.register_forward_hook(lambda _, inputs, output: output + 2)
    assert (tm.verdict(module).outcome, tm.verdict(module).method) == ("closed", "quadtree")


def test_a_module_whose_form_has_changed_is_never_proved_as_it_was():
    net = line([1], goal="enclosure", b_out=-0.01)
    cut, replaced, hooked = net.to_torch(), net.to_torch(), well(2, 0.5).to_torch()
    cut.blocks = cut.blocks[:0]
    replaced.block = lambda _, h: h * h
    assert [tm.verdict(each).outcome for each in (net, cut, replaced)] == ["tunnel", "tunnel", "closed"]
    with nn.modules.module.register_module_forward_hook(lambda part, _, output: output + (part is hooked)):
        assert tm.verdict(hooked).outcome == "unfitted"
    with pytest.raises(tm.InputError, match="must map points"):
        tm.verdict(nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(2, 1)))


def test_a_plain_mlp_is_proved():
    mlp = nn.Sequential(nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1))
    for layer, weight in zip(
        mlp[::2], ([[1, 0], [-1, 0], [0, 1], [0, -1]], [[1] * 4] * 3, [[1, 1, -1]]), strict=True
    ):
        layer.weight.data = torch.tensor(weight, dtype=torch.float32)
    mlp[2].bias.data[:], mlp[4].bias.data[:] = 0, -1
    result = tm.verdict(mlp, tolerance=0.01)
    assert (result.outcome, result.method) == ("closed", "quadtree")
    assert result.barrier == pytest.approx((1.5, 1.5), abs=0.02)


class Bowl(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.noise = nn.Linear(3, 3), nn.Dropout(1.0)

    def forward(self, x):
        distance = self.noise(x).square().sum(dim=1)
        return torch.stack([torch.ones_like(distance), distance], dim=1)


def test_any_other_module_is_judged_in_evaluation_mode_and_left_as_it_was():
    module = Bowl()
    result = tm.verdict(module, dim=3)
    assert (result.outcome, result.method, result.evidence.boxes.shape[1:]) == ("closed", "quadtree", (2, 3))
    assert module.training
    assert tm.verdict(module, box=0.9, dim=3).outcome == "tunnel"


def test_evidence_is_of_the_weights_that_were_judged():
    net, module = well(2, 0.5), well(2, 0.5).to_torch()
    module.register_forward_hook(lambda *_: None)
    results = [tm.verdict(net), tm.verdict(module), tm.verdict(nn.Sequential(module))]
    net.w_out[:] = 0
    module.output.weight.data[:] = 0
    for result in results:
        assert np.array_equal(result.evidence.boxes, tm.verdict(well(2, 0.5)).evidence.boxes)


@pytest.fixture
def flushed():
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormal numbers")
    yield
    torch.set_flush_denormal(False)


def test_a_subnormal_weight_counts_though_the_caller_flushes_them(request):
    """Flushed, the logit would be 0 at the anchor, which would prove the network unfitted."""
    net = line([1], goal="enclosure", b_out=-1e-310)
    module = net.to_torch()
    request.getfixturevalue("flushed")
    assert tm.verdict(net).outcome == tm.verdict(nn.Sequential(module)).outcome == "tunnel"
    assert is_flushing()


@pytest.mark.parametrize(
    ("function", "options", "outcome"),
    [
        (lambda x: (x**2).sum(axis=1) - 1, {}, "closed"),
        (lambda x: torch.linalg.norm(x, dim=1, keepdim=True), {"level": 2.4}, "closed"),
        (lambda x: torch.linalg.norm(x, dim=1), {"level": 2.6}, "tunnel"),
        (lambda x: abs(x - 1).sum(axis=1) - 1, {"anchors": [[1, 1, 1]]}, "closed"),
        (lambda x: abs(x - 1).sum(axis=1) - 1, {}, "unfitted"),
        (lambda x: np.where(x[:, 0] > 1, np.nan, -1), {}, "diverged"),
    ],
)
def test_callables(function, options, outcome):
    result = tm.verdict(function, **options)
    assert (result.outcome, result.method) == (outcome, "finiteness" if outcome == "diverged" else "sampled")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda x: x[0] ** 2 + x[1] ** 2, {}, r"to N logits, but it returns shape \(2,\)"),
        (lambda x: x[:, 0] > 0, {}, "true or false"),
        (lambda x: x[:, 2], {}, "anchors= sets another dimension"),
        (lambda x: x[:, 0], {"anchors": [[9, 0]]}, "anchor must lie inside"),
        (well(2, 1), {"level": "low"}, "level must be a number"),
        (well(2, 1), {"tolerance": 0}, "tolerance must be at least"),
    ],
)
def test_bad_models_and_options_are_named(model, options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.verdict(model, **options)


def test_a_sampled_raster_is_evaluated_once_and_its_boxes_share_their_corners():
    asked = []

    def bowl(points):
        asked.append(points)
        return (points**2).sum(axis=1) - 1

    assert tm.verdict(bowl, box=2.3).outcome == "closed"
    (raster,) = (points for points in asked if len(points) == 5 * 64**2)
    assert len(np.unique(raster, axis=0)) == 65**2 + 64**2
