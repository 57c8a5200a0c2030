from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import changed, fitted, line, random_network

import tunnelmap as tm
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.certificates.certificate import CONDITIONS
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.certificates.conditions import evaluated
from tunnelmap.proofs.regions import subdivision as quadtree


def with_slopes(net, least=0.0, greatest=1.0):
    shape = (1, net.depth + 1, max(net.w.shape[1:]))
    return evaluated([net], np.full(shape, least), np.full(shape, greatest))[0]


def holds(net, least=0.0, greatest=1.0):
    return with_slopes(net, least, greatest)["corners"].status == "certified"


def certified(net, **options):
    return {name for name, each in tm.certificates(net, **options).items() if each.status == "certified"}


@pytest.mark.parametrize(("width", "inner"), [(1, 0), (2, 0), (3, 0), (4, 0), (1, 3), (2, 1), (2, 4), (3, 2)])
def test_the_certificate_is_exact_for_its_box_of_slopes(width, inner):
    seen = Counter()
    for seed in range(60):
        net = random_network(seed, dim=4, width=width, depth=1, delta=1.2, inner=inner)
        # Clipped, a good share of the sample falls on each corner.
        slopes = np.random.default_rng(seed).uniform(-1, 2, (4000, inner or width, 1)).clip(0.1, 0.9)
        residual = (net.w_tilde[0] if inner else np.eye(width)) @ (slopes * net.w[0])
        determinants = np.linalg.det(net.eps * np.eye(width) + net.delta * residual)
        seen[holds(net, 0.1, 0.9)] += 1
        assert holds(net, 0.1, 0.9) == (len(set(np.sign(determinants))) == 1)
    assert min(seen[True], seen[False]) > 2


@pytest.mark.parametrize("seed", range(5))
def test_margins_and_limiting_blocks_are_those_of_the_formulas(seed):
    net = random_network(seed, inner=2, eps=0.5, delta=1.5)
    found = with_slopes(net, 0.2, 0.8)
    singular = np.linalg.svd(net.w @ net.w_tilde, compute_uv=False)
    expected = {
        "theorem_3_10": 1 - 3 * singular[:, 0] * 0.8,
        "theorem_4_17": 3 * singular[:, -1] * 0.2 - 1,
        "theorem_3_10_general": 1
        - 3 * 0.8 * np.linalg.norm(abs(net.w_tilde) @ abs(net.w), np.inf, axis=(1, 2)),
    }
    for name, margins in expected.items():
        assert (found[name].margin, found[name].block) == (pytest.approx(margins.min()), margins.argmin() + 1)


@pytest.mark.parametrize("inner", [0, 2, 3])
def test_the_general_lower_constant_is_valid_and_exact_for_known_slopes(inner):
    for seed in range(20):
        net = random_network(seed, depth=1, inner=inner)
        slopes = np.random.default_rng(seed).uniform(0.5, 0.6, (500, inner or 2, 1))
        slopes[0] = 0.5
        least = np.linalg.svd((net.w_tilde[0] if inner else np.eye(2)) @ (slopes * net.w[0]))[1][:, -1]
        assert with_slopes(net, 0.5, 0.6)["theorem_4_17_general"].margin <= least.min() - 1
        assert with_slopes(net, 0.5, 0.5)["theorem_4_17_general"].margin == pytest.approx(least[0] - 1)


def test_each_theorem_certifies_its_own_end():
    net = random_network(0, scale=0.5)
    assert (
        certified(changed(net, delta=0.01))
        == certified(changed(net, delta=0))
        == {*CONDITIONS[:2], "corners"}
    )
    assert certified(changed(net, eps=1e-5)) == certified(changed(net, eps=0)) == set(CONDITIONS[2:])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"w_out": [0, 0]}, "output weights"),
        ({"w_in": [[1, 2], [2, 4]]}, "full rank"),
        ({"activation": "relu"}, "slope may vanish"),
        ({"b_out": np.nan}, "not finite"),
        (random_network(0, width=3, delta=0.01).to_dict(), "wider than its input"),
    ],
)
def test_a_broken_assumption_is_not_applicable(fields, reason):
    net = random_network(0, depth=1, delta=0.01)
    assert certified(net)
    found = tm.certificates(changed(net, **fields)).values()
    assert all(each.status == "not_applicable" and reason in each.reason for each in found)


