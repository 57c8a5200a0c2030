"""Finds the code that a user's module could run, and the plain values that this code could read.

A trace sees one call. What a model does only later, after a warm-up say, shows here all the same.
"""

import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import os
import random
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from tunnelmap.graph.tracing.texts import WRITTEN_OUT, coarsely, code_as_text, globals_in, nested, plain

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen", "<string>")
# These are libraries even where they are installed from a checkout.
_NEVER_THE_USERS = ("tunnelmap", "torch", "numpy")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_SET_BY_A_TRAINER = frozenset({"_trainer", "_current_fx_name"})
# With these, code may call any function of its file, by a name that it works out.
_BY_A_TEXT = frozenset({"globals", "eval"})
# Larger collections are taken for data or for logs.
_MOST_ENTRIES = 100_000


@functools.lru_cache(maxsize=4096)
def is_users(file: str, module: object, package: str) -> bool:
    """Whether the module in this file is of no library, or else of the user's own installed `package`."""
    top = str(module).partition(".")[0]
    is_installed = file.startswith(_STANDARD_LIBRARY) or bool(
        {"site-packages", "dist-packages"} & {*Path(file).parts}
    )
    return top not in _NEVER_THE_USERS and (top == package or not is_installed)


def spoken(place: str) -> str:
    """A place as the user would name it, without the way there from the module that holds their loss."""
    return re.sub(r"its attribute[ .]+(code\[.*?\]\[1\]\.|model\.)?", "its attribute ", place)


