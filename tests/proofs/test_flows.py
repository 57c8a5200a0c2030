"""The bounds on a neural ODE's exact flow are valid and tight."""

import pickle
from dataclasses import replace

import mpmath
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import sweep_here

import tunnelmap as tm
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.proofs.bounds.flow import FlowBounds
from tunnelmap.proofs.bounds.taylor import runner_of
from tunnelmap.store.folder import Folder


def on_a_line(activation, w, eps=1.0, delta=1.0):
    """h′ = (ε − 1) h + δ σ(w h) from h = x, and the logit is h."""
    zero = {"b_in": [0], "b": [[0]], "b_out": 0, "input_layer": False}
    return tm.NeuralODE(eps=eps, delta=delta, w_in=[[1]], w=[[[w]]], w_out=[1], activation=activation, **zero)


SOLVED = {
    "tanh": (on_a_line("tanh", 3), lambda x: np.arcsinh(np.sinh(3 * x) * np.exp(3)) / 3),
    "backward": (on_a_line("tanh", 2, delta=-1.5), lambda x: np.arcsinh(np.sinh(2 * x) * np.exp(-3)) / 2),
    "sin": (on_a_line("sin", 1, delta=2), lambda x: 2 * np.arctan(np.tan(x / 2) * np.exp(2))),
    "decay": (on_a_line("tanh", 1, eps=-2, delta=0), lambda x: x * np.exp(-3)),
    "relu": (on_a_line("relu", 2, eps=0.5), lambda x: x * np.exp(np.where(x > 0, 1.5, -0.5))),
}
POINTS = np.linspace(-2, 2, 41)


def bounds_of(flow, steps, centres, radii=0.0):
    (low,), (high,) = runner_of(flow.computation.euler, steps)[0](
        np.reshape(centres, (len(centres), -1)), radii
    )
    return low, high


@pytest.mark.parametrize("name", SOLVED)
@pytest.mark.parametrize("steps", [1, 4, 32])
def test_the_bounds_hold_a_closed_form_with_any_number_of_steps(name, steps):
    flow, exact = SOLVED[name]
    for radius in (0.0, 0.01, 0.5):
        low, high = bounds_of(flow, steps, POINTS, radius)
        # These flows keep the order of their points.
        assert (low <= exact(POINTS - radius) + 1e-15).all()
        assert (high >= exact(POINTS + radius) - 1e-15).all()


@pytest.mark.parametrize(
    ("name", "order"), [("tanh", 3), ("backward", 3), ("sin", 3), ("decay", 3), ("relu", 1)]
)
def test_at_a_point_they_close_in_at_the_order_of_the_method(name, order):
    coarse, fine = (np.ptp(bounds_of(SOLVED[name][0], steps, POINTS), axis=0).max() for steps in (32, 64))
    assert fine < 1.1 * coarse / 2**order
    assert fine < (1e-3 if order == 3 else 0.5)


def drawn(activation="tanh", block="canonical", depth=2, seed=0):
    random, units = np.random.default_rng(seed), 4 if block == "canonical" else 3
    shapes = {"w_in": (3, 2), "b_in": 3, "w": (depth, units, 3), "b": (depth, units), "w_out": 3}
    shapes |= {"w_tilde": (depth, 3, units), "b_tilde": (depth, 3)} if block == "canonical" else {}
    weights = {name: random.normal(size=shape) for name, shape in shapes.items()}
    return tm.NeuralODE(eps=0.7, delta=0.8, b_out=0.1, block=block, activation=activation, **weights)


def by_mpmath(flow, point):
    def layer(matrix, h, bias, activate=mpmath.tanh):
        return [
            activate(mpmath.fdot(row, h) + shift) for row, shift in zip(matrix.tolist(), bias, strict=True)
        ]

    def field(block, h):
        f = layer(
            flow.w_tilde[block], layer(flow.w[block], h, flow.b[block]), flow.b_tilde[block], mpmath.mpf
        )
        return [(mpmath.mpf(flow.eps) - 1) * x + flow.delta * y for x, y in zip(h, f, strict=True)]

    with mpmath.workdps(18):
        h = layer(flow.w_in, point.tolist(), flow.b_in)
        for block in range(flow.depth):
            h = mpmath.odefun(lambda _, h, block=block: field(block, h), 0, h)(1)
        return float(mpmath.fdot(flow.w_out, h) + flow.b_out)


