"""Compiles kernels on first use, and keeps them on disk.

Numba's own cache misses edits to a callee in another file, and processes that compile at once can
corrupt its index. So each specialisation gets a folder of its own, named by a hash of every source
it can draw on, and is compiled under a lock.
"""

import atexit
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from filelock import FileLock
from numba.core.codegen import get_host_cpu_features

from tunnelmap.jit import lowering  # noqa: F401  (registers the lane operations)

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_SHARED_SOURCES = ("jit", "graph", "models")


def inline(function: Function) -> Function:
    """A part of a kernel: compiled into its callers, and not callable from Python."""
    options = {
        "error_model": "numpy",
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, numba.njit(**options)(function))


def kernel(variant: Callable[..., Hashable] = lambda *_: None) -> Callable[[Function], Function]:
    """A compiled entry point. Arrays must be C-contiguous.

    Calls with the same `variant(*args)` must have the same argument types, which is not checked again.
    """

    def decorate(function: Function) -> Function:
        compiled: dict[Hashable, Callable[..., Any]] = {}

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            key = variant(*args)
            if key not in compiled:
                compiled[key] = _compile(function, tuple(numba.typeof(arg) for arg in args))
            if not all(arg.flags.c_contiguous for arg in args if type(arg) is np.ndarray):
                raise ValueError(f"{function.__name__} needs contiguous arrays")
            return compiled[key](*args)

        return cast(Function, call)

    return decorate


def float32_lanes() -> int:
    """One register's worth with AVX-512 or AVX. LLVM splits 8 lanes in two where registers are narrower."""
    features = numba.config.CPU_FEATURES
    return 16 if "+avx512f" in (get_host_cpu_features() if features is None else features) else 8


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(error_model="numpy", nogil=True)(function)
    with cache_folder(function, signature) as folder:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
            dispatcher.compile(signature)
        except Exception:
            # A cache that is damaged, or on a full disk, costs time and nothing else.
            for file in folder.rglob("*.nb?"):
                file.unlink()
            if signature not in dispatcher.overloads:
                dispatcher = numba.njit(signature, error_model="numpy", nogil=True)(function)
        finally:
            numba.config.CACHE_DIR = previous
    # Past the dispatcher, which would take longer to type the arguments than many calls last.
    return cast(Callable[..., Any], dispatcher.overloads[signature].entry_point)


@contextmanager
def cache_folder(function: Callable[..., Any], signature: tuple[Any, ...]) -> Iterator[Path]:
    """The folder of one specialisation, locked against other processes."""
    folders = (*_SHARED_SOURCES, function.__module__.split(".")[1])
    sources = tuple(_PACKAGE / folder for folder in folders)
    identity = f"{source_digest(sources)} {function.__module__} {signature} {numba.__version__} {sys.version}"
    folder = cache_root() / f"{function.__name__}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock", is_singleton=True):
        yield folder


def store(path: Path, content: bytes) -> None:
    """Write a file of a `cache_folder` whole or not at all."""
    with suppress(OSError):
        partial = path.with_suffix(".partial")
        partial.write_bytes(content)
        partial.replace(path)


@functools.cache
def source_digest(folders: tuple[Path, ...]) -> str:
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def cache_root() -> Path:
    """Where kernels are kept: a temporary folder when the usual one cannot be written."""
    try:
        root = (
            Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()).absolute() / "tunnelmap"
        )
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root, buffering=0) as probe:
            probe.write(b"0")
    except (OSError, RuntimeError):
        root = Path(tempfile.mkdtemp(prefix="tunnelmap-kernels-")) / "tunnelmap"
        root.mkdir()
        atexit.register(shutil.rmtree, root.parent, ignore_errors=True)
    return root
