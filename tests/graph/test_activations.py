import mpmath
import numpy as np
import pytest
import torch
from problems import EXACT

import tunnelmap as tm
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.graph.activations.own import fingerprint, is_same
from tunnelmap.user_code import path_of


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_form_is_the_same_function(name):
    activation, z = BUILT_IN[name], np.linspace(-40, 40, 2**12, endpoint=False)
    tensor = torch.tensor(z, requires_grad=True)
    values = activation.on_tensor(tensor)
    (slopes,) = torch.autograd.grad(values.sum(), tensor)
    np.testing.assert_allclose(activation.value(z), values.detach(), atol=1e-14)
    np.testing.assert_allclose(activation.slope(z), slopes, atol=1e-14)
    assert activation.slopes[0] <= slopes.min() <= slopes.max() <= activation.slopes[1]
    assert activation.bounded == bool(values.abs().max() <= 1)
    for x in (-3.3, 0.0, 1e-9, 0.7, 25.0):
        assert activation.value(np.array(x)) == pytest.approx(float(EXACT[name](mpmath.mpf(x))), abs=1e-14)


def test_only_activations_that_rise_everywhere_count_as_such():
    rising = [name for name, each in BUILT_IN.items() if each.slope_never_zero]
    assert rising == ["tanh", "sigmoid", "softplus", "leaky_relu", "elu"]


@pytest.mark.parametrize("path", ["own_activations.swish", "torch.nn.SiLU", "torch.nn.functional.silu"])
def test_your_own_activation_gets_its_slope_from_autograd(path):
    z, sigmoid = np.linspace(-3, 3, 7), BUILT_IN["sigmoid"]
    assert activation_named(path).value(z) == pytest.approx(z * sigmoid.value(z))
    assert activation_named(path).slope(z) == pytest.approx(sigmoid.value(z) + z * sigmoid.slope(z))
    assert activation_named(path).graph == BUILT_IN["silu"].graph


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere.swish", "cannot import .* No module named 'nowhere'"),
        ("own_activations.swosh", "has no attribute 'swosh'"),
        ("own_activations.centred", "each element alone"),
        ("own_activations.summed", "same shape"),
        ("torch.log", "finite values"),
        ("torch.nn.PReLU", "has parameters"),
        ("math.tanh", "cannot be used"),
    ],
)
def test_an_activation_that_cannot_be_used_is_named(path, message):
    with pytest.raises(tm.InputError, match=message):
        activation_named(path)


@pytest.mark.parametrize("edit", [torch.sign, torch.relu, lambda g: g.clamp(-1, 1)])
def test_a_fingerprint_notices_a_backward_pass_that_spares_a_gradient_of_1(edit):
    def with_backward(change):
        def activation(z):
            values = z.tanh()
            if values.requires_grad:
                values.register_hook(change)
            return values

        return fingerprint(path_of(activation))

    assert is_same(with_backward(torch.clone), with_backward(torch.clone))
    assert not is_same(with_backward(torch.clone), with_backward(edit))
