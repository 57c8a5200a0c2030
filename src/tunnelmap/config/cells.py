"""The cells that a configuration stands for."""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tunnelmap import schema
from tunnelmap.config.compose import Config
from tunnelmap.config.grid import points
from tunnelmap.errors import InputError, InputWarning
from tunnelmap.models.resolving import checked_model
from tunnelmap.schema import OF_A_CELL, SETTINGS, is_argument
from tunnelmap.tasks.sets import data_sets
from tunnelmap.tasks.task import Task, checked_data
from tunnelmap.training.own.recipe import with_recipe
from tunnelmap.training.settings import Cell, TrainSettings
from tunnelmap.user_code import as_import_path

_OF_THE_USUAL_BLOCKS = (
    *("eps", "delta", "alpha", "width", "inner_width"),
    *("depth", "batch_norm", "block", "activation", "input_layer"),
    *("scale_input", "scale_blocks", "scale_output"),
)
_WITH_A_DEFAULT = {"eps": 1, "delta": 1} | {
    name: getattr(schema.Model, name) for name in ("batch_norm", "activation")
}
_AS_TYPED = {"data.name": "data", "model.kind": "model"}


def cells_of(config: Config) -> tuple[Cell, ...]:
    """In the order of the axes. Spellings of the same number fall together."""
    _check_reach(config)
    needs = {name: need for name, x in config.values.items() if _is_given(name, x) and (need := _need(name))}
    names = {prefix: [name for name in config.values if name.startswith(prefix)] for prefix in OF_A_CELL}
    made: dict[str, Any] = {}

    def once(prefix: str, point: dict[str, Any], make: Callable[..., Any], *more: Any) -> Any:
        values = {name: point[name] for name in names[prefix] if name in point}
        if (key := f"{values}{[id(each) for each in more]}") not in made:
            made[key] = make(schema.validated(schema.GROUPS[prefix], values), *more)
        return made[key]

    cells, unused = dict[Cell, None](), dict(needs)
    for point, formulas in points(config.values):
        for name, (other, options) in needs.items():
            if point[other] in options:
                unused.pop(name, None)
            else:
                del point[name]
        data = once("data.", point, checked_data)
        model = once("model.", point, lambda given, data: checked_model(given, Task(data).frame()), data)
        cell = Cell.checked(model, once("train.", point, TrainSettings.checked), data)
        cell = replace(cell, formulas="; ".join(f"{x}={text}" for x, text in formulas.items() if x in point))
        given = [x for x in names["train."] if x in config.typed or _is_given(x, config.values[x])]
        cells[
            with_recipe(cell, {x.removeprefix("train.") for x in given if config.values[x] is not None})
        ] = None
    for cell in {(x.model.path, x.model.args, x.train.loss): x for x in cells if x.model.path}.values():
        from tunnelmap.training.own.parts import check_parameters
        from tunnelmap.training.own.seeds import check_first_seeds

        check_parameters(cell.model, cell.data.dim)
        check_first_seeds(cell)
    if unused:
        name, (other, options) = next(iter(unused.items()))
        undo = f"; {name}=null unsets it" * (name in SETTINGS and SETTINGS[name].default is None)
        raise InputError(f"{name} needs {_AS_TYPED.get(other, other)}={' or '.join(options)}{undo}")
    return tuple(cells)


def _is_given(name: str, value: object) -> bool:
    return name.startswith(OF_A_CELL) and (is_argument(name) or value != SETTINGS[name].default)


@functools.cache
def _need(name: str) -> tuple[str, tuple[str, ...]] | None:
    """The setting that decides whether this one counts in a cell, and the values at which it does."""
    group, own, *_ = name.split(".")
    if group == "data" and own not in ("name", "train_size"):
        return "data.name", tuple(key for key, each in data_sets().items() if own in each.reads)
    other, *options = SETTINGS[f"{group}.{own}"].needs or ("",)
    return (f"{group}.{other}", tuple(options)) if other else None


def _axis(values: Mapping[str, Any], name: str) -> list[Any]:
    return values[name] if isinstance(values[name], list) else [values[name]]


def _check_reach(config: Config) -> None:
    """A setting that is given must reach a user's class, or some other model of the sweep."""
    values, usual = config.values, {name: f"model.{name}" for name in _OF_THE_USUAL_BLOCKS}
    given = [
        name
        for name, key in usual.items()
        if values[key] is not None and (_is_given(key, values[key]) or key in config.typed)
    ]
    targets, blocks = _axis(values, "model._target_"), _axis(values, "model.block")
    if targets and None not in targets:
        if given:
            raise InputError(
                f"model.{given[0]} does not reach model._target_, which is built with model.args alone"
                + f"; give model.args.{given[0]}" * (given[0] != "block")
            )
        return
    paths = [path for path in map(as_import_path, blocks) if path]
    arguments = [name for name in values if name.startswith("model.args.")]
    if arguments and not paths and targets == [None]:
        raise InputError(f"{arguments[0]} needs a class of your own as model.block or model._target_")
    if paths and len(paths) == len(blocks) and "ode" not in _axis(values, "model.kind"):
        from tunnelmap.models.building import named_by, own_class

        named = set().union(*(named_by(own_class(path)) for path in paths))
        if unnamed := {"batch_norm", "activation"} & set(given) - named:
            name = min(unnamed)
            raise InputError(f"model.{name} is given, but the constructor of {paths[0]} does not name {name}")
    for path in paths:
        _warn_of_own_defaults(path, given)


def _warn_of_own_defaults(path: str, given: list[str]) -> None:
    """A block gets each setting that its constructor names, also where that has a default of its own."""
    from tunnelmap.models.building import own_class

    for name, parameter in inspect.signature(own_class(path)).parameters.items():
        own = parameter.default
        if name not in _WITH_A_DEFAULT or name in given or own is None or own is parameter.empty:
            continue
        usual = _WITH_A_DEFAULT[name]
        is_usual = getattr(own, "__name__", type(own).__name__).lower() == usual or own == usual
        # An ε as small as a layer norm's is hardly meant as the weight of the skip channel.
        follows_alpha = "alpha" in given and (name == "delta" or (name == "eps" and not 0 < own < 1e-3))
        if not (is_usual or follows_alpha):
            note = (
                f"{path} gets the sweep's model.{name}, so its own default for {name} is not used; "
                f"give model.{name}, or rename that argument"
            )
            warnings.warn(note, InputWarning, stacklevel=1)
