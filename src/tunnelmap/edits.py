"""Notices that a file of the user's has been edited since this process imported it.

Python keeps no record of what it imported, so `watch` notes each source as it is found.
"""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

_NOT_THE_USERS = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))
# By the module's name, its file and what that held.
_SOURCES: dict[str, tuple[Path, bytes]] = {}


class _Watcher:
    """A finder that leaves every import to the others."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        is_library = path and all(map(is_installed, path))
        # A search for a module that is loaded imports nothing, unless it is the `target` of a reload.
        if not is_library and (target or name not in sys.modules):
            _note(name, getattr(PathFinder.find_spec(name, path), "origin", None))


def watch() -> None:
    for name, module in list(sys.modules.items()):
        with suppress(Exception):
            # Around `getattr`, which would load a lazy module.
            _note(name, object.__getattribute__(module, "__file__"))
    sys.meta_path.insert(0, _Watcher)


def is_installed(path: str) -> bool:
    is_within = any(f"{path}{os.sep}".startswith(each + os.sep) for each in _NOT_THE_USERS)
    return is_within or "site-packages" in str(path) or "dist-packages" in str(path)


def _note(name: str, file: object) -> None:
    _SOURCES.pop(name, None)
    is_a_script = name in ("__main__", "__mp_main__")
    if isinstance(file, str) and file.endswith(".py") and not is_installed(file) and not is_a_script:
        with suppress(OSError):
            _SOURCES[name] = Path(file), Path(file).read_bytes()


def imported_files() -> dict[str, Path]:
    """The user's modules that this process has imported, by name."""
    return {name: file for name, (file, _) in _SOURCES.items() if name in sys.modules}


def edited(paths: Iterable[str]) -> Path | None:
    """A file whose code has changed, among the modules of these import paths and all that they import."""
    return next((file for file, source in sources_of(paths) if not _is_unchanged(file, source)), None)


def sources_of(paths: Iterable[str]) -> Iterator[tuple[Path, bytes]]:
    """The user's files that these import paths lead to, with what they held when they were imported."""
    waiting, seen = list(paths), set[str]()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if name in _SOURCES and name in sys.modules:
            file, source = _SOURCES[name]
            yield file, source
            with suppress(SyntaxError, ValueError):
                waiting += _imports(
                    ast.parse(source), name if file.stem == "__init__" else name.rpartition(".")[0]
                )


def _is_unchanged(file: Path, source: bytes) -> bool:
    """Comments and layout do not count."""
    with suppress(OSError, SyntaxError, ValueError):
        return ast.dump(ast.parse(file.read_bytes())) == ast.dump(ast.parse(source))
    return False


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{each.name}" for each in node.names)
