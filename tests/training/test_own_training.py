"""Every way to train is held to plain Lightning in float64."""

import re

import numpy as np
import pytest
import torch
from plain_lightning import (
    BY_SGD,
    assert_trains_as_lightning_does,
    cell_of,
    module_of,
    path_of,
)

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.models.building import build
from tunnelmap.models.weights import initial_weights
from tunnelmap.training.engines.choice import ENGINES, choose_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.settings import Member

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore:::lightning_fabric")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["simd", "torch"])
@pytest.mark.parametrize(
    "text",
    [
        "train.loss=mse",
        "train.loss=hinge",
        "data=rings",
        "data=rings data.classes=5 train.loss=mse model.block=rezero",
        "data=rings train.loss=hinge model.block=canonical model.inner_width=3",
        *(f"train.loss=own_training.{name}" for name in ("focal", "penalised", "of_probabilities", "spread")),
        *(f"data=rings train.loss=own_training.{name}" for name in ("smoothed", "picked", "margins")),
    ],
)
def test_losses_train_as_in_lightning(text, engine):
    cell = cell_of(f"{BY_SGD} model.alpha=0.5 {text}")
    assert ENGINES[engine].lack(cell) == ""
    assert_trains_as_lightning_does(cell, engine)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("gradient_penalty", "takes a gradient"),
        ("favouring", "and its trace"),
        ("pairwise", "other points"),
        ("remembering", "it changes its attribute count as"),
        ("in_both_modes", "cuts off a gradient"),
    ],
)
def test_a_loss_that_does_not_trace_says_why_and_trains_on_torch(name, reason):
    cell = cell_of(f"{BY_SGD} train.loss={path_of(name)}")
    assert reason in ENGINES["simd"].lack(cell)
    assert_trains_as_lightning_does(cell, choose_engine(cell, "auto", False))


@pytest.mark.parametrize("name", ["saturated", "guarded", "unguarded"])
def test_a_kernel_loses_the_gradient_of_a_saturated_sigmoid_where_float32_pytorch_does(name):
    cell = cell_of(
        f"{BY_SGD} model.depth=1 train.loss=own_training.{name} train.epochs=1 train.batch_size=75"
    )
    steps = []
    for engine in ("simd", "torch"):
        ensemble = Ensemble([Member(cell, seed) for seed in range(16)])
        start = ensemble.weights.copy()
        fit(ensemble, engine)
        steps.append((ensemble.weights - start)[: cell.trainable])
    assert np.isnan(steps[1]).any() == (name == "unguarded")
    np.testing.assert_allclose(*steps, rtol=0.01, atol=2e-3)


def test_a_loss_that_needs_more_points_than_a_trace_has_trains_on_torch():
    cell = cell_of(f"{BY_SGD} train.loss=own_training.hardest train.batch_size=25")
    assert "does not run on the 11 points" in ENGINES["simd"].lack(cell)
    assert_trains_as_lightning_does(cell, choose_engine(cell, "auto", False))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        *(f"Lit optimiser={name}" for name in ("adam", "groups", "some", "cycle", "epochs", "seldom")),
        *(f"Lit step={name}" for name in ("states", "weights")),
        "Lit scores=2",
        "Configuring",
        "Remembering step=hidden",
        "Lit scores=3 data=rings",
        "Bare train.optimizer=sgd train.lr=0.3",
    ],
)
def test_a_lightning_module_that_traces_trains_in_the_kernel_and_alike_in_a_trainer(text):
    cell = module_of(text)
    assert ENGINES["simd"].lack(cell) == ""
    assert_trains_as_lightning_does(cell, "simd")
    assert_trains_as_lightning_does(cell, "lightning")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Lit step=gradient", "takes a gradient"),
        ("Lit step=fisher", "gradients of the step before"),
        ("Lit step=private", "gradients of the step before"),
        ("Lit step=epoch", "trainer.current_epoch"),
        ("Lit step=first", "batch_idx"),
        ("Lit step=skipping", "batch_idx"),
        ("Lit step=leaf", "cuts off a gradient"),
        ("Lit optimiser=resumed", "starts with a state"),
        ("Lit optimiser=twice", "a method of its own"),
        ("Lit optimiser=lbfgs", "LBFGS"),
        ("Lit optimiser=plateau", "depends on the results"),
        ("Lit optimiser=peeking", "reads the weights"),
        ("Lit optimiser=asking", "trainer.global_step"),
        ("Lit optimiser=amsgrad", "amsgrad"),
        ("Lit optimiser=by_seed", "depends on the seed"),
        ("Configuring optimiser=ramping", "its scheduler changes the module"),
        ("Lit optimiser=restarting", "the optimiser's state"),
        *((f"Lit optimiser={x}", "more of the optimiser") for x in ("replacing", "dropping")),
        ("Remembering step=lazy", "it changes its attribute count as"),
        *(
            (f"Remembering step={x}", "it changes its attribute")
            for x in ("list", "deque", "iterator", "hparams")
        ),
        ("Remembering step=previous", "otherwise after other steps"),
        ("Remembering step=parameter", "an attribute of its tensor"),
        ("Remembering step=method", "the owner of"),
        ("Remembering step=buffer", "otherwise after other steps"),
        ("Peeking step=optimiser", "configure_optimizers changes the module"),
        ("Validated", "validation_step changes"),
        *((f"Constraining step={x}", "validation_step changes") for x in ("clamp", "freeze")),
        ("Constraining step=clip", "it sets trainer.gradient_clip_val"),
        ("Constraining step=accumulate", "it sets trainer.accumulate_grad_batches"),
        ("Flipping", "a generator that it makes"),
        ("Manual", "manually"),
        *(
            (f"Configuring step={x}", "changes the module")
            for x in ("freezing", "hooking", "starting", "setting")
        ),
        ("Frozen", "layers.1.1 in evaluation mode"),
        ("Moody", "its own way to change modes"),
        ("Hooked", "on_train_epoch_end"),
        ("Called", "configure_callbacks"),
        ("Meddling", "validation_step changes"),
        ("Satisfied", "may act on its results"),
    ],
)
def test_any_other_says_why_and_trains_in_a_trainer(text, reason):
    cell = module_of(text)
    assert reason in ENGINES["simd"].lack(cell)
    assert choose_engine(cell, "auto", False) == "lightning"
    assert_trains_as_lightning_does(cell, "lightning")


