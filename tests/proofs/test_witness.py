from dataclasses import replace

import numpy as np
import pytest

import tunnelmap as tm
from tunnelmap.checker.claims import check
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task

ROWS = np.vstack([np.vstack(Task(DataSettings()).draw(seed)) for seed in range(20)])


@pytest.mark.parametrize("depth", [1, 2, 10, 40])
@pytest.mark.parametrize("alpha", [0.001, 0.03, 1, 1.7, 30, 1000])
def test_a_witness_is_narrow_closed_right_and_small(alpha, depth):
    net = tm.witness(alpha, depth)
    assert (net.width, net.depth, net.delta / net.eps) == (2, depth, pytest.approx(alpha))
    assert (tm.verdict(net).outcome, tm.verdict(net).method) == ("closed", "quadtree")
    assert np.array_equal(net.logit(ROWS[:, :2]) >= 0, ROWS[:, 2])
    weights = np.concatenate([net.w_in, net.b_in, net.w, net.b, net.w_out, net.b_out], axis=None)
    assert abs(weights).max() <= max(1, 1.05 / alpha) * (1 + 1e-9)


@pytest.mark.parametrize("alpha", [0.01, 1])
def test_the_bound_of_theorem_3_10_is_sharp_to_within_5_percent(alpha):
    net = tm.witness(alpha, 3)
    check(net, "closed", tm.verdict(net).evidence)
    assert alpha * abs(net.w).max() == pytest.approx(1.05)
    assert tm.certificates(replace(net, w=net.w / 1.06))["theorem_3_10"].status == "certified"


@pytest.mark.parametrize(("alpha", "depth"), [(0, 1), (np.inf, 1), (1, 0), (1, 41)])
def test_there_is_none_outside_the_range(alpha, depth):
    with pytest.raises(tm.InputError, match="must be at"):
        tm.witness(alpha, depth)
