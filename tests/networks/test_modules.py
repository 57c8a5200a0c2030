"""Modules as people write them are judged rightly, and left as they were."""

import collections
import copy
import dataclasses
import json
import pickle
import warnings

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from commands import command_here
from own_models import Adapted
from PIL import Image
from problems import well
from torch import nn
from torch.nn import functional

import tunnelmap as tm

POINTS = np.random.default_rng(0).uniform(-2.5, 2.5, (50, 2))
Pair = collections.namedtuple("Pair", "hidden scores")


class Well(nn.Module):
    """`well(2, 0.5)`, which is closed, followed by a `head` that also gets the input."""

    def __init__(self, head=lambda z, x: z):
        super().__init__()
        self.inner, self.head = well(2, 0.5).to_torch().float(), head

    def forward(self, x):
        return self.head(self.inner(x)[:, None], x)


def scores(z):
    return torch.cat([-z / 4, 3 * z / 4], dim=1)


HEADS = {
    "logit": lambda z, x: z,
    "squeezed": lambda z, x: z.squeeze(),
    "sigmoid": lambda z, x: z.sigmoid(),
    "sigmoid by hand": lambda z, x: 1 / (1 + torch.exp(-z)),
    "complement": lambda z, x: 1 - (-z).sigmoid(),
    "log sigmoid": lambda z, x: functional.logsigmoid(z),
    "log of sigmoid": lambda z, x: z.sigmoid().log(),
    "scores": lambda z, x: scores(z),
    "softmax": lambda z, x: scores(z).softmax(1),
    "log softmax": lambda z, x: scores(z).log_softmax(-1),
    "one of softmax": lambda z, x: scores(z).softmax(1)[:, 1],
    "exp of log softmax": lambda z, x: scores(z).log_softmax(1).exp(),
    "both probabilities": lambda z, x: torch.cat([1 - z.sigmoid(), z.sigmoid()], dim=1),
    "tuple": lambda z, x: (z, [x, x.repeat(1, 3)], None),
    "input first": lambda z, x: Pair(x, scores(z)),
    "with labels": lambda z, x: (z.sigmoid(), z, z > 0),
    "mapping": lambda z, x: {"penalty": (x * x).sum(1), "logits": z},
    "float64": lambda z, x: z.double(),
}


@pytest.mark.parametrize("head", HEADS)
def test_every_head_is_judged_at_its_threshold(head):
    module = Well(HEADS[head])
    result = tm.verdict(module)
    assert (result.outcome, result.method, result.reason) == ("closed", "quadtree", "")
    assert tm.verdict(module, box=0.5).outcome == "tunnel"
    np.testing.assert_allclose(
        tm.Network.from_torch(module).logit(POINTS), well(2, 0.5).logit(POINTS), atol=1e-6
    )


@pytest.mark.parametrize("head", HEADS)
def test_a_head_is_found_behind_an_operation_that_does_not_trace(head):
    module = Well(lambda z, x: HEADS[head](z.atan(), x))
    result = tm.verdict(module)
    assert (result.outcome, result.method) == ("closed", "sampled")
    assert result.reason == "it uses aten.atan, which has no rule"


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (lambda z, x: functional.rrelu(z), "aten.rrelu_with_noise, which has no rule"),
        (lambda z, x: z + functional.instance_norm(x[:, None])[:, :, 0] / 99, "it uses instance_norm"),
        (lambda z, x: torch.where(z > 0, z.log(), -1), "a part of the model is undefined there"),
    ],
)
def test_what_is_not_proved_names_its_cause(head, reason):
    assert reason in tm.verdict(Well(head)).reason


@pytest.mark.parametrize(("share", "method"), [(0, "quadtree"), (0.01, "sampled")])
def test_a_count_of_calls_stops_the_proof_only_if_it_moves_the_result(share, method):
    module = Well(lambda z, x: z - share * module.calls.add_(1))
    module.register_buffer("calls", torch.zeros(()))
    assert tm.verdict(module).method == method
    assert module.calls == 0


