import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import ROOT
from reference import assert_matches_reference, members

from tunnelmap.models.settings import ModelSettings
from tunnelmap.training.engines import batched, simd
from tunnelmap.training.engines.choice import load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import Cell, Member, TrainSettings

each_engine = pytest.mark.parametrize("engine", ["simd", "torch"])
each_norm = pytest.mark.parametrize("batch_norm", [True, False])


def trained(group, engine="simd"):
    ensemble = Ensemble(group)
    fit(ensemble, engine)
    return ensemble.weights.T


@each_engine
@each_norm
@pytest.mark.parametrize(("width", "depth"), [(1, 2), (2, 1), (2, 10), (3, 3), (8, 2), (16, 2)])
def test_engines_match_the_reference(engine, batch_norm, width, depth):
    # At width 1 batch norm all but cancels the weight, and Adam magnifies the rounding in what is left.
    tolerance = 2e-3 if width == 1 and batch_norm else 2e-4
    assert_matches_reference(engine, members(width, depth, batch_norm), tolerance=tolerance)


@each_engine
@each_norm
def test_rollback_matches_the_reference(engine, batch_norm):
    group = members(batch_norm=batch_norm, epochs=8, protocol="rollback")
    assert_matches_reference(engine, group)
    plain = trained(members(batch_norm=batch_norm, epochs=8), engine)
    assert abs(trained(group, engine) - plain).max() > 0.01, "no epoch was rolled back"


@each_engine
@each_norm
@pytest.mark.parametrize(("train_size", "batch_size"), [(129, 64), (50, 128), (128, 64)])
def test_batches_that_do_not_divide_the_data(engine, batch_norm, train_size, batch_size):
    assert_matches_reference(
        engine, members(batch_norm=batch_norm, train_size=train_size, batch_size=batch_size)
    )


CANONICAL = {"block": "canonical", "inner_width": 3}
PARABOLA = {"name": "parabola", "dim": 1}


@pytest.mark.slow
@each_engine
@each_norm
@pytest.mark.parametrize(
    "options",
    [
        {"model": CANONICAL},
        {"model": CANONICAL | {"input_layer": False}, "protocol": "rollback", "epochs": 4},
        {"model": CANONICAL, "optimizer": "sgd", "rate": 10},
        {"model": {"input_layer": False}, "width": 3},
        {"model": {"activation": "softplus"}},
        {"model": {"activation": "relu"}, "optimizer": "sgd", "rate": 10},
        {"data": {"name": "ball", "dim": 4}},
        {"data": PARABOLA, "width": 1, "optimizer": "sgd", "model": {"input_layer": False}},
        {"data": PARABOLA, "width": 1, "optimizer": "sgd", "protocol": "rollback", "epochs": 6, "rate": 20},
    ],
    ids=str,
)
def test_other_models_losses_and_optimisers_match_the_reference(engine, batch_norm, options):
    assert_matches_reference(engine, members(batch_norm=batch_norm, **options))


@each_engine
@pytest.mark.parametrize(
    "activation", ["sigmoid", "leaky_relu", "abs", "gelu", "silu", "elu", "sin", "own_activations.swish"]
)
def test_engines_take_any_activation(engine, activation):
    assert_matches_reference(engine, members(batch_norm=False, model={"activation": activation}))


@each_engine
def test_a_fit_longer_than_one_lightning_step_matches_the_reference(engine):
    assert_matches_reference(engine, members(depth=1, batch_norm=False, train_size=40, epochs=103))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_norm
@pytest.mark.parametrize("protocol", ["plain", "rollback"])
def test_the_torch_engine_matches_the_reference_on_a_gpu(batch_norm, protocol):
    assert_matches_reference("torch", members(batch_norm=batch_norm, protocol=protocol), on_gpu=True)


def test_the_torch_engine_keeps_to_the_ensembles_device():
    state = batched.trained_state(
        ensemble := Ensemble(members(protocol="rollback", clip=1)), range(1), "meta"
    )
    first, _, last = ensemble.own_modules[0].module.blocks
    assert (last.eps is first.eps, last.delta is first.delta, last.eps.is_meta) == (True, True, True)
    assert {tensor.device.type for tensor in vars(state).values()} == {"meta"}


@pytest.mark.parametrize("factor", [1.01, -1])
def test_a_wrong_torch_gradient_is_caught(monkeypatch, factor):
    def wrong(*arguments, right=batched._Models.gradient):
        gradient, has_none = right(*arguments)
        return factor * gradient, has_none

    monkeypatch.setattr(batched._Models, "gradient", wrong)
    with pytest.raises(AssertionError, match="differ"):
        assert_matches_reference("torch", members())


