"""One class among several, on any rectangle."""

import json

import numpy as np
import pytest
import torch
from commands import command_here
from torch import nn

import tunnelmap as tm

ENDINGS = {
    "scores": lambda scores: scores,
    "softmax": lambda scores: scores.softmax(dim=1),
    "log_softmax": lambda scores: scores.log_softmax(dim=1),
    "sigmoids": torch.sigmoid,
    "by hand": lambda scores: scores.exp() / scores.exp().sum(dim=1, keepdim=True),
    "both": lambda scores: (scores.softmax(dim=1), scores),
}


class Zones(nn.Module):
    """Class 0 has the disc of radius 1 around the centre. Classes 1 and 2 have the right and the left."""

    def __init__(self, ending="scores", centre=(0.0, 0.0)):
        super().__init__()
        self.ending, self.centre = ending, nn.Parameter(torch.tensor(centre))

    def forward(self, points):
        offsets = points - self.centre
        disc, across = 2 - 2 * offsets.square().sum(dim=1), offsets[:, 0] / 4
        return ENDINGS[self.ending](torch.stack([disc + across.abs(), across, -across], dim=1))


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_logit_is_the_greatest_other_score_less_the_classs_own(ending):
    points = np.random.default_rng(0).uniform(-2, 2, (50, 2))
    scores = Zones()(torch.tensor(points)).detach().numpy()
    for inner in range(3):
        expected = np.delete(scores, inner, axis=1).max(axis=1) - scores[:, inner]
        np.testing.assert_allclose(
            tm.Network.from_torch(Zones(ending), dim=2, inner=inner).logit(points), expected
        )
    found = [
        tm.verdict(Zones(ending), inner=k, anchors=[at]) for k, at in ((0, (0, 0)), (1, (2, 0)), (2, (2, 0)))
    ]
    assert [each.outcome for each in found] == ["closed", "tunnel", "unfitted"]
    assert [each.reason for each in found] == [""] * 3


def test_the_shape_and_the_picture_speak_of_the_class():
    assert tm.shape(Zones(), inner=0, dim=2).leaking == 0
    assert tm.shape(Zones(), inner=1, dim=2).leaking == 1
    figure = tm.plot(Zones(), inner=1, anchors=[(2, 0)], data=([(0, 0), (2, 0), (-2, 0)], [0, 1, 2]))
    assert "tunnel" in figure.axes[0].get_title()
    assert "class 1 of 3" in figure.axes[0].get_title()
    marks = {each.get_label(): each.get_offsets().tolist() for each in figure.axes[0].collections[1:]}
    assert (marks["class 1"], marks["class other than 1"]) == ([[2, 0]], [[0, 0], [-2, 0]])


def test_a_level_is_a_lead_in_scores_and_is_refused_for_probabilities():
    assert tm.verdict(Zones(), inner=0, dim=2, level=-2.5).outcome == "unfitted"
    assert tm.verdict(Zones(), inner=0, dim=2, level=11).outcome == "tunnel"
    with pytest.raises(tm.InputError, match="gives probabilities"):
        tm.verdict(Zones("softmax"), inner=0, dim=2, level=0.5)


@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(dim=1), nn.LogSoftmax(dim=1)])
def test_either_of_two_scores_may_be_asked_about(last):
    module, points = nn.Sequential(nn.Linear(2, 2), last), np.eye(2)
    usual, first, second = (tm.Network.from_torch(module, inner=k).logit(points) for k in (None, 0, 1))
    np.testing.assert_allclose([first, -second], [usual] * 2)


def test_a_function_and_a_module_that_does_not_trace_are_sampled():
    class Bent(Zones):
        def forward(self, points):
            return super().forward(points).atan()

    def function(points):
        return Zones()(torch.tensor(points)).detach().numpy()

    for model in (Bent(), function):
        found = [tm.verdict(model, inner=k, anchors=[at]) for k, at in ((0, (0, 0)), (2, (-2, 0)))]
        assert [(x.outcome, x.method) for x in found] == [("closed", "sampled"), ("tunnel", "sampled")]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_takes_inner_and_a_rectangle(tmp_path):
    file = tmp_path / "zones.onnx"
    torch.onnx.export(Zones("softmax", (0.0, 7.0)), (torch.zeros(4, 2),), file, dynamo=False)
    out, _ = command_here("verdict", file, "--inner", 0, "--box", "[[-2,2],[5,9]]")
    found = json.loads(out)
    assert [found[x] for x in ("outcome", "method", "box", "inner")] == [
        "closed",
        "quadtree",
        [[-2, 2], [5, 9]],
        0,
    ]


