"""A proof is about the user's own model, in whatever form they hold it, and in their own units."""

import dataclasses
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from own_models import Formula, diamond
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations

import tunnelmap as tm
from tunnelmap import progress
from tunnelmap.checker.claims import check
from tunnelmap.graph.tracing import agreement, formulas, torch_rules
from tunnelmap.networks import original
from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.bounds.network import NetworkBounds


def proved(model, **options):
    result = tm.verdict(model, **options)
    return result.reason if result.method == "sampled" else result.outcome


def bowl(p):
    return p.square().sum(1) - 1


def slit(p, width=0.2):
    """A tunnel along the first axis."""
    return bowl(p) - 50 * (1 - p[:, 1].abs() / width).relu()


def test_a_negative_alpha_of_celu():
    def model(p):
        return bowl(p) - 6 * (functional.celu(20 * (0.2 - p[:, 1].abs()), alpha=-1.0) - 1.5).relu()

    assert proved(Formula(model), dim=2) == "tunnel"


@pytest.fixture
def notched(monkeypatch):
    """A model whose slit comes from an operation with a rule that is wrong only within 0.004 of 0."""

    def rule(x):
        return formulas.apply("abs", x) + 2 * formulas.apply("relu", 0.004 - formulas.apply("abs", x))

    monkeypatch.setitem(torch_rules.RULES, "abs", rule)
    return Formula(lambda p: slit(p, 0.004))


def test_the_test_of_each_operation_alone_catches_a_rule_that_is_wrong_on_a_narrow_band(notched, monkeypatch):
    monkeypatch.setattr(original.Original, "objection", lambda *_, **__: "")
    assert proved(notched, dim=2) == "the rule for aten.abs does not give PyTorch's values"
    monkeypatch.setattr(agreement.Agreement, "holds", lambda *_: True)
    assert proved(notched, dim=2) == "closed"


@pytest.mark.parametrize("dim", [2, 3])
def test_the_evidence_alone_catches_a_rule_that_is_wrong_on_a_narrow_band(notched, monkeypatch, dim):
    monkeypatch.setattr(agreement.Agreement, "holds", lambda *_: True)
    monkeypatch.setattr(tm.proofs.intake, "confirmed", lambda network: network)
    monkeypatch.setattr(Domain, "probes", lambda *_: np.ones((1, dim)))
    assert tm.Network.from_torch(notched, dim=dim).reason == ""
    assert "by more than rounding explains" in proved(notched, dim=dim)


def test_a_path_and_a_shape_are_confirmed_too():
    def dammed(p):
        """Only a batch that is larger than a trace's has the dam, which lies beyond the default domain."""
        return slit(p) + 99 * ((p[:, 0].abs() - 3).abs() < 0.1) * (len(p) > 20)

    assert proved(Formula(dammed), dim=2) == "tunnel"
    assert "by more than rounding explains" in proved(Formula(dammed), dim=2, box=4)
    with pytest.raises(tm.InputError, match="by more than rounding explains"):
        tm.shape(Formula(dammed), dim=2, box=4)


@pytest.mark.parametrize("width", [0.01, 1e-5])
def test_what_another_thread_computes_is_no_constant(width):
    def model(p):
        with ThreadPoolExecutor(1) as pool:
            return bowl(p) - 50 * pool.submit(lambda: (1 - (p[:, 1] - 0.315).abs() / width).relu()).result()

    assert "another thread" in proved(Formula(model), dim=2)


def test_a_table_with_as_many_rows_as_a_traced_batch_is_a_constant():
    tables = torch.ones(11, 2), torch.ones(13, 2)
    assert proved(Formula(lambda p: bowl(p) + 1e-3 * (p @ tables[0].T).tanh().sum(1)), dim=2) == "closed"
    assert proved(Formula(lambda p: bowl(p) + torch.from_numpy(np.zeros(len(p)))), dim=2) == "closed"


def test_a_module_that_overrides_eval_is_judged_as_eval_leaves_it():
    class Opening(nn.Module):
        is_open = False

        def eval(self):
            self.is_open = True
            return super().eval()

        def forward(self, p):
            return slit(p) if self.is_open else bowl(p)

    module = Opening()
    assert (proved(module, dim=2), module.is_open) == ("tunnel", False)


