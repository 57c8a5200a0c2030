"""What a model keeps between steps trains as it is written, and is never shared between networks."""

import copy
import warnings

import numpy as np
import own_state
import pytest
import pytorch_lightning as pl
import torch
from commands import sweep_here
from plain_lightning import (
    SMALL,
    assert_trains_as_lightning_does,
    cell_of,
    module_of,
)

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.graph.tracing.state import flattened, weights_of
from tunnelmap.models.building import as_written
from tunnelmap.training.engines.choice import ENGINES, choose_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.own.trainer import loaders, trainer_of
from tunnelmap.training.own.untraced import warn_of_shared_state
from tunnelmap.training.settings import Member
from tunnelmap.user_code import forget

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore:::lightning_fabric")


def test_a_plain_model_that_remembers_its_steps_trains_on_torch_unless_it_predicts_from_them():
    text = "model._target_=own_state.Impatient train.loss=hinge train.optimizer=sgd train.lr=0.1"
    assert "it changes its attribute count" in ENGINES["simd"].lack(cell_of(text))
    assert_trains_as_lightning_does(cell_of(text), "torch")
    with pytest.raises(InputError, match="cannot store, such as its attribute count"):
        cell_of(f"{text} model.args.in_evaluation=true")


@pytest.mark.parametrize("start", ["nothing", "zeros"])
def test_a_model_that_predicts_from_a_cache_of_its_weights_is_refused(start):
    with pytest.raises(InputError, match=r"a study cannot store.*register_buffer"):
        module_of(f"Caching start={start}")


@pytest.mark.parametrize("kind", ["far", "weights", "pause", "branch"])
def test_a_plain_number_that_a_hook_changes_is_refused_wherever_and_whenever_it_matters(kind):
    ensemble = Ensemble([Member(module_of(f"Limited kind={kind}"), 0)])
    with pytest.raises(
        InputError, match=r"^own_state.Limited predicts .* such as its attribute (limit|watches)"
    ):
        fit(ensemble, "lightning", track_every=1)


@pytest.mark.parametrize("kind", ["frozen", "to_nan", "to_inf", "to_0"])
def test_a_hook_that_changes_only_tensors_is_stored_even_if_they_diverge(kind):
    snapshots = fit(Ensemble([Member(module_of(f"Limited kind={kind}"), 0)]), "lightning", track_every=1)
    assert np.isfinite(snapshots[1]).all()
    assert np.isfinite(snapshots[3]).all() == (kind in ("frozen", "to_0"))


def test_a_model_that_predicts_from_a_weight_that_a_hook_computes_is_refused():
    with pytest.raises(InputError, match="a study cannot store"):
        module_of("Bypassing")


@pytest.mark.parametrize("branches", [True, False])
def test_a_model_that_predicts_from_batch_norms_count_is_refused_once_that_matters(branches):
    cell = module_of(f"Trusting branches={branches}")
    assert choose_engine(cell, "auto", has_gpu=False) == "torch"
    with pytest.raises(InputError, match="a study cannot store"):
        fit(Ensemble([Member(cell, 0)]), "torch")


@pytest.mark.parametrize("source", ["weights", "chance"])
def test_an_optimiser_that_could_depend_on_the_seed_gets_a_trainer(source):
    assert "depends on the seed" in ENGINES["simd"].lack(module_of(f"Lucky source={source}"))


@pytest.mark.parametrize("way", ["generator", "seed", "shared", "fork", "checkpoint", "plain"])
def test_dropout_trains_in_a_kernel_unless_the_model_steers_its_masks(way):
    lack = ENGINES["simd"].lack(module_of(f"Steering way={way}"))
    assert lack == "" if way in ("checkpoint", "plain") else "it sets PyTorch's random state" in lack


def test_a_block_that_makes_a_generator_as_it_runs_trains_on_torch_and_keeps_one_digest():
    found = set()
    for _ in range(4):
        forget()
        found.add(cell := cell_of("model.block=own_state.Skipping model.depth=2"))
        assert "a generator that it makes" in ENGINES["simd"].lack(cell)
    assert len(found) == 1


