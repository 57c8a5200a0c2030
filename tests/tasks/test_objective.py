"""Each loss is one formula, and its other forms agree with that."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tunnelmap.plugins import plugins
from tunnelmap.tasks.losses.loss import Loss
from tunnelmap.tasks.objective import correctness, of_arrays, of_tensors

LOSSES = plugins("tunnelmap.tasks.losses", "LOSS")
OUTPUTS = np.repeat([-800, -3.5, -1e-300, 0, 0.25, 40, 800], 3)
TARGETS = np.tile([0, 0.3, 1], 7)


@pytest.mark.parametrize("name", LOSSES)
def test_the_value_and_the_slope_are_pytorchs(name):
    loss, outputs, targets = LOSSES[name], torch.tensor(OUTPUTS, requires_grad=True), torch.tensor(TARGETS)
    expected = of_tensors(loss.value, outputs, targets)
    if loss.in_pytorch:
        expected = getattr(functional, loss.in_pytorch)(outputs, targets, reduction="none")
    expected.sum().backward()
    np.testing.assert_allclose(of_arrays(loss.value, OUTPUTS, TARGETS), expected.detach(), atol=1e-14)
    for slope in (loss.slope, lambda *point: Loss.slope(loss, *point)):
        np.testing.assert_allclose(of_arrays(slope, OUTPUTS, TARGETS), outputs.grad, atol=1e-14)


def test_a_logit_of_0_is_outer_and_a_nan_is_never_right():
    logits = np.array([-np.inf, -1e-300, -0.0, 0, 1e-300, np.inf, np.nan])
    for target, expected in ((0.0, [1, 1, 0, 0, 0, 0]), (1.0, [0, 0, 1, 1, 1, 1])):
        targets = np.full(len(logits), target)
        np.testing.assert_array_equal(of_arrays(correctness, logits, targets), [*expected, np.nan])
        assert of_tensors(correctness, torch.tensor(logits), torch.tensor(targets)).tolist() == [*expected, 0]
