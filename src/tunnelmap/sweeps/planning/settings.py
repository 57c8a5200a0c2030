"""Validates a composed configuration once, into typed and frozen settings."""

import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from tunnelmap import machine, schema
from tunnelmap.arguments import checked_path, choice
from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import Config
from tunnelmap.config.grid import axes_in, shared
from tunnelmap.errors import InputError, InputWarning, shown
from tunnelmap.machine import Card
from tunnelmap.schema import MAX_NETWORKS, validated
from tunnelmap.store.first_draws import as_first_drawn
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key
from tunnelmap.store.origins import with_origins
from tunnelmap.store.recognition import as_known
from tunnelmap.store.repair import make_usable
from tunnelmap.store.request import Request
from tunnelmap.training.engines.choice import (
    ENGINES,
    TRAINER,
    choose_engine,
    estimated_seconds,
    judging_seconds,
)
from tunnelmap.training.own.untraced import warn_of_shared_state
from tunnelmap.training.settings import Cell

MAX_CORE_YEARS = 1
MAX_TRACKED_EPOCHS = 2000
MAX_PARTS = 10_000
MAX_DRAWN_POINTS = 50_000_000
_REFINED_WIDTH = 0.1
_YEAR = 365 * 24 * 3600
# What the driver with Ray's own processes, and what each worker, holds beside the libraries that all share.
_DRIVER_BYTES, _WORKER_BYTES = 900 * 2**20, 600 * 2**20
_MODEST_CARD = Card("", 40, 8 * 2**30)


class Refinement(NamedTuple):
    """As α moves, the weight that is `held`, "eps" or "delta", stays. `width` is in decades."""

    held: str | None
    width: float


