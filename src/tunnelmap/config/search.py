"""The arguments that `tunnelmap tune` has besides those of a sweep."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tunnelmap.arguments import number, whole
from tunnelmap.config.compose import composed
from tunnelmap.config.grid import is_of_a_cell
from tunnelmap.errors import InputError, shown
from tunnelmap.schema import SETTINGS, is_argument, unknown

_PREFIX = "search."
_COUNTS = {"trials": (20, 1000), "search_seeds": (32, 100_000)}
_RANGE = re.compile(r"\s*(uniform|loguniform|randint)\(([^,()]+),([^,()]+)\)\s*")


class Space(NamedTuple):
    """`kind` names a function of `ray.tune`. `values` are the ends of its range, or its choices."""

    kind: str
    values: list[Any]

    @property
    def extremes(self) -> list[Any]:
        """The values to check. One lies within a range, so that a setting of whole numbers refuses it."""
        if self.kind == "choice":
            return self.values
        low, high = self.values
        return [low, high - 1] if self.kind == "randint" else [low, high, low + (high - low) / math.pi]

    def rounded(self, value: Any) -> Any:
        """To three digits, which a paper can quote."""
        if self.kind in ("choice", "randint"):
            return value
        return min(max(float(f"{value:.3g}"), self.values[0]), self.values[1])


class Search(NamedTuple):
    """Each cell gets so many `trials`, each of so many `seeds`."""

    spaces: dict[str, Space]
    trials: int
    seeds: int


def split_search(arguments: Sequence[str]) -> tuple[Search, list[str]]:
    """The search, and the arguments that are left for the sweep."""
    spaces, counts, rest = {}, {name: usual for name, (usual, _) in _COUNTS.items()}, []
    for argument in arguments:
        key, _, text = argument.lstrip("+").partition("=")
        if key.startswith(_PREFIX):
            spaces[key.removeprefix(_PREFIX)] = _space(key, text)
        elif key in _COUNTS:
            counts[key] = whole(key, text, 1, _COUNTS[key][1])
        else:
            rest.append(argument)
    if not spaces:
        raise InputError("tune needs a setting to search, as in 'search.train.lr=loguniform(1e-3,1)'")
    return Search(dict(sorted(spaces.items())), *counts.values()), rest


def _space(key: str, text: str) -> Space:
    name = key.removeprefix(_PREFIX)
    if name not in SETTINGS and not is_argument(name):
        raise unknown(name)
    if not is_of_a_cell(name):
        raise InputError(f"{name} cannot be searched, as it does not change a network")
    if match := _RANGE.fullmatch(text):
        read: Any = whole if match[1] == "randint" else number
        least = math.ulp(0) if match[1] == "loguniform" else -1e30
        low, high = (read(f"each end of {key}", each, least, 1e30) for each in match.groups()[1:])
        if low >= high:
            raise InputError(f"{key} must go from a smaller number to a larger, got {shown(text)}")
        return Space(match[1], [low, high])
    if text.startswith(("choice(", "[")) and isinstance(
        values := composed([f"{name}={text}"]).values[name], list
    ):
        return Space("choice", values)
    raise InputError(
        f"{key} must be uniform(a,b), loguniform(a,b), randint(a,b) or choice(a,b,…), got {shown(text)}"
    )