@pytest.mark.slow
def test_they_hold_what_mpmath_finds_and_little_more():
    flow, points = drawn(), np.array([[0.3, -0.2], [-1.5, 2]])
    exact = np.array([by_mpmath(flow, each) for each in points])
    for steps, width in ((2, np.inf), (64, 1e-4)):
        low, high = bounds_of(flow, steps, points)
        assert ((low < exact) & (exact < high) & (high - low < width)).all()


@pytest.mark.parametrize("activation", BUILT_IN)
def test_on_boxes_they_hold_the_solvers_values_for_every_activation(activation):
    flow = drawn(activation, "outer", 1, seed=len(activation))
    centres, offsets = flow.domain.probes(12), np.random.default_rng(1).choice([-1, 0, 0.5, 1], (9, 1, 2))
    for steps, radius in ((2, 0.0), (16, 0.0), (16, 0.05)):
        (low, high), values = bounds_of(flow, steps, centres, radius), flow.logit(centres + radius * offsets)
        assert ((low - 1e-5 <= values) & (values <= high + 1e-5)).all()
    assert np.isfinite([low, high]).all()


def test_the_excess_on_a_box_shrinks_with_the_square_of_its_size():
    flow, centres = drawn(), drawn().domain.probes(8)
    slopes = abs(flow.gradient(centres)).sum(axis=1)
    wide, narrow = (np.ptp(bounds_of(flow, 64, centres, x), axis=0) - 2 * x * slopes for x in (0.16, 0.04))
    assert 0 < narrow.sum() < wide.sum() / 10


def test_the_steps_grow_with_the_weights():
    gentle, steep = (FlowBounds(replace(drawn(depth=1), delta=x)) for x in (0.1, 3))
    assert gentle.steps == 16 < steep.steps


def test_a_narrow_flows_tunnel_is_theorem_3_9s_and_an_anchor_on_the_level_is_undecided():
    flow = SOLVED["tanh"][0]
    found = tm.verdict(flow, anchors=[[-1e-3]])
    assert (found.outcome, found.method, found.reason) == ("tunnel", "theorem_3_9", "")
    assert found.barrier[0] <= SOLVED["tanh"][1](-1e-3) <= found.barrier[1] < 0
    assert "by Theorem 3.9" in tm.plot(flow, anchors=[[-1e-3]]).get_label()
    assert tm.verdict(flow, anchors=[[1e-3]]).outcome == "unfitted"
    assert tm.verdict(on_a_line("relu", 1), anchors=[[1]], level=np.e).outcome == "undecided"


@pytest.mark.slow
def test_a_sweep_proves_what_an_earlier_release_sampled(tmp_path):
    arguments = "model=ode model.width=[2,3] train.epochs=12 train.lr=0.03 seeds=2"
    _, study = sweep_here(tmp_path, arguments)
    proved = study.networks
    assert proved[["outcome", "method", "engine"]].drop_duplicates().to_numpy().tolist() == [
        ["tunnel", "theorem_3_9", "simd"],
        ["closed", "quadtree", "simd"],
    ]
    assert study.cells["certified"].tolist() == [2, 0]
    wide = study.network(width=3, seed=0)
    (loop,) = pickle.loads(pickle.dumps(tm.verdict(wide))).evidence.loops
    assert (wide.logit(loop) > 0).all()
    for path in Folder(tmp_path).shard_paths():
        rows = pq.read_table(path)
        rows = rows.set_column(rows.column_names.index("method"), "method", pa.array(["sampled"] * len(rows)))
        pq.write_table(rows, sink := pa.BufferOutputStream())
        path.unlink()
        Folder(tmp_path).add_shard(bytes(sink.getvalue()))
    Folder(tmp_path).list_shards()
    assert set(tm.load(tmp_path).networks["method"]) == {"sampled"}
    work, study = sweep_here(tmp_path, arguments)
    assert (work.missing.total(), work.stale.total()) == (0, 4)
    assert study.networks.equals(proved)
    assert not sweep_here(tmp_path, arguments)[0].jobs
