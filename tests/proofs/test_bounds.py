import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import changed, exact, random_network

from tunnelmap.proofs.bounds import symbols
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.bounds.program import program_of, runner_for
from tunnelmap.proofs.certificates.certify import slope_bounds

networks = st.builds(
    random_network,
    seed=st.integers(0, 2**32),
    dim=st.integers(1, 3),
    width=st.integers(1, 4),
    depth=st.integers(0, 12),
    scale=st.sampled_from([1e-3, 1, 3, 30, 1e8]),
    eps=st.sampled_from([0, 0.01, 1, 20, -0.7]),
    delta=st.sampled_from([0, 0.01, 1, 20, -1.3]),
    inner=st.sampled_from([0, 0, 1, 3]),
    input_layer=st.booleans(),
    # One of each family: the others differ only in what test_operations covers.
    activation=st.sampled_from(["tanh", "tanh", "softplus", "relu", "silu"]),
)


@given(networks, st.sampled_from([0, 2.0**-40, 2.0**-12, 2.0**-4, 0.5, 4]), st.integers(0, 2**32))
def test_logits_and_slopes_lie_within_their_bounds(net, radius, seed):
    random = np.random.default_rng(seed)
    # On a binary grid, so that the corners below are exact.
    centres = random.integers(-2560, 2560, (3, net.dim)) / 1024
    bounds = NetworkBounds(net)
    lows, highs = bounds.logits(centres, radius)
    least, greatest = (
        side[0, 1:, : net.w.shape[1]] for side in slope_bounds([changed(net, box=2.5 + radius)])
    )
    offsets = [*itertools.product((-1, 1), repeat=net.dim), *random.integers(-64, 64, (4, net.dim)) / 64]
    for centre, low, high in zip(centres, lows.tolist(), highs.tolist(), strict=True):
        for offset in offsets:
            logit, slopes = exact(net, centre + radius * np.array(offset))
            assert low <= logit <= high
            for index in np.ndindex(least.shape):
                assert float(least[index]) <= slopes[index[0]][index[1]] <= float(greatest[index])


@given(networks, st.floats(1e-3, 2), st.integers(0, 2**32))
def test_no_point_of_a_dense_sample_escapes(net, radius, seed):
    random = np.random.default_rng(seed)
    centres = random.uniform(-2.5, 2.5, (40, net.dim))
    low, high = NetworkBounds(net).logits(centres, radius)
    logits = net.logit(centres[:, None] + radius * random.uniform(-1, 1, (40, 200, net.dim)))
    assert (low <= logits.min(axis=1)).all()
    assert (logits.max(axis=1) <= high).all()


@given(networks, st.floats(1e-3, 2), st.integers(0, 2**32))
def test_no_gradient_of_a_dense_sample_escapes(net, radius, seed):
    random = np.random.default_rng(seed)
    centres = random.uniform(-2.5, 2.5, (40, net.dim))
    low, high = NetworkBounds(net).gradients(centres, radius)
    gradients = net.gradient(centres[:, None] + radius * random.uniform(-1, 1, (40, 50, net.dim)))
    assert (low <= gradients.min(axis=1)).all()
    assert (gradients.max(axis=1) <= high).all()


@given(st.integers(0, 2**32), st.integers(1, 10))
def test_the_bounds_on_a_gradient_are_tight_on_small_boxes(seed, depth):
    net = random_network(seed, depth=depth, scale=0.7)
    centres = np.random.default_rng(seed).uniform(-1, 1, (32, 2))
    low, high = NetworkBounds(net).gradients(centres, 1e-5)
    gradients = net.gradient(centres[:, None] + 1e-5 * np.array(list(itertools.product((-1, 1), repeat=2))))
    assert np.mean(high - low) < 1.01 * np.ptp(gradients, axis=1).mean() + 1e-11


