"""The certificate over waists, and the same argument box by box."""

import numpy as np
import pytest
import torch
from problems import fitted, random_network
from torch import nn

import tunnelmap as tm
from tunnelmap.proofs.bounds.network import NetworkBounds


def traced(net):
    return tm.Network.from_torch(nn.Sequential(net.to_torch()))


def is_certified(model, **options):
    return tm.certificates(model, **options)["waists"].status == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    "kinds", [{}, {"inner": 3}, {"activation": "relu", "input_layer": False}, {"dim": 3}]
)
def test_on_the_papers_blocks_it_is_the_corner_certificate(kinds):
    nets = [random_network(seed, delta=delta, **kinds) for seed in range(8) for delta in (0.1, 0.6, 2)]
    corners = [tm.certificates(net)["corners"].status == "certified" for net in nets]
    assert [is_certified(traced(net)) for net in nets] == corners
    assert 0 < sum(corners) < len(nets)


def test_it_proves_a_tunnel_that_is_too_thin_for_boxes():
    net = traced(fitted(random_network(2, depth=8, scale=30, eps=0), margin=1e-9))
    assert (tm.verdict(net).outcome, tm.verdict(net).method) == ("tunnel", "certificate")
    assert tm.critical_points(net).complete


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(*x.T)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: x + 0.3 * y.tanh() * x.sigmoid(), True),
        (lambda x, y: (x + y).sin() * 0.9 + (x + y), True),
        (lambda x, y: x * x + y * y, False),
        (lambda x, y: x * y, False),
        (lambda x, y: (x + y) ** 3, False),
        (lambda x, y: (x - y).abs(), False),
        (lambda x, y: torch.maximum(x + y, -x - y), False),
        (lambda x, y: (x + y).sin() * 1.1 + (x + y), False),
        # Its slope is 1 on either side of a jump, which closes a region.
        (lambda x, y: x + y + 9 * (x * x + y * y > 1), False),
        (lambda x, y: (x + y).log(), False),
        (lambda x, y: 0 * x + 0 * y, False),
    ],
)
def test_known_functions(function, expected):
    assert is_certified(Of(function), dim=2) == expected


def test_no_box_around_a_critical_point_counts_as_regular():
    random, count = np.random.default_rng(0), 0
    for seed in range(12):
        net = random_network(seed, depth=4, scale=2, inner=seed % 3, width=2 + seed // 9)
        for point in tm.critical_points(net):
            count += 1
            radii = 10 ** random.uniform(-6, 0, (200, 2))
            centres = point.position + 0.99 * radii * random.uniform(-1, 1, radii.shape)
            assert not NetworkBounds(net).is_regular(centres, radii).any()
            assert not is_certified(traced(net))
    assert count > 15
