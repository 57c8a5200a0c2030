"""Regions of known shape, some with gaps that no raster would see."""

import numpy as np
import pytest
import torch
from commands import swept
from problems import CASES, well
from scipy import ndimage

import tunnelmap as tm

THIN = 1e-7


class Formula(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, points):
        return self.function(*points.double().unbind(1))


def lemniscate(x, y):
    """Under 0 within a figure of eight, whose two lobes meet in a saddle."""
    return (x * x + y * y) ** 2 - 2 * (x * x - y * y)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: x * x + y * y - 1, (1, 0, 0)),
        (lambda x, y: 1 - x * x - y * y, (1, 1, 1)),
        (lambda x, y: x * x + y * y + 1, (0, 0, 0)),
        (lambda x, y: x - 9, (1, 0, 1)),
        (lambda x, y: x + 2 * y, (1, 0, 1)),
        (lambda x, y: x.abs() + y.abs() - 1, (1, 0, 0)),
        (lambda x, y: (x * x + y * y - 1) * (x * x + y * y - 2), (1, 1, 0)),
        (lambda x, y: x * x + y * y - THIN**2, (1, 0, 0)),
        (lambda x, y: lemniscate(x, y) + THIN, (2, 0, 0)),
        (lambda x, y: lemniscate(x, y) - THIN, (1, 0, 0)),
        (lambda x, y: -lemniscate(x, y) - THIN, (1, 2, 1)),
        (lambda x, y: x * y + THIN, (2, 0, 2)),
        (lambda x, y: x * x + y * y - 2.5**2 + THIN, (1, 0, 0)),
        (lambda x, y: x * x + y * y - 2.5**2 - THIN, (1, 0, 1)),
        (lambda x, y: 1.5 - (3 * x).cos() - (3 * y).cos(), (9, 0, 0)),
        (lambda x, y: 1.5 - (2.5 * x).cos() - (3 * y).cos(), (9, 0, 6)),
    ],
)
def test_a_region_of_known_shape(function, expected):
    found = tm.shape(Formula(function), dim=2, level=0)
    assert (found.pieces, found.holes, found.leaking, found.proved) == (*expected, True)


def test_a_level_that_is_a_critical_value_is_not_proved():
    assert not tm.shape(Formula(lemniscate), dim=2, level=0).proved


def test_it_is_never_at_odds_with_a_verdict():
    cases = [x for x in CASES if x["expected"] in ("closed", "tunnel") and len(x["w_in"][0]) == 2]
    found = [(case["expected"], tm.shape(tm.Network.from_dict(case))) for case in cases]
    assert sum(each.proved for _, each in found) > 0.8 * len(cases)
    for expected, each in (pair for pair in found if pair[1].proved):
        assert each.pieces > each.leaking if expected == "closed" else each.leaking > 0


def test_the_measure_agrees_with_a_fine_raster_on_trained_networks(tmp_path):
    study = swept(
        "model.depth=4", "model.width=3", "train.epochs=15", "seeds=12", measures=["shape"], out=tmp_path
    )
    axis = np.linspace(-2.5, 2.5, 701)
    assert study.networks["shape_proved"].all()
    assert study.networks["enclosed_share"].min() < 0.99
    for row in study.networks.to_dict("records"):
        net = study.network(seed=row["seed"])
        parts, count = ndimage.label(net.logit(np.stack(np.meshgrid(axis, axis, indexing="ij"), -1)) < 0)
        leaking = {*parts[[0, -1]].flat, *parts[:, [0, -1]].flat} - {0}
        assert (row["pieces"], row["leaking"]) == (count, len(leaking))
        pixels = np.round((net.data.points[net.data.targets == 0] + 2.5) / 5 * 700).astype(int)
        assert row["enclosed_share"] == pytest.approx(
            1 - np.isin(parts[*pixels.T], [0, *leaking]).mean(), abs=0.01
        )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (well(3, 0.5), "two inputs"),
        (lambda points: points[:, 0], "needs bounds"),
        (Formula(lambda x, y: torch.where(x > 0, y, -y)), "may jump"),
    ],
)
def test_what_has_no_provable_shape_is_refused(model, message):
    with pytest.raises(tm.InputError, match=message):
        tm.shape(model, level=0, dim=getattr(model, "dim", 2))
