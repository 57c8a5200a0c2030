"""The combinations of a configuration's axes, with formulas and interpolations worked out for each."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from tunnelmap import schema
from tunnelmap.arguments import as_float, canonical
from tunnelmap.config.formulas import GRAMMAR, Formula, formula_in
from tunnelmap.config.interpolation import REFERENCE, resolved_in
from tunnelmap.errors import InputError, InputWarning, first_line, shown, suggestion
from tunnelmap.models.given_weights import GivenWeights
from tunnelmap.models.settings import SOLVER_STEPS, channel_weights
from tunnelmap.schema import OF_A_CELL, SETTINGS, is_argument
from tunnelmap.tasks.task import checked_data
from tunnelmap.training.settings import usual_decay

MAX_CELLS = 100_000
# Without these, an ε or δ that is unset is 1.
_MOVE_A_CHANNEL = ("model.alpha", "model.init_weights")


def axes_in(config: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The lists among the settings of a cell, the slowest first."""
    axes = {
        name: value
        for prefix in OF_A_CELL
        for name, value in config.items()
        if name.startswith(prefix)
        and isinstance(value, list)
        and not (
            name in SETTINGS
            and SETTINGS[name].is_list
            and value
            and not any(isinstance(x, list) for x in value)
        )
    }
    for name, values in axes.items():
        if name in SETTINGS and SETTINGS[name].no_axis:
            raise InputError(f"{name} cannot be an axis, as {SETTINGS[name].no_axis}")
        if not values:
            raise InputError(f"{name} is an empty axis; give it at least one value")
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"a sweep may have at most {MAX_CELLS:,} cells, got {count:,}")
    return axes


def is_of_a_cell(name: str) -> bool:
    return name.startswith(OF_A_CELL) and not (name in SETTINGS and SETTINGS[name].no_axis)


