"""Validates a composed configuration once, into typed and frozen settings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from tunnelmap import machine
from tunnelmap.checks import InputError, canonical, choice, flag, shown, whole
from tunnelmap.data.settings import FILE_SETTINGS, DataSettings
from tunnelmap.networks.exchange import checked_box
from tunnelmap.networks.settings import ModelSettings
from tunnelmap.training.engines import ENGINES, choose_engine, estimated_seconds, judging_seconds
from tunnelmap.training.settings import MAX_EPOCHS, Cell, TrainSettings

MAX_CELLS = 100_000
MAX_NETWORKS = 5_000_000
MAX_SEED = 2**53
MAX_CORE_YEARS = 1
MAX_TRACKED_EPOCHS = 2000
_YEAR = 365 * 24 * 3600

Group = TypeVar("Group")


@dataclass(frozen=True)
class SweepSettings:
    cells: tuple[Cell, ...]
    seeds: range
    box: float | None
    out: Path
    engine: str
    track_every: int
    device: str
    gpus: int
    workers: int
    wandb_mode: str
    dry_run: bool

    def engine_for(self, cell: Cell) -> str:
        return choose_engine(cell, self.engine, self.device)

    def on_gpu(self, cell: Cell) -> bool:
        return self.gpus > 0 and self.engine_for(cell) == "torch"

    def seconds_for(self, cell: Cell) -> float:
        training = estimated_seconds(cell, self.engine_for(cell), self.on_gpu(cell))
        return training + judging_seconds(cell, self.track_every)


def checked(config: dict[str, Any]) -> SweepSettings:
    train = dict(config["train"])
    engine, track_every = train.pop("engine"), train.pop("track_every")
    if isinstance(track_every, list):
        raise InputError("train.track_every cannot be an axis, as it does not change a network")
    track_every = 0 if track_every is None else whole("train.track_every", track_every, 0, MAX_EPOCHS)
    if isinstance(engine, list):
        raise InputError(
            "train.engine cannot be an axis, as it is no part of a network's identity; use two out= folders"
        )
    engine = choice("train.engine", engine, ("auto", *ENGINES))
    if config["cluster"]["address"] is not None:
        raise InputError("cluster.address must be unset: this release runs on one machine")
    groups = {"model": config["model"], "train": train, "data": config["data"]}
    first_seed = whole("first_seed", config["first_seed"], 0, MAX_SEED - MAX_NETWORKS)
    seeds = whole("seeds", config["seeds"], 1, MAX_NETWORKS)
    _check_size(groups, seeds)
    _check_relevance(groups)
    cells = _cells(groups)
    if (
        track_every
        and (least := math.ceil(max(x.train.epochs for x in cells) / MAX_TRACKED_EPOCHS)) > track_every
    ):
        raise InputError(
            f"train.track_every must be at least {least} for this many epochs, got {track_every}"
        )
    device = choice("device", config["device"], ("auto", "cpu", "cuda"))
    engines = {choose_engine(cell, engine, device) for cell in cells}
    gpus = machine.gpu_count() if device != "cpu" and "torch" in engines else 0
    if device == "cuda" and not gpus:
        raise InputError("device=cuda, but PyTorch finds no GPU; use device=cpu")
    box, workers = config["verdict"]["box"], config["cluster"]["workers"]
    cores = machine.usable_cores()
    settings = SweepSettings(
        cells=cells,
        seeds=range(first_seed, first_seed + seeds),
        box=None if box is None else canonical(checked_box("verdict.box", box)),
        out=_folder(config["out"]),
        engine=engine,
        track_every=track_every,
        device=device,
        gpus=gpus,
        workers=cores if workers is None else min(cores, whole("cluster.workers", workers, 1, 2**20)),
        wandb_mode=choice("wandb.mode", config["wandb"]["mode"], ("offline", "online", "disabled")),
        dry_run=flag("dry_run", config["dry_run"]),
    )
    years = seeds * sum(map(settings.seconds_for, cells)) / _YEAR
    if years > MAX_CORE_YEARS:
        raise InputError(f"this sweep needs about {years:,.1f} core-years, and the limit is {MAX_CORE_YEARS}")
    return settings


def _axis(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_size(groups: dict[str, dict[str, Any]], seeds: int) -> None:
    lengths = {
        f"{group}.{name}": len(_axis(value))
        for group, values in groups.items()
        for name, value in values.items()
    }
    for name, length in lengths.items():
        if length == 0:
            raise InputError(f"{name} is an empty axis; give it at least one value")
    cells = math.prod(lengths.values())
    if cells > MAX_CELLS:
        raise InputError(f"a sweep may have at most {MAX_CELLS:,} cells, got {cells:,}")
    if cells * seeds > MAX_NETWORKS:
        raise InputError(
            f"a sweep may have at most {MAX_NETWORKS:,} networks, got {cells:,} cells × {seeds:,} seeds"
        )


def _check_relevance(groups: dict[str, dict[str, Any]]) -> None:
    """A setting that no cell would use is a mistake."""
    model, data = groups["model"], groups["data"]
    names = _axis(data["name"])
    if model["inner_width"] is not None and "canonical" not in _axis(model["block"]):
        raise InputError("model.inner_width needs model.block=canonical")
    if data["dim"] is not None and "ball" not in names:
        raise InputError("data.dim needs data=ball")
    for name in FILE_SETTINGS:
        if data[name] is not None and "file" not in names:
            raise InputError(f"data.{name} needs data=file")


def _distinct(values: dict[str, Any], check: Callable[[dict[str, Any]], Group]) -> list[Group]:
    """The product of a group's axes. Spellings of the same number fall together."""
    combinations = product(*map(_axis, values.values()))
    return list(dict.fromkeys(check(dict(zip(values, each, strict=True))) for each in combinations))


def _cells(groups: dict[str, dict[str, Any]]) -> tuple[Cell, ...]:
    trainings = _distinct(groups["train"], TrainSettings.checked)
    return tuple(
        Cell.checked(model, train, data)
        for data in _distinct(groups["data"], DataSettings.checked)
        for model in _distinct(groups["model"], partial(ModelSettings.checked, dim=data.dim))
        for train in trainings
    )


def _folder(out: object) -> Path:
    if not isinstance(out, str | int) or out == "":
        raise InputError(f"out must be the path of a folder, got {shown(out)}")
    try:
        return Path(str(out)).expanduser().absolute()
    except RuntimeError:
        raise InputError(f"out starts with a home folder that does not exist: {shown(out)}") from None
