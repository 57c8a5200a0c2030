"""What a user's training can reach is noticed when it is edited, and is not shared between networks."""

import importlib
import io
import sys
import warnings

import numpy as np
import pytest
import torch
from commands import command_here, finish, start, sweep_here
from plain_lightning import cell_of

import tunnelmap as tm
from tunnelmap.errors import InputWarning
from tunnelmap.graph.tracing.memory import Snapshot
from tunnelmap.graph.tracing.reach import Reach
from tunnelmap.store import sources
from tunnelmap.store.folder import Folder
from tunnelmap.training.own.source_digests import digests_of_code

SMALL = "train.epochs=2 data.train_size=64 seeds=2 wandb.mode=disabled"
SOURCE = """
import argparse, functools, io, pathlib
import numpy as np, pandas, pytorch_lightning as pl, scipy.interpolate, torch

COSTS = torch.tensor([1.0, 1.0])

def loss(model, points, labels):
    return (COSTS[(labels > 0).long()] * (model(points) - labels).square().WRAP()).mean()

class Clip(torch.autograd.Function):
    forward = staticmethod(lambda _, z: z.clone())
    backward = staticmethod(lambda _, gradient: gradient.clamp(max=1e9))

def bent(z):
    return Clip.apply(z).tanh()

class Decay(pl.Callback):
    def on_train_epoch_end(self, trainer, module):
        module.layer.bias.data.mul_(0.9)

class Lit(pl.LightningModule):
    def __init__(self, penalty=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, points):
        return self.layer(points)[:, 0]

    def training_step(self, batch):
        return loss(self, *batch) + self.hparams.penalty * self.layer.bias.square().sum()

    def configure_optimizers(self):
        optimiser = torch.optim.Adam(self.parameters(), lr=0.01, betas=(0.9, 0.999))
        return [optimiser], [torch.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)]

class Called(Lit):
    def configure_callbacks(self):
        return Decay()

STOP = pl.callbacks.EarlyStopping("loss", patience=2, min_delta=9.0)

class Stopped(Lit):
    def training_step(self, batch):
        self.log("loss", found := super().training_step(batch))
        return found

    def configure_callbacks(self):
        return [STOP]

RAMP, TABLE = np.sqrt, scipy.interpolate.interp1d([0, 5, 9], [0, 0, 1])

CAPS = pandas.DataFrame({"cap": [10.0]})

def late(epoch):
    return CAPS.loc[0, "cap"] * (epoch >= late.start)

late.start = 3

def early(epoch):
    return epoch < 4

class Ramped(Lit):
    name = "early"

    def training_step(self, batch):
        ramps = RAMP, TABLE, late, globals()[self.name]
        return super().training_step(batch) * sum(float(each(self.current_epoch)) for each in ramps)

LOG = io.StringIO("1")

class Hidden(Lit):
    def training_step(self, batch):
        return super().training_step(batch) * (1 + self.current_epoch * int(LOG.getvalue()))

@functools.cache
def options():
    parser = argparse.ArgumentParser()
    parser.add_argument("share", type=float)
    return parser.parse_args()

SHARES = pathlib.Path(__file__).with_name("a.txt")

class Late(Lit):
    def on_train_epoch_end(self):
        if self.current_epoch == 35:
            self.layer.bias.data.mul_(options().share * float(SHARES.read_text()))

class Fresh(Stopped):
    def configure_callbacks(self):
        return [pl.callbacks.EarlyStopping("loss", patience=2, min_delta=9.0)]
"""
OF_THE_LOSS = [("1.0, 1.0", "1.0, 2.0"), ("square().WRAP", "abs().WRAP")]
OF_THE_MODULE = [("penalty=0.1", "penalty=0.2"), ("0.999", "0.99"), ("1, 0.5", "1, 0.7"), *OF_THE_LOSS]
OF_THE_RAMPS = [
    ("np.sqrt", "np.square"),
    ("0, 0, 1", "0, 0, 2"),
    ("start = 3", "start = 6"),
    ("< 4", "< 5"),
    ("[10.0]", "[0.0]"),
]


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Saves `edited.py` with one replacement in the source, as if before a new start of Python."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(old, new, wrap="clone"):
        (tmp_path / "edited.py").write_text(SOURCE.replace(old, new).replace("WRAP", wrap))
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()
        tm.user_code.forget()

    return save


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "wrap", "edits"),
    [
        ("model.depth=1 train.loss=edited.loss", "clone", OF_THE_LOSS),
        ("model.depth=1 train.loss=edited.loss", "atan", OF_THE_LOSS),
        ("model._target_=edited.Lit", "clone", OF_THE_MODULE),
        ("model._target_=edited.Called", "clone", [*OF_THE_MODULE, ("mul_(0.9)", "mul_(0.8)")]),
        ("model._target_=edited.Stopped", "clone", [("9.0)\n\nclass Stopped", "8.0)\n\nclass Stopped")]),
        ("model._target_=edited.Ramped", "clone", OF_THE_RAMPS),
    ],
)
def test_every_edit_to_the_training_makes_a_new_cell_and_a_comment_none(edit, setting, wrap, edits):
    def cell_after(old, new):
        edit(old, new, wrap)
        return cell_of(setting)

    first = cell_after("", "")
    assert cell_after("def loss", "# A comment.\ndef loss") == first
    assert len({first, *(cell_after(*each) for each in edits)}) == 1 + len(edits)