def test_a_level_is_in_the_units_of_the_models_own_output():
    module = Well(HEADS["sigmoid"])
    for model in (module, tm.Network.from_torch(module)):
        outcomes = [tm.verdict(model, level=level).outcome for level in (0, 0.3, 0.5, 0.99)]
        assert outcomes == ["unfitted", "unfitted", "closed", "tunnel"]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: 1 / (1 + np.exp(1 - (x * x).sum(axis=1))),
        Well(lambda z, x: (1 + z.tanh()) / 2),
        Well(lambda z, x: z.sigmoid() * torch.ones(1).softmax(0) / 2 + z.sigmoid() / 2),
        Well(lambda z, x: z.sigmoid().clamp(1e-6, 1 - 1e-6)),
    ],
)
def test_what_may_be_a_probability_needs_a_level(model):
    with pytest.raises(tm.InputError, match=r"lie in \[0, 1\].*level=0.5"):
        tm.verdict(model)
    assert tm.verdict(model, level=0.5).outcome == "closed"


def test_what_may_be_a_log_probability_needs_a_level():
    module = Well(lambda z, x: (z.sigmoid() + 1e-8).log())
    with pytest.raises(tm.InputError, match=r"level=-0\.693"):
        tm.verdict(module)
    assert tm.verdict(module, level=-0.693).outcome == "closed"


def test_the_features_of_a_model_with_three_classes_are_not_taken_for_scores():
    last = nn.Linear(2, 3)
    for head in (lambda z, x: (h := scores(z), last(h)), lambda z, x: {"h": x, "logits": last(x)}):
        (module := Well(head)).last = last
        with pytest.raises(tm.InputError, match="has 3 scores for each point"):
            tm.verdict(module)


def test_a_snapshot_has_the_weights_that_the_module_uses_in_evaluation_mode():
    module = nn.Sequential(Adapted(), nn.Tanh(), nn.Linear(2, 1)).double()
    module[0].adapter.data += 1
    net, expected = tm.Network.from_torch(module), module(torch.tensor(POINTS)).detach()[:, 0]
    np.testing.assert_allclose(net.logit(POINTS), expected)
    assert net.reason == ""


def test_an_infinite_mask_is_no_divergence_and_a_nan_weight_is():
    module = Well(lambda z, x: z.maximum(module.floor))
    module.register_buffer("floor", torch.tensor(-torch.inf).expand(1, 1))
    assert (tm.verdict(module).outcome, tm.verdict(module).method) == ("closed", "sampled")
    module.inner.output.bias.data[:] = torch.nan
    assert tm.verdict(module).outcome == "diverged"


def test_a_linear_output_that_happens_to_lie_in_the_unit_interval_is_a_logit():
    module = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
    module[2].weight.data[:], module[2].bias.data[:] = 0.1, 0.5
    assert tm.verdict(module).outcome == "unfitted"


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (lambda z, x: (z, x[:, 0] * z[:, 0]), r"output\[0\] and output\[1\] could each be its logit"),
        (lambda z, x: (scores(z), scores(z).amax(1)), "could each be its logit"),
        (lambda z, x: z.repeat(1, 3), r"3 scores for each point, which needs inner="),
        (lambda z, x: z > 0, "true or false"),
        (lambda z, x: "text", "returns str"),
    ],
)
def test_an_output_that_is_no_logit_is_refused(head, message):
    with pytest.raises(tm.InputError, match=message):
        tm.verdict(Well(head))


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.unused = function, nn.Linear(5, 1)

    def forward(self, x):
        return self.function(x)


