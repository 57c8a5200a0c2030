import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from problems import CASES, FIXTURES, changed, network, random_network, rim, well

import tunnelmap as tm
from tunnelmap.checker import claims
from tunnelmap.proofs import budgets, judge, provers
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.certificates.certificate import CONDITIONS, Certificate
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.regions import subdivision as quadtree

CLOSED = next(
    tm.Network.from_dict(case) for case in CASES if case["expected"] == "closed" and len(case["w_in"]) == 2
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['expected']}: {case['kind']}")
def test_verdicts_agree_with_a_separate_judge(case):
    assert tm.verdict(tm.Network.from_dict(case)).outcome == case["expected"]


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("level", "expected"),
    [(-1e-9, "unfitted"), (1e-9, "closed"), (rim() - 0.02, "closed"), (rim() + 0.02, "tunnel")],
)
def test_a_well_is_closed_up_to_its_rim(dim, level, expected):
    assert tm.verdict(well(dim, level)).outcome == expected


@pytest.mark.parametrize(("margin", "expected"), [(-1e-9, "closed"), (1e-9, "tunnel")])
def test_a_tunnel_far_thinner_than_a_pixel_is_told_from_none(margin, expected):
    assert tm.verdict(well(1, rim() + margin)).outcome == expected


def test_a_case_within_rounding_of_the_rim_is_undecided(monkeypatch):
    monkeypatch.setattr(budgets, "MAX_BOXES", 10_000)
    result = tm.verdict(well(2, rim()))
    assert result.outcome == "undecided"
    assert 79_990 < result.boxes <= 80_000


def test_the_box_decides():
    net = well(2, rim(1.5))
    assert [tm.verdict(net, box=box).outcome for box in (1.4, 1.6, None)] == ["tunnel", "closed", "closed"]
    assert tm.verdict(changed(net, box=1.4)).outcome == "tunnel"


def test_only_the_anchors_own_region_counts():
    # Negative around 0, and again from about 1.7 to the boundary.
    net = network(eps=1, delta=1, w_in=[[9]] * 3, b_in=[-4, 4, -15], w=[], b=[], w_out=[1, -1, -1], b_out=0.5)
    anchors = {"closed": [[0]], "tunnel": [[0], [2.2]], "unfitted": [[2.2], [1], [0]]}
    for expected, points in anchors.items():
        assert tm.verdict(changed(net, anchors=points)).outcome == expected