def test_a_branch_by_torch_cond_is_sampled():
    result = tm.verdict(Formula(lambda p: torch.cond(p.sum() < 1e9, slit, bowl, (p,))), dim=2)
    assert (result.outcome, result.method) == ("tunnel", "sampled")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_rounding_in_a_deep_and_steep_network_is_no_disagreement(dtype):
    torch.manual_seed(0)
    layers = [nn.Linear(2, 2) for _ in range(30)]
    for each in layers:
        each.weight.data.normal_(0, 2.5)
    model = nn.Sequential(*(x for each in layers for x in (each, nn.Tanh())), nn.Linear(2, 1)).to(dtype)
    assert tm.verdict(model, level=-9).method == "anchor"


@pytest.mark.parametrize(
    "nothing",
    [
        lambda z: 0 * z.log(),
        lambda z: z.sqrt()[:, None] @ torch.zeros(1),
        lambda z: torch.add(z * 0, z**1.7, alpha=0),
        lambda z: 1e-9 * z.log(),
    ],
)
def test_nothing_is_proved_where_the_model_is_nan(nothing):
    model = Formula(lambda p: bowl(p) + nothing(p[:, 0] + 1.5))
    result = tm.verdict(model, dim=2)
    assert (result.outcome, result.method, result.reason[:16]) == (
        "diverged",
        "finiteness",
        "it gives NaN at ",
    )
    assert proved(model, dim=2, box=1.4) == "closed"
    low, high = NetworkBounds(tm.Network.from_torch(model, dim=2)).logits(np.array([[-1.5, 0.0]]), 1e-9)
    assert (low, high) == (-np.inf, np.inf)


def test_a_snapshot_is_not_held_to_a_module_that_has_changed():
    module = Formula(bowl)
    net, module.function = tm.Network.from_torch(module, dim=2), lambda p: -bowl(p)
    assert proved(net) == proved(pickle.loads(pickle.dumps(net))) == "closed"
    net = tm.Network.from_torch(diamond())
    negated = dataclasses.replace(net.computation, numbers=-net.weights)
    assert proved(dataclasses.replace(net, computation=negated)) == "unfitted"


class Beside(nn.Module):
    """The diamond, and a little of something else."""

    def __init__(self, function, part=None):
        super().__init__()
        self.function, self.part, self.diamond = function, part, diamond()

    def forward(self, x):
        return self.diamond(x) + 1e-3 * self.function(x, self.part).reshape(len(x), -1).sum(1, keepdim=True)


class Predicting(nn.Sequential):
    @torch.inference_mode()
    def forward(self, x):
        return super().forward(x).contiguous().reshape(-1).to(torch.float64)


def assigned(x, _):
    h = x.clone()
    h[:, [1, 0]] = 2 * x
    h[h < 0], h[x[:, 0] > 1], h[:, torch.tensor([True, False])] = 0, 0.5, x[:, :1]
    return h


def from_its_weights(x, part):
    scale = torch.linalg.matrix_norm(part.weight, 2).item() + part.weight.detach().numpy().max()
    return scale * x[:, part.bias.argsort()] @ part.weight.inverse()


def applied(x, part):
    return part(x)


def exported(batch, **options):
    return torch.export.export(diamond(), (torch.zeros(batch, 2),), **options)


