"""Whatever changes how a class trains makes new cells, and an unedited class resumes."""

import shutil
import warnings
from fractions import Fraction

import numpy as np
import own_activations
import pytest
import torch
from commands import cells, sweep_here, swept
from own_models import Editable, Flipping, Schedule
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.errors import InputWarning
from tunnelmap.models.building import build
from tunnelmap.user_code import forget

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fresh_code", "undrawn")]

FORMS = ("plain", "frozen", "steered", "unknown", "power", "grouped")
SWEEP = "train.epochs=3 seeds=2 model._target_=own_models.Editable model.args.form="
EDITS = [
    ("plain", "frozen", True),
    ("plain", "detached", True),
    ("plain", "noise", 0.1),
    ("unknown", "frozen", True),
    ("unknown", "factor", 1.1),
    ("power", "factor", 1.1),
]


@pytest.fixture
def fresh_code():
    """What has been traced of an edited class must not reach another test."""
    yield
    forget()


def trained_by(out, form, more=""):
    forget()
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        return sweep_here(out, f"{SWEEP}{form} {more}")[0].missing.total()


@pytest.mark.parametrize(
    ("form", "name", "value"),
    [*EDITS, ("steered", "steepness", 3.0), ("unknown", "detached", True), ("unknown", "noise", 0.1)],
)
def test_an_edit_to_training_makes_a_new_cell_and_undoing_it_resumes(tmp_path, form, name, value):
    assert [trained_by(tmp_path, form), trained_by(tmp_path, form)] == [2, 0]
    with pytest.MonkeyPatch.context() as editor:
        editor.setattr(Editable, name, value)
        assert [trained_by(tmp_path, form), trained_by(tmp_path, form)] == [2, 0]
    assert trained_by(tmp_path, form) == 0
    assert tm.load(tmp_path).cells["networks"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("warm_up", 20),
        ("rate", 0.9),
        ("layer", torch.nn.ReLU),
        ("ramp", np.arange(50) / 50),
        ("gain", 2.0),
        ("share", Fraction(1, 3)),
    ],
)
def test_an_edit_that_acts_only_after_a_warm_up_makes_a_new_cell(monkeypatch, name, value):
    def digest():
        forget()
        return cells("model.block=own_models.Late", "model.depth=1")[0].model.graph

    before = digest()
    assert digest() == before
    monkeypatch.setattr(Schedule, name, value)
    assert digest() != before


@pytest.mark.parametrize("unseeded", [False, True])
def test_a_class_that_draws_as_it_trains_has_one_digest(unseeded):
    digests = set()
    for seed in range(5):
        torch.manual_seed(seed)
        forget()
        (cell,) = cells(
            "model.block=own_models.Stochastic", "model.depth=2", f"model.args.unseeded={unseeded}"
        )
        digests.add(cell.model.graph)
    assert len(digests) == 1


def test_an_edit_to_the_start_that_is_as_small_as_rounding_is_warned_of(tmp_path, monkeypatch):
    arguments = "model._target_=own_models.Flipping train.epochs=1 seeds=2"
    sweep_here(tmp_path, arguments)
    with warnings.catch_warnings(action="error", category=InputWarning):
        sweep_here(tmp_path, arguments)
    monkeypatch.setattr(Flipping, "nudge", 1e-6)
    forget()
    with pytest.warns(InputWarning, match="Flipping starts 1e-06 away"):
        assert sweep_here(tmp_path, arguments)[0].missing.total() == 0


@pytest.mark.parametrize(
    ("given", "overridden"),
    [
        ("", "activation delta eps"),
        ("model.activation=relu model.delta=0.5", "eps"),
        ("model.activation=tanh model.alpha=0.1", "eps"),
        ("model.activation=tanh model.eps=0.1", "delta"),
    ],
)
def test_a_default_of_a_block_that_gives_way_to_a_setting_that_was_not_given_is_warned_of(given, overridden):
    with pytest.warns(InputWarning) as caught:
        cells("model.block=own_models.Defaulting", "model.depth=1", *given.split())
    assert (
        sorted(str(each.message).split("default for ")[1].split()[0] for each in caught) == overridden.split()
    )


