"""Every edit to what a module's code can reach changes what is found, and a new message changes nothing."""

import importlib
import itertools

import pytest
from torch import nn

from tunnelmap.graph.tracing.reach import Reach

HEAD = """
import collections, contextlib, dataclasses, fractions, functools, numpy as np, omegaconf, torch
class Net(torch.nn.Module):
    def forward(self, x):
        return helper(x)
"""
HELPER = "def helper(x):\n    return x * @"
USE = "\ndef helper(x):\n    return x * (3 in VALUE)"
EDITS = {
    "lru_cache": f"@functools.lru_cache\n{HELPER}",
    "script": f"@torch.jit.script\n{HELPER}",
    "vectorize": f"@np.vectorize\n{HELPER}",
    "stacked": f"@np.vectorize\n@functools.cache\n@torch.no_grad()\n{HELPER}",
    "registered": "@functools.singledispatch\ndef helper(x): ...\n@helper.register(int)\ndef _(x): return @",
    "set in the code": "def helper(x):\n    return x in {@, 7, 8}",
    "phrase in the code": "def helper(x):\n    return x == 'mode @'",
    "phrase in a call": "def helper(x):\n    x.choose('decay @')",
    "set": f"VALUE = {{@, 7}}{USE}",
    "range": f"VALUE = range(@){USE}",
    "deque": f"VALUE = collections.deque([@]){USE}",
    "fraction": f"VALUE = [fractions.Fraction(@, 3)]{USE}",
    "phrase": f"VALUE = 'step-decay @'{USE}",
    "configuration": f"VALUE = omegaconf.OmegaConf.create({{'a': [@], 'b': 0}}){USE}",
    "method of a list": f"class Own(list):\n    def __getitem__(self, k): return @\nVALUE = Own(){USE}",
    "slots": "@dataclasses.dataclass(slots=True)\nclass Own:\n    at: int\nown = Own(@)\n"
    "def helper(x):\n    return own.at",
}
HARMLESS = {
    "docstring": "def helper(x):\n    'Version @.'\n    return x",
    "error": "def helper(x):\n    if x:\n        raise ValueError(f'bad {x} number @')",
    "print": "def helper(x):\n    print('step @')\n    return x",
    "path": f"VALUE = '/logs/@'{USE}",
}
numbers = itertools.count()


@pytest.fixture
def found(tmp_path, monkeypatch):
    def of(source, value):
        name = f"reached_{next(numbers)}"
        lines = (line[:1] + line[1:].replace("@", value) for line in source.splitlines())
        (tmp_path / f"{name}.py").write_text(HEAD + "\n".join(lines) + "\n")
        monkeypatch.syspath_prepend(tmp_path)
        reach = Reach(importlib.import_module(name).Net())
        return reach.code, reach.values

    return of


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_is_found(found, source):
    assert found(source, "1") == found(source, "1") != found(source, "2")


@pytest.mark.parametrize("source", HARMLESS.values(), ids=HARMLESS)
def test_a_message_is_not(found, source):
    assert found(source, "1") == found(source, "2")


@pytest.mark.parametrize(
    "use",
    [
        "from FOLDER.tools import late; return late(x)",
        "import FOLDER.tools; return FOLDER.tools.late(x)",
        "from FOLDER import tools as t; return t.late(x)",
    ],
)
def test_a_helper_that_is_imported_inside_a_function_counts(use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def code_with(value):
        folder = tmp_path / f"reached_{next(numbers)}"
        folder.mkdir()
        (folder / "tools.py").write_text(f"def late(x):\n    return x * {value}\n")
        (folder / "net.py").write_text(f"{HEAD}def helper(x):\n    {use.replace('FOLDER', folder.name)}\n")
        importlib.invalidate_caches()
        found = Reach(importlib.import_module(f"{folder.name}.net").Net()).code
        return {text for text in found if folder.name not in text}

    assert code_with(2) == code_with(2) != code_with(3)


def test_a_default_of_the_class_never_hides_the_value_that_overrides_it():
    class Scaled(nn.Module):
        gain, shifts = 1.0, (0, 0)

        def forward(self, x):
            return self.gain * x + self.shifts[0]

    module = Scaled()
    module.gain, module.shifts = 2.0, (3, 4)
    values = Reach(module).values
    assert [values[f"its attribute {name}"] for name in ("gain", "shifts[0]")] == [2.0, 3]
