"""Keeps compiled kernels on disk, each in a folder that is named by all that it depends on."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

_CHECKSUM_BYTES = 32


def environment(name: str) -> str | None:
    """The variable TUNNELMAP_<name>, or else NUMBA_<name>, which users of earlier releases have set."""
    return os.environ.get(f"TUNNELMAP_{name}", os.environ.get(f"NUMBA_{name}"))


def cached(name: str, identity: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives. A cache that is damaged, or on a full disk, costs time and nothing else."""
    with cache_folder(name, identity) as folder:
        path = folder / "code"
        with suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
                return stored[_CHECKSUM_BYTES:]
        content = make()
        with suppress(OSError):
            path.write_bytes(hashlib.sha256(content).digest() + content)
        return content


@contextmanager
def cache_folder(name: str, identity: str) -> Iterator[Path]:
    """The folder of one kernel, locked against other processes."""
    own = f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    with ExitStack() as stack:
        try:
            folder = cache_root() / own
            folder.mkdir(exist_ok=True)
            stack.enter_context(FileLock(folder / "lock", is_singleton=True))
        except OSError:
            # The disk is full. Nothing can be written to this folder either, so the kernel is not kept.
            folder = cache_root() / "absent" / own
        yield folder


@functools.cache
def source_digest(paths: tuple[Path, ...]) -> str:
    """Of these files, and of the Python files in these folders."""
    files = sorted(file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path]))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def cache_root() -> Path:
    """Where kernels are kept: a temporary folder when the usual one cannot be written."""
    try:
        root = Path(environment("CACHE_DIR") or platformdirs.user_cache_dir()).absolute() / "tunnelmap"
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root, buffering=0) as probe:
            probe.write(b"0")
    except (OSError, RuntimeError):
        root = Path(tempfile.mkdtemp(prefix="tunnelmap-kernels-")) / "tunnelmap"
        root.mkdir()
        atexit.register(shutil.rmtree, root.parent, ignore_errors=True)
    return root