HELD = {
    "exported": lambda: exported(3, dynamic_shapes=({0: torch.export.Dim("batch")},)).module(),
    "exported for a fixed batch": lambda: exported(16).module(),
    "the exported program itself": lambda: exported(1),
    "compiled": lambda: torch.compile(diamond()),
    "scripted": lambda: torch.jit.script(diamond()),
    "in inference mode": lambda: Predicting(*diamond()),
    "made in inference mode": torch.inference_mode()(diamond),
    "index assignment": lambda: Beside(assigned),
    "a number times a comparison": lambda: Beside(lambda x, _: 2 * (x > 0) + torch.where(x > 1, 1, -1)),
    "GroupNorm": lambda: Beside(applied, nn.Sequential(nn.Linear(2, 6), nn.GroupNorm(2, 6))),
    "Bilinear": lambda: Beside(lambda x, part: part(x, x), nn.Bilinear(2, 2, 3)),
    "cdist": lambda: Beside(torch.cdist, nn.Parameter(torch.randn(4, 2))),
    "cdist by products": lambda: Beside(torch.cdist, nn.Parameter(torch.randn(30, 2))),
    "GRUCell": lambda: Beside(lambda x, part: part(x, part(x)), nn.GRUCell(2, 3)),
    "spectral norm": lambda: Beside(applied, parametrizations.spectral_norm(nn.Linear(2, 3))),
    "spectral norm by a hook": lambda: Beside(applied, nn.utils.spectral_norm(nn.Linear(2, 3))),
    "orthogonal": lambda: Beside(applied, parametrizations.orthogonal(nn.Linear(2, 3))),
    "anything of the weights": lambda: Beside(from_its_weights, nn.Linear(2, 2)),
    "a whole exponent among the weights": lambda: Beside(torch.pow, nn.Parameter(torch.tensor(2.0))),
    "an infinite mask": lambda: Beside(lambda x, _: functional.pad(x, (0, 1), value=-np.inf).softmax(1) * 2),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", HELD)
def test_a_module_is_proved_as_users_hold_it(form, capfd, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e3)
    torch.manual_seed(0)
    model = HELD[form]()
    capfd.readouterr()
    assert (proved(model), proved(model, box=0.5)) == ("closed", "tunnel")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("exponent", [0.01, 0.3, 1.7])
def test_a_power_has_bounds_where_its_base_is_zero(exponent):
    model = Formula(lambda p: bowl(p) + 0.3 * p[:, 0].relu() ** exponent)
    net, result = tm.Network.from_torch(model, dim=2), tm.verdict(model, dim=2)
    assert (result.outcome, result.method) == ("closed", "quadtree")
    check(net, "closed", result.evidence)
    points = np.column_stack([[0, 1e-300, 1e-145, 1e-100, 1e-9, -1], np.zeros(6)])
    low, high = NetworkBounds(net).logits(points, 0.0)
    assert (low <= net.logit(points)).all()
    assert (net.logit(points) <= high).all()


def test_a_power_with_a_negative_exponent_has_no_bounds_at_zero():
    net = tm.Network.from_torch(Formula(lambda p: p[:, 0].abs() ** p[:, 1]), dim=2)
    _, high = NetworkBounds(net).logits(np.array([[0, -0.01], [0, 0.5], [0.25, -0.5]]), 1e-9)
    assert high.tolist() == [np.inf, pytest.approx(0, abs=1e-4), pytest.approx(2)]


def test_a_shape_is_proved_unless_a_jump_lies_at_the_level():
    assert tm.shape(Formula(lambda p: functional.softplus(9 * p.square().sum(1)) - 1), dim=2).proved
    with pytest.raises(tm.InputError, match="may jump"):
        tm.shape(Formula(lambda p: (bowl(p) > 0).float() - 0.5), dim=2)


def scores(p):
    """The second probability is 0.31 at the origin, and 0.67 on the boundary."""
    score = p.square().sum(1).clamp(max=1.5) - 0.8
    return torch.stack([0 * score, score], 1)


@pytest.mark.parametrize(
    ("head", "units"),
    [
        (lambda z: z.softmax(1), float),
        (lambda z: z.log_softmax(1), np.log),
        (lambda z: (z.softmax(1) + z.log_softmax(1).exp()) / 2, float),
        (lambda z: z.softmax(1).clamp(min=1e-6).log(), np.log),
        (lambda z: z.atan().tan().softmax(1), float),
    ],
)
def test_a_level_on_two_probabilities_is_the_second_ones(head, units):
    module = Formula(lambda p: head(scores(p)))
    for model in (module, lambda p: module(torch.as_tensor(p))):
        outcomes = [tm.verdict(model, dim=2, level=units(x)).outcome for x in (0.3, 0.5, 0.66, 0.68)]
        assert outcomes == ["unfitted", "closed", "closed", "tunnel"]
    with pytest.raises(tm.InputError, match="second of the model's two columns"):
        tm.verdict(module, dim=2, level=0)


def test_a_level_on_two_separate_sigmoids_is_the_second_ones_where_the_graph_shows_them():
    def model(p):
        return (scores(torch.as_tensor(p))[:, 1:] * torch.tensor([-2, 1])).sigmoid()

    outcomes = [tm.verdict(Formula(model), dim=2, level=x).outcome for x in (0.3, 0.5, 0.66, 0.68)]
    assert outcomes == ["unfitted", "closed", "closed", "tunnel"]
    with pytest.raises(tm.InputError, match="for the second or for their difference"):
        tm.verdict(model, dim=2, level=0.5)


def test_a_level_on_two_scores_is_their_differences_and_in_doubt_it_is_refused():
    outcomes = [tm.verdict(Formula(lambda p: scores(p) + 5), dim=2, level=x).outcome for x in (0.6, 0.8)]
    assert outcomes == ["closed", "tunnel"]
    with pytest.raises(tm.InputError, match="for the second or for their difference"):
        tm.verdict(Formula(lambda p: scores(p).sigmoid() * 0.9), dim=2, level=0.5)


class Vote(nn.Module):
    def __init__(self, shares, combine):
        super().__init__()
        self.members, self.combine = nn.ModuleList([diamond(), diamond()]), combine
        self.shares = nn.Parameter(torch.tensor(shares))

    def forward(self, x):
        return self.combine(torch.cat([each(x) for each in self.members], 1), self.shares)


@pytest.mark.parametrize(
    ("shares", "combine", "threshold"),
    [
        ([0.25, 0.75], lambda z, shares: (z.sigmoid() * shares).sum(1), 0.5),
        ([0.1, 0.9], lambda z, shares: (99 * z).sigmoid() @ shares, 0.5),
        ([1.0, 3.0], lambda z, shares: z.sigmoid() @ shares / shares.sum(), 0.5),
        ([-1.0, 3.0], lambda z, shares: z.sigmoid() @ shares.softmax(0), 0.5),
        ([0.25, 0.75], lambda z, shares: (1 + z.tanh()) / 2 @ shares, 0.5),
        ([1.0, 3.0], lambda z, shares: z.sigmoid() @ shares, 2),
        ([0.25, 0.75], lambda z, shares: functional.logsigmoid(z) @ shares, -0.693),
    ],
)
def test_a_weighted_vote_of_probabilities_is_no_logit(shares, combine, threshold):
    with pytest.raises(tm.InputError, match="if it is one, give"):
        tm.verdict(Vote(shares, combine))
    assert proved(Vote(shares, combine), level=threshold) == "closed"


def test_a_vote_of_logits_is_a_logit():
    assert proved(Vote([0.25, 0.75], torch.matmul)) == "closed"


def test_a_printed_verdict_shows_its_box_and_level():
    model = nn.Sequential(diamond(), nn.Sigmoid())
    assert "box=2.5, level=0.0, units='logit'" in str(tm.verdict(model))
    assert "box=2.0, level=0.6, units='output'" in str(tm.verdict(model, box=2, level=0.6))


def test_an_exit_in_a_model_is_an_error():
    for model in (Formula(lambda _: sys.exit()), lambda _: sys.exit()):
        with pytest.raises(tm.InputError, match=r"calls sys\.exit"):
            tm.verdict(model)


def test_a_verdict_that_takes_long_shows_its_stage(capsys, monkeypatch):
    class Slow(nn.Module):
        """Waits until something has been shown."""

        def forward(self, p):
            while not (seen.append(capsys.readouterr().err) or any(seen)):
                threading.Event().wait(0.01)
            return bowl(p)

    seen = []
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    tm.verdict(Slow(), dim=2)
    assert " the model (" in "".join(seen)


def test_sampling_a_wide_module_takes_few_points_at_once():
    sizes, module = [], nn.Sequential(nn.Linear(2, 200_000), nn.Tanh(), nn.Linear(200_000, 1))
    module.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    assert tm.Network.from_torch(module, dim=2).logit(np.zeros((300, 2))).shape == (300,)
    assert max(sizes) < 100
