"""Runs the user's measures on the stored networks, so that no fault of a measure can lose a trained one."""

import hashlib
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap.checks import InputError, InputWarning, first_line, shown
from tunnelmap.graph.imported import GIVEN, as_import_path, function_at, pickled
from tunnelmap.models.network import Network
from tunnelmap.running.executors.execution import Task
from tunnelmap.store import measures, shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.measures import Measure
from tunnelmap.store.study import networks_of

MAX_NUMBERS = 100
# A guess, which decides only whether workers are worth starting.
_SECONDS_EACH = 2e-3


def checked_measures(given: object) -> tuple[Measure, ...]:
    found: dict[str, Measure] = {}
    for each in given if isinstance(given, list) else [] if given is None else [given]:
        if not (path := as_import_path(each)):
            raise InputError(f"measures must be import paths such as mine.lipschitz, got {shown(each)}")
        function = function_at(path)
        try:
            with suppress(ValueError):
                inspect.signature(function).bind(None)
        except TypeError as error:
            raise InputError(f"the measure {path} must take a network as its one argument: {error}") from None
        measure = Measure(path, _digest(path, function))
        if found.setdefault(measure.name, measure) != measure:
            raise InputError(f"the measures {found[measure.name].path} and {path} need different names")
    return tuple(found.values())


def _digest(path: str, function: Any) -> str:
    """Of its module's file and of its code as it was imported, or of all that travels with it to a worker."""
    if path in GIVEN:
        return hashlib.sha256(pickled(function)).hexdigest()[:12]
    digest = hashlib.sha256(path.encode())
    with suppress(TypeError, OSError):
        digest.update(Path(inspect.getfile(inspect.unwrap(function))).read_bytes())
    if code := getattr(function, "__code__", None):
        digest.update(code.co_code + repr([x for x in code.co_consts if not inspect.iscode(x)]).encode())
    return digest.hexdigest()[:12]


class Measuring:
    """The `tasks` that compute what the study lacks of these measures. A failure is tried again."""

    def __init__(self, folder: Folder, asked: Sequence[Measure], box: float | None) -> None:
        self._folder, self._failures, self._causes = folder, Counter[str](), dict[str, str]()
        digests = {each.name: each.digest for each in asked}
        for stored, _, path in measures.files_in(folder.path):
            # First, or an interruption would leave a column with the values of two functions.
            if digests.get(stored.name, stored.digest) != stored.digest:
                path.unlink()
        sizes = folder.records(box, columns=())["shard"].value_counts(sort=False)
        self.tasks = [
            Task(
                partial(self._work, each, str(shard)),
                partial(self._store, each, str(shard)),
                size * _SECONDS_EACH,
            )
            for each in asked
            for shard, size in sizes[sizes > 0].items()
            if not measures.is_complete(folder.path / each.file_name(str(shard)))
        ]

    def _work(self, measure: Measure, shard: str) -> Callable[[], Any]:
        rows = shards.read(self._folder.shards / shard, ["cell", "seed", "box", "weights"]).to_pylist()
        return partial(_measured, measure.path, networks_of(self._folder, rows))

    def _store(self, measure: Measure, shard: str, results: list[dict[str, float] | str]) -> None:
        content = measures.encode([None if isinstance(each, str) else each for each in results])
        self._folder.write(measure.file_name(shard), content)
        for cause in (each for each in results if isinstance(each, str)):
            self._failures[measure.path] += 1
            self._causes.setdefault(measure.path, cause)

    def warn(self, faults: Sequence[str]) -> None:
        notes = [
            f"the measure {path} failed on {count:,} networks, whose values are empty ({self._causes[path]})"
            for path, count in self._failures.items()
        ]
        for note in notes + [f"a measure kept failing, and some values are empty ({x})" for x in faults[:1]]:
            warnings.warn(note, InputWarning, stacklevel=1)


def _measured(path: str, networks: list[Network]) -> list[dict[str, float] | str]:
    """The numbers of each network, or why there are none."""
    function, results = function_at(path), list[dict[str, float] | str]()
    for network in networks:
        try:
            results.append(_numbers(function(network)))
        except (Exception, SystemExit) as error:
            results.append(f"{type(error).__name__}: {first_line(error)}")
    return results


def _numbers(result: object) -> dict[str, float]:
    named = result if isinstance(result, Mapping) else {"": result}
    if len(named) > MAX_NUMBERS:
        raise ValueError(f"it must return at most {MAX_NUMBERS} numbers, got {len(named):,}")
    numbers = {}
    for key, value in named.items():
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise TypeError(f"it must return a number or a dict of numbers, got {shown(value)}")
        numbers[str(key)] = float(array.item())
    return numbers