def test_the_input_dimension_is_told_or_asked_for():
    assert tm.Network.from_torch(Of(lambda x: x[:, 0] * x[:, 2])).dim == 3
    assert tm.Network.from_torch(Of(lambda x: (x - torch.ones(4)).sum(1))).dim == 4
    for function in (lambda x: x.square().sum(1) - 1, lambda x: x[:, 0], lambda x: x[:, 1] * x[:, -1]):
        with pytest.raises(tm.InputError, match="dim="):
            tm.verdict(Of(function))
    ball = Of(lambda x: x.norm(dim=1) - 1)
    assert tm.verdict(ball, dim=3).evidence.boxes.shape[-1] == 3
    assert tm.verdict(ball, anchors=[[0.1]]).evidence.boxes.shape[-1] == 1
    with pytest.raises(tm.InputError, match="at most 8"):
        tm.verdict(nn.Linear(9, 1))
    with pytest.raises(tm.InputError, match="lazy layer"):
        tm.verdict(nn.LazyLinear(1))


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (lambda z, x: z - z.mean() * 1e-3, "other points"),
        (lambda z, x: z * len(z), "depends on the batch"),
        (lambda z, x: z if z.sum() < 1e30 else -z, "Python value"),
        (lambda z, x: torch.tensor(z.numpy()), "Tensor.numpy"),
        (lambda z, x: z + 1e-9 * torch.randn_like(z), "random numbers with aten.randn_like"),
        (lambda z, x: z + 1e-9 * np.random.rand(), "NumPy's random state"),
        (lambda z, x: z * 3 if len(z) > 100 else z, "differ from those of its trace"),
        (lambda z, x: z + (z / 9).long(), "aten._to_copy"),
        (lambda z, x: z.half().float(), "float16, which has fewer bits"),
        (lambda z, x: z.clone().copy_(torch.empty_like(z).bfloat16().copy_(z)), "bfloat16, which has fewer"),
        (lambda z, x: z + 0 * z.atan(), "aten.atan"),
        (lambda z, x: z + 1e-9 * len(z[z > 9]), "the shape of a result depends on values"),
        (lambda z, x: pickle.loads(pickle.dumps(z)), "Tensor.untyped_storage"),
    ],
)
def test_what_no_graph_can_stand_for_is_sampled_and_named(head, reason):
    result = tm.verdict(Well(head))
    assert (result.outcome, result.method) == ("closed", "sampled")
    assert reason in result.reason


