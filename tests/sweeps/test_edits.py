"""A sweep from Python never runs on code that its file no longer holds."""

import importlib
import sys

import pytest
from commands import swept

import tunnelmap as tm

MINE = """
from torch import nn
from .shared import FACTOR
import own_data

class Block(nn.Linear):
    def __init__(self, width=2):
        super().__init__(width, width)

def squash(z):
    return z.tanh()

def drawn(rng):
    return own_data.rings(rng)

def size(network):
    return FACTOR
"""
SMALL = ["train.epochs=1", "model.depth=1", "seeds=1"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (folder := tmp_path / "lab").mkdir()
    for name, text in {"__init__": "", "mine": MINE, "shared": "FACTOR = 1", "other": ""}.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("lab.other")
    yield importlib.import_module("lab.mine")
    for name in ("lab", "lab.mine", "lab.shared", "lab.other"):
        del sys.modules[name]


@pytest.mark.parametrize("file", ["mine.py", "shared.py"])
@pytest.mark.parametrize(
    "setting",
    [
        "model.block=[outer,lab.mine.Block]",
        "model._target_=lab.mine.Block",
        "model.activation=lab.mine.squash",
        "data._target_=lab.mine.drawn",
        "measures=[lab.mine.size]",
    ],
)
def test_an_edited_file_is_named_before_any_work(mine, tmp_path, setting, file):
    (path := tmp_path / "lab" / file).write_text(path.read_text() + "\nMORE = 2")
    with pytest.raises(tm.InputError, match=f"{file} has changed since it was imported"):
        swept("train.epochs=1", "seeds=1", setting, out=tmp_path / "study")
    assert not (tmp_path / "study").exists()


def test_so_is_one_that_a_notebooks_function_uses(mine, tmp_path):
    (tmp_path / "lab" / "shared.py").write_text("FACTOR = 2")
    with pytest.raises(tm.InputError, match=r"shared\.py has changed"):
        swept(*SMALL, measures=lambda network: mine.size(network), out=tmp_path / "study")


def test_comments_other_files_and_reloaded_ones_are_no_obstacle(mine, tmp_path):
    (tmp_path / "lab" / "other.py").write_text("UNUSED = 1")
    (tmp_path / "lab" / "mine.py").write_text(MINE.replace("return FACTOR", "return FACTOR + 6"))
    importlib.reload(mine)
    (tmp_path / "lab" / "shared.py").write_text("# A remark.\nFACTOR = 1")
    assert swept(*SMALL, measures=mine.size, out=tmp_path / "study").networks["size"].tolist() == [7]