@dataclass(frozen=True)
class SweepSettings:
    """This command runs `part` of the `parts`. `card` is the least of the `gpus`."""

    cells: tuple[Cell, ...]
    seeds: range
    part: int
    parts: int
    box: float | None
    out: Path
    engine: str
    track_every: int
    device: str
    address: str
    most_workers: int | None
    executor: str
    wandb_mode: str
    dry_run: bool
    refinement: Refinement | None
    workers: int = 1
    gpus: int = 0
    card: Card = _MODEST_CARD

    @property
    def request(self) -> Request:
        return Request(tuple(map(cell_key, self.cells)), self.seeds, self.parts)

    @property
    def cluster_cap(self) -> int | None:
        """A private Ray has no more cores than it may use."""
        return self.most_workers if self.address else None

    @property
    def wants_gpus(self) -> bool:
        return self.device != "cpu" and self.engine not in ("simd", TRAINER)

    def on_this_machine(self) -> Self:
        memory, cards = machine.usable_memory(), machine.cards() if self.wants_gpus else []
        if cards:
            # A trial fills half a card and is prepared on the host, which gives all of them a quarter.
            cards = [card._replace(memory=min(card.memory, memory // 2 // len(cards))) for card in cards]
            memory = 3 * memory // 4 - 2 * _WORKER_BYTES * len(cards)
        cause = machine.why_no_card() if self.wants_gpus and not cards else ""
        lack = "PyTorch finds no GPU" + f": {cause}" * bool(cause)
        if cause and "cuda" not in (self.device, self.engine):
            warnings.warn(f"training on the CPU, since {cause}", InputWarning, stacklevel=1)
        fitting = (memory - _DRIVER_BYTES) // _WORKER_BYTES
        return self._with(min(machine.usable_cores(), fitting), len(cards), cards, lack)

    def on_cluster(self, nodes: list[dict[str, Any]]) -> Self:
        # Ray counts any vendor's card as a GPU.
        usable = [node for node in nodes if node["GPU"] and node["cards"]]
        cpus, gpus = int(sum(node["CPU"] for node in nodes)), int(sum(node["GPU"] for node in usable))
        cards = [Card(**card) for node in usable for card in node["cards"]]
        return self._with(
            cpus, gpus * self.wants_gpus, cards, "no node has an NVIDIA GPU that its PyTorch can use"
        )

    def _with(self, cores: int, gpus: int, cards: list[Card], lack: str) -> Self:
        if not gpus and "cuda" in (self.device, self.engine):
            setting = "device" if self.device == "cuda" else "train.engine"
            raise InputError(f"{setting}=cuda, but {lack}; use {setting}=auto")
        card = min(cards, key=lambda each: each.memory, default=_MODEST_CARD)
        return replace(self, workers=max(1, min(cores, self.most_workers or cores)), gpus=gpus, card=card)

    def engine_for(self, cell: Cell) -> str:
        return choose_engine(cell, self.engine, self.gpus > 0)

    def on_gpu(self, cell: Cell) -> bool:
        return self.gpus > 0 and self.engine_for(cell) not in ("simd", TRAINER)

    def seconds_for(self, cell: Cell) -> float:
        training = estimated_seconds(cell, self.engine_for(cell), self.on_gpu(cell))
        return training + judging_seconds(cell, self.track_every)


def checked(config: Config) -> SweepSettings:
    values = shared(config.values)
    run, train, cluster = (
        validated(schema.Sweep, values),
        validated(schema.Train, values),
        validated(schema.Cluster, values),
    )
    engine, address = choice("train.engine", train.engine, ("auto", *ENGINES)), _address(cluster.address)
    if (engine, run.device) in (("simd", "cuda"), (TRAINER, "cuda"), ("cuda", "cpu")):
        where = "on a GPU" if engine == "cuda" else "on the CPU"
        raise InputError(
            f"train.engine={engine} runs {where}; with device={run.device} use train.engine=auto"
        )
    if address and run.executor != "ray":
        raise InputError("cluster.address needs executor=ray")
    if (count := math.prod(map(len, axes_in(config.values).values()))) * run.seeds > MAX_NETWORKS:
        raise InputError(
            f"a sweep may have at most {MAX_NETWORKS:,} networks, got {count:,} cells × {run.seeds:,} seeds"
        )
    out, (part, parts) = checked_path("out", run.out), _part(run.shard)
    seeds = range(run.first_seed, run.first_seed + run.seeds)
    box = validated(schema.Verdict, values).box
    cells = with_origins(as_in_study(cells_of(config), out, box), seeds, out)
    _check_storage(cells, run.seeds, train.track_every or 0)
    settings = SweepSettings(
        cells=cells,
        seeds=seeds,
        part=part,
        parts=parts,
        box=box,
        out=out,
        engine=engine,
        track_every=train.track_every or 0,
        device=run.device,
        address=address,
        most_workers=cluster.workers,
        executor=run.executor,
        wandb_mode=wandb_mode(validated(schema.Wandb, values).mode, "wandb.mode" in config.typed),
        dry_run=run.dry_run,
        refinement=_refinement(run, config.values, cells, parts),
    )
    # Until a cluster is joined, its size is a guess.
    settings = (
        replace(settings, workers=settings.most_workers or 1)
        if settings.address
        else settings.on_this_machine()
    )
    check_seconds("this sweep needs about", run.seeds * sum(map(settings.seconds_for, cells)))
    warn_of_shared_state(cells)
    return settings


def as_in_study(cells: Iterable[Cell], out: Path, box: float | None) -> tuple[Cell, ...]:
    """The cells with the digests by which that study knows the user's data functions and classes."""
    cells, folder = as_first_drawn(cells, out), Folder(out)
    if not any(cell.model.path for cell in cells):
        return cells
    make_usable(folder, box, dry_run=True)
    return as_known(cells, folder)


def check_seconds(lead: str, seconds: float) -> None:
    if (years := seconds / _YEAR) > MAX_CORE_YEARS:
        raise InputError(f"{lead} {years:,.1f} core-years, and the limit is {MAX_CORE_YEARS}")


def drawn_sizes(cells: Iterable[Cell]) -> list[int]:
    """The points that the user's functions draw for one seed, for each of the cells' data sets."""
    return list({(x.data.content, x.data.args): x.task.size for x in cells if x.data.function}.values())


def check_drawn(points: int) -> None:
    if points > MAX_DRAWN_POINTS:
        raise InputError(
            f"a study keeps the points that data._target_ draws, "
            f"at most {MAX_DRAWN_POINTS:,} a sweep, got {points:,}"
        )


def wandb_mode(mode: str, is_typed: bool) -> str:
    """W&B's own variable can switch it off, but never puts a run online."""
    return "disabled" if not is_typed and os.environ.get("WANDB_MODE", "").lower() == "disabled" else mode


def _check_storage(cells: tuple[Cell, ...], seeds: int, track_every: int) -> None:
    least = math.ceil(max(cell.train.epochs for cell in cells) / MAX_TRACKED_EPOCHS)
    if 0 < track_every < least:
        raise InputError(
            f"train.track_every must be at least {least} for this many epochs, got {track_every}"
        )
    check_drawn(seeds * sum(drawn_sizes(cells)))


def _refinement(
    run: schema.Sweep, values: dict[str, Any], cells: tuple[Cell, ...], parts: int
) -> Refinement | None:
    if run.refine is None:
        if run.refine_width is not None:
            raise InputError("refine_width needs refine=alpha")
        return None
    inside = [cell for cell in cells if 0 < cell.model.alpha < math.inf]
    if values["model.alpha"] is None or len({cell.model.alpha for cell in inside}) < 2:
        raise InputError(
            "refine=alpha needs model.alpha as an axis with at least two values between 0 and inf"
        )
    if parts > 1:
        raise InputError("refine=alpha cannot run in parts; merge them, then refine in the merged folder")
    held = next((name for name in ("eps", "delta") if values[f"model.{name}"] is not None), None)
    moving = dict.fromkeys({"eps", "delta"} - {held}, 1.0)
    if min(Counter(replace(x, model=replace(x.model, **moving)) for x in inside).values()) < 2:  # type: ignore[arg-type]
        raise InputError("refine=alpha needs cells that differ in α alone, but another setting follows α")
    return Refinement(held, run.refine_width or _REFINED_WIDTH)


def _part(given: object) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", "1/1" if given is None else str(given))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(
            f"shard must be a part and the number of parts, from 1/8 to 8/8 say, got {shown(given)}"
        )
    if int(match[2]) > MAX_PARTS:
        raise InputError(f"shard may have at most {MAX_PARTS:,} parts, got {shown(given)}")
    return int(match[1]), int(match[2])


def _address(given: object) -> str:
    if given is None or given == "auto":
        return str(given or "")
    match = (
        re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(?::([0-9]{1,5}))?", given) if isinstance(given, str) else None
    )
    if not match or int(match[2] or 0) >= 2**16:
        raise InputError(
            f"cluster.address must be auto or the head's host:port, as head:6379, got {shown(given)}"
        )
    return f"{match[1]}:{match[2] or 6379}"
