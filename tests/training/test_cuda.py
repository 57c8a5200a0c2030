"""The `cuda` engine: through NVIDIA's assembler, on a stand-in, and on a real card."""

import re
import subprocess
import sysconfig
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import assert_matches_reference, assert_trains_as_pytorch_does, members
from stand_in_card import Card, HostKernel

from tunnelmap.bench.any_model import GATED
from tunnelmap.jit.code import ENTRY, INT32, INT64, Code
from tunnelmap.jit.targets import ptx
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.training.codegen import kernel
from tunnelmap.training.codegen.kernel import kernel_code
from tunnelmap.training.codegen.plan import plan_of
from tunnelmap.training.engines import cuda, self_check
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.optimisers import Rule
from tunnelmap.training.order import Shuffled, batch_orders, order_key, shuffle_in_a_warp
from tunnelmap.training.settings import Cell, Member, TrainSettings

needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PTXAS = Path(sysconfig.get_path("purelib"), "nvidia", "cuda_nvcc", "bin", "ptxas")
CANONICAL = {"block": "canonical", "inner_width": 3, "activation": "softplus", "input_layer": False}
MIXED = ModelSettings(depth=2, block="own", path="own_models.Mixed")
OPTIONS = [
    {},
    {"batch_norm": False, "optimizer": "sgd", "train_size": 129},
    {"protocol": "rollback", "epochs": 6},
    {"model": CANONICAL},
    {"train_size": 400, "batch_size": 250, "depth": 2},
    # More than the 48 KB on the chip that a kernel gets without asking, and then too large for the chip.
    {"train_size": 1000, "batch_size": 999, "protocol": "rollback"},
    {"train_size": 4000, "batch_size": 3999, "protocol": "rollback"},
]
OTHER_MODELS = [
    (engine, model)
    for engine in ("cuda", "torch")
    for model in (
        replace(GATED, depth=3),
        ModelSettings(0.5, 0.3, 3, block="highway"),
        ModelSettings(0.5, 0.3, 2, batch_norm=False, kind="ode", solver_steps=2),
    )
]


@pytest.fixture
def card(monkeypatch):
    return Card(monkeypatch)


@pytest.mark.slow
@pytest.mark.skipif(not PTXAS.exists(), reason="needs NVIDIA's assembler, which is packaged for Linux")
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("model", [Cell().model, MIXED], ids=["outer", "own"])
@pytest.mark.parametrize("on_chip", [True, False])
def test_the_kernel_assembles(tmp_path, capability, model, on_chip):
    bodies = plan_of(Cell(completed(model, 2)), recomputes=True).bodies
    code = kernel_code(bodies, Rule("adamw", True, False, True), 2, 1, on_chip)
    (source := tmp_path / "kernel.ptx").write_text(text := ptx("training", code, capability))
    command = [PTXAS, f"--gpu-name=sm_{capability}", "--verbose", "-o", tmp_path / "kernel.cubin", source]
    report = subprocess.run(command, capture_output=True, text=True)
    assert report.returncode == 0, report.stderr
    assert f".target sm_{capability}" in text
    assert set(re.findall(r"(\d+) bytes spill", report.stderr)) == {"0"}
    assert ".extern .func" not in text, "the driver has nothing to link it with"
    assert len(re.findall(r"\.param \.[ub]64 kernel_param", text)) == 7
    spaces = set(re.findall(r"\b(?:ld|st)\.(\w+)", text))
    assert spaces == {"param", "global", *["shared"] * on_chip}, (
        "no access finds its address space as it runs"
    )


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_compiled_code_matches_the_reference(card, options):
    assert_matches_reference("cuda", members(**options))


@pytest.mark.parametrize(("engine", "model"), OTHER_MODELS)
def test_other_models_train_as_pytorch_trains_them(card, engine, model):
    assert_trains_as_pytorch_does(engine, model)


def test_a_layer_keeps_only_its_state_for_the_backward_pass():
    shallow, deep = (plan_of(Cell(ModelSettings(depth=k, width=3)), recomputes=True) for k in (5, 9))
    assert deep.streams - shallow.streams == (9 - 5) * 3


