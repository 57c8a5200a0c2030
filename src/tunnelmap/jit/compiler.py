"""Compiles Python functions with Numba on first use, and keeps them on disk.

Numba's own cache misses edits to a callee in another file, and processes that compile at once can
corrupt its index. So each specialisation gets a folder of its own, named by a hash of every source
it can draw on, and is compiled under a lock.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from tunnelmap.jit.cache import cache_folder, source_digest

Function = TypeVar("Function", bound=Callable[..., Any])


def inline(function: Function) -> Function:
    """A part of a kernel: compiled into its callers, and not callable from Python."""
    options = {
        "error_model": "numpy",
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """A compiled entry point. Arrays must be C-contiguous, and every call must have the first one's types."""
    compiled: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not compiled:
            compiled.append(_compile(function, tuple(numba.typeof(arg) for arg in args)))
        if not all(arg.flags.c_contiguous for arg in args if type(arg) is np.ndarray):
            raise ValueError(f"{function.__name__} needs contiguous arrays")
        return compiled[0](*args)

    return cast(Function, call)


def _files_behind(function: Callable[..., Any]) -> Iterator[Path]:
    """Its own, and those of the kernels' parts that it calls. Constants must be defined in one of these."""
    yield Path(function.__code__.co_filename)
    for each in inspect.getclosurevars(function).globals.values():
        if hasattr(each, "py_func"):
            yield from _files_behind(each.py_func)


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(error_model="numpy", nogil=True)(function)
    sources = source_digest((Path(__file__), *sorted(set(_files_behind(function)))))
    identity = f"{sources} {function.__module__} {signature} {numba.__version__} {sys.version}"
    with cache_folder(function.__name__, identity) as folder:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            # Numba would load damaged machine code, and crash in it.
            if not (folder / _checksum(folder)).exists():
                _clear(folder)
            dispatcher.enable_caching()
            dispatcher.compile(signature)
            (folder / _checksum(folder)).touch()
        except Exception:
            # A cache that is damaged, or on a full disk, costs time and nothing else.
            _clear(folder)
            if signature not in dispatcher.overloads:
                dispatcher = numba.njit(signature, error_model="numpy", nogil=True)(function)
        finally:
            numba.config.CACHE_DIR = previous
    # Past the dispatcher, which would take longer to type the arguments than many calls last.
    return cast(Callable[..., Any], dispatcher.overloads[signature].entry_point)


def _checksum(folder: Path) -> str:
    """The name of the empty file that vouches for the folder's code."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(folder.rglob("*.nb?")))).hexdigest()


def _clear(folder: Path) -> None:
    for file in list(folder.rglob("*.nb?")):
        file.unlink()
