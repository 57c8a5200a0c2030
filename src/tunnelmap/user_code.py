"""The registry of users' code, which settings name by an import path even if it stands in a notebook."""

import functools
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, cast

from tunnelmap.errors import InputError, first_line

# The code that another process could not import, by its path. Workers get it from the driver.
GIVEN: dict[str, Any] = {}
_CACHES: list[Any] = []
_KEPT: set[str] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", name))


def as_import_path(given: object) -> str:
    """With a dot for the colon that may follow the module; empty if this is no import path."""
    path = given.replace(":", ".", 1) if isinstance(given, str) else ""
    return path if is_import_path(path) else ""


def package_of(path: str) -> str:
    return path.partition(".")[0]


def path_of(code: Any) -> str:
    """An import path for a class or function, which `resolved` knows even where no import would find it."""
    named = getattr(code, "func", code)
    name = getattr(named, "__qualname__", type(named).__qualname__).rpartition("<locals>.")[2]
    module = getattr(named, "__module__", None) or "__main__"
    with suppress(Exception):
        if module != "__main__" and pkgutil.resolve_name(f"{module}.{name}") is code:
            return f"{module}.{name}"
        # PyTorch's functions give the names of private classes and modules as theirs.
        top = module.partition(".")[0]
        if getattr(sys.modules[top], named.__name__) is code and top != "__main__":
            return f"{top}.{named.__name__}"
    stem = re.sub(r"[^\w.]", "", f"{module}.{name}")
    path = next(x for x in (f"{stem}{f'_{k}' * (k > 1)}" for k in count(1)) if GIVEN.get(x, code) is code)
    GIVEN[path] = code
    return path


def resolved(path: str) -> Any:
    """What the path names. It is sought in the working directory too, as `python -m` would."""
    if path not in GIVEN:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        if not path.startswith("__main__."):
            return pkgutil.resolve_name(path)
        GIVEN[path] = pkgutil.resolve_name(path)
    return GIVEN[path]


def function_at(path: str) -> Any:
    try:
        found = resolved(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {first_line(error)}") from None
    if not callable(found):
        raise InputError(f"{path} must be a function or a class, got {type(found).__name__}")
    return found


def pickled(code: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(code))
    except Exception as error:
        raise InputError(f"your code cannot be sent to the workers: {first_line(error)}") from None


def cached_by_path(function: Function) -> Function:
    """Caches what follows from the code at an import path, until `forget`."""
    cached = functools.lru_cache(maxsize=1024)(function)
    _CACHES.append(cached)
    return cast(Function, cached)


def keep() -> None:
    """The code that has been given so far belongs to a module that lives on, so its paths stay its own."""
    _KEPT.update(GIVEN)


def forget() -> None:
    """Before a sweep, since a notebook may have given a name to other code since the last one."""
    for path in GIVEN.keys() - _KEPT:
        del GIVEN[path]
    for each in _CACHES:
        each.cache_clear()
