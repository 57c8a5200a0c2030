"""Runs the benchmark and prints it."""

import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tunnelmap import machine
from tunnelmap.bench import any_model, options, side_by_side, timings
from tunnelmap.bench.peak import operations, peak_rate
from tunnelmap.bench.processes import swept
from tunnelmap.errors import InputError
from tunnelmap.jit.targets import float32_lanes
from tunnelmap.models.blocks import BLOCK_NAMES
from tunnelmap.models.settings import ModelSettings
from tunnelmap.store.study import load


def bench(quick: bool, other_release: Path | None = None) -> None:
    if other_release and not (other_release / "tunnelmap" / "__main__.py").is_file():
        raise InputError(f"--against must be the src folder of another release, got {other_release}")
    hardware, cell = machine.hardware(), timings.CELL
    print(f"{hardware['processor']}, {hardware['cores']} cores, {float32_lanes()} lanes")
    print(f"\nCPU time a network (depth {cell.model.depth}, batch norm, {cell.train.epochs} epochs)")
    repeats, networks, few, full = (1, 16, 1, 1) if quick else (3, 256, 5, cell.train.epochs)
    baseline = timings.one_network_loop(few, repeats)
    _line("one-network PyTorch loop", f"{baseline * 1e3:,.1f} ms", f"scaled up from {few} epochs")

    def compared(label: str, seconds: float, note: str = "") -> None:
        _line(label, f"{seconds * 1e3:,.2f} ms", f"{baseline / seconds:,.0f} times the loop's speed{note}")

    compared("torch engine", timings.engine("torch", networks, few, repeats), "; scaled likewise")
    fused = timings.engine("simd", networks, full, repeats)
    compared("simd engine", fused)
    rate, peak = operations(cell) / fused, peak_rate()
    _line("share of the peak", f"{rate / peak:.0%}", f"of {peak / 1e9:.0f} billion multiply-adds a second")
    _report_trials(quick)
    _report_growth(quick)
    _report_options(quick)
    _report_own_models(quick)
    if find_spec("pytorch_lightning"):
        from tunnelmap.bench.own_training import costs

        print("\nThe simd engine's time for a LightningModule, over that with the built-in loss")
        for way, ratio in costs(*(1, 1) if quick else (100, 21)).items():
            _line(way, f"{ratio:.2f}")
    if find_spec("hydra"):
        print("\ntm.sweep of 32 default networks, with warm caches")
        first, second = options.python_sweeps(1 if quick else 5)
        _line("from Python's start", f"{first:.2f} s")
        _line("a second call", f"{second:.2f} s")
    if not find_spec("ray"):
        print("\nRay is not installed, so no sweep is timed.")
        return
    if other_release:
        print(f"\nCPU time a network in a sweep of the default cell, against {other_release}")
        ours, theirs = any_model.against(other_release, *(16, 1) if quick else (1024, 3))
        for name, seconds in ours.items():
            _line(
                name,
                f"{seconds * 1e3:.2f} ms",
                f"{seconds / theirs[name]:.2f} of its {theirs[name] * 1e3:.2f} ms",
            )
    if not quick:
        # Compiles the verdicts, so that the sweep that counts finds every kernel cached.
        _sweep("smoke")
    _report_sweep("smoke" if quick else "alpha", fused)


def _report_trials(quick: bool) -> None:
    seconds = side_by_side.measured(quick)
    for name, title in {"10": "the default cell", "40": "depth 40", "gated": "a gated block"}.items():
        print(f"\nCPU time a network in a trial of {title}, on one core")
        training, verdict, whole = (seconds[f"{name} {part}"] for part in ("training", "verdict", "whole"))
        _line("training", f"{training * 1e3:.2f} ms")
        _line("verdict", f"{verdict * 1e3:.2f} ms", f"{verdict / training:.0%} of the training")
        _line("trained, proved and stored", f"{whole * 1e3:.2f} ms")
        if peers := [(x, key.split()[-1]) for key, x in seconds.items() if key.startswith(f"{name} JAX")]:
            best, size = min(peers)
            ratios = f"{best / training:.1f} times the training, and {best / whole:.1f} times the whole"
            _line("JAX, training alone", f"{best * 1e3:.2f} ms", f"{ratios}; {size} at once")
        elif name == "10":
            _line("JAX", "-", "not installed")
        if name == "10":
            tracked = seconds["tracked whole"]
            _line(
                "with ten epochs tracked", f"{tracked * 1e3:.2f} ms", f"{tracked / whole:.1f} times the whole"
            )


def _report_growth(quick: bool) -> None:
    print("\nThe simd engine by depth and width")
    sizes = {"depth": [2]} if quick else {"depth": [2, 5, 10, 20, 40], "width": [2, 3, 4, 8]}
    for name, size in ((name, size) for name, values in sizes.items() for size in values):
        model: dict[str, Any] = {name: size}
        seconds = timings.engine("simd", 64, 1 if quick else 100, 1 if quick else 3, **model)
        _line(f"{name} {size}", f"{seconds * 1e3:,.1f} ms")


def _report_options(quick: bool) -> None:
    print("\nThe simd engine's time with an option, over that without")
    for name, ratio in options.option_costs(*(1, 1) if quick else (100, 41)).items():
        _line(name, f"{ratio:.2f}")


def _report_own_models(quick: bool) -> None:
    print("\nA user's own model on the simd engine")
    networks, epochs, repeats = (16, 1, 1) if quick else (64, timings.CELL.train.epochs, 5)
    runs = [
        partial(any_model.trained, model, networks, epochs) for model in (ModelSettings(), any_model.PLAIN)
    ]
    built_in, plain = timings.median_seconds(runs, repeats)
    _line(
        "default cell as a module",
        f"{plain / networks * 1e3:.2f} ms",
        f"{plain / built_in:.2f} of the built-in's time, building included",
    )
    for depth in (2,) if quick else (10, 40):
        _line(
            f"trace and compile, {depth}",
            f"{any_model.cold_start(depth):.1f} s",
            "at that depth, with nothing cached",
        )
    networks = 4 if quick else 1000
    print(f"\nUndecided, of {networks:,} trained networks of depth 10")
    for block in BLOCK_NAMES:
        _line(block, str(any_model.undecided(block, networks, epochs)))


def _sweep(grid: str) -> dict[str, float]:
    """Run a preset as users do, in a process of its own. Returns what it recorded of its cost."""
    began = time.time()
    with swept(f"+grid={grid}") as (out, cost):
        cells = load(out).cells
    return {**cost, "undecided": cells["undecided"].sum(), "start_up": cost["first_result_at"] - began}


def _report_sweep(grid: str, fused: float) -> None:
    cost = _sweep(grid)
    count, verdicts = cost["networks"], cost["verdict_cpu_seconds"]
    rate, cores = count / cost["working_seconds"], machine.usable_cores()
    print(f"\nThe {grid} preset: {count:,} networks on {cores} cores")
    _line(
        "verdict",
        f"{verdicts / count * 1e3:.2f} ms",
        f"{verdicts / cost['training_cpu_seconds']:.0%} of the training",
    )
    _line("undecided", f"{cost['undecided'] / count:.2%}")
    _line(
        "networks a second",
        f"{rate:,.0f}",
        f"{rate * fused / cores:.0%} of cores × the simd rate, start-up aside",
    )
    _line("start to first result", f"{cost['start_up']:.1f} s")
    _line("peak memory of a worker", f"{cost['worker_peak_bytes'] / 1e6:,.0f} MB")


def _line(label: str, figure: str, note: str = "") -> None:
    print(f"  {label:26}{figure:>12}   {note}".rstrip(), flush=True)