@given(st.integers(0, 2**32), st.integers(1, 10))
def test_the_excess_shrinks_with_the_square_of_the_box(seed, depth):
    net = random_network(seed, depth=depth, scale=0.7)
    centres = np.random.default_rng(seed).uniform(-1, 1, (32, 2))
    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=2)))

    def excess(radius):
        low, high = NetworkBounds(net).logits(centres, radius)
        return np.mean(high - low - np.ptp(net.logit(centres[:, None] + radius * offsets), axis=1))

    # Plain intervals would gain a factor of 10. The constant is the allowance for rounding.
    assert 0 < excess(1e-4) < excess(1e-3) / 70 + 1e-11


@given(networks, st.sampled_from([0, 2.0**-30, 2.0**-8, 2.0**-3, 1]), st.integers(0, 2**32))
def test_logits_lie_within_their_bounds_however_often_symbols_are_merged(net, radius, seed):
    random = np.random.default_rng(seed)
    with mock.patch.object(symbols, "_SYMBOLS_A_VALUE", random.choice([0, 0.5, 1, 2])):
        runner = runner_for(program_of.__wrapped__(net.computation.graph), net.weights)
    centres = random.integers(-2560, 2560, (3, net.dim)) / 1024
    (lows,), (highs,) = runner(centres, radius)
    offsets = [*itertools.product((-1, 1), repeat=net.dim), *random.integers(-64, 64, (4, net.dim)) / 64]
    for centre, low, high in zip(centres, lows.tolist(), highs.tolist(), strict=True):
        assert all(low <= exact(net, centre + radius * np.array(each))[0] <= high for each in offsets)


def test_a_deep_networks_bounds_hold_and_stay_tight_through_its_merges():
    net = random_network(3, depth=80, scale=0.7, eps=1, delta=0.1)
    centres = np.random.default_rng(0).uniform(-1, 1, (64, 2))
    low, high = NetworkBounds(net).logits(centres, 1e-3)
    logits = net.logit(centres[:, None] + 1e-3 * np.array(list(itertools.product((-1, 0, 1), repeat=2))))
    assert (low <= logits.min(axis=1)).all()
    assert (logits.max(axis=1) <= high).all()
    assert np.mean(high - low) < 1.05 * np.ptp(logits, axis=1).mean()


def test_the_work_for_a_box_grows_only_with_the_depth():
    shallow, deep = (NetworkBounds(random_network(0, depth=depth)).cost for depth in (80, 640))
    assert deep < 8.5 * shallow


def test_bounds_at_a_point_are_as_narrow_as_rounding_allows():
    low, high = NetworkBounds(random_network(1, depth=10)).logits(np.array([[0.3, -0.2]]), 0)
    assert 0 < high[0] - low[0] < 1e-9


def test_cancellation_that_fools_float64_stays_inside_the_bounds():
    net = changed(
        random_network(0, depth=0), w_in=[[1, 0], [1, 0]], b_in=[0, 1e-17], w_out=[1e17, -1e17], b_out=0.5
    )
    point = np.array([[0.5, 0.0]])
    (low,), (high,) = NetworkBounds(net).logits(point, 0)
    logit, _ = exact(net, point[0])
    assert abs(logit - net.logit(point)[0]) > 0.1
    assert float(low) <= logit <= float(high)


@pytest.mark.parametrize("fields", [{"eps": 1e200}, {"w_out": [1e308, -1e308]}, {"delta": 1e308}])
def test_overflow_gives_no_information(fields):
    bounds = NetworkBounds(changed(random_network(0), **fields))
    assert np.array_equal(bounds.logits(np.zeros((1, 2)), 0.1), [[-np.inf], [np.inf]])
    least, greatest = slope_bounds([changed(random_network(0), **fields)])
    assert (least == 0).all()
    assert (greatest == 1).all()


def test_a_box_is_bounded_alike_in_any_lane():
    bounds = NetworkBounds(random_network(3))
    centres = np.random.default_rng(0).uniform(-2, 2, (37, 2))
    alone = [bounds.logits(centre[None], 0.1) for centre in centres]
    assert np.array_equal(np.hstack(alone), bounds.logits(centres, 0.1))
