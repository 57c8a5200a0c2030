"""Blocks and models of any form train as PyTorch trains them, on the engine that can take them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from reference import assert_trains_as_pytorch_does

from tunnelmap.errors import InputError
from tunnelmap.models.blocks import BLOCK_NAMES
from tunnelmap.models.building import build
from tunnelmap.models.folding import fold
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.models.weights import initial_weights
from tunnelmap.training.codegen.plan import plan_of
from tunnelmap.training.engines.choice import ENGINES
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.settings import Cell, Member, TrainSettings

each_engine = pytest.mark.parametrize("engine", ["simd", "torch"])


def block(name, **settings):
    return ModelSettings(
        **{"depth": 2, "batch_norm": False} | settings, block="own", path=f"own_models.{name}"
    )


def whole(name, **args):
    return ModelSettings(block="whole", batch_norm=False, path=f"own_models.{name}", args=json.dumps(args))


@pytest.mark.slow
@each_engine
@pytest.mark.parametrize(
    "model",
    [
        *(
            ModelSettings(0.7, 0.4, 3, block=name, batch_norm=norm)
            for name in BLOCK_NAMES[2:]
            for norm in (True, False)
        ),
        block("Gate", eps=0.7, delta=0.4, depth=5),
        block("Guarded"),
        block("FromZero"),
        block("Raising"),
        whole("Net"),
        whole("Net", scores=2, hidden=3),
    ],
    ids=lambda model: f"{model.name} {model.batch_norm} {model.args}",
)
def test_models_train_as_in_pytorch(engine, model):
    assert_trains_as_pytorch_does(engine, model, tolerance=2e-4)


@each_engine
@pytest.mark.parametrize("block", ["outer", "canonical"])
@pytest.mark.slow
def test_a_neural_ode_trains_as_in_pytorch(engine, block):
    flow = {"kind": "ode", "solver_steps": 2, "inner_width": 3 * (block == "canonical")}
    assert_trains_as_pytorch_does(engine, ModelSettings(0.7, 0.4, 2, batch_norm=False, block=block, **flow))


@each_engine
def test_regression_takes_the_models_own_output(engine):
    assert_trains_as_pytorch_does(engine, whole("Net", dim=1), {"name": "parabola", "dim": 1})


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(("engine", "name"), [("simd", "Idle"), ("torch", "Idle"), ("torch", "Alternating")])
def test_a_parameter_without_a_gradient_is_passed_over_as_by_pytorch(engine, name, optimizer):
    assert_trains_as_pytorch_does(engine, block(name), optimizer=optimizer, weight_decay=0.1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (block("Unknown"), "aten.atan"),
        (block("Branching"), "Python value"),
        (block("StraightThrough"), "Tensor.detach"),
        (block("Scripted"), "detach"),
        (block("Copying"), "torch.tensor"),
        (block("Reversing"), "autograd.Function"),
        (block("WarmingUp"), "its attribute blocks.0.calls"),
        (
            block("Hidden", args='{"way": "attribute"}'),
            "the random state of its attribute blocks.0.generator",
        ),
        (block("Hidden", args='{"way": "accumulated"}'), "backward hook"),
        (block("Hidden", args='{"way": "node"}'), "Tensor.grad_fn"),
        (block("Hidden", args='{"way": "counter"}'), "the variable _STEPS[0]"),
        (whole("UnknownNet"), "aten.atan"),
        (whole("UnknownNet", scores=2), "aten.atan"),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_what_the_generator_cannot_take_is_named_and_trains_on_torch(model, reason):
    assert reason in ENGINES["simd"].lack(Cell(completed(model, 2)))
    assert_trains_as_pytorch_does("torch", model)


def test_pythons_own_random_numbers_and_a_large_layer_keep_a_model_off_simd():
    assert "Python's random state" in ENGINES["simd"].lack(Cell(completed(block("Skipping"), 2)))
    drawing = block("Hidden", args='{"way": "global"}')
    assert "random state of the variable _GENERATOR" in ENGINES["simd"].lack(Cell(completed(drawing, 2)))
    assert "operations" in ENGINES["simd"].lack(Cell(completed(whole("Net", hidden=64), 2)))


@pytest.mark.parametrize(
    ("args", "size"), [({}, None), ({"chunk": 16}, 64), ({"favoured": 128}, 128), ({"favoured": 120}, 120)]
)
def test_a_model_that_takes_another_path_on_its_real_batches_stays_off_simd(args, size):
    lack = ENGINES["simd"].lack(Cell(completed(block("Ghost", args=json.dumps(args)), 2)))
    assert f"otherwise on a batch of {size} points" in lack if size else lack == ""


def test_a_branch_on_a_batch_size_is_part_of_the_digest():
    """A graph of one batch is the same for both."""
    digests = [completed(block("Ghost", args=f'{{"favoured": {x}}}'), 2).graph for x in (100, 101)]
    assert digests[0] != digests[1]


@pytest.mark.parametrize(("way", "reason"), [("freezing", "freezes a"), ("freezing_late", "cuts off")])
def test_a_layer_that_is_frozen_after_it_is_built_stays_as_it_starts(way, reason):
    model = completed(block("Moody", args=json.dumps({"way": way})), 2)
    assert reason in ENGINES["simd"].lack(Cell(model))
    ensemble = Ensemble([Member(Cell(model, TrainSettings(epochs=1)), 0)])
    start = ensemble.weights.copy()
    fit(ensemble, "torch")
    moved = {name: (ensemble.weights != start)[at].any() for name, at in build(model, 2).numbering.items()}
    assert moved == {name: "second" not in name for name in moved}


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("counting", "whenever its mode is set"),
        ("thawing", "unfreezes"),
        ("clamping", "weights with its mode"),
        ("shrinking", "weights with its mode"),
    ],
)
def test_what_no_engine_could_train_as_written_is_refused(way, message):
    with pytest.raises(InputError, match=message):
        completed(block("Moody", args=json.dumps({"way": way})), 2)


def test_ghost_batch_norm_trains_as_in_pytorch():
    assert_trains_as_pytorch_does("torch", block("Ghost", args='{"chunk": 16}'), optimizer="sgd")


def test_the_formulas_of_the_other_built_in_blocks():
    h = torch.randn(5, 2)
    for name, formula in {
        "rezero": lambda own, z: 0.7 * h + 0.4 * own.gate * z.tanh(),
        "highway": lambda own, z: (
            0.7 * (1 - own.gate(h).sigmoid()) * h + 0.4 * own.gate(h).sigmoid() * z.tanh()
        ),
        "post_activation": lambda _, z: (0.7 * h + 0.4 * z).tanh(),
    }.items():
        own = build(ModelSettings(0.7, 0.4, 1, batch_norm=False, block=name), 2).module.blocks[0]
        for each in own.parameters():
            each.data.normal_()
        torch.testing.assert_close(own(h), formula(own, own.linear(h)))


def test_a_seed_gives_every_block_the_same_outer_layers_and_scales_only_matrices():
    def module(model, seed=3):
        built = build(model := completed(model, 2), 2)
        built.load(torch.tensor([*initial_weights(model, 2, seed), 1, 1]))
        return built.module

    outer, highway, gate = map(module, (ModelSettings(), ModelSettings(block="highway"), block("Gate")))
    assert torch.equal(outer.input.weight, gate.input.weight)
    assert torch.equal(outer.blocks[4].linear.weight, highway.blocks[4].linear.weight)
    scaled = module(block("Gate", init_scale=2)).blocks[1].gate
    assert torch.equal(scaled.weight, 2 * gate.blocks[1].gate.weight)
    assert torch.equal(scaled.bias, gate.blocks[1].gate.bias)
    assert not torch.equal(module(block("Gate"), seed=4).blocks[1].gate.bias, scaled.bias)


@pytest.mark.slow
def test_the_kernel_does_not_grow_with_depth_and_serves_any_ratio():
    def bodies(model):
        return set(plan_of(Cell(completed(model, 2))).bodies)

    assert bodies(ModelSettings(depth=4)) == bodies(ModelSettings(depth=40))
    assert bodies(block("Gate", depth=6, eps=0.3, delta=0.2)) == bodies(
        block("Gate", depth=30, eps=0.7, delta=9.0)
    )


def trained(members, engine):
    fit(ensemble := Ensemble(members), engine)
    return ensemble.weights.T


@each_engine
def test_dropout_is_the_same_in_any_company_and_drops_its_share(engine):
    """After one step of SGD, a mask of mean 1 has moved the last layer as no mask would, but for noise."""
    train = TrainSettings(epochs=1, batch_size=1400, lr=1.0, optimizer="sgd")
    cell = Cell(completed(whole("Dropping", rate=0.3), 2), train)
    members = [Member(cell, seed) for seed in range(20)]
    together = trained(members, engine)
    assert np.array_equal(trained(members[7:8], engine)[0], together[7])
    plain = trained(
        [Member(replace(cell, model=completed(whole("Dropping", rate=0.0), 2)), k) for k in range(20)], engine
    )
    # Each point's gradient is ±1/2 times a mask whose variance is 0.3 / 0.7.
    deviations = (together - plain) / np.sqrt(0.25 * 0.3 / 0.7 / 1400)
    assert abs(deviations.mean()) < 0.3
    assert 0.8 < deviations.std() < 1.2
    assert abs(np.corrcoef(deviations[:, :-1].ravel(), deviations[:, 1:].ravel())[0, 1]) < 0.3
    assert fold(together[0], cell.model, cell.task.frame()).reason == ""


@pytest.mark.parametrize("way", ["assigning", "clipping"])
def test_what_a_forward_pass_writes_to_its_tensors_is_kept(way):
    assert_trains_as_pytorch_does("torch", block("Writing", args=json.dumps({"way": way})))


def test_a_prediction_that_depends_on_what_is_not_stored_is_refused():
    message = "cannot store, such as its attribute blocks.0.steps"
    with pytest.raises(InputError, match=message):
        completed(block("Writing", args='{"way": "annealing"}'), 2)
    # This one shows only after some steps.
    cell = Cell(completed(block("Writing", args='{"way": "switching"}'), 2), TrainSettings(epochs=1))
    with pytest.raises(InputError, match=message):
        fit(Ensemble([Member(cell, 0)]), "torch")
