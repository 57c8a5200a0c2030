"""Validates a composed configuration once, into typed and frozen settings."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from tunnelmap import machine
from tunnelmap.checks import InputError, canonical, checked_folder, choice, flag, number, shown, whole
from tunnelmap.data.settings import FILE_SETTINGS, DataSettings
from tunnelmap.graph.imported import as_import_path
from tunnelmap.machine import Card
from tunnelmap.models.exchange import checked_half_width
from tunnelmap.models.settings import ARGS, ModelSettings
from tunnelmap.store.keys import cell_key
from tunnelmap.store.request import Request
from tunnelmap.training.engines.choice import ENGINES, choose_engine, estimated_seconds, judging_seconds
from tunnelmap.training.settings import MAX_EPOCHS, Cell, TrainSettings

MAX_CELLS = 100_000
MAX_NETWORKS = 5_000_000
MAX_SEED = 2**53
MAX_CORE_YEARS = 1
MAX_TRACKED_EPOCHS = 2000
MAX_PARTS = 10_000
_REFINED_WIDTH = 0.1
_YEAR = 365 * 24 * 3600
# What the driver with Ray's own processes, and what each worker, holds beside the libraries that all share.
_DRIVER_BYTES, _WORKER_BYTES = 900 * 2**20, 600 * 2**20
_MODEST_CARD = Card("", 40, 8 * 2**30)
_USUAL_BLOCKS = dict.fromkeys(("eps", "delta", "alpha", "width", "inner_width")) | {
    name: getattr(ModelSettings, name)
    for name in ("depth", "batch_norm", "block", "activation", "input_layer")
}

Group = TypeVar("Group")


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
        return self.device != "cpu" and self.engine != "simd"

    def on_this_machine(self) -> Self:
        memory, cards = machine.usable_memory(), machine.cards() if self.wants_gpus else []
        if cards:
            # A trial fills half a card and is prepared on the host, which gives all of them a quarter.
            cards = [card._replace(memory=min(card.memory, memory // 2 // len(cards))) for card in cards]
            memory = 3 * memory // 4 - 2 * _WORKER_BYTES * len(cards)
        fitting = (memory - _DRIVER_BYTES) // _WORKER_BYTES
        return self._with(min(machine.usable_cores(), fitting), len(cards), cards, "PyTorch finds no GPU")

    def on_cluster(self, nodes: list[dict[str, Any]]) -> Self:
        cpus, gpus = (int(sum(node[name] for node in nodes)) for name in ("CPU", "GPU"))
        cards = [Card(**card) for node in nodes if node["GPU"] for card in node["cards"]]
        return self._with(cpus, gpus * self.wants_gpus, cards, "the cluster has no GPU")

    def _with(self, cores: int, gpus: int, cards: list[Card], lack: str) -> Self:
        if not gpus and "cuda" in (self.device, self.engine):
            setting = "device" if self.device == "cuda" else "train.engine"
            raise InputError(f"{setting}=cuda, but {lack}; use {setting}=auto")
        card = min(cards, key=lambda each: each.memory, default=_MODEST_CARD)
        return replace(self, workers=max(1, min(cores, self.most_workers or cores)), gpus=gpus, card=card)

    def engine_for(self, cell: Cell) -> str:
        return choose_engine(cell, self.engine, self.gpus > 0)

    def on_gpu(self, cell: Cell) -> bool:
        return self.gpus > 0 and self.engine_for(cell) != "simd"

    def seconds_for(self, cell: Cell) -> float:
        training = estimated_seconds(cell, self.engine_for(cell), self.on_gpu(cell))
        return training + judging_seconds(cell, self.track_every)


def checked(config: dict[str, Any], typed: Collection[str] = ()) -> SweepSettings:
    """`typed` has the settings that the command line names, even if it gives them their defaults."""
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
    groups = {"model": _with_args_spread(config["model"]), "train": train, "data": config["data"]}
    first_seed = whole("first_seed", config["first_seed"], 0, MAX_SEED - MAX_NETWORKS)
    seeds = whole("seeds", config["seeds"], 1, MAX_NETWORKS)
    _check_size(groups, seeds)
    _check_relevance(groups)
    _check_reach(groups["model"], typed)
    cells = _cells(groups)
    if (
        track_every
        and (least := math.ceil(max(x.train.epochs for x in cells) / MAX_TRACKED_EPOCHS)) > track_every
    ):
        raise InputError(
            f"train.track_every must be at least {least} for this many epochs, got {track_every}"
        )
    device = choice("device", config["device"], ("auto", "cpu", "cuda"))
    if (engine, device) in (("simd", "cuda"), ("cuda", "cpu")):
        where = "on the CPU" if engine == "simd" else "on a GPU"
        raise InputError(f"train.engine={engine} runs {where}; with device={device} use train.engine=auto")
    box, workers = config["verdict"]["box"], config["cluster"]["workers"]
    part, parts = _part(config["shard"])
    settings = SweepSettings(
        cells=cells,
        seeds=range(first_seed, first_seed + seeds),
        part=part,
        parts=parts,
        box=None if box is None else canonical(checked_half_width("verdict.box", box)),
        out=checked_folder("out", config["out"]),
        engine=engine,
        track_every=track_every,
        device=device,
        address=_address(config["cluster"]["address"]),
        most_workers=None if workers is None else whole("cluster.workers", workers, 1, 2**20),
        wandb_mode=choice("wandb.mode", config["wandb"]["mode"], ("offline", "online", "disabled")),
        dry_run=flag("dry_run", config["dry_run"]),
        refinement=_refinement(config, cells, parts),
    )
    # Until a cluster is joined, its size is a guess.
    settings = (
        replace(settings, workers=settings.most_workers or 1)
        if settings.address
        else settings.on_this_machine()
    )
    years = seeds * sum(map(settings.seconds_for, cells)) / _YEAR
    if years > MAX_CORE_YEARS:
        raise InputError(f"this sweep needs about {years:,.1f} core-years, and the limit is {MAX_CORE_YEARS}")
    return settings


def _refinement(config: dict[str, Any], cells: tuple[Cell, ...], parts: int) -> Refinement | None:
    model, width = config["model"], config["refine_width"]
    if config["refine"] is None:
        if width is not None:
            raise InputError("refine_width needs refine=alpha")
        return None
    choice("refine", config["refine"], ("alpha",))
    if model["alpha"] is None or len({cell.model.alpha for cell in cells} - {0, math.inf}) < 2:
        raise InputError(
            "refine=alpha needs model.alpha as an axis with at least two values between 0 and inf"
        )
    if parts > 1:
        raise InputError("refine=alpha cannot run in parts; merge them, then refine in the merged folder")
    held = next((name for name in ("eps", "delta") if model[name] is not None), None)
    return Refinement(held, number("refine_width", _REFINED_WIDTH if width is None else width, 0.01, 1))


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


def _axis(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _with_args_spread(model: dict[str, Any]) -> dict[str, Any]:
    """Each of a class's arguments as a setting of its own, so that it can be an axis."""
    if not isinstance(args := model["args"] or {}, dict):
        raise InputError(f"model.args takes names, as in model.args.hidden=8, got {shown(args)}")
    return {name: x for name, x in model.items() if name != "args"} | {
        f"{ARGS}{k}": x for k, x in args.items()
    }


