"""Runs the user's measures on the stored networks, so that no fault of a measure can lose a trained one."""

import hashlib
import inspect
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap.edits import sources_of
from tunnelmap.errors import InputError, InputWarning, first_line, shown, suggestion
from tunnelmap.networks.network import Network
from tunnelmap.proofs.shape import Shape
from tunnelmap.store import measures, shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import is_taken
from tunnelmap.store.measures import IN_USE, PENDING, Measure
from tunnelmap.store.study import NETWORK_COLUMNS, Study, networks_of
from tunnelmap.sweeps.executors.execution import Call
from tunnelmap.training.own.source_digests import environment_read, files_read
from tunnelmap.user_code import GIVEN, as_import_path, function_at, pickled

MAX_NUMBERS = 100
_BUILT_IN = {"shape": "tunnelmap.proofs.shape.shape"}
_SPOT_CHECKS = 4
# A guess, which decides only whether workers are worth starting.
_SECONDS_EACH = 2e-3


def checked_measures(given: object) -> tuple[Measure, ...]:
    found: dict[str, Measure] = {}
    for each in given if isinstance(given, list) else [] if given is None else [given]:
        if not (path := as_import_path(_BUILT_IN.get(str(each), each))):
            raise InputError(
                f"measures must be import paths such as mine.lipschitz, or {' or '.join(_BUILT_IN)}; "
                f"got {shown(each)}{suggestion(str(each), _BUILT_IN)}"
            )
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
    """Of its module's file and its code as it was imported, and of the user's files that it may import.

    For a function of a script or a notebook, all that travels with it to a worker stands for the first two.
    The variables of the environment that this code names count too.
    """
    content, own = pickled(function) if path in GIVEN else path.encode(), None
    if path not in GIVEN:
        with suppress(TypeError, OSError):
            own = Path(inspect.getfile(inspect.unwrap(function)))
            content += own.read_bytes()
        if code := getattr(function, "__code__", None):
            content += code.co_code + repr([x for x in code.co_consts if not inspect.iscode(x)]).encode()
    sources = sources_of(_modules_beside(function) if path in GIVEN else [path])
    content += b"".join(sorted(source for file, source in sources if file != own))
    words = set(re.findall(r"[A-Za-z]\w*", content.decode("latin-1"), re.ASCII))
    return hashlib.sha256(content + environment_read(words, words).encode()).hexdigest()[:12]


def _modules_beside(function: Any) -> list[str]:
    """Those that the function's script or notebook has imported, or has imported code from."""
    scope = getattr(getattr(function, "func", function), "__globals__", {}).values()
    code = (each.__module__ for each in scope if inspect.isfunction(each) or inspect.isclass(each))
    return [*(each.__name__ for each in scope if inspect.ismodule(each)), *code]


