"""What a sweep prints."""

import sys
import time
from itertools import islice
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tunnelmap.checks import shown
from tunnelmap.data.settings import DataSettings
from tunnelmap.data.table import Table
from tunnelmap.store.keys import cell_columns, cell_key
from tunnelmap.store.tables import OUTCOMES, RATES, varying
from tunnelmap.sweep.plan import Job, Plan, Training
from tunnelmap.sweep.settings import SweepSettings
from tunnelmap.training.engines import beyond_simd

_MAX_ROWS = 40


def print_plan(settings: SweepSettings, plan: Plan) -> None:
    wanted, missing, stale = (
        len(settings.cells) * len(settings.seeds),
        plan.missing.total(),
        plan.stale.total(),
    )
    engines = sorted(
        {f"{job.engine} ({'GPU' if job.on_gpu else 'CPU'})" for job in plan.jobs if isinstance(job, Training)}
    )
    line = f"{_counted(len(settings.cells), 'cell')} × {_counted(len(settings.seeds), 'seed')}: "
    line += f"{wanted - missing:,} stored, {missing:,} to train"
    line += f" on {' and '.join(engines)}" if engines else ""
    line += f", {stale:,} to judge again" if stale else ""
    print(line, flush=True)
    if settings.engine == "auto" and settings.device != "cuda":
        for lack in islice(filter(None, map(beyond_simd, settings.cells)), 1):
            print(f"note: some cells train on the slower torch engine, since simd needs {lack}", flush=True)
    for data in {cell.data.content: cell.data for cell in settings.cells}.values():
        if data.table:
            print(_described(data, data.table), flush=True)


def _described(data: DataSettings, table: Table) -> str:
    anchors = [f"({', '.join(f'{x:g}' for x in anchor)})" for anchor in data.frame().anchors]
    return (
        f"{shown(table.name)}: {len(table.points):,} points in {_counted(data.dim, 'dimension')}, "
        f"inner class {shown(table.class_names[0])}, {_counted(len(anchors), 'anchor')} at "
        f"{', '.join(anchors[:4])}{', ...' * (len(anchors) > 4)}"
    )


def print_dry_run(settings: SweepSettings, plan: Plan) -> None:
    cells = pd.DataFrame(
        [{**cell_columns(cell), "box": 0, "missing": plan.missing[cell_key(cell)]} for cell in settings.cells]
    )
    print(_named(cells).assign(missing=cells["missing"]).to_string(index=False))
    workers = max(1, min(settings.gpus or settings.workers, len(plan.jobs)))
    expected = tqdm.format_interval(plan.seconds / workers)
    print(f"Expected time: roughly {expected} on {_counted(workers, 'worker')}, after start-up")


class Progress:
    """A bar of estimated seconds, so that the time left allows for deeper networks to come."""

    def __init__(self, plan: Plan) -> None:
        self._bar = tqdm(
            total=sum(_ticks(job) for job in plan.jobs),
            desc="starting workers",
            bar_format="{percentage:3.0f}% |{bar:30}| {desc}, {remaining} left",
            mininterval=0.1 if sys.stderr.isatty() else 10,
            miniters=0,
            smoothing=0,
        )

    def advance(self, job: Job, took: float, description: str) -> None:
        if self._bar.n == 0:
            # The start-up says nothing about the pace.
            self._bar.start_t = self._bar.last_print_t = time.time() - took
        self._bar.set_description_str(description, refresh=False)
        self._bar.update(_ticks(job))

    def close(self) -> None:
        self._bar.close()


def _ticks(job: Job) -> int:
    return 1 + round(1000 * job.seconds)


def print_files(settings: SweepSettings) -> None:
    out = settings.out.relative_to(Path.cwd()) if settings.out.is_relative_to(Path.cwd()) else settings.out
    files = {"Cells": "cells.csv", "Networks": "networks.parquet", "Figure": "figures/rates.png"}
    if settings.wandb_mode != "disabled":
        files["W&B run"] = "wandb"
    print("", *(f"{label:9} {out / name}" for label, name in files.items()), sep="\n")


def print_rates(cells: pd.DataFrame) -> None:
    table = _named(cells)
    cells = cells.loc[table.index]
    for name in (*OUTCOMES, "sampled"):
        if name in ("closed", "tunnel") or cells[name].any():
            table[name] = cells[name]
    for rate in RATES:
        intervals = zip(cells[rate], cells[f"{rate}_low"], cells[f"{rate}_high"], strict=True)
        table[f"{rate} [95%]"] = [
            "-" if pd.isna(x) else f"{x:.2f} [{low:.2f}, {high:.2f}]" for x, low, high in intervals
        ]
    print(f"\n{table.head(_MAX_ROWS).to_string(index=False)}")
    if len(table) > _MAX_ROWS:
        print(f"... and {_counted(len(table) - _MAX_ROWS, 'more cell')} in cells.csv")
    if cells["sampled"].any():
        print("Sampled verdicts are not proved: your own activation has no bounds.")


def _named(cells: pd.DataFrame) -> pd.DataFrame:
    """The settings that tell the cells apart, as text, with α running fastest."""
    names = sorted(varying(cells), key=lambda name: name == "alpha") or ["alpha"]
    return cells.sort_values(names)[names].map(
        lambda value: f"{value:.12g}" if isinstance(value, float) else str(value)
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