def _check_reach(model: dict[str, Any], typed: Collection[str]) -> None:
    """A setting that is given must reach a user's class, or some other model of the sweep."""
    given = [name for name, x in _USUAL_BLOCKS.items() if model[name] != x or f"model.{name}" in typed]
    given = [name for name in given if model[name] is not None]
    if None not in _axis(model["_target_"]):
        for name in given:
            raise InputError(
                f"model.{name} does not reach model._target_, which is built with model.args alone"
                + f"; give model.args.{name}" * (name != "block")
            )
        return
    paths = [path for path in map(as_import_path, _axis(model["block"])) if path]
    if not paths and _axis(model["_target_"]) == [None]:
        for name in (name for name in model if name.startswith(ARGS)):
            raise InputError(f"model.{name} needs a class of your own as model.block or model._target_")
    if len(paths) == len(_axis(model["block"])):
        from tunnelmap.models.building import named_by, own_class

        named = set().union(*(named_by(own_class(path)) for path in paths))
        for name in sorted({"batch_norm", "activation"} & set(given) - named):
            raise InputError(f"model.{name} is given, but the constructor of {paths[0]} does not name {name}")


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
        raise InputError("model.inner_width needs model.block=canonical; model.inner_width=null unsets it")
    if model["solver_steps"] is not None and "ode" not in _axis(model["kind"]):
        raise InputError("model.solver_steps needs model=ode")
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
