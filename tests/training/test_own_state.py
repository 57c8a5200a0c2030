"""What a model keeps between steps trains as it is written, and is never shared between networks."""

import copy
import warnings

import own_state
import pytest
import torch
from plain_lightning import (
    assert_trains_as_lightning_does,
    cell_of,
    module_of,
)

from tunnelmap.errors import InputError, InputWarning
from tunnelmap.training.engines.choice import ENGINES
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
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
