import mpmath
import numba
import numpy as np
import pytest

from tunnelmap.jit.lanes import ROW, slots
from tunnelmap.topology import elementary
from tunnelmap.training.simd import layers

U = 2.0**-53
RANDOM = np.random.default_rng(0)


def apply(function, x):
    @numba.njit
    def run(x, y):
        for row in range(len(x) // ROW):
            slots(y)[row] = function(slots(x)[row])

    y = np.full_like(x, np.nan)
    run(x, y)
    return y


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workprec(200):
        yield


def test_tanh_is_within_its_stated_error():
    x = np.r_[
        RANDOM.uniform(-25, 25, 2048),
        RANDOM.normal(size=2044) * 10 ** RANDOM.uniform(-20, 1, 2044),
        0,
        20,
        1e308,
        -np.inf,
    ]
    errors = [
        abs(mpmath.tanh(a) - b) for a, b in zip(x.tolist(), apply(elementary.tanh, x).tolist(), strict=True)
    ]
    assert max(errors) < 64 * U


def test_log_is_within_its_stated_error():
    x = np.r_[2 ** RANDOM.uniform(0, 64, 2048), RANDOM.uniform(1, 3, 2044), 1, 2, np.sqrt(2), 2.0**64]
    for a, b in zip(x.tolist(), apply(elementary.log, x).tolist(), strict=True):
        assert abs(mpmath.log(a) - b) < (8 + 3 * b) * U


def test_the_chord_encloses_tanh_with_the_exact_remainder():
    @numba.njit
    def run(low, high, out):
        for row in range(len(low) // ROW):
            a, b = slots(low)[row], slots(high)[row]
            line = elementary.chord(a, b, elementary.tanh(a), elementary.tanh(b))
            slots(out[0])[row], slots(out[1])[row], slots(out[2])[row] = line

    centres = RANDOM.normal(size=1024) * 10 ** RANDOM.uniform(-3, 2, 1024)
    radii = 10 ** RANDOM.uniform(-18, 3, 1024)
    low, high, out = centres - radii, centres + radii, np.empty((3, 1024))
    run(low, high, out)
    for a, b, slope, offset, radius in np.vstack([low, high, out]).T.tolist():
        turn = mpmath.atanh(mpmath.sqrt(1 - mpmath.mpf(slope)))
        extremes = [mpmath.tanh(z) - slope * mpmath.mpf(z) for z in (a, b, turn, -turn) if a <= z <= b]
        needed = max(abs(value - offset) for value in extremes)
        assert abs(needed - radius) <= elementary.SLACK / 2 * (1 + slope * max(-a, b))


def test_the_training_tanh_is_accurate_and_saturates_exactly():
    x = np.linspace(-12, 12, 2**20, dtype=np.float32)
    y = apply(layers.tanh, x)
    assert abs(y - np.tanh(x.astype(float))).max() < 4e-7
    assert (abs(y[abs(x) > 8.1]) == 1).all()
    assert np.isnan(apply(layers.tanh, np.full(ROW, np.nan, np.float32))).all()