def test_an_edit_to_the_start_that_spares_seed_0_is_refused(tmp_path, monkeypatch):
    arguments = "model._target_=own_models.Flipping train.epochs=1 seeds=8"
    _, study = sweep_here(tmp_path, arguments)
    assert sweep_here(tmp_path, arguments)[0].missing.total() == 0
    bias = build(cells(*arguments.split())[0].model, 2).module.bias.item()
    monkeypatch.setattr(Flipping, "flipped_below", bias)
    forget()
    with pytest.raises(tm.InputError, match="starts from other weights for seed"):
        sweep_here(tmp_path, arguments)
    assert tm.load(tmp_path).networks.equals(study.networks)


@pytest.mark.parametrize(
    "edited", [lambda z: torch.atan(-5 * z), lambda z: torch.atan(z.clamp(-20, 20) * 1.01)]
)
def test_an_activation_without_a_graph_is_held_to_its_losses_once_the_manifest_is_lost(
    tmp_path, monkeypatch, edited
):
    arguments = ["model.activation=own_activations.untraced", "model.depth=1", "train.epochs=1", "seeds=1"]
    monkeypatch.setattr(own_activations, "untraced", lambda z: torch.atan(z), raising=False)
    swept(*arguments, out=tmp_path)
    (tmp_path / "study.json").unlink()
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        with pytest.MonkeyPatch.context() as editor:
            editor.setattr(own_activations, "untraced", edited)
            with pytest.raises(tm.InputError, match=r"own_activations\.untraced has changed"):
                swept(*arguments, out=tmp_path)
        assert len(swept(*arguments, out=tmp_path).networks) == 1


def test_the_size_of_the_noise_is_part_of_the_cell(tmp_path, monkeypatch):
    for noise in (0.1, 0.2):
        monkeypatch.setattr(Editable, "noise", noise)
        assert trained_by(tmp_path, "plain") == 2


@pytest.mark.parametrize(
    "edited", [lambda z: z * torch.sigmoid(z).detach(), lambda z: z.clamp(max=30) * torch.sigmoid(z)]
)
def test_an_activation_with_another_gradient_or_graph_is_refused(tmp_path, monkeypatch, edited):
    sweep_here(tmp_path, arguments := "train.epochs=1 seeds=1 model.activation=own_activations.swish")
    monkeypatch.setattr(own_activations, "swish", edited)
    forget()
    with pytest.raises(tm.InputError, match=r"own_activations\.swish has changed"):
        sweep_here(tmp_path, arguments)


@pytest.fixture
def older(tmp_path):
    """The release at ef8c09c swept each of the forms into this study."""
    return shutil.copytree(FIXTURES / "format-3-classes", tmp_path / "study")


@pytest.mark.parametrize("form", FORMS)
def test_an_earlier_releases_study_of_unedited_code_runs_and_resumes(older, form):
    study = tm.load(older)
    net = study.network(form=form, seed=1)
    logits, row = net.logit(net.data.points), study.networks.query("form == @form and seed == 1")
    loss = np.mean(np.logaddexp(0, logits) - logits * net.data.targets)
    assert loss == pytest.approx(row["train_loss"].item(), rel=1e-4)
    assert [trained_by(older, form), trained_by(older, form, "seeds=3 verdict.box=2")] == [0, 1]
    assert len(tm.load(older).cells) == len(FORMS)
    assert trained_by(older.parent / "further", form, f"train.start_from={older}") == 2


@pytest.mark.parametrize(("form", "name", "value"), EDITS)
def test_an_earlier_releases_networks_are_not_given_to_edited_code(older, form, name, value):
    with pytest.MonkeyPatch.context() as editor:
        editor.setattr(Editable, name, value)
        assert [trained_by(older, form), trained_by(older, form)] == [2, 0]
    assert trained_by(older, form) == 0


def test_a_layer_that_an_earlier_release_had_frozen_makes_a_new_cell_once_it_is_trained(older, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "requires_grad_", lambda self, _: self)
    assert [trained_by(older, "frozen"), trained_by(older, "frozen")] == [2, 0]


def test_what_an_earlier_release_did_not_record_is_said_once_and_then_recorded(older, monkeypatch):
    with pytest.warns(UserWarning, match="taken to be unedited"):
        sweep_here(older, f"{SWEEP}steered")
    with warnings.catch_warnings(action="error"):
        sweep_here(older, f"{SWEEP}steered")
    monkeypatch.setattr(Editable, "steepness", 3.0)
    assert trained_by(older, "steered") == 2
