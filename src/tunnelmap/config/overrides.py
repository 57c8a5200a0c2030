"""Reads the arguments of a command line, and the keywords that stand for them in Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException

from tunnelmap.config import formulas
from tunnelmap.config.interpolation import flattened
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.schema import SETTINGS, is_argument, unknown
from tunnelmap.user_code import path_of

MAX_AXIS = 10_000


@dataclass
class Overrides:
    """`groups` has the options of each config group, and `choices` those that were chosen.

    Hydra gets `for_hydra`. The `values` go around it, since its grammar would refuse or change them.
    `typed` has every setting that was named, even if it was given its default.
    """

    groups: Mapping[str, Sequence[str] | None]
    choices: dict[str, str] = field(default_factory=dict)
    for_hydra: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    typed: set[str] = field(default_factory=set)

    def add_arguments(self, arguments: Iterable[str]) -> None:
        for argument in _rejoined(arguments):
            key, _, text = argument.lstrip("+").partition("=")
            self.typed.add(key)
            self.values.pop(key, None)
            is_structured = text.startswith(("[", "{")) and key not in ("out", "cluster.address")
            is_plain = not (is_structured or "${" in text or text.startswith(("'", '"')))
            if is_plain and key in SETTINGS and SETTINGS[key].is_text:
                # Hydra's grammar would refuse most punctuation, and read 010 as a number.
                self.values[key] = None if text == "null" else text
            else:
                self._add_parsed(argument, key, text)

    def add_keywords(self, keywords: Mapping[str, Any]) -> None:
        for name, value in flattened(keywords).items():
            if not self._chooses(name, value):
                self._check_known(name)
                self.values[name] = _plain(name, value)
                self.typed.add(name)

    def _add_parsed(self, argument: str, key: str, text: str) -> None:
        """Hydra's multirun forms, `a,b` and `range(…)`, become lists."""
        try:
            override = OverridesParser.create().parse_override(argument)
        except (HydraException, RecursionError):
            # Its grammar has no brackets in a formula, and no interpolation within another.
            if not (found := formulas.split(text) or text * bool(re.fullmatch(r"\$\{.*\}", text))):
                raise InputError(
                    f"cannot read {shown(argument)}; write key=value, an axis as 'key=[1,2]', "
                    f"or a formula of {formulas.GRAMMAR}"
                ) from None
            self._check_known(key)
            self.values[key] = found if isinstance(found, str) else list(map(_number_or_text, found))
            return
        key = override.key_or_group
        if key.startswith("hydra."):
            self.for_hydra.append(argument)
        elif not self._chooses(key, text if override.is_sweep_override() else override.value()):
            self._check_known(key)
            value = _listed(override, argument) if override.is_sweep_override() else text
            self.for_hydra.append(f"++{key}={'null' if override.is_delete() else value}")

    def _chooses(self, key: str, value: object) -> bool:
        """Takes the choice of a config group, if this is one. One data set comes with its own defaults."""
        if key == "data.name" and isinstance(value, str) and value in (self.groups["data"] or ()):
            key = "data"
        if key not in self.groups:
            return False
        if not isinstance(value, str) or "," in value:
            axis = {"data": "data.name", "model": "model.kind"}.get(key)
            hint = f"; {axis} may be a list" if axis else ""
            raise InputError(f"{key} takes one name, got {shown(value)}{hint}")
        self.choices[key] = value
        return True

    def check_choices(self) -> None:
        if any(each.startswith("hydra.searchpath") for each in self.for_hydra):
            return
        for group, name in self.choices.items():
            if name not in (options := self.groups[group] or ()):
                raise InputError(
                    f"{group} must be {' or '.join(options)}, got {shown(name)}{suggestion(name, options)}"
                )

    def _check_known(self, key: str) -> None:
        if key not in SETTINGS and not is_argument(key):
            raise unknown(key, *self.groups)


def _rejoined(arguments: Iterable[str]) -> list[str]:
    """Undo the shell's splitting of an unquoted `[0.1, 1]`."""
    joined: list[str] = []
    for argument in arguments:
        if not isinstance(argument, str):
            raise InputError(f"an override is text such as 'seeds=64', got {shown(argument)}")
        unclosed = joined and re.fullmatch(r"[^=]+=(\[[^\]]*|\w+\([^)]*|.*,)", joined[-1])
        if unclosed and "=" not in argument:
            joined[-1] += f" {argument}"
        else:
            joined.append(argument)
    return joined


def _number_or_text(text: str) -> Any:
    return OverridesParser.create().parse_override(f"_={text}").value() if "(" not in text else text


def _listed(override: Any, argument: str) -> str:
    key = override.key_or_group
    if not (override.is_choice_sweep() or override.is_range_sweep()) or "shuffle(" in argument:
        raise InputError(f"{key} needs a list of values, got {shown(argument.partition('=')[2])}")
    try:
        values = list(islice(override.sweep_iterator(Transformer.str), MAX_AXIS + 1))
    except (HydraException, ValueError, ArithmeticError):
        raise InputError(f"cannot list the values of {shown(argument)}") from None
    _check_length(key, len(values))
    return f"[{','.join(map(str, values))}]"


def _check_length(name: str, length: int) -> None:
    if length > MAX_AXIS:
        raise InputError(f"{name} must have at most {MAX_AXIS:,} values")


def _plain(name: str, value: Any) -> Any:
    """As a configuration file would hold it. A class or function becomes an import path."""
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(name, each) for key, each in value.items()}
    if callable(value) and not is_argument(name):
        return path_of(value)
    if hasattr(value, "tolist"):
        return _plain(name, value.tolist())
    if isinstance(value, list | tuple | range):
        _check_length(name, len(value) if isinstance(value, range) else 0)
        return [_plain(name, each) for each in value]
    raise InputError(f"{name} must be made of numbers, text, lists and mappings, got {shown(value)}")
