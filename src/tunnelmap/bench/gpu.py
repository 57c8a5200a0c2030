"""`tunnelmap bench --gpu`: checks the `cuda` engine on this card, times it, and prints Markdown."""

import time
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from tunnelmap import machine
from tunnelmap.bench.any_model import GATED
from tunnelmap.errors import FaultError, InputError
from tunnelmap.models.building import build
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.order import batch_orders
from tunnelmap.training.settings import Cell, Member, TrainSettings

_MODELS = {
    "default": ModelSettings(),
    "no batch norm": ModelSettings(batch_norm=False),
    "depth 40, δ = 0.1": ModelSettings(delta=0.1, depth=40),
    "gated block": GATED,
}
_SIZES = (256, 1024, 4096, 16384)
_CHECKED, _TOLERANCE = 8, 1e-4


def bench_gpu(quick: bool) -> None:
    if not (cards := machine.cards()):
        raise InputError(f"--gpu needs an NVIDIA GPU, and {machine.why_no_card() or 'PyTorch finds none'}")
    torch.set_num_threads(1)
    sizes, train = ((2,), TrainSettings(epochs=1)) if quick else (_SIZES, TrainSettings())
    print(f"{cards[0].name}, PyTorch {torch.__version__}, beside {machine.hardware()['processor']}\n")
    print("The weights' greatest difference after three steps, for the median of eight networks,")
    print(f"and the networks that are trained in a second, for {train.epochs} epochs:\n")
    heads = [
        "Model",
        "from `simd`",
        "from float64 PyTorch",
        "One core",
        *(f"{x:,} on the card" for x in sizes),
    ]
    print(_row(heads), _row(["---"] * len(heads)), sep="\n")
    failed = []
    for name, model in list(_MODELS.items())[: 1 if quick else None]:
        cell = Cell(completed(model, 2), train)
        differences = _differences(cell)
        rates = [_rate(cell, "simd", min(64, *sizes)), *(_rate(cell, "cuda", size) for size in sizes)]
        print(_row([name, *(f"{x:.0e}" for x in differences), *(f"{x:,.0f}" for x in rates)]), flush=True)
        failed += [name] * (not all(each <= _TOLERANCE for each in differences))
    if failed:
        raise FaultError(f"the card differs by over {_TOLERANCE:g} for {', '.join(failed)}; use device=cpu")
    print(f"\nAll differences are within {_TOLERANCE:g}.")


def _row(entries: list[str]) -> str:
    return f"| {' | '.join(entries)} |"


def _trained(cell: Cell, engine: str, networks: int) -> tuple[Ensemble, float]:
    ensemble = Ensemble([Member(cell, k % 256) for k in range(networks)])
    began = time.perf_counter()
    fit(ensemble, engine, engine == "cuda")
    return ensemble, time.perf_counter() - began


def _rate(cell: Cell, engine: str, networks: int) -> float:
    """The kernels are compiled by now. Copying to the card and back counts."""
    return networks / _trained(cell, engine, networks)[1]


def _differences(cell: Cell) -> list[float]:
    short = replace(cell, train=TrainSettings(epochs=1), data=DataSettings(train_size=350))
    (on_card, _), (on_cpu, _) = (_trained(short, engine, _CHECKED) for engine in ("cuda", "simd"))
    start = Ensemble(on_cpu.members)
    exact = np.column_stack([_in_float64(start, k) for k in range(_CHECKED)])
    return [float(np.median(abs(on_card.weights - x).max(axis=0))) for x in (on_cpu.weights, exact)]


def _in_float64(ensemble: Ensemble, k: int) -> np.ndarray:
    """One epoch of a network's own module, with PyTorch's optimiser."""
    cell, seed, _ = ensemble.members[k]
    built = build(cell.model, cell.data.dim, seed)
    built.load(torch.from_numpy(np.append(ensemble.weights[:, k], ensemble.channels[:, k])))
    module, rows = built.module.double(), torch.from_numpy(ensemble.rows[ensemble.sources[k]]).double()
    optimiser = torch.optim.Adam(module.parameters(), lr=cell.train.lr)
    (order,) = batch_orders(ensemble.order_keys[[k]], 0, cell.data.train_size)
    for batch in rows[order.astype(int)].split(cell.batch_size):
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(module(batch[:, :-1]).flatten(), batch[:, -1]).backward()
        optimiser.step()
    return np.asarray(built.vector())
