"""Digests of a user's files. Comments and layout do not change those of their code."""

import ast
import functools
import hashlib
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from tunnelmap.edits import imported_files, is_installed
from tunnelmap.jit.cache import cache_root

FILE = "the file "
_OF_THE_ENVIRONMENT = frozenset({"environ", "getenv"})
_CODE = (".py", ".pyc")
# A longer one is no name of a file, and asking for it raises an error.
_LONGEST_NAME = 60


def digests_of_code(name: str, files: Iterable[str], texts: Iterable[str]) -> dict[str, str]:
    """Of all the user's code that the class or function `name` might use, by what a message calls it.

    That is each of their modules that is imported, or that its `texts` name and that lies beside its `files`.
    It is also the running script, and any of those files that is installed or is a notebook's cell.
    """
    files, words = set(files), set(re.findall(r"\w+(?:\.\w+)*", " ".join(texts)))
    modules = imported_files()
    for folder, word in product({Path.cwd(), *(Path(file).parent for file in files)}, words):
        for module in accumulate(word.split("."), "{}.{}".format):
            if len(module) < _LONGEST_NAME and (file := folder / f"{module.replace('.', '/')}.py").is_file():
                modules.setdefault(module, file)
    code = {f"the module {module}": _training_in(file) for module, file in modules.items()}
    script = getattr(sys.modules["__main__"], "__file__", "")
    if script and not is_installed(script):
        code["the script"] = _training_in(script, is_script=True)
    if others := files - {script, *map(str, modules.values())}:
        code[f"the code of {name}"] = repr(sorted(map(_training_in, others)))
    return {key: _digest(each) for key, each in code.items()}


def digests_of_the_process(names: Set[str], texts: Set[str]) -> dict[str, str]:
    """For code with these `names` and `texts`: of the command line and the environment, if it reads them."""
    found = {"the environment": environment_read(names, texts)} if names & _OF_THE_ENVIRONMENT else {}
    if any(name == "argv" or re.fullmatch(r"parse_\w*args\w*", name) for name in names):
        found["the command line"] = repr(sys.argv[1:])
    return {key: _digest(each) for key, each in found.items()}


def environment_read(names: Set[str], texts: Set[str]) -> str:
    """The variables that are set and that the `texts` name, if code with these `names` can read any."""
    named = sorted(texts & os.environ.keys()) if names & _OF_THE_ENVIRONMENT else []
    return "".join(f"{name}={os.environ[name]!r}" for name in named)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@contextmanager
def files_read() -> Iterator[set[str]]:
    """Collects the files that are opened for reading within it, but for code and the files of the system."""
    watches = _watches()
    watches.append(opened := set[str]())
    try:
        yield opened
    finally:
        watches.pop()


@functools.cache
def _watches() -> list[set[str]]:
    """An audit hook cannot be removed, so there is one, which serves whoever is in this list."""
    watches: list[set[str]] = []
    of_the_system = ("/proc/", "/sys/", "/dev/", str(cache_root()))

    def notice(event: str, arguments: tuple[Any, ...]) -> None:
        if watches and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, flags = str(Path(arguments[0]).absolute()), arguments[2]
            is_data = not (is_installed(path) or path.startswith(of_the_system) or path.endswith(_CODE))
            if is_data and not flags & (os.O_WRONLY | os.O_CREAT):
                watches[-1].add(path)

    sys.addaudithook(notice)
    return watches


def digests_of_files(files: Iterable[str], texts: Iterable[str]) -> dict[str, str]:
    """Of each file that a text names, in the working directory or beside one of the source `files`."""
    found = {}
    for folder, text in product(sorted({Path.cwd(), *(Path(file).parent for file in files)}), texts):
        # A text may be too long for the name of a file, or hold a character that none can have.
        with suppress(OSError, ValueError):
            if (path := folder / text).is_file() and path.suffix not in _CODE:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256")
                found[FILE + _shortened(path)] = digest.hexdigest()[:16]
    return found


def _shortened(path: Path) -> str:
    """So that a project which is moved with its studies has the same names."""
    return str(path.absolute()).removeprefix(f"{Path.cwd()}{os.sep}")


def _training_in(file: str | Path, is_script: bool = False) -> str:
    linecache.checkcache(str(file))
    return _without_remarks("".join(linecache.getlines(str(file))), is_script)


@functools.lru_cache(maxsize=1024)
def _without_remarks(source: str, is_script: bool) -> str:
    """Of a script, what follows its last sweep is left out too."""
    try:
        tree = _Training().visit(ast.parse(source))
    except (SyntaxError, ValueError):
        return source
    sweeps = [place for place, each in enumerate(tree.body, 1) if is_script and "sweep" in ast.dump(each)]
    return repr(list(map(ast.dump, tree.body[: max(sweeps, default=None)])))


class _Training(ast.NodeTransformer):
    """Leaves out docstrings, and the settings of a script's sweeps, which are in the keys of its cells."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_a_sweep = isinstance(node.func, ast.Attribute) and ast.unparse(node.func) in (
            "tm.sweep",
            "tunnelmap.sweep",
        )
        return node.func if is_a_sweep else self.generic_visit(node)