@pytest.mark.slow
def test_an_edit_recompiles_the_kernels_only_if_they_read_it_and_a_wrong_gradient_is_caught(tmp_path):
    """The right kernel is compiled for the plainest processor, which so gets its test too."""
    package = shutil.copytree(ROOT / "src" / "tunnelmap", tmp_path / "tunnelmap")
    code = "from reference import *; assert_matches_reference('simd', members())"
    code += "; from problems import *; tm.verdict(tm.Network.from_dict(CASES[0]))"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
        "TUNNELMAP_CACHE_DIR": str(tmp_path / "cache"),
        "TUNNELMAP_CPU_NAME": "generic",
    }

    def check():
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)

    def compiled():
        return {
            path
            for path in tmp_path.glob("cache/*/*")
            if not path.match("plan-*") and not path.match("*-text-*")
        }

    assert (right := check()).returncode == 0, right.stderr
    kernels = compiled()
    assert {path.name.partition("-")[0] for path in kernels} >= {"training", "bounds", "ask"}
    for name in (
        "proofs/judge",
        "proofs/bounds/high_precision",
        "jit/driver",
        "training/settings",
        "graph/cuts",
    ):
        (package / f"{name}.py").write_text(f"{(package / f'{name}.py').read_text()}\n# An edit.\n")
    assert check().returncode == 0
    assert compiled() == kernels
    tanh = package / "graph" / "operations" / "tanh.py"
    tanh.write_text(tanh.read_text().replace("1 - value * value", "1 - 0.9 * value * value"))
    assert "weights differ" in check().stderr


@pytest.mark.parametrize("lanes", [8, 16])
def test_both_vector_widths_match_the_reference(monkeypatch, lanes):
    monkeypatch.setattr("tunnelmap.training.engines.simd.LANES", lanes)
    assert_matches_reference("simd", members(protocol="rollback"))


def test_simd_is_the_same_bit_for_bit_in_any_lane_and_company():
    group = [Member(cell, seed) for cell, _, _ in members(epochs=20) for seed in range(9)]
    together = trained(group)
    assert np.array_equal(trained(group[::-1])[::-1], together)
    by_seed = sorted(range(len(group)), key=lambda index: group[index].seed)
    assert np.array_equal(trained([group[index] for index in by_seed]), together[by_seed])
    assert np.array_equal(trained(group[21:22])[0], together[21])


def test_simd_is_the_same_bit_for_bit_on_two_threads():
    group = [Member(cell, seed) for cell, _, _ in members(epochs=20) for seed in range(9)]
    ensemble = Ensemble(group)
    simd.train(ensemble, range(20), threads=2)
    assert np.array_equal(ensemble.weights.T, trained(group))


@each_engine
def test_runs_of_epochs_may_be_cut_anywhere(engine):
    whole, cut = (Ensemble(members(protocol="rollback", schedule="cosine", epochs=5)) for _ in range(2))
    load_engine(engine)(whole, range(5))
    for epochs in (range(2), range(2, 5)):
        load_engine(engine)(cut, epochs)
    assert np.array_equal(whole.weights, cut.weights)


@each_engine
@each_norm
def test_a_diverging_network_does_not_touch_its_neighbours(engine, batch_norm):
    group = members(depth=40, batch_norm=batch_norm, epochs=1)
    cell, seed, _ = group[1]
    mixed = trained(
        [group[0], Member(replace(cell, model=replace(cell.model, eps=20.0)), seed), *group[2:]], engine
    )
    assert np.isfinite(mixed).all(axis=1).tolist() == [True, False, True, True]
    assert np.array_equal(mixed[[0, 2, 3]], trained(group, engine)[[0, 2, 3]])


@each_engine
def test_tracking_shows_the_weights_of_shorter_runs_and_changes_nothing(engine):
    snapshots = fit(Ensemble(members(epochs=7)), engine, track_every=3)
    assert list(snapshots) == [0, 3, 6, 7]
    for epoch, weights in snapshots.items():
        assert np.array_equal(weights, trained(members(epochs=epoch), engine))


def test_no_epochs_leave_the_initial_weights():
    group = [Member(Cell(train=TrainSettings(epochs=0)), 0)]
    assert np.array_equal(trained(group), Ensemble(group).weights.T)


def test_an_ensemble_has_one_shape():
    with pytest.raises(ValueError, match="same shape"):
        Ensemble([Member(Cell(), 0), Member(Cell(ModelSettings(depth=3)), 0)])


def test_every_batch_order_is_equally_likely():
    keys = np.arange(60)
    counts = Counter(tuple(order) for epoch in range(400) for order in batch_orders(keys, epoch, 4).tolist())
    assert {tuple(sorted(order)) for order in counts} == {(0, 1, 2, 3)}
    assert len(counts) == 24
    # χ² with 23 degrees of freedom passes 50 once in a thousand.
    assert sum((count - 1000) ** 2 / 1000 for count in counts.values()) < 50