class Reach:
    """What the module's `forward` and hooks name, and what that names in turn.

    The method `also` counts too. With `every_method`, all methods of the user's classes do, since a library
    may call them.

    Attributes:
        code: The text of each function of the user's that was found.
        files: The files, or the cells of a notebook, in which those functions stand.
        values: The numbers, words and kinds of layer, by where each was found. An array, a table or the state
            of a generator stands as a number that sums it up.
    """

    def __init__(
        self, module: nn.Module, package: str = "", every_method: bool = False, also: str = "forward"
    ) -> None:
        self._every_method = every_method
        self.code, self.files, self.values = set[str](), set[str](), dict[str, object]()
        self._tensors: dict[str, torch.Tensor] = {}
        self._constants: set[object] = set()
        self._classes: dict[type, list[type]] = {}
        self._package, self._names = package, {also, "forward", "backward", "__call__", "__getitem__"}
        # Holding each object keeps its address from being used again.
        self._seen: dict[int, tuple[str, object]] = {}
        # Each with the names among its attributes that a subclass or the object itself overrides.
        self._holders: list[tuple[str, dict[str, Any], set[str]]] = []
        for prefix, part in module.named_modules():
            self._visit(f"its attribute {prefix}." if prefix else "its attribute ", part)
        self._follow_names()

    @property
    def whole_numbers(self) -> set[int]:
        """Those among the values, and those that stand in the code."""
        return {x for x in (*self.values.values(), *self._constants) if type(x) is int}

    @property
    def texts(self) -> set[str]:
        """Those among the values, and those that stand in the code."""
        return {x for x in (*self.values.values(), *self._constants) if type(x) is str}

    @property
    def names(self) -> set[str]:
        """Those of the variables and attributes in the code."""
        return set(self._names)

    @property
    def of_libraries(self) -> list[tuple[str, object]]:
        """Those `objects` of a library's classes of which little or nothing was read."""
        kinds = (type, ModuleType, FunctionType, MethodType, nn.Module, torch.Tensor, np.ndarray)
        unread = [(place, x) for place, x in self.objects if not (isinstance(x, kinds) or is_a_collection(x))]
        return [(place, x) for place, x in unread if not (self._own_classes(type(x)) or _is_a_callback(x))]

    @property
    def objects(self) -> list[tuple[str, object]]:
        """All that was found other than numbers and words, each with where it was found first."""
        return [(place.rstrip(" ."), each) for place, each in self._seen.values()]

    @property
    def tensors(self) -> dict[str, int]:
        """A number that sums up each tensor that was found, other than a parameter or a buffer."""
        small = {place: x for place, x in self._tensors.items() if x.numel() <= _MOST_ENTRIES}
        return {place: _hashed(coarsely(x.detach().cpu().double().numpy())) for place, x in small.items()}

    def _follow_names(self) -> None:
        """An attribute counts once some function names it, and may lead to further functions."""
        is_growing = True
        while is_growing:
            is_growing = False
            for place, attributes, overridden in list(self._holders):
                for name in sorted(self._names & attributes.keys()):
                    value, is_growing = attributes.pop(name), True
                    # A class's default must not take the place of the value that overrides it.
                    kept = dict(self.values) if name in overridden and not inspect.isroutine(value) else {}
                    self._visit(f"{place}{name}", value)
                    self.values.update(kept)

    def _visit(self, place: str, value: Any) -> None:
        if not hasattr(value, "__class__"):
            # `isinstance` raises an error for such a proxy, as for the one in an open NumPy archive.
            return
        if isinstance(value, int | float | np.number | None):
            self.values[place] = value.item() if isinstance(value, np.number) else value
        elif isinstance(value, str):
            # A path says where results go, and differs from machine to machine.
            self.values[place] = "" if Path(value).is_absolute() else value
        elif isinstance(value, WRITTEN_OUT):
            self.values[place] = plain(value)
        elif id(value) not in self._seen:
            self._seen[id(value)] = place, value
            self._look_into(place, value)

    def _look_into(self, place: str, value: Any) -> None:
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random | torch.Generator):
            self.values[f"the random state of {place}"] = _state_of(value)
        elif type(value) is np.ndarray and value.dtype.kind in "biuf" and value.size <= _MOST_ENTRIES:
            self.values[place] = _hashed(coarsely(value))
        elif isinstance(value, pd.DataFrame | pd.Series) and value.size <= _MOST_ENTRIES:
            self.values[place] = _hashed(value.to_csv(float_format="%.6g", lineterminator="\n"))
        elif type(value) is torch.Tensor and value.layout == torch.strided:
            self._tensors[place] = value
        elif is_a_collection(value):
            for key, each in entries_of(value):
                self._visit(f"{place}[{plain(key)}]", each)
            if self._own_classes(type(value)):
                self._hold(place, value)
        elif isinstance(value, nn.Module):
            self._look_into_layer(place.removesuffix(" ").rstrip("."), value)
        elif isinstance(value, FunctionType):
            self._look_into_function(value)
        elif isinstance(value, functools.partial):
            self._visit(place, (value.func, value.args, value.keywords))
        elif inspect.ismethod(value):
            self._visit(place, (value.__func__, value.__self__))
        elif isinstance(value, staticmethod | classmethod):
            self._visit(place, value.__func__)
        elif isinstance(value, property):
            self._visit(place, value.fget)
        elif isinstance(value, functools.cached_property):
            self._visit(place, value.func)
        elif isinstance(value, enum.Enum):
            self._visit(place, value.value)
        elif _is_a_callback(value):
            # Lightning reads all of a callback's settings, whether or not the user's code names them.
            self.values[f"the kind of {place}"] = type(value).__name__
            self._hold(place, value)
            self._visit(place, {name: x for name, x in vars(value).items() if not inspect.isroutine(x)})
        elif inspect.isbuiltin(value) or isinstance(value, np.ufunc):
            self.values[place] = value.__name__
        elif not isinstance(value, ModuleType) or self._is_own_module(value):
            self._hold(place, value)
            if callable(value) and not isinstance(value, type):
                self._look_into_wrapper(place, value)

    def _look_into_wrapper(self, place: str, wrapper: Any) -> None:
        """A decorator keeps the user's function in an attribute, in a table there, or in its closure."""
        held = [*getattr(wrapper, "__dict__", {}).values(), *_closure_of(wrapper).values()]
        held += [x for each in held if isinstance(each, dict | MappingProxyType) for x in each.values()]
        # A library's interpolation, say, keeps its table.
        self._visit(f"the tables of {place}", [each for each in held if type(each) is np.ndarray])
        for each in filter(callable, held):
            inner = inspect.unwrap(each)
            if isinstance(inner, FunctionType) and self._is_own_function(inner):
                self._visit(place, each)

    def _is_own_function(self, function: FunctionType) -> bool:
        return is_users(function.__code__.co_filename, function.__module__, self._package)

    def _look_into_layer(self, place: str, layer: nn.Module) -> None:
        """Library code is not read, so all the settings of a library's layer count."""
        self._hold(place, layer)
        if any(hooks := [list(getattr(layer, name).values()) for name in _HOOKS]):
            self._visit(f"the hooks of {place}", hooks)
        if not self._own_classes(type(layer)):
            self.values[f"the kind of {place}"] = type(layer).__name__
            for name in sorted(vars(layer).keys() - OF_EVERY_MODULE - _SET_BY_A_TRAINER):
                self._visit(f"{place}.{name}", vars(layer)[name])

    def _look_into_function(self, function: FunctionType) -> None:
        if not self._is_own_function(function):
            self._look_into_wrapper(function.__name__, function)
            self.code.add(function.__qualname__)
            return
        codes = list(nested(function.__code__))
        self.code.update(map(code_as_text, codes))
        self.files.add(function.__code__.co_filename)
        self._holders.append((f"the function {function.__name__}.", dict(vars(function)), set()))
        self._constants.update(x for code in codes for x in code.co_consts)
        names = {name for code in codes for name in code.co_names}
        # A word in the code may be a name for `getattr`.
        self._names |= names | {x for code in codes for x in code.co_consts if isinstance(x, str)}
        loaded = {name for code in codes for name in globals_in(code)}
        # Of a script's globals, a worker has only those that the code loads. Elsewhere a global counts
        # even if only an attribute has its name, since the digests in stored studies were made so.
        for name in sorted(
            (loaded if function.__module__ == "__main__" else names) & function.__globals__.keys()
        ):
            self._visit(f"the variable {name}", function.__globals__[name])
        if loaded & _BY_A_TEXT:
            functions = {name: x for name, x in function.__globals__.items() if isinstance(x, FunctionType)}
            self._visit(f"the functions beside {function.__name__}", functions)
        for module in (each for code in codes for each in self._imported_by(code, function.__globals__)):
            self._visit(f"the module {module.__name__}", module)
        for name, value in _closure_of(function).items():
            self._visit(f"the variable {name} of {function.__name__}", value)
        self._visit(f"the defaults of {function.__name__}", (function.__defaults__, function.__kwdefaults__))

    def _imported_by(self, code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
        """The user's modules that the code imports as it runs. They are imported now, if they are not yet."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            # An import that fails here may lie on a branch that is never taken, or else fails in training.
            with suppress(Exception):
                if step.opname == "IMPORT_NAME" and (level.argval or self._is_own_name(step.argval)):
                    yield importlib.__import__(step.argval, scope, None, names.argval or (), level.argval)

    def _is_own_name(self, module: str) -> bool:
        top = module.partition(".")[0]
        spec = importlib.util.find_spec(top)
        if spec is None or not (spec.has_location or spec.submodule_search_locations):
            return False
        return is_users(spec.origin or next(iter(spec.submodule_search_locations or ())), top, self._package)

    def _hold(self, place: str, value: Any) -> None:
        """Keeps an object's attributes, with those of its classes that are the user's, until one is named."""
        classes = self._own_classes(value if isinstance(value, type) else type(value))
        # A method that is overridden may still be reached through `super`.
        found = [dict(vars(each)) for each in reversed(classes)]
        if self._every_method:
            self._names |= {name for each in found for name, x in each.items() if inspect.isroutine(x)}
        if not isinstance(value, type | torch.Tensor):
            slots = [name for each in found for name, x in each.items() if inspect.ismemberdescriptor(x)]
            own = {x: getattr(value, x, None) for x in slots} | getattr(value, "__dict__", {})
            found.append({name: x for name, x in own.items() if name not in OF_EVERY_MODULE})
        separator = " " if place == "its attribute" else "."
        for later, attributes in enumerate(found, 1):
            self._holders.append((f"{place}{separator}", attributes, set().union(*found[later:])))

    def _own_classes(self, kind: type) -> list[type]:
        if kind not in self._classes:
            self._classes[kind] = [
                x for x in kind.__mro__ if self._is_own_module(sys.modules.get(x.__module__))
            ]
        return self._classes[kind]

    def _is_own_module(self, module: ModuleType | None) -> bool:
        if module is None or module.__name__ == "__main__":
            return True
        # A folder without an `__init__.py` has no file.
        file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
        return file is not None and is_users(file, module.__name__, self._package)


def _is_a_callback(value: object) -> bool:
    return any(x.__name__ == "Callback" and "lightning" in x.__module__ for x in type(value).__mro__)


def is_a_collection(value: object) -> bool:
    """The environment and the list of loaded modules differ from process to process."""
    is_of_the_process = value is os.environ or value is sys.modules
    return isinstance(value, Mapping | Sequence | Set) and not (
        is_of_the_process or isinstance(value, nn.Module)
    )


def entries_of(collection: Any) -> list[tuple[object, object]]:
    """With their keys or places. A library's collection may fail to give them, and then counts as empty."""
    with suppress(Exception):
        if len(collection) <= _MOST_ENTRIES:
            ordered = sorted(collection, key=plain) if isinstance(collection, Set) else collection
            return list(ordered.items() if isinstance(ordered, Mapping) else enumerate(ordered))
    return []


def _closure_of(function: object) -> dict[str, object]:
    if not isinstance(function, FunctionType):
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if name != "__class__" and cell != type(cell)()}


def _state_of(generator: Any) -> int:
    if isinstance(generator, random.SystemRandom):
        return 0
    if isinstance(generator, torch.Generator):
        return _hashed(generator.get_state().numpy().tobytes())
    if isinstance(generator, np.random.Generator):
        return _hashed(generator.bit_generator.state)
    return _hashed(generator.getstate() if isinstance(generator, random.Random) else generator.get_state())


def _hashed(content: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(content).encode()).digest()[:8])
