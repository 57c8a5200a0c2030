import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import changed, exact, line, random_network, well

import tunnelmap as tm
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.proofs import judge, provers
from tunnelmap.proofs.bounds.network import NetworkBounds

smooth_networks = st.builds(
    random_network,
    seed=st.integers(0, 2**32),
    dim=st.integers(1, 3),
    width=st.integers(1, 3),
    depth=st.integers(0, 6),
    inner=st.integers(0, 3),
    scale=st.sampled_from([0.3, 1, 4]),
    eps=st.sampled_from([0, 0.1, 1, -0.7]),
    delta=st.sampled_from([0, 0.1, 1, -1.3]),
    activation=st.sampled_from(["tanh", "softplus"]),
    input_layer=st.booleans(),
)


def saddle(x=0.0, y=0.0):
    """g(x₁ − x) − g(x₂ − y), turned over, for the g of `well`."""
    net = well(2, 0)
    return changed(net, b_in=net.b_in - [x, y, x, y], w_out=[-1, 1, 1, -1], b_out=0, goal="saddle", box=1.2)


def exact_gradient(net, point):
    with mpmath.workprec(300):
        step, point = mpmath.mpf(2) ** -100, np.array([mpmath.mpf(x) for x in point])
        return [
            (exact(net, point + step * e)[0] - exact(net, point - step * e)[0]) / (2 * step)
            for e in np.eye(net.dim)
        ]


@pytest.mark.parametrize("activation", [*BUILT_IN, "own_activations.swish"])
@pytest.mark.parametrize(("width", "inner", "input_layer"), [(2, 0, True), (3, 2, False), (1, 4, True)])
def test_gradients_and_jacobians_are_autograds(activation, width, inner, input_layer):
    record = random_network(
        1, width=width, inner=inner, eps=0.6, delta=1.3, input_layer=input_layer
    ).to_dict()
    net = tm.Network.from_dict(record | {"activation": activation}, allow_import=True)
    module, points = (
        net.to_torch(),
        torch.tensor([[0.3, -1.1], [2.0, 0.4]], dtype=torch.float64, requires_grad=True),
    )
    states = []
    for layer in (*module.blocks, module.output):
        layer.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0]))
    logits = module(points)
    np.testing.assert_allclose(net.logit(points.detach()), logits.detach(), atol=1e-13)
    (gradient,) = torch.autograd.grad(logits.sum(), points, retain_graph=True)
    np.testing.assert_allclose(net.gradient(points.detach()), gradient, atol=1e-13)
    for block, row in np.ndindex(net.depth, width):
        (expected,) = torch.autograd.grad(states[block + 1][:, row].sum(), states[block], retain_graph=True)
        np.testing.assert_allclose(net.jacobians(points.detach())[:, block, row], expected, atol=1e-13)


@given(smooth_networks, st.sampled_from([0, 1e-6, 1e-3, 0.1, 2]), st.integers(0, 2**32))
def test_derivatives_lie_within_their_bounds(net, radius, seed):
    random = np.random.default_rng(seed)
    centres = random.uniform(-2, 2, (20, net.dim))
    points = torch.tensor(
        centres[:, None] + radius * random.uniform(-1, 1, (20, 30, net.dim)), requires_grad=True
    )
    (gradients,) = torch.autograd.grad(net.to_torch()(points).sum(), points, create_graph=True)
    rows = [
        torch.autograd.grad(g.sum() + 0 * points.sum(), points, retain_graph=True)[0]
        for g in gradients.unbind(-1)
    ]
    for bounds, found in zip(
        NetworkBounds(net).derivatives(centres, radius), (gradients, torch.stack(rows, 2)), strict=True
    ):
        assert (bounds.low[:, None] <= found.detach().numpy()).all()
        assert (found.detach().numpy() <= bounds.high[:, None]).all()


def test_the_bounds_on_derivatives_shrink_with_the_box():
    enclosure, centres = NetworkBounds(random_network(0, depth=6)), np.array([[0.3, -0.2]])
    wide, narrow = (
        [np.ptp(each, axis=0).max() for each in enclosure.derivatives(centres, r)] for r in (1e-4, 1e-6)
    )
    assert np.divide(wide, narrow) == pytest.approx([100, 100], rel=0.02)


def test_the_test_at_the_waists_clears_most_boxes_but_none_with_a_critical_point():
    cleared, count = [], 0
    for seed in range(40):
        net = random_network(seed, depth=4, scale=2, inner=seed % 4)
        cleared.append(
            NetworkBounds(net).is_regular(np.random.default_rng(seed).uniform(-2, 2, (64, 2)), 0.01).mean()
        )
        # Newton's method on samples, which owes nothing to the bounds. Its points can be 0.003 off.
        own = tm.Network.from_dict(
            net.to_dict() | {"activation": "own_activations.untraceable_tanh"}, allow_import=True
        )
        for point in tm.critical_points(own) if seed < 12 else ():
            count += 1
            assert (
                not NetworkBounds(net).is_regular(np.array([point.position] * 3), [[1e-2], [0.1], [1]]).any()
            )
    assert count > 10
    assert np.mean(cleared) > 0.9


