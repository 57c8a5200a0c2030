"""Joins study folders, and finds what their commands asked for that none of them holds."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tunnelmap.errors import InputError
from tunnelmap.graph.activations.own import is_same
from tunnelmap.store import blueprints, draws, measures, shards
from tunnelmap.store.folder import LABELS, Folder, read_table, table_name
from tunnelmap.store.keys import cell_of
from tunnelmap.store.records import seeds_by_cell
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
    labels, graphs = {name: dict[str, str]() for name in LABELS}, dict[str, Path]()
    digests, classes = dict[str, str](), dict[str, str]()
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
        for stored, present in manifest.get("digests", {}).items():
            if classes.setdefault(stored, present) != present:
                name = manifest["models"].get(cell_of(stored).model.graph, "class")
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
            if not _passes(blueprints.read, path):
                continue
            if not _are_of_one_model(graphs.setdefault(path.name, path), path):
                raise InputError(f"{path} is another graph than the folders before it have for that model")
    return {"box": box, "activations": activations, "digests": classes, **labels}


def _are_of_one_model(*paths: Path) -> bool:
    first, second = map(blueprints.read, paths)
    is_of_two_tracers = len(set(map(blueprints.is_older, paths))) > 1
    return first == second or (is_of_two_tracers and blueprints.may_be_one_model(first, second))


def companions(
    target: Folder, sources: Sequence[Folder], on_damage: Callable[[Path], None]
) -> dict[str, Path]:
    """By name, a sound copy of each file that the sources' networks need and the target has no sound copy of.

    Raises an `InputError` if there is none, if the sources' networks of one seed learned from different
    points, or if a source has settings that this release does not know.
    """
    found = {}
    for name, (check, users) in _needs(sources).items():
        if check is draws.read and len(users) > 1:
            _check_same_draws([folder.path / name for folder in users])
        # A copy that no network learned from may be that of another function.
        source, first = users[0], sorted(users, key=lambda folder: folder is not target)
        paths = (folder.path / name for folder in (*first, target, *sources))
        if not (sound := next((path for path in paths if _passes(check, path)), None)):
            raise InputError(
                f"{source.path / name} is missing or damaged, so nothing was merged; remove it, and run that "
                "folder's sweep again to restore it"
            )
        if sound not in (target.path / name, source.path / name):
            on_damage(source.path / name)
        if sound != target.path / name:
            found[name] = sound
    return found


def _check_same_draws(paths: Sequence[Path]) -> None:
    copies = [(path, rows) for path in paths if (rows := draws.sound(path)) is not None]
    for (path, rows), (other_path, other_rows) in pairwise(copies):
        if not draws.agree(rows, other_rows):
            raise InputError(
                f"{path} and {other_path} hold different points, so their data function has changed between "
                "the two sweeps; nothing was merged"
            )


def _needs(sources: Sequence[Folder]) -> dict[str, tuple[Callable[[Path], object], list[Folder]]]:
    """For each file, a function that reads it, and the folders that need it."""
    needs: dict[str, tuple[Callable[[Path], object], list[Folder]]] = {}
    for source in sources:
        files: dict[str, Callable[[Path], object]] = {}
        for key, seeds in seeds_by_cell(source.records(None, columns=(), on_damage=lambda _: None)).items():
            cell = cell_of(key)
            if digest := cell.data.content:
                files[table_name(digest)] = partial(read_table, digest=digest)
            if blueprints.is_required(cell) or (source.path / blueprints.file_name(cell)).exists():
                files[blueprints.file_name(cell)] = blueprints.read
            if cell.task.data_set.drawn_by_the_user:
                files |= dict.fromkeys(
                    (draws.file_name(cell.data, seed) for seed in seeds.tolist()), draws.read
                )
        for name, read in files.items():
            needs.setdefault(name, (read, []))[1].append(source)
    return needs


def _passes(check: Callable[[Path], object], path: Path) -> bool:
    with suppress(InputError):
        check(path)
        return True
    return False


def copy_into(target: Folder, source: Folder, on_damage: Callable[[Path], None]) -> None:
    """Its records, measures and shards. Their `companions` go first, so an interrupted merge still opens."""
    patterns = ("commands/[!.]*.json", "measures/[!.]*.parquet")
    for path in (path for pattern in patterns for path in source.path.glob(pattern)):
        if not (target.path / (name := f"{path.parent.name}/{path.name}")).exists():
            target.write(name, path.read_bytes())
    for path in source.shard_paths():
        if not (target.shards / path.name).exists():
            try:
                shards.read(path, ["seed"])
            except shards.DamagedShardError:
                on_damage(path)
            else:
                target.add_shard(path.read_bytes())


def gaps(folder: Folder, records: pd.DataFrame | None = None) -> Gaps:
    """The folder's `records` are read, unless they are given."""
    stored = seeds_by_cell(folder.records(folder.manifest().get("box"), ()) if records is None else records)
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
