"""Each loss is one formula, and its other forms agree with that."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tunnelmap.plugins import plugins
from tunnelmap.tasks.losses.loss import Loss
from tunnelmap.tasks.objective import Objective, correctness, of_arrays, of_tensors

LOSSES = plugins("tunnelmap.tasks.losses", "LOSS")
OUTPUTS = np.repeat([-800, -3.5, -1e-300, 0, 0.25, 40, 800], 3)
TARGETS = np.tile([0, 0.3, 1], 7)


@pytest.mark.parametrize("name", LOSSES)
def test_the_value_and_the_slope_are_pytorchs(name):
    loss, outputs, targets = LOSSES[name], torch.tensor(OUTPUTS, requires_grad=True), torch.tensor(TARGETS)
    expected = of_tensors(Objective(loss, False).value, outputs[:, None], targets)
    if loss.in_pytorch:
        expected = getattr(functional, loss.in_pytorch)(outputs, targets, reduction="none")
    expected.sum().backward()

    def values(formula):
        return of_arrays(lambda each, target: formula(*each, target), OUTPUTS[:, None], TARGETS)

    np.testing.assert_allclose(values(loss.value), expected.detach(), atol=1e-14)
    for slope in (loss.slope, lambda *point: Loss.slope(loss, *point)):
        np.testing.assert_allclose(values(slope), outputs.grad, atol=1e-14)


def test_a_logit_of_0_is_outer_and_a_nan_is_never_right():
    logits = np.array([-np.inf, -1e-300, -0.0, 0, 1e-300, np.inf, np.nan])[:, None]
    for target, expected in ((0.0, [1, 1, 0, 0, 0, 0]), (1.0, [0, 0, 1, 1, 1, 1])):
        targets = np.full(len(logits), target)
        np.testing.assert_array_equal(of_arrays(correctness, logits, targets), [*expected, np.nan])
        assert of_tensors(correctness, torch.tensor(logits), torch.tensor(targets)).tolist() == [*expected, 0]


def test_of_several_scores_the_labels_own_must_exceed_all_others():
    scores = np.array([[3.0, 1, 2], [1, 3, 2], [2, 2, 0], [0, -5, 1e-9], [0, np.nan, -1]])
    found = [of_arrays(correctness, scores, np.full(5, float(label))) for label in range(3)]
    np.testing.assert_array_equal(np.transpose(found)[:4], [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]])
    assert not (np.transpose(found)[4] == 1).any()