@pytest.mark.slow
def test_an_edit_that_no_digest_shows_is_warned_of_unless_the_training_traces(tmp_path, edit, undrawn):
    def is_warned(name, out, old="", new=""):
        edit(old, new)
        _, warned = command_here(
            "sweep", f"model._target_=edited.{name}", *SMALL.split(), f"out={tmp_path / out}"
        )
        return "changed in the module edited" in warned

    hidden = 'StringIO("1")', 'StringIO("2")'
    assert not is_warned("Hidden", "a")
    assert not is_warned("Hidden", "a", "def loss", '"""A remark."""\n# Another.\ndef loss')
    assert not is_warned("Hidden", "b", *hidden)
    assert (
        "differ in the module edited"
        in command_here("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "c")[1]
    )
    assert is_warned("Hidden", "a", *hidden)
    assert is_warned("Hidden", "a", *hidden)
    (tmp_path / "a" / "sources.json").unlink()
    assert not is_warned("Hidden", "a", *hidden)
    assert not is_warned("Lit", "d")
    assert not is_warned("Lit", "d", *hidden)


def test_an_edit_to_an_activation_that_does_not_trace_is_warned_of(tmp_path, edit, undrawn):
    def printed(*change):
        edit(*change)
        return command_here(
            "sweep", "model.activation=edited.bent", "model.depth=1", *SMALL.split(), f"out={tmp_path / 'a'}"
        )

    assert "changed" not in printed("", "")[1]
    out, warned = printed("max=1e9", "max=2e9")
    assert "the stored networks of edited.bent are kept" in out
    assert "changed in the module edited" in warned


def test_the_script_and_a_module_that_a_text_names_count_as_sources(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "run.py"), raising=False)

    def digests(script, schedule):
        (tmp_path / "run.py").write_text(script)
        (tmp_path / "late.py").write_text(schedule)
        found = digests_of_code("__main__.Lit", [str(tmp_path / "run.py")], ['{"kind": "late.Drop"}'])
        return found["the script"], found["the module late"]

    first = digests("ramp = 1\ntm.sweep(seeds=2)\nplot()", "factor = 1")
    assert digests("ramp = 1\ntm.sweep(seeds=16)\nplot(2)", "factor = 1  # A comment.") == first
    assert not {*first} & {*digests("ramp = 1.5\ntm.sweep(seeds=2)\nplot()", "factor = 0.5")}


@pytest.mark.slow
def test_a_librarys_object_has_a_digest_of_its_numbers_that_every_process_finds():
    code = (
        "import pandas, scipy.stats, torch\n"
        "from tunnelmap.training.own.object_digests import digest_of\n"
        "for x in 1., 2.: print(*map(digest_of, [torch.distributions.Normal(0, x), scipy.stats.norm(x), "
        "pandas.Series({'gamma': x})]))"
    )
    first, second = (finish(start([sys.executable, "-c", code], PYTHONHASHSEED=seed))[0] for seed in "12")
    assert first == second
    assert len(set(first.split())) == 6


@pytest.mark.slow
@pytest.mark.parametrize("code", ["train.loss=edited.loss model.depth=2", "model._target_=edited.Lit"])
def test_an_edit_to_the_loss_in_evaluation_mode_alone_is_warned_of(tmp_path, edit, code):
    def sweep():
        tm.sweep(*f"{code} {SMALL} executor=local".split(), out=tmp_path / "study")

    edit("", "")
    sweep()
    with warnings.catch_warnings(action="error", category=InputWarning):
        sweep()
    edit("WRAP()).mean()", "WRAP()).mean() if model.training else model(points).mean()")
    with pytest.warns(InputWarning, match=r"in evaluation mode, edited\.\w+ now gives .* old train_loss"):
        sweep()


