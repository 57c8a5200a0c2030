import numpy as np
import pytest
from problems import changed, line, random_network, well

import tunnelmap as tm
from tunnelmap.proofs.theorems import level_sets

AXIS = np.linspace(-2.5, 2.5, 301)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1)


def assert_is_true_of_a_raster(net, found):
    logits = net.logit(GRID)
    edge = np.concatenate([logits[0], logits[-1], logits[:, 0], logits[:, -1]])
    distance = abs(logits - found.reference.logit(GRID)).max()
    assert distance <= found.distance <= 1.1 * distance
    assert found.reached == pytest.approx((edge.min(), edge.max()), abs=0.01)
    assert found.holds
    assert found.reached[0] <= found.levels[0] < found.levels[1] <= found.reached[1]


@pytest.mark.parametrize("seed", range(4))
def test_every_level_of_a_certified_network_reaches_the_boundary(seed):
    net = random_network(seed, delta=0.1)
    found = tm.level_sets(net)
    assert (found.theorem, found.distance) == ("2.18", 0)
    assert_is_true_of_a_raster(net, found)


def test_a_network_with_critical_points_gets_a_reference_of_its_own():
    nets = (random_network(seed, delta=0.5, depth=2, scale=2) for seed in range(50))
    net = next(net for net in nets if len(tm.critical_points(net)) and tm.level_sets(net).levels)
    assert_is_true_of_a_raster(net, tm.level_sets(net))


def test_in_one_dimension_the_levels_are_those_between_the_ends_less_the_distance():
    net, reference = line([-20], delta=0.1), line([0], delta=0.1)
    found = tm.level_sets(net, reference)
    assert len(tm.critical_points(net)) == 2
    assert (found.theorem, found.holds) == ("2.17", True)
    assert (found.distance, *found.levels) == pytest.approx((0.1, -0.9, 0.9), abs=0.003)


def test_a_saturated_network_is_no_counterexample():
    assert tm.level_sets(
        changed(random_network(0, depth=0), w_in=5 * np.eye(2), b_in=[0, 0], w_out=[1, 1])
    ).holds


def test_a_distant_reference_promises_nothing():
    assert tm.level_sets(well(2, 0.5), random_network(0, delta=0.01)).levels is None


def test_the_check_fails_for_a_reference_that_has_a_minimum(monkeypatch):
    monkeypatch.setattr(level_sets, "_certified", iter)
    assert not tm.level_sets(well(2, 0.5)).holds


def test_a_reference_must_be_certified():
    with pytest.raises(tm.InputError, match="reference is not certified"):
        tm.level_sets(random_network(0), well(2, 0.5))
    with pytest.raises(tm.InputError, match="give a reference"):
        tm.level_sets(well(2, 0.5))
    with pytest.raises(tm.InputError, match="finite weights"):
        tm.level_sets(changed(random_network(0), eps=np.nan))