@pytest.mark.parametrize(("weights", "count"), [([-2, -2], 8), ([-3, -2], 6)])
def test_the_counts_under_lemma_5_1(weights, count):
    points = tm.critical_points(line(weights, eps=20, delta=20))
    assert (len(points), points.complete) == (count, True)
    assert [point.kind for point in points] == [points[0].kind, points[1].kind] * (count // 2)
    assert {point.kind for point in points} == {"minimum", "maximum"}


@pytest.mark.parametrize("sign", [1, -1])
def test_lemma_5_1_places_a_critical_point_anywhere(sign):
    x, alpha, w = 0.37, 0.5, -5
    net = line([w], [sign * np.arccosh(np.sqrt(-alpha * w)) - w * x], delta=alpha)
    assert min(abs(point.position[0] - x) for point in tm.critical_points(net)) < 1e-12


@pytest.mark.parametrize(
    ("net", "kind"),
    [
        (well(1, 0), "minimum"),
        (well(3, 0), "minimum"),
        (changed(well(2, 0), w_out=[-1, -1, 1, 1]), "maximum"),
        (saddle(), "saddle"),
    ],
)
def test_a_point_on_the_faces_of_the_boxes_is_found_once(net, kind):
    points = tm.critical_points(net)
    assert ([point.kind for point in points], points.complete) == ([kind], True)
    assert (abs(np.array(points[0].position)) <= points[0].error).all()
    assert max(points[0].error) < 1e-10


def test_proved_points_are_those_of_a_sampled_search_and_true_at_300_bits():
    count = 0
    for seed in range(8):
        net = random_network(seed, depth=4, scale=2, inner=seed % 3)
        points = tm.critical_points(net)
        own = tm.Network.from_dict(
            net.to_dict() | {"activation": "own_activations.untraceable_tanh"}, allow_import=True
        )
        assert points.complete
        for guess in tm.critical_points(own):
            nearest = min(points, key=lambda point: np.hypot(*np.subtract(point.position, guess.position)))
            assert (nearest.kind, nearest.position) == (guess.kind, pytest.approx(guess.position, abs=1e-3))
            assert (guess.method, nearest.method) == ("sampled", "krawczyk")
        for point in points:
            count += 1
            hessian = NetworkBounds(net).derivatives(np.array([point.position]), 0)[1].low[0]
            step = np.linalg.solve(hessian, np.array(exact_gradient(net, point.position), float))
            assert (abs(step) <= point.error).all()
    assert count > 10


@pytest.mark.parametrize("net", [line([-1]), changed(well(2, 0), w_out=[1, 0, -1, 0])])
def test_a_degenerate_point_leaves_the_list_incomplete(net):
    points = tm.critical_points(net)
    assert (len(points), points.complete) == (0, False)


@pytest.mark.parametrize(
    ("net", "outcome"),
    [
        (saddle(), "closed"),
        (saddle(0.17, 0.17), "closed"),
        (saddle(0.18, 0.18), "tunnel"),
        (saddle(0.25, 0), "undecided"),
        (saddle(0.8, 0), "unfitted"),
        (changed(saddle(), b_out=-1), "unfitted"),
    ],
)
def test_xor_needs_a_saddle_within_a_quarter_of_the_origin(net, outcome):
    assert tm.verdict(net).outcome == outcome


@pytest.mark.parametrize(
    ("net", "outcome", "method"),
    [
        (line([-2], [1]), "closed", "krawczyk"),
        (line([-2], [2]), "tunnel", "krawczyk"),
        (line([-2], [-2]), "closed", "krawczyk"),
        (line([-0.9]), "tunnel", "certificate"),
        (line([-3, 2], eps=0), "tunnel", "certificate"),
        (line([-1]), "undecided", "krawczyk"),
    ],
)
def test_the_parabola_needs_an_interior_minimum(net, outcome, method):
    result = tm.verdict(net)
    assert (result.outcome, result.method, result.barrier) == (outcome, method, None)
    assert any(point.kind == "minimum" for point in result.evidence.critical_points) == (outcome == "closed")


@pytest.mark.parametrize(
    ("net", "outcome"), [(saddle(0.1), "closed"), (saddle(0.18, 0.18), "tunnel"), (line([-2], [1]), "closed")]
)
def test_without_bounds_these_goals_are_sampled(net, outcome):
    record = net.to_dict() | {"activation": "own_activations.untraceable_tanh"}
    result = tm.verdict(tm.Network.from_dict(record, allow_import=True))
    assert (result.outcome, result.method) == (outcome, "sampled")


def test_a_point_against_a_certificate_stops_loudly():
    with pytest.raises(provers.ContradictionError, match="theorem_3_10"):
        judge.judge(line([-2], [2]), tm.certificates(line([-0.5])))


def test_kinks_are_refused():
    for ask in (tm.critical_points, tm.verdict):
        with pytest.raises(tm.InputError, match="needs a smooth activation"):
            ask(line([-2], activation="relu"))