@pytest.mark.parametrize(("top", "outcome"), [(8.01, "closed"), (7.99, "tunnel")])
def test_a_rectangle_is_judged_to_its_edges(top, outcome):
    found = tm.verdict(Zones(centre=(0.0, 7.0)), inner=0, box=[(-1.5, 1.5), (5, top)])
    assert (found.outcome, found.box) == (outcome, ((-1.5, 1.5), (5, top)))


def test_every_function_that_takes_a_module_takes_a_rectangle_and_anchors(tmp_path):
    class Well(nn.Module):
        def __init__(self):
            super().__init__()
            self.shift = nn.Linear(2, 2)
            self.shift.weight.data, self.shift.bias.data = torch.eye(2), torch.tensor([-4.0, 0])

        def forward(self, points):
            return self.shift(points).tanh().square().sum(dim=1) - 0.5

    place = {"box": [(-1, 6), (-2, 2)], "anchors": [(4, 0)]}
    assert tm.verdict(Well(), box=place["box"]).outcome == "unfitted"
    assert tm.verdict(Well(), **place).outcome == "closed"
    assert tm.verdict(tm.Network.from_torch(Well(), **place)).outcome == "closed"
    (ax, _), title = tm.plot(Well(), **place).axes, "box [-1, 6] × [-2, 2]"
    assert ax.get_title().startswith("closed")
    assert title in ax.get_title()
    assert (ax.get_xlim(), ax.get_ylim()) == ((-1, 6), (-2, 2))
    assert tm.shape(Well(), **place).pieces == 1
    assert [x.position for x in tm.critical_points(Well(), **place)] == [pytest.approx((4, 0))]
    assert tm.certificates(Well(), **place)["waists"].status == "not_certified"
    assert tm.level_sets(nn.Linear(2, 1), **place).holds
    assert tm.plot_layers(Well(), **place).axes[0].dataLim.xmax == pytest.approx(6)
    tm.animate([Well()], tmp_path / "well.gif", **place)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Zones(), {"dim": 2}, "3 scores for each point, which needs inner="),
        (Zones(), {"dim": 2, "inner": 3}, "inner must be at most 2"),
        (Zones(), {"dim": 2, "inner": -1}, "inner must be at least 0"),
        (Zones(), {"dim": 2, "inner": "rock"}, "inner must be a number"),
        (nn.Linear(2, 1), {"inner": 0}, "a score for each class"),
        (tm.witness(alpha=1, depth=2), {"inner": 0}, "has its inner class already"),
        (tm.witness(alpha=1, depth=2), {"box": [(-1, 1)]}, "box must have 2 sides"),
        (nn.Linear(2, 1), {"box": [(1, -1), (0, 1)]}, "a rising pair"),
        (nn.Linear(2, 1), {"box": [-1, 1]}, "a rising pair"),
        (nn.Linear(2, 1), {"box": [(0, np.inf), (0, 1)]}, "a rising pair"),
        (nn.Linear(2, 1), {"box": [(0, 1), (0, 1)], "anchors": [(2, 2)]}, "inside the box"),
    ],
)
def test_a_class_or_a_rectangle_that_cannot_be_meant_is_refused(model, options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.verdict(model, **options)


def test_scores_that_come_before_an_output_of_a_logits_shape_are_asked_about():
    class Reconstructing(torch.nn.Linear):
        def forward(self, points):
            return super().forward(points), points.tanh()

    with pytest.raises(tm.InputError, match=r"output\[0\] could be its scores, and output\[1\] its logit"):
        tm.verdict(Reconstructing(2, 3))
