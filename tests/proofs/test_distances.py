"""The MLP limit, and the bounds on the distance from both limits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunnelmap as tm
from tunnelmap.paper.result import order
from tunnelmap.paper.sample_networks import line_network, plane, random_network

POINTS = plane(5)


@st.composite
def networks(draw, skips):
    net = random_network(
        draw(st.integers(0, 10**6)),
        depth=draw(st.integers(1, 3)),
        eps=draw(skips),
        delta=draw(st.sampled_from([0.01, 0.3, 1.0, 2.0])),
        inner=draw(st.integers(0, 3)),
        width=draw(st.integers(1, 2)),
    )
    return replace(
        net,
        w=net.w * draw(st.sampled_from([0.1, 1, 5])),
        activation=draw(st.sampled_from(["tanh", "sigmoid"])),
        input_layer=draw(st.booleans()),
    )


@given(networks(st.sampled_from([1.0, 1.0, 0.5, 1.1])), st.sampled_from([1, 5, 40]))
def test_the_bounds_on_eulers_method_hold(net, steps):
    found = tm.ode_distance(net, steps)
    assert found.measured <= found.theorem + 1e-6
    assert found.corollary is None if net.eps != 1 else found.theorem <= found.corollary * (1 + 1e-12)


@given(networks(st.sampled_from([0.0, 0.001, 0.3, 0.95])))
def test_the_bounds_on_the_skips_hold(net):
    found = tm.mlp_distance(net)
    assert found.measured <= found.theorem + 1e-12 <= found.corollary * (1 + 1e-12) + 1e-12


def test_both_bounds_are_nearly_attained():
    # For h′ = tanh(h + b) over a short time, the error is t (1 − t²) δT / 2, which is 0.385 of the bound.
    euler = tm.ode_distance(line_network(1.0, 0.01, 1.0, 0.0))
    assert euler.measured / euler.theorem == pytest.approx(0.385, rel=0.02)
    skip = tm.mlp_distance(line_network(0.3, 1.0, 1.0, 0.0))
    assert skip.measured == pytest.approx(skip.theorem)


def test_convergence_is_of_first_order_in_delta_and_in_eps():
    net, sizes = random_network(0, 2, 1.0, 0.5, inner=3), np.array([16, 32, 64, 128])
    for found in (
        [tm.ode_distance(net, steps) for steps in sizes.tolist()],
        [tm.mlp_distance(replace(net, eps=0.1 / size)) for size in sizes],
    ):
        for name in ("measured", "theorem", "corollary"):
            assert order(1 / sizes, [getattr(each, name) for each in found]) == pytest.approx(1, abs=0.03)


def test_the_printed_corollary_3_8_fails_where_the_corrected_one_holds():
    ode = tm.NeuralODE.from_resnet(line_network(1.0, 0.1, 10.0, 0.0))
    exact, euler = ode.logit([0.05]), ode.to_resnet(10).logit([0.05])
    assert (exact, euler) == pytest.approx((0.114753, 0.112469), abs=1e-6)
    printed = 0.01 / 2 / 10 * np.expm1(10 * 0.1)
    assert printed < exact - euler < tm.ode_distance(ode, 10).corollary == pytest.approx(8.59e-3, rel=1e-3)


def test_the_leading_term_of_4_6_is_no_bound():
    found = tm.mlp_distance(line_network(0.9, 1.0, [0.0] * 3, 0.0, 0.0, b_tilde=[[1.0]] * 3))
    assert 0.9 * (1 + 1) < found.measured == pytest.approx(0.9 + 0.9**2 + 0.9**3)
    assert found.theorem == pytest.approx(0.9 * (1 + 1 / (1 - 0.9)))


@given(networks(st.just(0.0)))
def test_a_resnet_without_skips_is_its_mlp(net):
    points, mlp = POINTS[:, : net.dim], tm.MLP.from_resnet(net)
    for each in (mlp, mlp.normal_form()):
        np.testing.assert_allclose(each.logit(points), net.logit(points), atol=1e-10)
    assert all(np.linalg.matrix_rank(w) == min(w.shape) for w in mlp.normal_form().weights)


def test_the_normal_form_shows_a_hidden_bottleneck():
    mlp = tm.MLP(
        weights=(np.eye(2), [[1, 2], [2, 4]], [[1, -3]]),
        biases=([0, 1], [1, 0], [0]),
        activated=(True, True, False),
    )
    assert (mlp.widths, mlp.normal_form().widths) == ([2, 2, 2, 1], [2, 2, 1, 2, 1])
    np.testing.assert_allclose(mlp.normal_form().logit(POINTS), mlp.logit(POINTS))
    with pytest.raises(tm.InputError, match="constant"):
        replace(mlp, weights=(np.zeros((2, 2)), *mlp.weights[1:])).normal_form()


@given(networks(st.sampled_from([0.0, 0.5, 2.0])))
def test_the_unrolled_terms_add_up_to_the_network(net):
    points = POINTS[:, : net.dim]
    terms = tm.unrolled(net, points)
    assert terms.shape == (len(points), net.depth + 1, net.width)
    np.testing.assert_allclose(terms.sum(axis=1) @ net.w_out + net.b_out, net.logit(points), atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (tm.mlp_distance, "0 <= eps < 1"),
        (lambda net: tm.ode_distance(replace(net, activation="relu")), "bounded activation"),
        (lambda net: tm.ode_distance(replace(net, delta=0.0)), "positive delta"),
        (lambda net: tm.ode_distance(net, 0), "steps must be at least 1"),
        (lambda net: tm.ode_distance(net.to_dict()), "need a Network"),
        (lambda net: tm.MLP(weights=(net.w_in,), biases=(net.b_in,), activated=(True,)), "one output"),
        (lambda net: tm.MLP(weights=([[1], [1, 2]],), biases=([0],), activated=(True,)), "arrays of numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tm.InputError, match=message):
        call(random_network(0, 1, 1.0, 1.0))