def reaches_boundary(mask):
    region = np.zeros_like(mask)
    region[len(mask) // 2, len(mask) // 2] = True
    while True:
        padded = np.pad(region, 1)
        grown = region | (
            mask & (padded[2:, 1:-1] | padded[:-2, 1:-1] | padded[1:-1, 2:] | padded[1:-1, :-2])
        )
        if (grown == region).all():
            return region.sum() > region[1:-1, 1:-1].sum()
        region = grown


def test_warped_wells_agree_with_a_raster_wherever_that_is_clear():
    axis = np.linspace(-2.5, 2.5, 121)
    raster, seen = np.stack(np.meshgrid(axis, axis), axis=-1), Counter()
    for seed in range(120):
        random, base = np.random.default_rng(seed), well(2, 0)
        warp = {"w": 0.4 * random.normal(size=(2, 4, 4)), "b": np.zeros((2, 4)), "delta": 0.5}
        net = changed(base, w_in=base.w_in + 0.3 * random.normal(size=(4, 2)), **warp)
        net = changed(net, b_out=net.b_out - net.logit([0, 0]) - random.uniform(0.2, 1))
        logits = net.logit(raster)
        step = max(abs(np.diff(logits, axis=0)).max(), abs(np.diff(logits, axis=1)).max())
        surely, possibly = reaches_boundary(logits < -step), reaches_boundary(logits < step)
        if surely == possibly:
            expected = "tunnel" if surely else "closed"
            seen[expected] += 1
            assert tm.verdict(net).outcome == expected
    assert min(seen["tunnel"], seen["closed"]) > 15


def test_a_logit_of_exactly_zero_is_not_inner():
    net = changed(random_network(0), b_in=[0, 0], b=np.zeros((3, 2)), b_out=0)
    assert tm.verdict(net).outcome == "unfitted"
    assert tm.verdict(changed(net, b_out=-1e-30)).outcome != "unfitted"


@pytest.mark.parametrize(
    ("w_out", "b_out", "wrong"), [([1, -1e-305], 1e-100, "tunnel"), ([-1, 0], -1e-100, "unfitted")]
)
def test_a_sign_below_the_last_bit_of_the_intervals_is_not_guessed(w_out, b_out, wrong):
    net = network(eps=1, delta=1, w_in=np.eye(2), b_in=[-1e-100, 1], w=[], b=[], w_out=w_out, b_out=b_out)
    assert tm.verdict(net).outcome != wrong


@pytest.mark.parametrize("fields", [{"b_out": np.nan}, {"w_out": [np.inf, 1]}, {"eps": np.inf}])
def test_weights_that_are_not_finite_have_diverged(fields):
    assert tm.verdict(changed(CLOSED, **fields)).outcome == "diverged"


def test_the_certificate_settles_what_the_quadtree_cannot():
    net = changed(random_network(0, eps=0), w_out=[1e-200, 1e-200], b_out=-1e-199)
    assert (
        quadtree.FloodedSubdivision(NetworkBounds(net), net.domain, np.zeros(2)).ask(0, 0, 20_000)[0]
        == "undecided"
    )
    result = tm.verdict(net)
    assert (result.outcome, result.method) == ("tunnel", "certificate")


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_false_certificate_stops_loudly(name):
    certificates = tm.certificates(well(2, 0.5)) | {name: Certificate(status="certified")}
    with pytest.raises(provers.ContradictionError, match=name):
        judge.judge(well(2, 0.5), certificates)


def test_bad_arguments_are_named():
    with pytest.raises(tm.InputError, match="box must be at least"):
        tm.verdict(CLOSED, box=-1)
    with pytest.raises(tm.InputError, match="anchor must lie inside"):
        tm.verdict(changed(CLOSED, anchors=[[3, 0]]))
    with pytest.raises(tm.InputError, match="takes a Network, got dict"):
        tm.verdict(CASES[0])


@pytest.mark.parametrize("line", (FIXTURES / "tangled.jsonl").read_text().splitlines(), ids=lambda _: "")
def test_a_trained_network_that_tangles_the_whole_plane_takes_few_boxes(line):
    net = tm.Network.from_dict(case := json.loads(line))
    result = tm.verdict(net)
    assert (result.outcome, result.boxes < 200_000) == (case["expected"], True)
    corners = result.evidence.path if result.outcome == "tunnel" else result.evidence.loops[0]
    points = np.linspace(corners[:-1], corners[1:], 20)
    assert ((net.logit(points) < 0) == (result.outcome == "tunnel")).all()


@pytest.mark.parametrize("dim", [5, 6])
def test_a_tunnel_in_many_dimensions_is_proved_along_one_path(dim):
    net = random_network(dim, dim=dim, width=dim + 1, scale=0.5)
    net = changed(net, b_out=net.b_out - net.logit(np.zeros(dim)) - 0.2)
    result = tm.verdict(net, tolerance=100)
    assert (result.outcome, result.method) == ("tunnel", "quadtree")
    claims.check(net, result.outcome, result.evidence)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_floods_from_either_end_and_in_short_turns_agree(seed, dim, monkeypatch):
    net = changed(well(dim, 1), w_in=well(dim, 1).w_in + random_network(seed, dim, 2 * dim).w_in / 4)
    low, high = tm.verdict(net, level=float(net.logit(np.zeros(dim))) + 1e-3, tolerance=0.05).barrier
    # The tree then also outgrows its memory many times.
    monkeypatch.setattr(quadtree, "_FIRST_TURN", 2**dim)
    anchor = np.random.default_rng(seed).uniform(-1e-9, 1e-9, dim)
    for level, expected in ((low - 0.02, "closed"), (high + 0.02, "tunnel")):
        tree = quadtree.FloodedSubdivision(NetworkBounds(net), net.domain, anchor)
        assert tree.ask(level, level, budgets.MAX_BOXES)[0] == expected


def test_networks_judged_together_get_the_verdicts_that_they_get_alone():
    known = [tm.Network.from_dict(case) for case in CASES]
    moved = [replace(CLOSED, anchors=[[2.0, 2.0]]), replace(CLOSED, anchors=[[0, 0], [0.1, 0]], box=1.0)]
    diverged = [replace(CLOSED, b_out=np.nan), replace(well(3, 0.0), b_out=np.inf)]
    networks = [*diverged, *known, *moved]
    certificates = certify(networks)
    together = judge.judge_all(networks, certificates)
    alone = list(map(judge.judge, networks, certificates))
    assert {each.outcome for each in alone} >= {"closed", "tunnel", "unfitted", "diverged"}
    assert [(each, each.barrier, each.box) for each in together] == [(x, x.barrier, x.box) for x in alone]
