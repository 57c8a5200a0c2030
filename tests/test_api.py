"""Every public name is documented, and its example runs."""

import doctest
import inspect
import shutil

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from commands import swept, without_ray
from problems import FIXTURES, ROOT

import tunnelmap as tm


def public():
    for name in tm.__all__:
        yield name, (found := getattr(tm, name))
        # A subclass of Lightning's overrides hooks, which Lightning documents.
        hooks = {
            x for base in getattr(found, "__mro__", ()) if "lightning" in base.__module__ for x in dir(base)
        }
        for own in vars(found).keys() - hooks if inspect.isclass(found) else ():
            if (
                not own.startswith("_")
                and inspect.isroutine(method := getattr(found, own))
                and callable(method)
            ):
                yield f"{name}.{own}", method


@pytest.mark.parametrize(("name", "found"), sorted(public()), ids=lambda x: x if isinstance(x, str) else "")
def test_a_docstring_has_every_argument_and_the_result(name, found):
    text = inspect.getdoc(found) or ""
    assert text.partition("\n\n")[0].endswith(".")
    if not inspect.isclass(found):
        signature = inspect.signature(found)
        assert [x for x in signature.parameters if x != "self" and f"{x}:" not in text] == []
        assert (
            "Returns:" in text
            or "InputError: Always" in text
            or signature.return_annotation in (None, "None")
        )
        assert "Example:" in text or "InputError: Always" in text


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """It has the files that the examples open."""
    folder = tmp_path_factory.mktemp("reader")
    swept(
        "model.depth=[1,2]", "train.epochs=4", "train.track_every=2", "seeds=4", out=folder / "runs" / "mine"
    )
    published = pd.read_parquet(ROOT / "analysis" / "results" / "phase" / "networks.parquet")
    (folder / "runs" / "phase").mkdir()
    published.query("init_scale == 1 and batch_norm and depth in (5, 10, 20) and seed < 32").to_parquet(
        folder / "runs" / "phase" / "networks.parquet"
    )
    shutil.copy(FIXTURES / "onnx" / "keras-sequential.onnx", folder / "model.onnx")
    return folder


@pytest.mark.parametrize("name", sorted(name for name, found in public() if ">>>" in (found.__doc__ or "")))
def test_an_example_gives_what_it_shows(name, readers_folder, monkeypatch):
    monkeypatch.chdir(readers_folder)
    names, text = {"tm": tm, "pd": pd, "pl": pl, "torch": torch}, inspect.getdoc(dict(public())[name])
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    with without_ray():
        failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, tried > 0) == (0, True)