class Measuring:
    """The `tasks` that compute what the study lacks of these measures, and then `finish`.

    A failure is tried again. The values of a measure that has changed are pending until `finish`.
    """

    def __init__(self, folder: Folder, asked: Sequence[Measure], box: float | None) -> None:
        self._folder, self._failures, self._causes = folder, Counter[str](), dict[str, str]()
        self._places = {measure: self._place_for(measure) for measure in asked}
        sizes = folder.records(box, columns=())["shard"].value_counts(sort=False)
        self._sizes = {str(shard): size for shard, size in sizes[sizes > 0].items()}
        self.tasks = [
            Call(partial(self._work, each, shard), partial(self._store, each, shard), size * _SECONDS_EACH)
            for each, place in self._places.items()
            for shard, size in self._sizes.items()
            if not measures.is_complete(folder.path / each.file_name(shard, place))
        ]

    def _files(self, measure: Measure, place: str) -> list[tuple[Measure, str, Path]]:
        return [x for x in measures.files_in(self._folder.path, place) if x[0].name == measure.name]

    def _place_for(self, measure: Measure) -> str:
        pending = self._files(measure, PENDING)
        if not self._is_current(measure, pending):
            for _, _, path in pending:
                path.unlink()
        if not self._is_current(measure, self._files(measure, IN_USE)):
            print(f"note: the measure {measure.name} has changed, so all its values are computed again")
            return PENDING
        self._adopt_pending(measure)
        return IN_USE

    def _adopt_pending(self, measure: Measure) -> None:
        for _, shard, path in self._files(measure, PENDING):
            target = self._folder.path / measure.file_name(shard)
            if measures.succeeded_in(target) <= measures.succeeded_in(path):
                path.replace(target)

    def _is_current(self, measure: Measure, files: list[tuple[Measure, str, Path]]) -> bool:
        """Its digest cannot see a value that is set from outside, so a few values are computed again."""
        if any(stored.digest != measure.digest for stored, _, _ in files):
            return False
        for _, shard, path in files[:: 1 + len(files) // _SPOT_CHECKS]:
            if (self._folder.shards / shard).exists() and (stored := measures.first_in(path)):
                work = self._work(measure, shard, [stored[0]])
                with files_read() as read:
                    (found,) = work()
                if isinstance(found, str) or not _agree(found, stored[1]):
                    return False
                # As with `make`, values are out of date if a file that they come from is newer.
                oldest = min(file.stat().st_mtime for _, _, file in files)
                if any(each.is_file() and each.stat().st_mtime > oldest for each in map(Path, read)):
                    return False
        return True

    def _work(self, measure: Measure, shard: str, only: list[int] | None = None) -> Callable[[], Any]:
        rows = shards.read(self._folder.shards / shard, NETWORK_COLUMNS).to_pylist()
        return partial(
            _measured, measure.path, networks_of(self._folder, [rows[k] for k in only] if only else rows)
        )

    def _store(self, measure: Measure, shard: str, results: list[dict[str, float] | str]) -> None:
        name = measure.file_name(shard, self._places[measure])
        # Another attempt that fails elsewhere must not cost the values of the one before.
        if not any(isinstance(results[row], str) for row in measures.succeeded_in(self._folder.path / name)):
            self._folder.write(name, measures.encode([None if isinstance(x, str) else x for x in results]))
        for cause in (each for each in results if isinstance(each, str)):
            self._failures[measure.path] += 1
            self._causes.setdefault(measure.path, cause)

    def _replace(self, measure: Measure) -> bool:
        """Whether the pending values could take the place of all the old ones."""
        old, study = self._files(measure, IN_USE), self._folder.path
        for _, shard, path in (each for each in old if each[1] in self._sizes):
            if measures.succeeded_in(path) - measures.succeeded_in(study / measure.file_name(shard, PENDING)):
                return False
        # All go before any comes, or an interruption would leave a column with the values of two functions.
        for _, _, path in old:
            path.unlink()
        self._adopt_pending(measure)
        return True

    def finish(self, faults: Sequence[str]) -> None:
        notes = []
        for measure, place in self._places.items():
            count, cause = self._failures[measure.path], self._causes.get(measure.path)
            if place == PENDING and not self._replace(measure):
                failure = f"failed on {count:,} networks ({cause})" if count else "did not succeed everywhere"
                notes.append(
                    f"the measure {measure.path} has changed and {failure}, so the study keeps its old "
                    f"values; mend it, or delete measures/{measure.name}.* to give those up"
                )
            elif count:
                notes.append(
                    f"the measure {measure.path} failed on {count:,} networks, "
                    f"whose values are empty ({cause})"
                )
        for note in notes + [f"a measure kept failing, and some values are empty ({x})" for x in faults[:1]]:
            warnings.warn(note, InputWarning, stacklevel=1)


def _agree(first: dict[str, float], second: dict[str, float]) -> bool:
    return first.keys() == second.keys() and all(
        np.isclose(first[key], second[key], rtol=1e-6, atol=0, equal_nan=True) for key in first
    )


def warn_of_gaps(folder: Folder, study: Study) -> None:
    """A mean over some of a cell's networks must not pass for one over all."""
    have: dict[str, set[str]] = defaultdict(set)
    for measure, shard, _ in measures.files_in(folder.path):
        have[measure.name].add(shard)
    for name, own in have.items():
        if count := int((~study._table["shard"].isin(own)).sum()):
            note = f"the measure {name} has no values for {count:,} networks; a sweep that names it adds them"
            warnings.warn(note, InputWarning, stacklevel=1)
        if is_taken(name) and f"{name}_value" in study.networks:
            note = f"the measure {name} is in the column {name}_value, as its name means something else"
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
    if isinstance(result, Shape):
        # An estimate must not enter a mean of proved numbers.
        counts = {
            name: x if result.proved else np.nan for name, x in vars(result).items() if name != "proved"
        }
        result = counts | {"shape_proved": result.proved}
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
