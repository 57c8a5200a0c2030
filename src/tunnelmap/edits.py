"""Notices that a file of the user's has been edited, since this process imported it or a study used it.

Python keeps no record of what it imported, so `watch` notes each source as it is found.
"""

import ast
import hashlib
import linecache
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Sequence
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
        is_library = path and all(map(_is_installed, path))
        # A search for a module that is loaded imports nothing, unless it is the `target` of a reload.
        if not is_library and (target or name not in sys.modules):
            _note(name, getattr(PathFinder.find_spec(name, path), "origin", None))


def watch() -> None:
    for name, module in list(sys.modules.items()):
        with suppress(Exception):
            # Around `getattr`, which would load a lazy module.
            _note(name, object.__getattribute__(module, "__file__"))
    sys.meta_path.insert(0, _Watcher)


def _is_installed(path: str) -> bool:
    is_within = any(f"{path}{os.sep}".startswith(each + os.sep) for each in _NOT_THE_USERS)
    return is_within or "site-packages" in str(path) or "dist-packages" in str(path)


def _note(name: str, file: object) -> None:
    _SOURCES.pop(name, None)
    if isinstance(file, str) and file.endswith(".py") and not _is_installed(file) and name != "__main__":
        with suppress(OSError):
            _SOURCES[name] = Path(file), Path(file).read_bytes()


def edited(paths: Iterable[str]) -> Path | None:
    """A file whose code has changed, among the modules of these import paths and all that they import."""
    return next((file for file, source in _imported(paths) if _code_in(source) != _code_at(file)), None)


def digest_of_code(files: Collection[str]) -> str:
    """Of all the code in these files or cells of a notebook, and in the user's files that they import."""
    sources: list[str | bytes] = []
    for file in files:
        linecache.checkcache(file)
        sources.append("".join(linecache.getlines(file)))
    names = [name for name, (file, _) in _SOURCES.items() if str(file) in files]
    names += [name for source in sources for name in _imports(source, "")]
    sources += [source for _, source in _imported(names)]
    return hashlib.sha256(
        repr(sorted({_code_in(each, _Training()) for each in sources})).encode()
    ).hexdigest()[:16]


class _Training(ast.NodeTransformer):
    """Leaves out docstrings, and the settings of a script's sweeps, which are in the keys of its cells."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return (
            node.func
            if ast.unparse(node.func) in ("tm.sweep", "tunnelmap.sweep")
            else self.generic_visit(node)
        )


def _imported(paths: Iterable[str]) -> Iterator[tuple[Path, bytes]]:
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
            waiting += _imports(source, name if file.stem == "__init__" else name.rpartition(".")[0])


def _parsed(source: str | bytes) -> ast.AST:
    """A text that is no Python stands as itself."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Constant(source)


def _code_in(source: str | bytes, part: ast.NodeTransformer | None = None) -> str:
    """Comments and layout do not count."""
    return ast.dump(part.visit(_parsed(source)) if part else _parsed(source))


def _code_at(file: Path) -> str:
    with suppress(OSError):
        return _code_in(file.read_bytes())
    return ""


def _imports(source: str | bytes, package: str) -> Iterator[str]:
    for node in ast.walk(_parsed(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{each.name}" for each in node.names)