@pytest.mark.parametrize("size", [1, 2, 31, 32, 33, 100, 1400, 70_001])
def test_a_warp_shuffles_as_one_thread_does(card, size):
    code, keys = Code(on_gpu=True), np.array([order_key(seed) for seed in range(2 + 2000 // size)])
    with code.function(ENTRY, 7) as (orders, own_keys, count, epoch, *_):
        order, key = (
            code.memory(orders, INT32) + code.warp() * count,
            code.memory(own_keys, INT64)[code.warp()],
        )
        code.shared_memory()
        shuffle_in_a_warp(Shuffled(order, key, 7), count, epoch, 3)
    found = np.full((len(keys) + 1, size), -1, np.int32)
    HostKernel(str(code.module)).run([found.ctypes.data, keys.ctypes.data, size, 5, 0, 0, 0], len(keys), 0)
    assert np.array_equal(found[:-1], 7 + 3 * batch_orders(keys, 5, size))
    assert (found[-1] == -1).all()


def test_a_parameter_without_a_gradient_does_not_decay(card):
    idle = ModelSettings(depth=2, batch_norm=False, block="own", path="own_models.Idle")
    assert_trains_as_pytorch_does("cuda", idle, weight_decay=0.1)


def test_a_network_is_the_same_in_any_warp_launch_and_company(card, monkeypatch):
    def trained(group):
        fit(ensemble := Ensemble(group), "cuda")
        return ensemble.weights.T

    group = [Member(cell, seed) for cell, _, _ in members() for seed in range(19)]
    together = trained(group)
    monkeypatch.setattr(cuda, "_LEAST_WARPS", 30)
    monkeypatch.setattr(cuda, "_LAUNCH_SECONDS", 0)
    assert np.array_equal(trained(group[::-1])[::-1], together)
    assert np.array_equal(trained(group[70:71])[0], together[70])
    assert [warps for warps, _ in card.launches] == [76, 76, 26, 26, 26, 26, 24, 24, 1, 1]
    assert len(card.modules) == 1 + 1, "any number of warps runs the kernel that passed the self-check"


def test_threads_that_do_not_wait_for_each_other_are_caught(card, monkeypatch):
    monkeypatch.setattr(Code, "synchronise", lambda _: None)
    # Without its barriers, the kernel would follow an index that is not yet written.
    monkeypatch.setattr(kernel._KernelWriter, "_shuffle", synchronised(kernel._KernelWriter._shuffle))
    with pytest.raises(AssertionError, match="differ"):
        assert_matches_reference("cuda", members())


def synchronised(method, wait=Code.synchronise):
    def with_barriers(writer, *arguments):
        writer.code.synchronise = partial(wait, writer.code)
        method(writer, *arguments)
        del writer.code.synchronise

    return with_barriers


@pytest.mark.parametrize("model", [Cell().model, MIXED], ids=["outer", "own"])
def test_the_self_check_passes_a_sound_card(card, model):
    assert self_check.self_check_failure(Cell(completed(model, 2)), "cpu") == ""


@pytest.mark.parametrize(
    ("depth", "batch", "least", "most"), [(10, 128, 20, 24), (40, 128, 49, 227), (40, 700, 0, 0)]
)
def test_the_self_check_is_launched_as_its_cell_will_be(card, depth, batch, least, most):
    cell = Cell(ModelSettings(depth=depth), TrainSettings(batch_size=batch))
    assert self_check.self_check_failure(cell.shape, "cpu") == ""
    cuda.train(Ensemble([Member(cell, 0)]), range(1), "cpu")
    (shared_bytes,) = {size for _, size in card.launches}
    assert least <= shared_bytes / 1024 <= most
    assert len(card.modules) == 1 + 1, "both run one kernel"


def test_the_self_check_notices_a_fault_in_a_third_of_the_networks(card, monkeypatch):
    def spoilt(ensemble, epochs, device, train=cuda.train, **options):
        ensemble.rates[0, 32:] *= 1.1
        train(ensemble, epochs, device, **options)

    monkeypatch.setattr(cuda, "train", spoilt)
    assert re.findall(r"\d+", self_check.self_check_failure(Cell(), "cpu")) == ["16", "48"]


def test_the_self_check_names_the_drivers_error(card):
    card.status = 700
    assert "cuLaunchKernel failed with CUDA error 700: an illegal" in self_check.self_check_failure(
        Cell(), "cpu"
    )


@needs_a_card
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_real_card_matches_the_reference(options):
    assert_matches_reference("cuda", members(**options), on_gpu=True)


@needs_a_card
def test_a_real_card_passes_the_self_check():
    assert self_check.self_check_failure(Cell(), "cuda") == ""


@needs_a_card
@pytest.mark.parametrize(("engine", "model"), OTHER_MODELS)
def test_a_real_card_trains_other_models_as_pytorch_does(engine, model):
    assert_trains_as_pytorch_does(engine, model, on_gpu=True)
