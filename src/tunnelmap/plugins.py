"""Finds the things of which each is one file in a folder, such as the data sets and the goals."""

import functools
import importlib
import pkgutil
from typing import Any


@functools.cache
def plugins(package: str, attribute: str) -> dict[str, Any]:
    """That attribute of each of the package's modules that has one, by the module's name."""
    names = [each.name for each in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    modules = {name: importlib.import_module(f"{package}.{name}") for name in names}
    return {
        name: getattr(module, attribute) for name, module in modules.items() if hasattr(module, attribute)
    }