@pytest.mark.parametrize(
    ("step", "shared"),
    [("trained", "0.weight"), ("statistics", "1.running_mean"), ("layer", ""), ("start", "")],
)
def test_tensors_from_outside_the_constructor_are_left_alone_and_refused_if_they_would_be_shared(
    step, shared
):
    before = copy.deepcopy([own_state.BACKBONE.state_dict(), own_state.START])
    if shared:
        with pytest.raises(InputError, match=f"trains layers.0.{shared}, which is made outside"):
            module_of(f"Borrowing step={step}")
    else:
        cell = module_of(f"Borrowing step={step}")
        for engine in ("simd", "lightning"):
            fit(Ensemble([Member(cell, 0)]), engine)
    torch.testing.assert_close([own_state.BACKBONE.state_dict(), own_state.START], before)


def test_state_that_networks_share_is_warned_of_and_their_own_is_not():
    with warnings.catch_warnings(action="error", category=InputWarning):
        warn_of_shared_state([module_of(f"Remembering step={x}") for x in ("iterator", "list")])
    with pytest.warns(InputWarning, match="the variable _COUNT, which the networks of a worker share"):
        warn_of_shared_state([module_of("Sharing")])


@pytest.mark.parametrize("text", ["Viewing step=tensor", "Viewing step=array", "Clipping step=tensor"])
def test_views_of_the_weights_follow_them(text):
    cell = module_of(f"{text} train.batch_size=75")
    module = as_written(cell.model, 2)
    trainer_of(pl, max_epochs=3, barebones=True).fit(module, loaders(cell, 0)[0])
    fit(ensemble := Ensemble([Member(cell, 0)]), choose_engine(cell, "auto", False))
    np.testing.assert_allclose(ensemble.weights[:, 0], flattened(weights_of(module)), atol=1e-5)


def test_a_loss_has_its_own_seeds_draws_and_is_empty_if_it_uses_what_is_not_stored(tmp_path):
    arguments = f"model._target_=own_state.Anchored model.args.step=[fixed,moving] {SMALL} seeds=2"
    networks = sweep_here(tmp_path, arguments)[1].networks.set_index(["step", "seed"])
    cell = module_of("Anchored step=fixed")
    module = as_written(cell.model, 2, seed=1)
    batches, test = loaders(cell, 1)
    trainer_of(pl, max_epochs=3, barebones=True).fit(module, batches)
    expected = module.training_step(next(iter(test))).item()
    assert networks.loc[("fixed", 1), "test_loss"] == pytest.approx(expected, rel=1e-5)
    assert networks.loc["moving", ["train_loss", "test_loss"]].isna().all(axis=None)


@pytest.mark.parametrize("drawn", ["mask", "layer", "dropout", "penalty", "rate"])
def test_a_class_that_one_seed_builds_otherwise_is_refused_at_the_latest_when_that_trains(drawn, monkeypatch):
    with pytest.raises(InputError, match="built otherwise under seed 7 than"):
        module_of(f"Drawing step={drawn}")
    monkeypatch.setattr("tunnelmap.training.own.seeds._MOST_SEEDS", 2)
    cell = module_of(f"Drawing step={drawn}")
    with pytest.raises(InputError, match="built otherwise under seed 7 than"):
        Ensemble([Member(cell, seed) for seed in (6, 7)])


def test_a_draw_that_changes_nothing_keeps_a_class_in_the_kernel():
    assert ENGINES["simd"].lack(module_of("Drawing step=remark")) == ""


def test_a_loss_function_gets_each_seeds_own_draws():
    cell = cell_of("model._target_=own_state.Started train.loss=own_state.near_its_start")
    together, alone = (Ensemble([Member(cell, seed) for seed in seeds]) for seeds in ((0, 1), (1,)))
    for ensemble in (together, alone):
        fit(ensemble, choose_engine(cell, "auto", False))
    np.testing.assert_allclose(together.weights[:, 1], alone.weights[:, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("way", "reason"),
    [
        ("plain", ""),
        ("norm", "in a checkpoint"),
        ("rounded", "autograd saves"),
        ("version", "Tensor._version"),
    ],
)
def test_what_autograd_keeps_is_followed(way, reason):
    cell = module_of(f"Saving way={way} train.loss=hinge train.optimizer=sgd train.lr=0.1")
    lack = ENGINES["simd"].lack(cell)
    assert (reason in lack, bool(lack)) == (True, bool(reason))
    assert_trains_as_lightning_does(cell, "torch")


def test_a_class_that_lists_other_parameters_than_it_trains_is_refused():
    with pytest.raises(InputError, match=r"parameters\(\) of own_state.HeadOnly are not those"):
        module_of("HeadOnly way=plain")
