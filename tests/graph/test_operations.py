"""Every function of a graph, through every reader, against mpmath and float64 PyTorch."""

import mpmath
import numpy as np
import pytest
import torch
from problems import EXACT

from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.operations import FUNCTIONS, elementary
from tunnelmap.graph.scalar import leaves
from tunnelmap.graph.subnormals import exact_subnormals, flushing, is_flushing
from tunnelmap.jit import targets
from tunnelmap.jit.code import ENTRY, FLOAT32, FLOAT64, Code, vector
from tunnelmap.jit.float_mode import switch_code
from tunnelmap.jit.targets import HostKernel
from tunnelmap.proofs.bounds.high_precision import _intervals

U = 2.0**-53
TRUE = EXACT | {
    "normal_cdf": mpmath.ncdf,
    "exp": mpmath.exp,
    "log": mpmath.log,
    "cos": mpmath.cos,
    "square": lambda z: z * z,
    "sqrt": mpmath.sqrt,
    "reciprocal": lambda z: 1 / z,
    "step": lambda z: int(z > 0),
    "impulse": lambda _: 0,
}
POSITIVE = ("log", "sqrt")
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def compiled(function, *arrays):
    """The results, each an array, of a function of lanes."""
    inputs, code = np.array(arrays), Code()
    assert inputs.shape[1] % 4 == 0
    lanes, rows = vector(FLOAT32 if inputs.dtype == np.float32 else FLOAT64, 4), inputs.shape[1] // 4
    with code.function(ENTRY, 2) as (source, target), code.loop(0, rows) as row:
        results = function(*(code.memory(source, lanes)[row + k * rows] for k in range(len(inputs))))
        for k, each in enumerate(results := results if isinstance(results, tuple) else (results,)):
            code.memory(target, lanes)[row + k * rows] = each
    outputs = np.empty((len(results), inputs.shape[1]), inputs.dtype)
    HostKernel("test", code)(inputs.ctypes.data, outputs.ctypes.data)
    return outputs


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workprec(200):
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


def spread(random, count, least, most):
    return random.choice([-1, 1], count) * 10 ** random.uniform(least, most, count)


@pytest.mark.parametrize(
    ("name", "most", "allowed"),
    [
        ("tanh", 300, lambda x, y: 16),
        ("log", 300, lambda x, y: 8 + 3 * abs(y)),
        ("exp", 2.84, lambda x, y: 16 * y),
        ("sin", 17, lambda x, y: 32 + 4 * abs(x)),
    ],
)
def test_elementary_functions_are_within_their_stated_errors(name, most, allowed, random):
    x = np.r_[random.uniform(-25, 25, 1024), spread(random, 1020, -20, most), 1, 2, np.sqrt(2), 20]
    x = abs(x) if name == "log" else x
    for a, b in zip(x.tolist(), compiled(getattr(elementary, name), x)[0].tolist(), strict=True):
        assert abs(TRUE[name](mpmath.mpf(a)) - b) < allowed(a, b) * U


