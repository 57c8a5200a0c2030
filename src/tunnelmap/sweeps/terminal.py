"""What a sweep prints."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from tunnelmap.errors import shown
from tunnelmap.models.settings import TRACED_ONE_BY_ONE
from tunnelmap.store.keys import UNSET, cell_key, settings_frame
from tunnelmap.store.merge import Gaps
from tunnelmap.store.tables import OUTCOMES, RATES, varying, words_of
from tunnelmap.sweeps.planning.jobs import Training
from tunnelmap.sweeps.planning.plan import Plan
from tunnelmap.sweeps.planning.settings import SweepSettings
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.table import Table
from tunnelmap.training.engines.choice import ENGINES, TRAINER, fused_engine
from tunnelmap.training.own.recipe import recipe_of

_MAX_ROWS = 40
_MAX_NOTES = 3


def print_plan(settings: SweepSettings, plan: Plan) -> None:
    missing, stale = plan.missing.total(), plan.stale.total()
    engines = sorted(
        {f"{job.engine} ({'GPU' if job.on_gpu else 'CPU'})" for job in plan.jobs if isinstance(job, Training)}
    )
    line = f"{_counted(len(settings.cells), 'cell')} × {_counted(len(settings.seeds), 'seed')}"
    line += f", part {settings.part} of {settings.parts}: " if settings.parts > 1 else ": "
    line += f"{plan.wanted - missing:,} stored, {missing:,} to train"
    line += f" on {' and '.join(engines)}" if engines else ""
    line += f", {stale:,} to judge again" if stale else ""
    print(line, flush=True)
    for note in islice(dict.fromkeys(_notes_on_training(settings, plan)), 2 * _MAX_NOTES):
        print(f"note: {note}", flush=True)
    for name in plan.kept_on_trust[:_MAX_NOTES]:
        print(
            f"note: the stored networks of {name} are kept. It does not trace, so only its code and what "
            "that names were compared; if anything else that it reads has changed, choose another out=",
            flush=True,
        )
    reasons = {
        x.model.traced_part(x.data.dim): x.model.blueprint.reason for x in settings.cells if x.model.blueprint
    }
    sampled = [(name, reason) for name, reason in reasons.items() if reason not in ("", TRACED_ONE_BY_ONE)]
    for name, reason in sampled[:_MAX_NOTES]:
        is_of_old = any(cell.model.known_by for cell in settings.cells if cell.model.path == name)
        hint = "; an earlier release found that, and a new out= may give proofs" if is_of_old else ""
        print(f"note: the verdicts on {name} are sampled and not proved, since {reason}{hint}", flush=True)
    for data in islice(
        {(cell.data.content, cell.data.inner): cell.data for cell in settings.cells}.values(), _MAX_ROWS
    ):
        if data.table:
            print(_described(data, data.table), flush=True)


def _notes_on_training(settings: SweepSettings, plan: Plan) -> Iterator[str]:
    fused = fused_engine(settings.gpus > 0)
    slow = [job for job in plan.jobs if isinstance(job, Training) and job.engine == TRAINER]
    if slow:
        seconds, networks = sum(job.seconds for job in slow), sum(map(len, slow))
        workers = min(settings.workers, len(slow))
        yield (
            f"a Lightning Trainer fits {_counted(networks, 'network')} one at a time, in roughly "
            f"{seconds / networks:.2g} s each, or {tqdm.format_interval(seconds / workers)} on "
            f"{_counted(workers, 'worker')}"
        )
    for cell in settings.cells:
        engine = settings.engine_for(cell)
        if cell.train.recipe:
            recipe = recipe_of(cell)
            if unused := (*recipe.unused, *(() if engine == TRAINER else recipe.watching)):
                yield f"the sweep does not run {', '.join(unused)} of {recipe.name}"
        if settings.engine == "auto" and engine != fused:
            lack = ENGINES[fused].lack(cell)
            yield f"some cells train on the slower {engine} engine, since {fused} needs {lack}"


def _described(data: DataSettings, table: Table) -> str:
    anchors = [f"({', '.join(f'{x:g}' for x in anchor)})" for anchor in data.anchor_points]
    return (
        f"{shown(table.name)}: {len(table.points):,} rows in {_counted(data.dim, 'dimension')}"
        f"{f' ({table.source})' * bool(table.source)}, "
        f"{f'{data.classes} classes {shown(list(table.class_names))}, ' * (data.classes > 2)}"
        f"inner class {shown(data.inner_name)}, {_counted(len(anchors), 'anchor')} at "
        f"{', '.join(anchors[:4])}{', ...' * (len(anchors) > 4)}"
    )


def print_dry_run(settings: SweepSettings, plan: Plan) -> None:
    cells = settings_frame(settings.cells).assign(missing=[plan.missing[cell_key(x)] for x in settings.cells])
    print(_named(cells).assign(missing=cells["missing"]).to_string(index=False))
    print_expected(plan.seconds, max(1, min(settings.gpus or settings.workers, len(plan.jobs))))
    if settings.refinement:
        print("Refining adds to that, by an amount that depends on the outcomes.")


def print_expected(seconds: float, workers: int) -> None:
    expected = tqdm.format_interval(seconds / workers)
    print(f"Expected time: roughly {expected} on {_counted(workers, 'worker')}, after start-up")


class Progress:
    """A bar of estimated seconds, so that the time left allows for deeper networks to come."""

    def __init__(self, seconds: float, description: str) -> None:
        # A notebook shows the error stream in red.
        in_notebook = "ipykernel" in sys.modules
        self._bar = tqdm(
            total=_ticks(seconds),
            desc=description,
            bar_format="{percentage:3.0f}% |{bar:30}| {desc}, {remaining} left",
            file=sys.stdout if in_notebook else sys.stderr,
            mininterval=0.1 if in_notebook or sys.stderr.isatty() else 10,
            miniters=0,
            smoothing=0,
        )

    def advance(self, seconds: float, took: float, description: str) -> None:
        if self._bar.n == 0:
            # The start-up says nothing about the pace.
            self._bar.start_t = self._bar.last_print_t = time.time() - took
        self._bar.set_description_str(description, refresh=False)
        self._bar.update(min(_ticks(seconds), self._bar.total - self._bar.n))

    def close(self) -> None:
        self._bar.close()


def _ticks(seconds: float) -> int:
    return 1 + int(1e6 * seconds)


def print_adding(plan: Plan) -> None:
    print(
        f"Adding {plan.missing.total():,} networks in {_counted(len(plan.missing), 'cell')}",
        flush=True,
    )


def print_refined(table: pd.DataFrame) -> None:
    if table.empty:
        print("\nThe closing rate does not pass 50% on this grid, so there is no crossover to refine.")
        return
    shown = table.iloc[:, : list(table).index("side") + 1].map(_setting)
    shown["alpha on fresh seeds [95%]"] = [
        f"{row.crossover:.4g} [{row.crossover_low:.4g}, {row.crossover_high:.4g}]"
        for row in table.itertuples()
    ]
    shown = shown.join(table[["decades", "fresh_seeds", "confirmed"]].round(3))
    print(f"\n{shown.head(_MAX_ROWS).to_string(index=False)}\nAll {len(table):,} are in refined.csv.")


def print_tuned(table: pd.DataFrame, searched: list[str]) -> None:
    names = dict.fromkeys([*varying(table), *(name for name in searched if name in table)])
    rate = ["expressivity", "expressivity_low", "expressivity_high"]
    shown = table[list(names)].map(_setting).join(table[["search_rate", *rate]].round(2))
    print(f"\n{shown.head(_MAX_ROWS).to_string(index=False)}")
    print(
        "The search's own rate is too high by selection. Quote the other, from fresh seeds, as in tuned.csv."
    )


def print_damage(path: Path) -> None:
    print(f"warning: {path} is damaged or no shard, and a sweep would set it aside", file=sys.stderr)


def print_cluster(nodes: list[dict[str, Any]]) -> None:
    cpus, gpus = (int(sum(node[name] for node in nodes)) for name in ("CPU", "GPU"))
    line = (
        f"Cluster: {_counted(len(nodes), 'worker node')}, {_counted(cpus, 'core')}, {_counted(gpus, 'GPU')}"
    )
    print(line + "; waiting for workers" * (not nodes), flush=True)


def print_merged(cells: pd.DataFrame, gaps: Gaps) -> None:
    print(f"{_counted(int(cells['networks'].sum()), 'network')} in {_counted(len(cells), 'cell')}")
    if not gaps.seeds:
        print("Nothing is missing.")
        return
    print(f"Missing: {_counted(gaps.by_part.total(), 'network')} in {_counted(len(gaps.seeds), 'cell')}")
    for (part, parts), count in sorted(gaps.by_part.items())[:_MAX_ROWS]:
        print(f"  {count:,} of {f'shard={part}/{parts}' if parts > 1 else 'an unfinished sweep'}")
    if len(gaps.by_part) > _MAX_ROWS:
        print(f"  and those of {_counted(len(gaps.by_part) - _MAX_ROWS, 'more part')}")
    print("Run those sweeps again and merge, or run them without shard= into the merged folder.")


def print_files(out: Path, wandb_mode: str) -> None:
    with suppress(OSError, ValueError):
        out = out.relative_to(Path.cwd())
    files = {"Cells": "cells.csv", "Networks": "networks.parquet", "Figure": "figures/rates.png"}
    if wandb_mode != "disabled":
        files["W&B run"] = "wandb"
    print("", *(f"{label:9} {out / name}" for label, name in files.items()), sep="\n")


def print_rates(cells: pd.DataFrame, measures: list[str]) -> None:
    if cells.empty:
        return
    table, words = _named(cells), words_of(cells)
    cells = cells.loc[table.index]
    for name in (*OUTCOMES, "sampled"):
        if name in ("closed", "tunnel") or cells[name].any():
            table[words(name)] = cells[name]
    for rate in RATES:
        intervals = zip(cells[rate], cells[f"{rate}_low"], cells[f"{rate}_high"], strict=True)
        head = words("tunnel rate" if rate == "tunnel_rate" else "closing rate") if words else rate
        table[f"{head} [95%]"] = [
            "-" if pd.isna(x) else f"{x:.2f} [{low:.2f}, {high:.2f}]" for x, low, high in intervals
        ]
    for name in measures[:_MAX_NOTES]:
        table[f"mean {name}"] = cells[name].map("{:.3g}".format)
    print(f"\n{table.head(_MAX_ROWS).to_string(index=False)}")
    if len(table) > _MAX_ROWS:
        print(f"... and {_counted(len(table) - _MAX_ROWS, 'more cell')} in cells.csv")
    if words:
        print(f"In the files, {words('closed')} is stored as closed, and {words('tunnel')} as tunnel.")
    if cells["sampled"].any():
        print("Sampled verdicts are not proved. The reason of tm.verdict on such a network says why.")


def _named(cells: pd.DataFrame) -> pd.DataFrame:
    """The settings that tell the cells apart, as text, with α running fastest."""
    names = sorted(varying(cells), key=lambda name: name == "alpha") or ["alpha"]
    return cells.sort_values(names)[names].map(_setting)


def _setting(value: Any) -> str:
    return UNSET if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
