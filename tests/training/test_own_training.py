"""Every way to train is held to plain Lightning in float64."""

import copy
import pkgutil
import re
import warnings

import numpy as np
import own_training
import pytest
import pytorch_lightning as pl
import torch
from torch.nn import functional

from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import composed
from tunnelmap.errors import InputError, InputWarning
from tunnelmap.models.building import build
from tunnelmap.models.weights import initial_weights
from tunnelmap.training.engines.choice import ENGINES, choose_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.own.untraced import warn_of_shared_state
from tunnelmap.training.settings import Member
from tunnelmap.user_code import forget

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore:::lightning_fabric")

SMALL = "data.train_size=75 train.batch_size=32 train.epochs=3"
# Adam's steps would hide the scale of a gradient.
BY_SGD = "model.depth=2 train.optimizer=sgd train.lr=0.1"


def signs(scores, labels):
    return 2 * (functional.one_hot(labels, scores.shape[1]) if scores.ndim > 1 else labels) - 1


BUILT_IN = {
    "": lambda scores, labels: functional.cross_entropy(scores, labels),
    "mse": lambda scores, labels: (scores - signs(scores, labels)).square().mean(),
    "hinge": lambda scores, labels: (1 - scores * signs(scores, labels)).relu().mean(),
}


def cell_of(text):
    (cell,) = cells_of(composed(list({x.partition("=")[0]: x for x in f"{SMALL} {text}".split()}.values())))
    return cell


class Plain(pl.LightningModule):
    def __init__(self, model, loss):
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, points):
        return self.model(points).squeeze(1)

    def training_step(self, batch):
        if self.loss in BUILT_IN:
            return BUILT_IN[self.loss](self(batch[0]), batch[1])
        return pkgutil.resolve_name(self.loss)(self, *batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Batches:
    def __init__(self, cell, seed, module):
        self.cell, self.seed, self.module = cell, seed, module
        self.rows = torch.tensor(cell.task.draw(seed).train).double()
        self.is_whole = copy.deepcopy(module)(self.rows[:2, :-1]).ndim > 1

    def split(self, rows):
        return rows[:, :-1].clone(), rows[:, -1].long() if self.is_whole else rows[:, -1]

    def __len__(self):
        return self.cell.steps_per_epoch

    def __iter__(self):
        (order,) = batch_orders(np.array([order_key(self.seed)]), self.module.current_epoch, len(self.rows))
        return map(self.split, self.rows[order.astype(int)].split(self.cell.batch_size))


def by_plain_lightning(cell, seed, **options):
    built = build(cell.model, 2, seed)
    built.load(torch.tensor([*initial_weights(cell.model, 2, seed), cell.model.eps, cell.model.delta]))
    module = built.module if cell.train.loss == "training_step" else Plain(built.module, cell.train.loss)
    if type(module).__name__ == "Bare":
        module.configure_optimizers = lambda: torch.optim.SGD(module.parameters(), lr=cell.train.lr)
    batches = Batches(cell, seed, module.double())
    test = [batches.split(torch.tensor(cell.task.draw(seed).test).double())]
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = pl.Trainer(
        accelerator="cpu", precision="64-true", max_epochs=cell.train.epochs, **quiet, **options
    )
    trainer.fit(module, batches, torch.utils.data.DataLoader(test, batch_size=None))
    return built.vector()


def assert_trains_as_lightning_does(cell, engine, **options):
    ensemble = Ensemble([Member(cell, seed) for seed in range(2)])
    start = ensemble.weights.copy()
    fit(ensemble, engine)
    for seed in range(2):
        expected = by_plain_lightning(cell, seed, **options)
        assert abs(expected - start[:, seed]).max() > 0.01
        np.testing.assert_allclose(ensemble.weights[:, seed], expected, rtol=0, atol=2e-4)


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
    cell = cell_of(f"{BY_SGD} train.loss=own_training.{name}")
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


def test_a_plain_model_that_remembers_its_steps_trains_on_torch_unless_it_predicts_from_them():
    text = "model._target_=own_training.Impatient train.loss=hinge train.optimizer=sgd train.lr=0.1"
    assert "it changes its attribute count" in ENGINES["simd"].lack(cell_of(text))
    assert_trains_as_lightning_does(cell_of(text), "torch")
    with pytest.raises(InputError, match="cannot store, such as its attribute count"):
        cell_of(f"{text} model.args.in_evaluation=true")


@pytest.mark.parametrize("start", ["nothing", "zeros"])
def test_a_model_that_predicts_from_a_cache_of_its_weights_is_refused(start):
    with pytest.raises(InputError, match=r"a study cannot store.*register_buffer"):
        module_of(f"Caching start={start}")


def test_a_block_that_makes_a_generator_as_it_runs_trains_on_torch_and_keeps_one_digest():
    found = set()
    for _ in range(4):
        forget()
        found.add(cell := cell_of("model.block=own_training.Skipping model.depth=2"))
        assert "a generator that it makes" in ENGINES["simd"].lack(cell)
    assert len(found) == 1


@pytest.mark.parametrize(
    ("step", "shared"),
    [("trained", "0.weight"), ("statistics", "1.running_mean"), ("layer", ""), ("start", "")],
)
def test_tensors_from_outside_the_constructor_are_left_alone_and_refused_if_they_would_be_shared(
    step, shared
):
    before = copy.deepcopy([own_training.BACKBONE.state_dict(), own_training.START])
    if shared:
        with pytest.raises(InputError, match=f"trains layers.0.{shared}, which is made outside"):
            module_of(f"Borrowing step={step}")
    else:
        cell = module_of(f"Borrowing step={step}")
        for engine in ("simd", "lightning"):
            fit(Ensemble([Member(cell, 0)]), engine)
    torch.testing.assert_close([own_training.BACKBONE.state_dict(), own_training.START], before)


def test_state_that_networks_share_is_warned_of_and_their_own_is_not():
    with warnings.catch_warnings(action="error", category=InputWarning):
        warn_of_shared_state([module_of(f"Remembering step={x}") for x in ("iterator", "list")])
    with pytest.warns(InputWarning, match="the variable _COUNT, which the networks of a worker share"):
        warn_of_shared_state([module_of("Sharing")])


def module_of(text):
    name, *arguments = text.split()
    return cell_of(
        " ".join(
            [
                f"model._target_=own_training.{name}",
                *(
                    x if "." in x.split("=")[0] or x.startswith("data") else f"model.args.{x}"
                    for x in arguments
                ),
            ]
        )
    )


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
            metrics_of([initial_weights(cell.model, 2, 0)], cell, rows)[0],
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