def test_a_gradient_of_0_in_place_of_none_is_refused_where_weights_decay(tmp_path, edit):
    def cells_with(term):
        edit("(model(points) - labels)", f"(model.output(points)[:, 0] - labels{term})")
        return [cell_of(f"train.loss=edited.loss model.depth=1 train.weight_decay={x}") for x in (0, 0.1)]

    sources.record(folder := Folder(tmp_path), before := cells_with(""))
    sources.check_for_edits(folder, before)
    plain, decaying = after = cells_with(" + 0 * model.input.bias.sum()")
    assert after == before
    sources.check_for_edits(folder, [plain])
    with pytest.raises(tm.InputError, match="differ in the parameters that get no gradient"):
        sources.check_for_edits(folder, [decaying])


def test_a_librarys_object_that_is_set_from_outside_is_warned_of(tmp_path, edit):
    edit("", "")
    arguments = f"model._target_=edited.Hidden {SMALL}"
    sources.record(Folder(tmp_path), [cell_of(arguments)])
    sys.modules["edited"].LOG = io.StringIO("2")
    tm.user_code.forget()
    with pytest.warns(InputWarning, match="changed in the variable LOG"):
        sources.check_for_edits(Folder(tmp_path), [cell_of(arguments)])


def test_the_command_line_and_the_choice_of_a_file_are_watched_though_they_are_read_late(
    tmp_path, edit, monkeypatch
):
    def cell_with(share, file):
        edit("", "")
        monkeypatch.setattr(sys, "argv", ["run.py", share])
        importlib.import_module("edited").SHARES = tmp_path / file
        (tmp_path / file).write_text(share)
        return cell_of(f"model._target_=edited.Late {SMALL}")

    sources.record(Folder(tmp_path), [cell_with("0.1", "a.txt")])
    with warnings.catch_warnings(action="error", category=InputWarning):
        sources.check_for_edits(Folder(tmp_path), [cell_with("0.1", "a.txt")])
    with pytest.warns(InputWarning, match=r"changed in the command line, the file \S+a\.txt\. No"):
        sources.check_for_edits(Folder(tmp_path), [cell_with("0.9", "b.txt")])


def test_a_file_that_training_names_and_its_optimisers_options_are_watched_but_no_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def cell_with(cost, smoothing):
        np.savez("costs.npz", cost=cost)
        monkeypatch.setenv("SMOOTHING", smoothing)
        tm.user_code.forget()
        return cell_of(f"model._target_=own_state.Reading {SMALL}")

    sources.record(Folder(tmp_path), [cell_with(1, "0.9")])
    with pytest.warns(
        InputWarning, match=r"changed in its optimiser, the environment, the file costs\.npz\. No"
    ):
        sources.check_for_edits(Folder(tmp_path), [cell_with(2, "0.5")])


def test_a_scripts_global_counts_only_where_its_code_loads_it():
    def reached(**variables):
        script = {"__name__": "__main__", **variables}
        exec(compile("def forward(x): return x.n * gain", "run.py", "exec"), script)
        module = torch.nn.Module()
        module.function = script["forward"]
        return Reach(module).values

    assert reached(gain=2, n=1) == reached(gain=2) != reached(gain=3)


def test_a_callback_that_modules_share_starts_afresh_for_each(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stopping.py").write_text(SOURCE.replace("WRAP", "clone"))
    settings = SMALL.replace("epochs=2", "epochs=6")
    shared, fresh = (
        sweep_here(tmp_path / name, f"{settings} model._target_=stopping.{name}")[1].networks
        for name in ("Stopped", "Fresh")
    )
    assert shared["weights_digest"].tolist() == fresh["weights_digest"].tolist()


def test_an_open_archive_among_the_variables_is_read(tmp_path):
    np.savez(tmp_path / "costs.npz", cost=np.array(2.0))
    module = torch.nn.Module()
    with np.load(tmp_path / "costs.npz") as archive:
        module.archive, module.reader = archive, archive.f
        assert any("cost" in place for place in Snapshot(module, "", {}).content)