@each_function
def test_value_and_slope_are_pytorchs(name):
    z = np.linspace(-30, 30, 960, endpoint=False)
    z = z[(z > 0) | ((name not in POSITIVE) & ((z != 0) | (name != "reciprocal")))]
    tensor, (x,) = torch.tensor(z, requires_grad=True), leaves("input", 1)
    values = FUNCTIONS[name].on_tensor(tensor)
    (slopes,) = torch.autograd.grad((values + 0 * tensor).sum(), tensor)
    found = Graph.of(1, [x.apply(name), *gradient(x.apply(name), [x])]).values(z[:, None], np.zeros(0))
    np.testing.assert_allclose(found, [values.detach(), slopes], rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(
        found[0], [float(TRUE[name](mpmath.mpf(x))) for x in z], rtol=1e-13, atol=1e-15
    )
    assert FUNCTIONS[name].is_nonnegative <= (found[0] >= 0).all()
    assert FUNCTIONS[name].is_rising <= (found[1][abs(z) < 5] > 0).all()


@each_function
def test_the_training_form_is_accurate_in_float32(name, random):
    z = np.r_[np.linspace(-40, 40, 2**16), spread(random, 4096, -30, 1.9)].astype(np.float32)
    z = abs(z) if name in POSITIVE else z
    (found,), true = compiled(FUNCTIONS[name].fast, z), FUNCTIONS[name].value(z.astype(float))
    np.testing.assert_allclose(found, true, rtol=3e-7, atol=2e-38 if name == "exp" else 4e-7)


@each_function
def test_the_training_form_shows_what_is_not_finite(name):
    z = np.array([np.nan, -1, 0, 100], np.float32)
    with np.errstate(all="ignore"):
        true = FUNCTIONS[name].value(z)
    kept = slice(name in ("step", "impulse"), None)
    np.testing.assert_allclose(compiled(FUNCTIONS[name].fast, z)[0, kept], true[kept], rtol=1e-6, atol=1e-6)


def test_the_training_tanh_saturates_exactly():
    x = np.linspace(8.1, 50, 1024, dtype=np.float32)
    assert (compiled(FUNCTIONS["tanh"].fast, np.r_[x, -x])[0] == np.repeat([1, -1], 1024)).all()


def extremes(name, low, high, slope):
    """The points of an interval at which f, or f(z) − slope z, can be extreme, and some others."""
    slope, points = mpmath.mpf(slope), [low, high, 0, *np.linspace(low, high, 7)]
    if name in ("tanh", "sigmoid") and 0 < slope * (stretch := 1 if name == "tanh" else 2) ** 2 <= 1:
        points += [sign * stretch * mpmath.atanh(mpmath.sqrt(1 - slope * stretch**2)) for sign in (1, -1)]
    if name == "softplus":
        points.append(mpmath.log(slope / (1 - slope)))
    if name in ("exp", "elu", "log", "sqrt") and slope > 0:
        points += [mpmath.log(slope), 1 / slope, 1 / (4 * slope**2)]
    if name in ("sin", "cos"):
        points += [(mpmath.floor(2 * low / mpmath.pi) + k) * mpmath.pi / 2 for k in range(6)]
    return [mpmath.mpf(z) for z in (*points, slope / 2) if low <= z <= high]


@each_function
def test_bounds_hold(name, random):
    centres, radii = spread(random, 512, -4, 2.5), 10 ** random.uniform(-18, 2, 512)
    low, high = centres - radii, centres + radii
    low[:8], high[8:16] = np.minimum(0, high[:8]), np.maximum(0, low[8:16])
    found = compiled(FUNCTIONS[name].enclose, low, high)
    has_pole = (low <= 0) & (high >= 0)
    undefined = {"log": low <= 0, "sqrt": low < 0, "reciprocal": has_pole, "impulse": has_pole}
    assert np.array_equal(~np.isfinite(found).all(axis=0), undefined.get(name, low > high))
    for a, b, least, greatest, slope, offset, remainder in np.vstack([low, high, found]).T.tolist():
        for z in extremes(name, a, b, slope) if np.isfinite(remainder) else ():
            value = TRUE[name](z)
            assert least <= value <= greatest
            assert abs(value - slope * z - offset) <= remainder


@each_function
def test_bounds_are_tight(name, random):
    low = random.uniform(0.3, 4, 256) * (1 if name in POSITIVE else random.choice([-1, 1], 256))
    high = low + 10 ** random.uniform(-6, -1, 256)
    least, greatest, _, _, remainder = compiled(FUNCTIONS[name].enclose, low, high)
    z = np.linspace(low, high, 65)
    values, width = FUNCTIONS[name].value(z), high - low
    chord = values[0] + (values[-1] - values[0]) * (z - low) / width
    assert (greatest - least <= np.ptp(values, axis=0) + width**2 / 4 + 1e-11).all()
    assert (remainder <= 2 * np.ptp(values - chord, axis=0) + width**3 + 1e-11).all()


@each_function
def test_high_precision_holds_and_is_tight(name):
    for x in (-33.0, -3.3, -1e-9, 0.7, 25.0)[3 * (name in POSITIVE) :]:
        interval, true = FUNCTIONS[name].precise(_intervals().mpf(x)), TRUE[name](mpmath.mpf(x))
        assert abs(mpmath.mpf(interval.mid) - true) <= 1e-58 * max(1, abs(true))
        assert mpmath.mpf(interval.delta) <= 1e-130 * max(1, abs(true))


def test_subnormals_are_flushed_and_restored_without_pytorchs_help():
    with flushing(True):
        assert is_flushing()
        with exact_subnormals():
            assert not is_flushing()
        assert is_flushing()
    assert not is_flushing()
    machine = targets._machine("aarch64-unknown-linux-gnu")
    code = targets._optimised(str(switch_code(machine.triple).module), machine)
    assert "msr\tFPCR" in machine.emit_assembly(code)
