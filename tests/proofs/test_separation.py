"""Whole curves, surfaces and boxes in their classes."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import cells, command_here, sweep_here, without_ray
from torch import nn

import tunnelmap as tm
from tunnelmap.analysis.figures.network.rings import linking_number
from tunnelmap.checker.claims import RefutedError, check
from tunnelmap.networks.patches import link
from tunnelmap.proofs.bounds.program import Bounds
from tunnelmap.proofs.provers import ContradictionError

TURN = [(0, 2 * math.pi)]
A = tm.Patch(lambda t: torch.cat([t.cos() - 0.5, t.sin(), 0 * t], dim=1), TURN)
B = tm.Patch(lambda t: torch.cat([t.cos() + 0.5, 0 * t, t.sin()], dim=1), TURN)


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def forward(self, points):
        return self.formula(*points.unbind(1))


# It is at most −3/8 on A, and at least 3/8 on B.
CUBIC = Formula(lambda x, y, z: x**3 - x + z**2 - y**2)


def circle(radius):
    return tm.Patch(lambda t: radius * torch.cat([t.cos(), t.sin()], dim=1), TURN)


def test_the_cubic_separates_the_link_by_three_eighths():
    found = tm.separation(CUBIC, inner=A, outer=[B], tolerance=1e-4)
    assert (found.outcome, found.method, found.box) == ("closed", "patches", None)
    assert 0.375 - 1.1e-4 <= found.barrier[0] <= 0.375 <= found.barrier[1] <= 0.375 + 1.1e-4
    assert tm.separation(CUBIC, inner=A, outer=B, level=0.374).outcome == "closed"
    wrong = tm.separation(CUBIC, inner=A, outer=B, level=0.376)
    assert (wrong.outcome, wrong.evidence.patch) == ("tunnel", ("outer", 0))
    assert CUBIC(B.function(torch.tensor(wrong.evidence.parameters[None]))).item() < 0.376


def test_a_wrong_stretch_that_no_sample_would_find_is_found():
    spike = Formula(lambda x, y: 2 * torch.exp(-(((x - 0.6) * 1e7) ** 2) - (y - 0.8) ** 2) - 1)
    found = tm.separation(spike, inner=circle(1), level=0)
    assert found.outcome == "tunnel"
    np.testing.assert_allclose(found.evidence.point, [0.6, 0.8], atol=2e-7)


def test_a_logit_at_the_level_is_outer():
    flat = Formula(lambda x, y: 0 * x)
    assert tm.separation(flat, outer=circle(1), level=1e-200).outcome != "closed"
    assert tm.separation(flat, inner=circle(1), level=0).outcome != "closed"


@pytest.mark.parametrize(("radius", "outcome"), [(0.36, "closed"), (0.38, "tunnel")])
def test_a_solid_tube_is_a_patch_of_three_parameters(radius, outcome):
    def tube(parameters):
        t, turn, r = parameters.unbind(1)
        reach = 1 + r * turn.cos()
        return torch.stack([reach * t.cos() - 0.5, reach * t.sin(), r * turn.sin()], dim=1)

    assert tm.separation(CUBIC, inner=tm.Patch(tube, [*TURN, *TURN, (0, radius)])).outcome == outcome


@pytest.mark.parametrize(("top", "outcome"), [(0.999, "closed"), (1.001, "tunnel")])
def test_a_box_is_judged_to_its_corner(top, outcome):
    box = tm.Patch(lambda x: x, [(0, top)] * 5)
    assert tm.separation(Formula(lambda *x: sum(x) - 5), inner=box).outcome == outcome


def test_a_patch_may_be_a_module_or_lie_on_a_line():
    placing = nn.Linear(1, 1)
    placing.weight.data[:], placing.bias.data[:] = 2, 1
    found = tm.separation(Formula(lambda x: x - 4), inner=tm.Patch(placing, [(0, 1)]), tolerance=1e-3)
    assert found.barrier == pytest.approx((1, 1), abs=1.1e-3)


def test_a_function_is_sampled_and_a_flow_is_proved():
    found = tm.separation(lambda x: np.hypot(*x.T) - 1.5, inner=circle(1), outer=[circle(2), circle(1.25)])
    assert (found.outcome, found.method, found.evidence.patch) == ("tunnel", "sampled", ("outer", 1))
    assert found.barrier == pytest.approx((-0.25, -0.25))
    flow = tm.NeuralODE.from_resnet(tm.witness(alpha=1, depth=2))
    found = tm.separation(flow, inner=circle(0.1), outer=circle(2))
    assert (found.outcome, found.method) == ("tunnel", "patches")
    assert (flow.logit(found.evidence.point) >= 0) == (found.evidence.patch[0] == "inner")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tm.Patch(3, TURN), "takes a function"),
        (lambda: tm.Patch(abs, (0, 1)), "a rising pair"),
        (lambda: tm.Patch(abs, [(1, 0)]), "a rising pair"),
        (lambda: tm.Patch(abs, [(0, 1)] * 9), "1 to 8 parameters"),
        (lambda: tm.separation(CUBIC), "1 to 256 patches"),
        (lambda: tm.separation(CUBIC, inner=0), "inner must be a Patch"),
        (lambda: tm.separation(CUBIC, inner=A, outer=circle(1)), "one space"),
        (lambda: tm.separation(CUBIC, inner=circle(1)), r"shape \(N, 2\)"),
        (lambda: tm.separation(tm.witness(alpha=1, depth=2), inner=A), "the network takes 2"),
        (lambda: tm.separation(CUBIC, outer=tm.Patch(lambda t: t[:, 0], TURN)), "outer patch 0 must map"),
        (lambda: tm.separation(CUBIC, inner=tm.Patch(lambda t: t.atan().repeat(1, 3), TURN)), "aten.atan"),
        (lambda: tm.separation(CUBIC, inner=tm.Patch(lambda t: (t - 1).sqrt().repeat(1, 3), TURN)), "NaN"),
        (lambda: cells("data=link", "data.dim=4"), "3, 5 or 7"),
        (lambda: cells("data=link", "data.thickness=0.5"), "less than 0.5"),
        (
            lambda: cells("data._target_=proofs.test_separation.sides"),
            "with tm.separation or a data function",
        ),
        (lambda: cells("data._target_=proofs.test_separation.targets", "data.inner=far"), "lie in 'near'"),
    ],
)
def test_what_cannot_be_meant_is_refused(make, message):
    with pytest.raises(tm.InputError, match=message):
        make()


@pytest.mark.parametrize("dim", [3, 5, 7])
def test_the_points_of_a_link_lie_around_its_patches_which_are_1_apart(dim):
    (cell,), k = cells("data=link", f"data.dim={dim}", "data.thickness=0.3"), dim // 2
    rows, spheres = cell.task.rows(0), [each[0].sample(3000) for each in link(dim)]
    assert np.bincount(rows[:, -1].astype(int)).tolist() == [1000, 1000]
    for label, axes in enumerate(([0, *range(1, k + 1)], [0, *range(k + 1, dim)])):

        def distances(points, label=label, axes=axes):
            offsets = points - np.eye(dim)[0] * (label - 0.5)
            within = np.linalg.norm(offsets[:, axes], axis=1) - 1
            return np.hypot(within, np.linalg.norm(np.delete(offsets, axes, axis=1), axis=1))

        assert 0.27 < distances(rows[rows[:, -1] == label, :-1]).max() <= 0.3
        np.testing.assert_allclose(
            [distances(each) for each in spheres], [[label] * 3000, [1 - label] * 3000], atol=1e-12
        )
        assert np.ptp(spheres[label][:, axes], axis=0).min() > 1.95


def test_the_linking_number_of_polygons():
    t = torch.linspace(0, 2 * math.pi, 91).double()[:-1, None]
    first, second = A.function(t).numpy(), B.function(t).numpy()
    assert abs(linking_number(first, second)) == 1
    assert linking_number(first, second[::-1]) == -linking_number(first, second)
    assert (
        linking_number(first, second + np.array([2.5, 0, 0]))
        == linking_number(first, second + np.array([0, 0, 1.2]))
        == 0
    )


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("link")
    settings = "model.alpha=[0.03,1] model.width=[3,4] model.depth=3 model.batch_norm=false"
    return folder, sweep_here(folder, f"data=link {settings} train.epochs=60 seeds=3")[1]


def test_a_sweep_agrees_with_dense_samples_and_the_checker(linked):
    folder, study = linked
    t = torch.linspace(0, 2 * math.pi, 20_000).double()[:, None]
    for row in study.networks.itertuples():
        net = study.network(alpha=row.alpha, width=row.width, seed=row.seed)
        margin = min(-net.logit(A.function(t)).max(), net.logit(B.function(t)).min())
        assert row.barrier_low <= margin <= row.barrier_high + 1e-5
        assert row.outcome == ("closed" if margin > 0 else "tunnel") == tm.separation(net).outcome
    assert set(study.networks.query("alpha < 1 and width == 3")["method"]) == {"certificate"}
    assert "closed" in set(study.networks["outcome"])
    assert "12 confirmed" in command_here("check", folder)[0]


def test_the_checker_refutes_either_outcome_where_it_is_false(linked):
    networks = linked[1].networks
    good, bad = (
        linked[1].network(**networks[networks["outcome"] == x].iloc[0][["alpha", "width", "seed"]])
        for x in ("closed", "tunnel")
    )
    evidence = tm.verdict(bad).evidence
    with pytest.raises(RefutedError, match="passes through"):
        check(bad, "closed", None)
    with pytest.raises(RefutedError, match="should be wrong"):
        check(good, "tunnel", evidence)
    with pytest.raises(RefutedError, match="does not lie on its patch"):
        check(bad, "tunnel", replace(evidence, parameters=np.array([7.0])))


def test_a_search_that_contradicts_the_certificate_is_a_fault(linked, monkeypatch):
    sides = iter([-1.0, 1.0])

    def after(*_):
        value = next(sides)
        return lambda centres, _: Bounds(*np.full((2, 1, len(centres)), value)), 1

    monkeypatch.setattr("tunnelmap.proofs.bounds.network.NetworkBounds.after", after)
    with pytest.raises(ContradictionError, match="rules out that the network is separated"):
        tm.verdict(linked[1].network(alpha=0.03, width=3, seed=0))


def test_having_no_critical_point_proves_nothing_and_nor_does_a_domain_that_misses_the_link(linked):
    tilted = tm.Network.from_torch(Formula(lambda x, y, z: x + y.tanh() + z), dim=3)
    assert tm.certificates(tilted)["waists"].status == "certified"
    assert tm.verdict(replace(tilted, goal="separation")).method == "patches"
    net = linked[1].network(alpha=0.03, width=3, seed=0)
    assert tm.verdict(net, box=1).method == "patches"
    # Two circles that are not linked.
    apart = [tm.Patch(lambda t, x=x: A.function(t) + x, TURN) for x in (0, 9)]
    assert tm.separation(net, inner=apart[0], outer=apart[1]).method == "patches"


def test_pictures_and_reports_use_the_goals_words(linked):
    study = linked[1]
    figure = tm.plot(study.network(alpha=0.03, width=3, seed=0))
    assert figure.get_suptitle().startswith("unseparated (no fold), margin -")
    titles = [ax.get_title() for ax in figure.axes]
    assert (titles[0], titles[-1], len(titles)) == ("input, linking number 1", "block 3, linking number 1", 6)
    assert "wrong stretch" in figure.axes[1].get_legend_handles_labels()[1]
    assert "separation rate" in tm.plot_phases(study.networks).get_label()


@pytest.mark.slow
def test_a_report_speaks_of_no_tunnel(linked):
    command_here("report", linked[0])
    texts = [path.read_text() for end in ("txt", "tex") for path in linked[0].glob(f"report/*.{end}")]
    words = " ".join(texts).replace("tunnelmap", "").replace("tunnel effect", "").replace("2026tunnel", "")
    assert "separation rate" in words
    assert [each for each in ("tunnel", "clos", "barrier", "critical") if each in words] == []


def sides(rng):
    points = rng.uniform(-1, 1, (200, 2))
    return points, points[:, 0] > 0


def targets(rng, moving=False):
    angles, radii = rng.uniform(0, 2 * np.pi, 400), np.repeat([30, 10], 200) + rng.normal(size=400)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return (
        points,
        np.repeat(["far", "near"], 200),
        circle(10 + moving * rng.random()),
        [circle(30), circle(25)],
    )


def test_a_data_function_brings_patches_which_the_study_keeps(tmp_path, undrawn):
    settings = "model.width=[1,6]", "model.depth=1", "train.epochs=600", "seeds=2"
    with without_ray():
        tm.sweep(*settings, data={"_target_": targets}, out=tmp_path / "a")
        with pytest.raises(tm.InputError, match="same patches for every seed"):
            tm.sweep(*settings, data={"_target_": targets, "args": {"moving": True}}, out=tmp_path / "b")
    study = tm.load(tmp_path / "a")
    assert study.networks["outcome"].tolist() == ["tunnel", "tunnel", "closed", "closed"]
    assert study.cells["certified"].sum() == 0
    net = study.network(width=6, seed=0)
    assert tm.verdict(net).barrier == pytest.approx(
        tm.separation(net, inner=circle(10), outer=[circle(30), circle(25)]).barrier
    )
    assert "4 confirmed" in command_here("check", tmp_path / "a")[0]