class Restless(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.well = nn.BatchNorm1d(2), nn.Dropout(0.9), Well()
        self.register_buffer("best", torch.tensor(torch.inf))
        self.register_buffer("calls", torch.zeros(()))
        self.seen = [self.well(torch.zeros(3, 2))]
        self.well.eval()

    def forward(self, x):
        self.calls += 1
        self.last = self.well(self.drop(self.norm(x)))
        self.seen.append(self.last)
        return self.last

    def predict(self, x):
        return self(x).sigmoid()


def test_a_lightning_module_and_its_method_are_judged_and_left_as_they_were():
    module = Restless()
    state, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    modes, names = [each.training for each in module.modules()], set(vars(module))
    with torch.inference_mode():
        assert tm.verdict(module) == tm.verdict(module.predict)
    assert (tm.verdict(module).outcome, tm.verdict(module).method) == ("closed", "quadtree")
    assert all(torch.equal(each, state[name]) for name, each in module.state_dict().items())
    assert ([each.training for each in module.modules()], set(vars(module))) == (modes, names)
    assert len(module.seen) == 1
    assert torch.equal(torch.get_rng_state(), random)


def test_a_snapshot_is_a_network_that_outlives_its_module():
    module = Well().double()
    net, sampled = (tm.Network.from_torch(each) for each in (module, nn.Sequential(module, Of(torch.atan))))
    before = sampled.logit(POINTS)
    module.inner.output.bias.data += 5
    assert isinstance(net, tm.Network)
    assert np.array_equal(sampled.logit(POINTS), before)
    assert tm.verdict(module).outcome == "unfitted"
    assert tm.verdict(pickle.loads(pickle.dumps(net))) == tm.verdict(net.to_torch()) == tm.verdict(net)
    assert tm.verdict(dataclasses.replace(net, box=0.5)).outcome == "tunnel"
    for use in (net.to_dict, lambda: tm.mlp_distance(net), lambda: tm.unrolled(net, POINTS)):
        with pytest.raises(tm.InputError, match="the paper's"):
            use()


def test_a_model_past_the_limit_is_sampled():
    module = nn.Sequential(nn.Linear(2, 900), nn.Tanh(), nn.Linear(900, 900), nn.Tanh(), nn.Linear(900, 1))
    assert "limit" in tm.Network.from_torch(module).reason


def test_the_other_questions_take_a_module(tmp_path):
    module = Well(HEADS["softmax"])
    (point,) = points = tm.critical_points(module)
    assert (point.kind, point.method, points.complete) == ("minimum", "krawczyk", True)
    assert point.logit == pytest.approx(-0.5)
    assert {name: each.status for name, each in tm.certificates(module).items()}["waists"] == "not_certified"
    tilted = Well(lambda z, x: z * 0.01 + x[:, :1])
    assert tm.level_sets(module).levels is None
    assert tm.level_sets(tilted).levels == pytest.approx((-2.4, 2.4), abs=0.1)
    assert "closed" in tm.plot(module).axes[0].get_title()
    deep = nn.Sequential(*(each for _ in range(3) for each in (nn.Linear(2, 2), nn.Tanh())), nn.Linear(2, 1))
    assert [ax.get_title() for ax in tm.plot_layers(deep).axes] == ["input", "layer 0", "layer 1", "layer 2"]
    tm.animate([module, tm.Network.from_torch(deep)], tmp_path / "two.gif")
    with Image.open(tmp_path / "two.gif") as image:
        assert image.n_frames == 2


def exported(module, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (torch.zeros(4, 2),), path, dynamo=False)
    return path


def test_the_command_judges_an_onnx_file(tmp_path):
    def judged(head, *options):
        return json.loads(command_here("verdict", exported(Well(head), tmp_path / "Net.ONNX"), *options)[0])

    assert judged(HEADS["sigmoid"]).items() >= {"outcome": "closed", "method": "quadtree", "box": 2.5}.items()
    assert judged(HEADS["sigmoid"], "--level", 0.99)["outcome"] == "tunnel"
    sampled = judged(lambda z, x: z.atan())
    assert (sampled["outcome"], sampled["method"]) == ("closed", "sampled")
    assert "Atan" in sampled["reason"]


def test_a_file_that_is_no_such_model_is_refused(refused, tmp_path):
    whole = exported(Well(), tmp_path / "net.onnx").read_bytes()
    assert "input dimension is 2, not 3" in refused("verdict", "net.onnx", "--dim", 3)
    exported(Well(lambda z, x: z.repeat(1, 3)), tmp_path / "net.onnx")
    assert "3 scores for each point, which needs inner=" in refused("verdict", "net.onnx")
    for content in (b"", b"text", whole[:100]):
        (tmp_path / "net.onnx").write_bytes(content)
        assert "not an ONNX model" in refused("verdict", "net.onnx")
    assert "cannot read" in refused("verdict", "absent.onnx")


@pytest.mark.parametrize(
    "logarithm",
    [
        lambda z: -torch.nn.functional.softplus(-z),
        lambda z: z - torch.stack([0 * z, z], 1).logsumexp(1),
    ],
)
def test_a_log_probability_that_is_written_by_hand_is_not_taken_for_a_logit(logarithm):
    class Disc(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.radius = torch.nn.Parameter(torch.ones(()))

        def forward(self, points):
            return logarithm(points.square().sum(1) - self.radius)

    with pytest.raises(tm.InputError, match="as a log-probability's do"):
        tm.verdict(Disc(), dim=2)
    assert tm.verdict(Disc(), dim=2, level=np.log(0.5)).outcome == "closed"
