"""Joins study folders, and finds what their commands asked for that none of them holds."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap.checks import InputError
from tunnelmap.graph.imported import is_same
from tunnelmap.store import blueprints, measures, shards
from tunnelmap.store.folder import LABELS, Folder, read_table, seeds_by_cell
from tunnelmap.store.request import Request, Seeds

_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Gaps:
    """The missing seeds by cell key, and their number for each `shard=` that would train them."""

    seeds: dict[str, Seeds]
    by_part: Counter[tuple[int, int]]


def joint_manifest(folders: Sequence[Folder]) -> dict[str, Any]:
    """Refuses folders whose rows would not mean the same."""
    box, activations = folders[0].manifest().get("box"), dict[str, list[float]]()
    labels, graphs = {name: dict[str, str]() for name in LABELS}, dict[str, bytes]()
    digests: dict[str, str] = {}
    for folder in folders:
        manifest = folder.manifest()
        if manifest.get("box") != box:
            raise InputError(
                f"{folders[0].path} has verdict.box={json.dumps(box)} and {folder.path} has "
                f"{json.dumps(manifest.get('box'))}; run the sweep of one again with the other's"
            )
        for name, values in manifest.get("activations", {}).items():
            if not is_same(activations.setdefault(name, values), values):
                raise InputError(f"{folder.path} used another {name} than the folders before it")
        for name, each in labels.items():
            each |= manifest.get(name, {})
        for measure, _, _ in measures.files_in(folder.path):
            if digests.setdefault(measure.name, measure.digest) != measure.digest:
                raise InputError(
                    f"{folder.path} has another measure {measure.name} than the folders before it; "
                    "run the sweep of one again with the other's"
                )
        for path in folder.path.glob("graphs/[!.]*.jsonl"):
            content = blueprints.encode(blueprints.read(path))
            if graphs.setdefault(path.name, content) != content:
                raise InputError(f"{path} is another graph than the folders before it have for that model")
    return {"box": box, "activations": activations, **labels}


def copy_into(target: Folder, source: Folder, on_damage: Callable[[Path], None]) -> None:
    """Shards go last, so that an interrupted merge leaves a study that opens."""
    patterns = (
        "data/[!.]*.parquet",
        "graphs/[!.]*.jsonl",
        "commands/[!.]*.json",
        "draws/[!.]*.npz",
        "measures/[!.]*.parquet",
    )
    for path in (path for pattern in patterns for path in source.path.glob(pattern)):
        if not (target.path / (name := f"{path.parent.name}/{path.name}")).exists():
            try:
                if path.parent.name == "data":
                    read_table(path, path.stem)
            except InputError:
                on_damage(path)
            else:
                target.write(name, path.read_bytes())
    for path in source.shard_paths():
        if not (target.shards / path.name).exists():
            try:
                shards.read(path, ["seed"])
            except shards.DamagedShardError:
                on_damage(path)
            else:
                target.add_shard(path.read_bytes())


def gaps(folder: Folder) -> Gaps:
    stored = seeds_by_cell(folder.records(folder.manifest().get("box"), columns=()))
    missing: dict[str, Seeds] = defaultdict(lambda: _NONE)
    by_part: Counter[tuple[int, int]] = Counter()
    for request in _requests(folder):
        for key, seeds, parts in request.shares():
            is_new = ~np.isin(seeds, stored.get(key, _NONE)) & ~np.isin(seeds, missing.get(key, _NONE))
            if is_new.any():
                missing[key] = np.union1d(missing[key], seeds[is_new])
                by_part.update((part, request.parts) for part in parts[is_new].tolist())
    return Gaps(dict(missing), by_part)


def _requests(folder: Folder) -> list[Request]:
    """The latest first. A record that has none, or cannot be read, says nothing of what is missing."""
    found = []
    for path in sorted(folder.path.glob("commands/[!.]*.json"), reverse=True):
        with suppress(ValueError, KeyError, TypeError):
            found.append(Request.from_json(json.loads(path.read_bytes())["request"]))
    return list(dict.fromkeys(found))
