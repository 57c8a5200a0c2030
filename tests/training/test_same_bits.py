"""A seed stands for its network: `simd` gives the same bits for every x86-64 target with multiply-adds."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tunnelmap.graph import reproducible
from tunnelmap.jit.targets import is_reproducible
from tunnelmap.models.distributions import normal, uniform
from tunnelmap.training.engines.choice import ARITHMETIC

PROGRAM = """
import json, sys
import numpy as np
from tunnelmap.config.compose import composed
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.settings import checked
from tunnelmap.sweeps.trial.training import prepare, train
from tunnelmap.training.engines.simd import LANES
from tunnelmap.training.fitting import fit

found = {}
for settings in json.loads(sys.argv[1]):
    (cell,) = checked(composed(["model.depth=3", "train.epochs=20", "device=cpu", *settings.split()])).cells
    rows = train(prepare(Training(((cell, np.arange(3)),), "simd", False, 0, None, 0, {})), fit).rows
    found[settings] = rows[-1]["weights_digest"]
print(json.dumps([LANES, found]))
"""
# If a change moves one of these, `ARITHMETIC` must go up, and the published results must be made anew.
DIGESTS = {
    1: {
        "model.alpha=0.3": "a8469bbdb2eb8c53",
        "model.batch_norm=false train.weight_bound=0.7 train.optimizer=sgd train.momentum=0.9": (
            "140cee94dedf6aa1"
        ),
        "data=link model.activation=gelu train.schedule=cosine train.clip=0.1": "0aecfcee9b5b9e04",
        "data=ball data.noise=0.1 model.activation=softplus train.optimizer=adamw train.warmup=0.2": (
            "d60167cc68946796"
        ),
        "data=xor model.activation=elu model.block=canonical train.protocol=rollback": "a0e2d90feff0c276",
        "data=parabola model=ode model.activation=silu": "a5c962b218f0f2b5",
        "data=rings model.block=highway": "6ebef261f2eeb712",
    }
}
AVX2 = "+avx,+avx2,+fma"
# NumPy picks its own routines by the processor too.
WITHOUT_NUMPYS_AVX512 = {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
TARGETS = [
    ("", "", {}),
    pytest.param("haswell", AVX2, WITHOUT_NUMPYS_AVX512, marks=pytest.mark.slow),
    pytest.param("znver3", AVX2, {}, marks=pytest.mark.slow),
]


@pytest.mark.skipif(not is_reproducible(), reason="needs x86-64 with fused multiply-adds")
@pytest.mark.parametrize(("name", "features", "others"), TARGETS)
def test_trained_weights_have_the_recorded_digests(name, features, others):
    target = {"TUNNELMAP_CPU_NAME": name, "TUNNELMAP_CPU_FEATURES": features} if name else {}
    wanted = DIGESTS[ARITHMETIC]
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, json.dumps(list(wanted))], env=os.environ | target | others
    )
    lanes, found = json.loads(printed)
    assert found == wanted
    assert lanes == 8 or not name


def test_the_draws_are_numpys_up_to_rounding_and_use_the_same_bits():
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    # So many that some fall into the ziggurat's wedges and its tail.
    np.testing.assert_allclose(normal(ours, (100, 500)), theirs.standard_normal((100, 500)), rtol=1e-13)
    np.testing.assert_allclose(uniform(ours, -2, 3, 50), theirs.uniform(-2, 3, 50), rtol=0, atol=1e-15)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize(("name", "low", "high"), [("exp", -30, 30), ("log", 1e-9, 50)])
def test_the_reproducible_functions_are_right_to_the_last_digits(name, low, high):
    x = np.linspace(low, high, 2001)
    np.testing.assert_allclose(getattr(reproducible, name)(x), getattr(np, name)(x), rtol=2e-15, atol=1e-16)