def points(config: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """For each combination, the values of the settings of a cell, and the text of those that read others."""
    axes = axes_in(config)
    plain = {name: value for name, value in config.items() if is_of_a_cell(name)}
    with_text = [name for name, value in plain.items() if _may_need_work(name, value)]
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        scope = _Scope({**config, **chosen})
        point = plain | chosen | {name: scope.value(name) for name in with_text}
        yield point, {name: text for name in with_text if (text := scope.formulas.get(name))}


def shared(config: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the settings that hold for the whole sweep."""
    scope = _Scope(config, frozenset(axes_in(config)))
    return {name: scope.value(name) for name in config if not is_of_a_cell(name)}


def resolved(config: Mapping[str, Any]) -> dict[str, Any]:
    """The configuration, with each formula and interpolation that is the same in all cells worked out."""
    cells = [point for point, _ in points(config)]
    same = {name: x for name, x in cells[0].items() if all(each[name] == x for each in cells)}
    return {**config, **shared(config), **same, **axes_in(config)}


def _is_numeric(name: str) -> bool:
    return name in SETTINGS and SETTINGS[name].is_number


def _may_need_work(name: str, value: object) -> bool:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return any(_may_need_work(name, each) for each in items)
    return isinstance(value, str) and ("${" in value or _is_numeric(name) or is_argument(name))


class _CircleError(InputError):
    """Settings need each other."""


class _Scope:
    """Works out each setting when it is first asked for. It refuses to read those that are still `axes`."""

    def __init__(self, given: Mapping[str, Any], axes: frozenset[str] = frozenset()) -> None:
        self._given, self._axes = given, axes
        self._known: dict[str, Any] = {}
        self._open: list[str] = []
        self.formulas: dict[str, str] = {}

    def value(self, name: str) -> Any:
        if name in self._axes:
            raise InputError(
                f"{self._open[0]} holds for the whole sweep, so it cannot follow the axis {name}"
            )
        if name in self._open:
            circle = " needs ".join([*self._open[self._open.index(name) :], name])
            raise _CircleError(f"the settings are circular: {circle}")
        if name not in self._known:
            self._open.append(name)
            try:
                self._known[name] = self._worked_out(name, self._given[name])
            finally:
                self._open.pop()
        return self._known[name]

    def _worked_out(self, name: str, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: self._interpolated(name, each) for key, each in given.items()}
        value = self._interpolated(name, given)
        if isinstance(given, str) and value not in (given, None) and (_is_numeric(name) or is_argument(name)):
            self.formulas[name] = given
        if not isinstance(value, str) or not (_is_numeric(name) or is_argument(name)):
            return value
        formula = formula_in(value)
        if is_argument(name):
            # An argument may be any text, so only arithmetic on settings makes it a formula.
            if not formula or formula.is_one_term:
                return value
            if formula.names and all(map(self._candidates, formula.names)):
                return self._result(name, value, formula)
            if re.search(r"[*(]|[0-9]/", value):
                note = f"{name}={value} is passed on as text, since a formula must name numeric settings"
                warnings.warn(note, InputWarning, stacklevel=1)
            return value
        with suppress(ValueError):
            return as_float(value)
        if not formula:
            raise InputError(f"{name} must be a number, or a formula of {GRAMMAR}; got {shown(value)}")
        return self._result(name, value, formula)

    def _interpolated(self, name: str, given: Any) -> Any:
        if isinstance(given, list):
            return [self._interpolated(name, each) for each in given]
        if not (isinstance(given, str) and "${" in given):
            return given

        def target(match: re.Match[str]) -> str:
            dots, path = match.groups()
            return ".".join([*name.split(".")[: -len(dots)], path]) if dots else path

        def as_text(match: re.Match[str]) -> str:
            if target(match) not in self._given:
                return match[0]
            text = str(self._read(target(match)))
            return f"({text})" if text.startswith("-") and _is_numeric(name) and ":" not in given else text

        if (whole := REFERENCE.fullmatch(given)) and target(whole) in self._given:
            if self.value(target(whole)) is None:
                # An unset one may follow this one, which then is unset too.
                with suppress(_CircleError):
                    return self._read(target(whole))
                return None
            return self._read(target(whole))
        text = REFERENCE.sub(as_text, given)
        return resolved_in({**self._given, name: text}, [name])[name] if "${" in text else text

    def _result(self, name: str, text: str, formula: Formula) -> float:
        numbers = {}
        if formula.names:
            self.formulas.setdefault(name, text)
        for word in formula.names:
            candidates = self._candidates(word)
            if not candidates:
                known = [each for each in self._given if _is_numeric(each) or is_argument(each)]
                raise InputError(
                    f"{name} must be a number or a formula, and {shown(word)} in {shown(text)} is no "
                    f"numeric setting{suggestion(word, known)}"
                )
            if len(candidates) > 1:
                raise InputError(f"in {name}={text}, write {' or '.join(candidates)} in place of {word}")
            try:
                value = self._read(candidates[0])
                numbers[word] = as_float(value)
            except ValueError as error:
                if isinstance(error, InputError):
                    raise
                raise InputError(f"{name}={text} needs a number in {candidates[0]}, got {value!r}") from None
        try:
            result = as_float(formula.value(numbers))
        except (ArithmeticError, ValueError, TypeError) as error:
            place = "".join(f" at {word}={value:g}" for word, value in list(numbers.items())[:1])
            raise InputError(f"{name}={text} cannot be worked out{place}: {first_line(error)}") from None
        # So that 0.1*30 is a whole number. ε, δ and α are rounded once they have given each other.
        return int(canonical(result)) if canonical(result).is_integer() and result < 1e12 else result

    def _candidates(self, word: str) -> list[str]:
        """The numeric settings of that last or full name. A whole model's arguments stand for its own."""
        names = [
            x for x in self._given if f".{x}".endswith(f".{word}") and (_is_numeric(x) or is_argument(x))
        ]
        if self._given["model._target_"] is not None and f"model.args.{word}" in names:
            names = [name for name in names if name != f"model.{word}"]
        # In `model.args.depth=2*depth`, and the like, the word can only mean another setting.
        return [name for name in names if name != self._open[-1]] or names

    def _read(self, name: str) -> Any:
        """What a setting comes to in this cell, even if it is unset."""
        if (value := self.value(name)) is not None:
            return value
        match name.partition("."):
            case ("model", _, "eps" | "delta") if {self._given[x] is None for x in _MOVE_A_CHANNEL} == {True}:
                return 1
            case ("model", _, "eps" | "delta" | "alpha" as which):
                channels = {each: self.value(each) for each in ("model.eps", "model.delta", *_MOVE_A_CHANNEL)}
                given = schema.validated(schema.Model, channels)
                given = GivenWeights(given.init_weights).completing(given)
                eps, delta = channel_weights(given.eps, given.delta, given.alpha)
                return {"eps": eps, "delta": delta, "alpha": delta / eps if eps else math.inf}[which]
            case ("model", _, "width"):
                return self._read("data.dim")
            case ("model", _, "inner_width"):
                return self._read("model.width")
            case ("model", _, "solver_steps"):
                return SOLVER_STEPS
            case ("train", _, "weight_decay"):
                return usual_decay(self.value("train.optimizer"))
            case ("data", _, "dim" | "train_size" as which):
                data = {
                    x: self.value(x) for x in self._given if x.startswith("data.") and x not in self._open
                }
                return getattr(checked_data(schema.validated(schema.Data, data)), which)
        return None
