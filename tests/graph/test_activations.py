import mpmath
import numba
import numpy as np
import pytest
import torch
from problems import EXACT

import tunnelmap as tm
from tunnelmap.graph.operations import BUILT_IN, activation_named, elementary
from tunnelmap.graph.operations.tanh import fast_tanh
from tunnelmap.jit.lanes import ROW, slots
from tunnelmap.proofs.bounds.high_precision import _intervals

U = 2.0**-53
each_activation = pytest.mark.parametrize("name", BUILT_IN)


def apply(function, x):
    @numba.njit
    def run(x, y):
        for row in range(len(x) // ROW):
            slots(y)[row] = function(slots(x)[row])

    y = np.full_like(x, np.nan)
    run(x, y)
    return y


@numba.njit
def all_bounds(activation, low, high, out):
    for row in range(len(low) // ROW):
        a, b = slots(low)[row], slots(high)[row]
        values = (*activation.enclose(a, b), *activation.slope_bounds(a, b))
        for k in range(len(values)):
            slots(out[k])[row] = values[k]


@numba.njit
def trained_with(activation, z, values, slopes):
    for row in range(len(z) // ROW):
        slots(values)[row], memo = activation.fast(slots(z)[row])
        slots(slopes)[row] = activation.fast_slope(memo)


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workprec(200):
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_tanh_is_within_its_stated_error(random):
    small = random.normal(size=2044) * 10 ** random.uniform(-20, 1, 2044)
    x = np.r_[random.uniform(-25, 25, 2048), small, 0, 20, 1e308, -np.inf]
    for a, b in zip(x.tolist(), apply(elementary.tanh, x).tolist(), strict=True):
        assert abs(mpmath.tanh(a) - b) < 64 * U


def test_log_is_within_its_stated_error(random):
    x = np.r_[2 ** random.uniform(0, 64, 2048), random.uniform(1, 3, 2044), 1, 2, np.sqrt(2), 2.0**64]
    for a, b in zip(x.tolist(), apply(elementary.log, x).tolist(), strict=True):
        assert abs(mpmath.log(a) - b) < (8 + 3 * b) * U


def turning_points(name, slope):
    """Where σ(z) − slope z can be extreme, besides the ends."""
    slope = mpmath.mpf(slope)
    if name in ("tanh", "sigmoid"):
        stretch = 1 if name == "tanh" else 2
        turn = stretch * mpmath.atanh(mpmath.sqrt(1 - slope * stretch**2))
        return [turn, -turn]
    return [mpmath.log(slope / (1 - slope))] if name == "softplus" else [0]


@each_activation
def test_bounds_hold_and_are_exact(name, random):
    activation, exact = BUILT_IN[name], EXACT[name]
    centres = random.normal(size=1024) * 10 ** random.uniform(-3, 2, 1024)
    radii = 10 ** random.uniform(-18, 3, 1024)
    low, high, out = centres - radii, centres + radii, np.empty((7, 1024))
    all_bounds(activation, low, high, out)
    for a, b, least, greatest, slope, offset, radius, flattest, steepest in np.vstack(
        [low, high, out]
    ).T.tolist():
        allowed = elementary.SLACK / 2 * (1 + (slope if activation.bounded else 1) * max(-a, b))
        points = [mpmath.mpf(z) for z in (a, b, 0, *turning_points(name, slope)) if a <= z <= b]
        values = [exact(z) for z in points]
        needed = max(abs(value - slope * z - offset) for z, value in zip(points, values, strict=True))
        assert max(abs(needed - radius), abs(min(values) - least), abs(max(values) - greatest)) <= allowed
        slopes = [mpmath.diff(exact, z, direction=side) for z in points for side in (1, -1)]
        assert max(abs(min(slopes) - flattest), abs(max(slopes) - steepest)) <= elementary.SLACK / 2


@each_activation
def test_every_form_is_the_same_function(name):
    activation, z = BUILT_IN[name], np.linspace(-40, 40, 2**16, endpoint=False)
    tensor = torch.tensor(z, requires_grad=True)
    values = activation.on_tensor(tensor)
    (slopes,) = torch.autograd.grad(values.sum(), tensor)
    np.testing.assert_allclose(activation.value(z), values.detach(), atol=1e-14)
    np.testing.assert_allclose(activation.slope(z), slopes, atol=1e-14)
    fast = np.empty((2, len(z)), np.float32)
    trained_with(activation, z.astype(np.float32), *fast)
    np.testing.assert_allclose(fast, [values.detach(), slopes], atol=8e-7, rtol=1e-7)
    assert activation.least_slope <= slopes.min() <= slopes.max() == activation.greatest_slope
    for x in (-3.3, 0.0, 1e-9, 0.7, 25.0):
        interval = activation.precise(_intervals().mpf(x))
        assert abs(mpmath.mpf(interval.mid) - EXACT[name](mpmath.mpf(x))) + mpmath.mpf(interval.delta) < 1e-55
        assert activation.value(np.array(x)) == pytest.approx(float(interval.mid), abs=1e-15)


def test_the_training_tanh_is_accurate_and_saturates_exactly():
    x = np.r_[np.linspace(-12, 12, 2**20), np.full(ROW, np.nan)].astype(np.float32)
    y = apply(fast_tanh, x)
    assert abs(y - np.tanh(x.astype(float)))[:-ROW].max() < 4e-7
    assert (abs(y[abs(x) > 8.1]) == 1).all()
    assert np.isnan(y[-ROW:]).all()


@pytest.mark.parametrize("path", ["own_activations.swish", "torch.nn.SiLU", "torch.nn.functional.silu"])
def test_your_own_activation_gets_its_slope_from_autograd(path):
    z, sigmoid = np.linspace(-3, 3, 7), BUILT_IN["sigmoid"]
    assert activation_named(path).value(z) == pytest.approx(z * sigmoid.value(z))
    assert activation_named(path).slope(z) == pytest.approx(sigmoid.value(z) + z * sigmoid.slope(z))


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