@pytest.mark.parametrize("engine", ["simd", "lightning"])
def test_clipping_is_the_trainers_and_sees_only_the_optimisers_weights(engine):
    assert_trains_as_lightning_does(
        module_of("Lit optimiser=some train.clip=0.05"), engine, gradient_clip_val=0.05
    )


def test_a_trainer_tracks_and_rolls_back_as_the_kernel_does():
    cell = module_of("Lit lr=0.3 train.protocol=rollback train.epochs=6")
    found = [
        fit(Ensemble([Member(cell, seed) for seed in range(3)]), x, False, 2) for x in ("simd", "lightning")
    ]
    assert list(found[1]) == [0, 2, 4, 6]
    np.testing.assert_allclose(*(np.array(list(each.values())) for each in found), atol=2e-3)
    plain = fit(Ensemble([Member(module_of("Lit lr=0.3 train.epochs=6"), 0)]), "simd", False, 2)
    assert abs(plain[6][0] - found[0][6][0]).max() > 0.1


def test_the_tables_have_the_users_own_loss_or_none_if_it_needs_a_trainer():
    def losses(text):
        cell = module_of(text)
        rows = np.concatenate(cell.task.draw(0)).astype(float)
        return (
            metrics_of([initial_weights(cell.model, 2, 0)], cell, 0, rows)[0],
            build(cell.model, 2).module,
            rows,
        )

    found, module, rows = losses("Lit step=states")
    test = torch.tensor(rows[75:]).float()
    expected = module.training_step((test[:, :2], test[:, 2]), 0)["loss"].item()
    assert found["test_loss"] == pytest.approx(expected)
    assert found["test_loss"] > losses("Lit")[0]["test_loss"] + 0.01
    assert np.isnan([losses(text)[0]["train_loss"] for text in ("Lit step=epoch", "Manual")]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train.loss=hing", "did you mean hinge"),
        ("train.loss=3", "must be cross_entropy, hinge, mse or an import path"),
        ("data=parabola train.loss=hinge", "must be mse or"),
        ("train.loss=own_training.lacking", "cannot import"),
        ("train.loss=own_training.unreduced", "one number, as a float tensor, got a tensor of shape (32,)"),
        ("train.loss=own_training.detached", "detached"),
        ("train.loss=own_training.two_arguments", "fails on (model, points, labels): TypeError"),
        ("train.loss=own_training.counting", "changes the variable _CALLS[0]"),
        ("model.block=own_training.Block", "give own_training.Block as model._target_"),
        ("model.block=own_training.Pairing", "got tuple; to carry more from block to block"),
        ("model._target_=own_training.Lit model.args.step=raising", "KeyError: 'no such thing'"),
        ("model._target_=own_training.Annealed", "a study cannot store"),
        ("model._target_=own_training.Lit train.loss=cross_entropy", "contradicts the training_step"),
        ("model._target_=own_training.Lit train.lr=0.1", "train.lr=0.1 contradicts"),
        ("model._target_=own_training.Lit model.args.lr=0.1 train.lr=0.01", "which has 0.1"),
        ("model._target_=own_training.Lit train.optimizer=sgd", "which has adam"),
        ("model._target_=own_training.Lit train.schedule=cosine", "which has constant"),
        ("model._target_=own_training.Lit train.warmup=0.1", "train.warmup=0.1 contradicts"),
        ("model._target_=own_training.Lit model.args.optimiser=groups train.lr=0.02", "contradicts"),
        ("model._target_=own_training.Lit data=rings", "must have a score for each class"),
        ("model._target_=own_training.Lit model.args.scores=4 data=rings", "3 classes, and gives 4"),
        ("model._target_=own_training.Lit model.args.scores=3", "has 3 scores for each point"),
        ("model=ode data=rings", "needs data in two classes"),
    ],
)
def test_what_cannot_train_as_written_is_refused_before_any_work(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        cell_of(text)


def test_a_setting_that_agrees_changes_nothing_and_a_method_that_cannot_count_is_named():
    assert module_of("Lit train.lr=0.01 train.optimizer=adam") == module_of("Lit")
    assert cell_of("train.loss=cross_entropy") == cell_of("")
    with pytest.warns(InputWarning, match="without its configure_optimizers"):
        assert module_of("Untrained").train.loss == ""