@pytest.mark.parametrize(
    ("options", "inapplicable"),
    [
        ({"inner": 3}, {"theorem_4_17"}),
        ({"inner": 1}, {"theorem_4_17_general"}),
        ({"inner": 1, "eps": 0}, {"theorem_4_17", "theorem_4_17_general"}),
        ({"inner": 13}, {"theorem_4_17", "corners"}),
        ({"activation": "relu", "input_layer": False}, set(CONDITIONS[:4])),
    ],
)
def test_some_assumptions_belong_to_one_condition(options, inapplicable):
    found = tm.certificates(random_network(0, **options))
    assert {name for name, each in found.items() if each.status == "not_applicable"} == inapplicable


@pytest.mark.parametrize("fields", [{"eps": 0, "delta": 0}, {"eps": 0, "w": [[[3, 1], [6, 2]]]}])
def test_a_singular_block_without_a_skip_is_not_certified(fields):
    assert not certified(changed(random_network(0, depth=1), **fields))


def test_a_determinant_that_only_rounding_makes_nonzero_is_refused():
    # At the slope 1/3, ε + δ s w is within rounding of 0.
    net = line([-1], eps=0.1, delta=0.3)
    assert holds(net, greatest=0.333)
    assert not holds(net, greatest=1 / 3)


def test_underflow_certifies_nothing():
    # The logit is x − 2 tanh x.
    tiny = {
        "block": "canonical",
        "w_tilde": [[[-1e-170]]],
        "b_tilde": [[0]],
        "w_in": [[1e170]],
        "w_out": [1e30],
    }
    assert not certified(line([1e-170], eps=1e-200, delta=2e140, **tiny))


def test_slopes_come_from_the_whole_domain():
    # The slope of tanh(−2x + 2) passes 1/2, where the block folds, only if the domain reaches x ≈ 0.56.
    assert "corners" in certified(line([-2], [2]), box=0.55)
    assert not certified(line([-2], [2]), box=0.57)


def test_the_least_slope_takes_absolute_values():
    """With the paper's printed sech²(|W| + b), this network would pass Theorem 4.17."""
    net = line([2], [-1], block="canonical", w_tilde=[[[-1.5]]], b_tilde=[[0]])
    assert tm.certificates(net)["theorem_4_17"].margin == pytest.approx(3 / np.cosh(3) ** 2 - 1)
    assert tm.critical_points(net)[0].position == pytest.approx((-0.0731,), abs=1e-4)


def test_batch_and_company_do_not_change_a_certificate():
    nets = [
        random_network(seed, depth=2 + seed % 2, delta=0.3, width=2 + seed % 5 // 4) for seed in range(20)
    ]
    assert certify(nets) == [tm.certificates(net) for net in nets]


@given(
    st.integers(0, 2**32),
    st.sampled_from([0, 1, 2, 3]),
    st.sampled_from([(1, 0.03), (1, 0.3), (1, 1), (0.01, 1), (1e-4, 1), (0, 1)]),
    st.sampled_from(["tanh", "softplus", "relu"]),
)
def test_no_certified_network_folds_or_closes(seed, inner, channels, activation):
    eps, delta = channels
    net = random_network(
        seed, inner=inner, eps=eps, delta=delta, activation=activation, input_layer=seed % 2 == 0
    )
    names = certified(net)
    assert "corners" in names or not names, "the corners contain both theorems"
    if names:
        points = np.random.default_rng(seed).uniform(-2.5, 2.5, (2000, 2))
        signs = np.sign(np.linalg.det(net.jacobians(points)))
        assert (np.ptp(signs, axis=0) < 2).all()
        net = fitted(net, margin=10.0 ** -(seed % 5))
        assert (
            quadtree.FloodedSubdivision(NetworkBounds(net), net.domain, np.zeros(2)).ask(0, 0, 20_000)[0]
            != "closed"
        )
