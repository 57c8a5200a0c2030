"""Each argument of each public function, in turn, gets values of the wrong type."""

import inspect
from dataclasses import fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
import torch
from problems import FIXTURES, ROOT, well

import tunnelmap as tm

NET = replace(well(2, 0.5), w=np.zeros((1, 4, 4)), b=np.zeros((1, 4)), delta=0.1)
ODE, MLP, STUDY = tm.NeuralODE.from_resnet(NET), tm.MLP.from_resnet(NET), tm.load(FIXTURES / "format-1")
NETWORKS = pd.read_parquet(ROOT / "analysis" / "results" / "phase" / "networks.parquet").query(
    "seed < 2 and init_scale == 1 and batch_norm and depth in (2, 5) and alpha in (0.1, 1)"
)
WRONG = ["text", object(), {"a": 1}, [[1, 2], [3]], 1j, pd.DataFrame({"a": [1, 2]})]


class Field(torch.nn.Module):
    def forward(self, time, state):
        return -state


# A valid value for each argument that has no default.
VALID = {
    **dict.fromkeys(["network", "subject"], NET),
    **{"networks": NETWORKS, "setting": "depth", "first": 2, "second": 5, "points": np.zeros((3, 2))},
    **{"record": NET.to_dict(), "model": torch.nn.Linear(2, 1), "history": [NET], "path": "film.gif"},
    **{
        "field": Field(),
        "cost": torch.sum,
        "state": torch.ones(2),
        "start": 0,
        "end": 1,
        "alpha": 1,
        "function": abs,
        "ranges": [(0, 1)],
        "depth": 1,
        "frame": NETWORKS,
    },
    **{name: getattr(MLP, name) for name in ("weights", "biases", "activated")},
}
RESULTS = ("Distance", "InputError", "Outcome", "Shape", "Verdict")
CALLS = {name: getattr(tm, name) for name in tm.__all__ if name not in RESULTS} | {
    f"{type(owner).__name__}.{name}": getattr(owner, name)
    for owner in (NET, ODE, MLP, STUDY)
    for name, found in vars(type(owner)).items()
    if not name.startswith("_") and inspect.isroutine(found) and not isinstance(found, cached_property)
}
# What takes any keyword is given this one.
KEYWORD = {"sweep": "seeds", "DataModule": "data", "NetworkModule": "model", "adjoint_gradients": "method"}
KEYWORD |= {"Study.network": "alpha", "Study.history": "alpha"}


@pytest.mark.parametrize("name", CALLS)
def test_a_value_of_the_wrong_type_raises_an_input_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(CALLS[name]).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    if name in ("Network", "NeuralODE"):
        named = [inspect.Parameter(x.name, inspect.Parameter.KEYWORD_ONLY) for x in fields(NET)]
    valid = {x.name: (vars(NET) | VALID)[x.name] for x in named if x.default is x.empty}
    faults = []
    for argument in [*(each.name for each in named), *[KEYWORD.get(name)] * (name in KEYWORD)]:
        for value in [*WRONG, *[None] * (valid.get(argument) is not None)]:
            try:
                CALLS[name](**valid | {argument: value})
                # A frame counts as a list of its columns, or of its rows.
                assert isinstance(value, pd.DataFrame), "it is accepted"
            except tm.InputError:
                pass
            except Exception as error:
                faults.append(f"{argument}={value!r}: {error!r}")
    assert faults == []


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (FIXTURES / "absent", "there is no such folder"),
        (FIXTURES / "verdicts.jsonl", "it is a file"),
        (FIXTURES, "did you mean .*format-1"),
        (FIXTURES / "format-1" / "shards", "did you mean .*format-1"),
        (ROOT / "analysis" / "results" / "phase", "pandas.read_parquet"),
    ],
)
def test_a_folder_that_is_no_study_is_told_apart(path, message):
    with pytest.raises(tm.InputError, match=message):
        tm.load(path)
