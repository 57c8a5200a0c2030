from collections import Counter

import numpy as np
import pytest
from problems import changed, network, random_network

from tunnelmap.theory.corners import has_no_critical_point
from tunnelmap.topology import quadtree
from tunnelmap.topology.bounds import Enclosure
from tunnelmap.topology.judge import is_certified


def holds(net, least=0.0, greatest=1.0):
    return has_no_critical_point(net, np.full_like(net.b, least), np.full_like(net.b, greatest))


def certified(net):
    return is_certified(net, Enclosure(net), net.box)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_the_certificate_is_exact_for_its_box_of_slopes(width):
    seen = Counter()
    for seed in range(60):
        net = random_network(seed, dim=4, width=width, depth=1, delta=0.9)
        # Clipped, a good share of the sample falls on each corner.
        slopes = np.random.default_rng(seed).uniform(-1, 2, (4000, width, 1)).clip(0.1, 0.9)
        determinants = np.linalg.det(net.eps * np.eye(width) + net.delta * slopes * net.w[0])
        seen[holds(net, 0.1, 0.9)] += 1
        assert holds(net, 0.1, 0.9) == (len(set(np.sign(determinants))) == 1)
    assert min(seen[True], seen[False]) > 2


@pytest.mark.parametrize("seed", range(10))
def test_it_contains_the_theorems_for_small_and_large_ratios(seed):
    net = random_network(seed)
    singular = np.linalg.svd(net.w, compute_uv=False)
    assert holds(changed(net, delta=0.99 / singular.max()))
    assert holds(changed(net, eps=0.99 * 0.2 * singular.min()), least=0.2)


@pytest.mark.parametrize(
    "fields",
    [
        {"w_out": [0, 0]},
        {"w_in": [[1, 2], [2, 4]]},
        {"eps": 0, "delta": 0},
        {"eps": 0, "w": [[[3, 1], [6, 2]]]},
    ],
)
def test_each_assumption_is_checked(fields):
    net = random_network(0, depth=1, delta=0.01)
    assert holds(net)
    assert not holds(changed(net, **fields))


def test_a_network_wider_than_its_input_is_never_certified():
    assert not holds(random_network(0, width=3, delta=0.01))
    assert not holds(random_network(0, width=3, eps=0))


def test_a_determinant_that_only_rounding_makes_nonzero_is_refused():
    # At the slope 1/3, ε + δ s w is within rounding of 0.
    net = network(eps=0.1, delta=0.3, w_in=[[1]], b_in=[0], w=[[[-1]]], b=[[0]], w_out=[1], b_out=0)
    assert holds(net, greatest=0.333)
    assert not holds(net, greatest=1 / 3)


def test_slopes_come_from_the_whole_domain():
    # The slope of tanh(−2h + b) passes 1/2, where the block folds, only if the domain reaches h ≈ 0.56.
    net = network(eps=1, delta=1, w_in=[[1]], b_in=[0], w=[[[-2]]], b=[[2]], w_out=[1], b_out=0)
    assert certified(changed(net, box=0.55))
    assert not certified(changed(net, box=0.7))


def test_no_certified_network_closes_at_any_level():
    count = 0
    for seed in range(200):
        net = random_network(seed, depth=4, delta=0.5, eps=seed % 2)
        if certified(net):
            count += 1
            net = changed(net, b_out=net.b_out - net.logit([0, 0]) - 10.0 ** -(seed % 5))
            assert quadtree.search(Enclosure(net), np.zeros(2), 2.5, 20_000)[0] != "closed"
    assert count > 100
