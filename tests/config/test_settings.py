import math
import re
from itertools import product

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from problems import H100, ROOT

from tunnelmap import machine
from tunnelmap.cli import main
from tunnelmap.config import manual
from tunnelmap.config.compose import composed
from tunnelmap.models.settings import ModelSettings, channel_weights
from tunnelmap.store.keys import settings_frame
from tunnelmap.sweeps.planning.settings import checked
from tunnelmap.training.settings import Cell


def settings(*arguments):
    return checked(composed(arguments))


def test_the_configured_defaults_are_those_that_keys_leave_out():
    assert settings().cells == (Cell(),)


def test_the_presets():
    sizes = {"smoke": 3, "alpha": 34, "depth": 45, "init": 72, "phase": 1190}
    sizes |= {
        "protocol": 36,
        "scope": 72,
        "eps": 48,
        "epochs": 36,
        "box": 18,
        "xor": 10,
        "link": 48,
        "matched": 7,
        "width": 40,
        "bound": 374,
        "plane": 748,
    }
    assert sizes.keys() == {path.stem for path in (ROOT / "conf" / "grid").iterdir()}
    for name, cells in sizes.items():
        preset = settings(f"+grid={name}")
        assert (len(preset.cells), preset.out.parts[-2:]) == (cells, ("runs", name))


def test_the_command_line_overrides_a_preset():
    cells = settings("+grid=alpha", "model.alpha=null", "model.eps=20", "model.batch_norm=true").cells
    assert cells == (Cell(ModelSettings(eps=20)),)


def test_the_cells_are_the_product_of_the_axes():
    axes = (
        "model.eps=[1,2] model.delta=[1,3] model.depth=[1,2] model.width=[2,3] model.batch_norm=[true,false] "
        "model.init_scale=[1,2] model.init_scope=[blocks,all] model.block=[outer] model.activation=[tanh] "
        "train.epochs=[1,2] train.batch_size=[8,9] train.lr=[0.1,0.2] train.protocol=[plain,rollback] "
        "data.train_size=[50,60]"
    )
    values = {
        name.partition(".")[2]: yaml.safe_load(text) for name, text in (x.split("=") for x in axes.split())
    }
    found = settings_frame(settings(*axes.split()).cells)[list(values)]
    assert sorted(found.itertuples(index=False, name=None)) == sorted(product(*values.values()))


@pytest.mark.parametrize(
    ("eps", "delta", "alpha", "expected"),
    [
        (None, None, None, (1, 1)),
        (0.5, None, None, (0.5, 1)),
        (None, None, 0.1, (1, 0.1)),
        (None, None, 10, (0.1, 1)),
        (None, None, math.inf, (0, 1)),
        (None, None, 0, (1, 0)),
        (2, None, 10, (2, 20)),
        (None, 2, 10, (0.2, 2)),
        (None, 2, math.inf, (0, 2)),
        (0, None, math.inf, (0, 1)),
    ],
)
def test_any_two_of_eps_delta_and_alpha_give_the_third(eps, delta, alpha, expected):
    assert channel_weights(eps, delta, alpha) == expected


@given(st.integers(1, 10**6), st.integers(-9, 3), st.sampled_from([None, 0.3, 7]))
def test_alpha_comes_back_as_it_was_typed(digits, power, delta):
    alpha = float(f"{digits}e{power}")
    assert ModelSettings(*channel_weights(None, delta, alpha)).alpha == alpha


@pytest.mark.parametrize(
    ("typed", "alphas"),
    [
        (["model.alpha=[0.3,3e-1,0.30000000000000004,.3e0]"], [0.3]),
        (["model.alpha=[1,1.0]"], [1]),
        (["model.alpha=[1e-2,", "1]"], [0.01, 1]),
        (["model.alpha=0.1,1"], [0.1, 1]),
        (["model.alpha=0.1,", "1"], [0.1, 1]),
        (["model.alpha=range(2,5)"], [2, 3, 4]),
        (["model.alpha=range(0.1,0.35,0.1)"], [0.1, 0.2, 0.3]),
        (["+model.alpha=010"], [10]),
        (["model.alpha=inf"], [math.inf]),
    ],
)
def test_axes_as_people_type_them(typed, alphas):
    assert [cell.model.alpha for cell in settings(*typed).cells] == alphas


@pytest.mark.parametrize("name", ["r", "my runs/α=1 (new), #2", "010", "[a]"])
def test_out_is_text_and_relative_to_where_it_was_typed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert settings(f"out={name}").out == tmp_path / name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.dept=3", "unknown setting 'model.dept'; did you mean model.depth?"),
        ("+model.dept=3", "did you mean model.depth?"),
        ("epochs=3", "did you mean train.epochs?"),
        ("+grid=alfa", "grid must be alpha or bound or box"),
        ("data=spiral", "data must be ball or circle"),
        ("data=file", "needs data.path"),
        ("data=file data.path=absent.csv", "cannot read absent.csv"),
        ("data.path=points.csv", "data.path needs data=file"),
        ("data.dim=3", "data.dim needs data=ball"),
        ("data=ball data.dim=9", "data.dim must be at most 8"),
        ("data=xor model.activation=[tanh,relu]", "on data=xor needs a smooth activation"),
        ("model.activation=ReLU", "did you mean relu?"),
        ("model.activation=nowhere.f", "cannot import the activation"),
        ("model.inner_width=4", "needs model.block=canonical"),
        ("model.input_layer=false model.width=1", "needs model.width of at least 2"),
        ("model.init_weights={w:[1,2]}", "model.init_weights.w must be 10 × 2 × 2 finite numbers"),
        ("model.init_weights={w_tilde:[1]}", "this model's parts are w_in"),
        ("model.init_weights=[1,2]", "must be a mapping"),
        ("model.init_weights=absent.json", "cannot read 'absent.json'"),
        ("train.optimiser=sgd", "did you mean train.optimizer?"),
        ("train.track_every=[1,2]", "cannot be an axis"),
        ("train.track_every=1 train.epochs=1e4", "train.track_every must be at least 5"),
        ("train.engine=simd model.block=canonical model.width=5 model.inner_width=60", "got 300"),
        ("train.engine=simd model.activation=torch.atan", "needs a model that traces"),
        ("model.depth=-1", "model.depth must be at least 1, got -1"),
        ("model.depth=[3,2.5]", "model.depth must be a whole number, got 2.5"),
        ("model.depth=true", "model.depth must be a number"),
        ("model.depth=[[1,2]]", "model.depth must be a number"),
        ("model.depth={a:1}", "model.depth"),
        ("model.depth=null", "model.depth must be a number"),
        ("model.alpha=[]", "model.alpha is an empty axis"),
        ("model.depth=range(5,2)", "model.depth is an empty axis"),
        ("model.alpha=nan", "model.alpha must be a number, got nan"),
        ("train.lr=inf", "train.lr must be at most"),
        ("model.alpha=[1,2", "cannot read"),
        ("alpha", "cannot read 'alpha'"),
        ("model.alpha=interval(1,2)", "needs a list of values"),
        ("model.alpha=${nowhere}", "cannot compose"),
        ("model.batch_norm=no", "model.batch_norm must be true or false"),
        ("model.alpha=1 model.eps=1 model.delta=1", "at most two of"),
        ("model.eps=0 model.delta=0", "cannot both be 0"),
        ("model.eps=1 model.alpha=inf", "needs model.eps=1 and model.delta=inf"),
        ("train.batch_size=1", "at least 2 with model.batch_norm"),
        ("train.engine=[simd,torch]", "cannot be an axis"),
        ("train.engine=simd model.width=17", "at most 256 weights"),
        ("train.engine=simd device=cuda", "runs on the CPU"),
        ("device=cuda", "finds no GPU"),
        ("train.engine=cuda", "finds no GPU"),
        ("train.engine=cuda device=cpu", "runs on a GPU"),
        ("cluster.address=ray://head:10001", "the head's host:port"),
        ("cluster.address=head:99999", "the head's host:port"),
        ("shard=0/8", "from 1/8 to 8/8"),
        ("shard=9/8", "from 1/8 to 8/8"),
        ("shard=3", "from 1/8 to 8/8"),
        ("shard=1/99999", "at most 10,000 parts"),
        ("verdict.box=0", "verdict.box must be at least"),
        ("train.weight_bound=2", "needs model.batch_norm=false"),
        ("train.weight_bound=2 model.block=own_models.Gate", "needs a built-in block"),
        ("model.scale_blocks=2 model.block=own_models.Gate", "needs a built-in block"),
        ("model.scale_output=2 model._target_=own_models.Scaled", "does not reach"),
        ("model.scale_input=2 model.input_layer=false", "needs model.input_layer=true"),
        ("seeds=0", "seeds must be at least 1"),
        ("out=", "out must be the path of a folder"),
        ("seeds=1e12", "seeds must be at most"),
        ("+grid=phase seeds=100000", "at most 5,000,000 networks"),
        ("model.depth=range(1,1000) train.epochs=range(1,1000)", "at most 100,000 cells"),
        ("train.epochs=range(1,10000000000)", "at most 10,000 values"),
        ("train.epochs=1e6 seeds=5e6", "core-years"),
        ("model.depth=1000 model.width=64", "at most 4096"),
        ("model.depth=100 data.train_size=1e5 train.batch_size=1e5", "train.batch_size must be at most"),
    ],
)
def test_bad_settings_get_one_line_and_write_nothing(arguments, message, refused, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cards", list)
    assert message in refused("sweep", *arguments.split())
    assert not list(tmp_path.iterdir())


def test_a_data_set_brings_its_defaults_and_the_command_line_overrides_them():
    (cell,) = settings("data=parabola", "train.batch_size=20").cells
    assert (cell.model.width, cell.model.input_layer, cell.model.batch_norm, cell.batch_size) == (
        1,
        False,
        False,
        20,
    )
    assert settings("data.name=xor").cells == settings("data=xor").cells
    assert [cell.model.width for cell in settings("data=ball", "data.dim=[2,5]").cells] == [2, 5]


def test_an_inner_width_counts_only_where_there_is_one():
    cells = settings("model.block=[outer,canonical]", "model.inner_width=[1,5]").cells
    assert [cell.model.inner_width for cell in cells] == [0, 1, 5]


def test_weights_are_one_cell_however_they_are_given(tmp_path):
    (tmp_path / "start (1).json").write_text('{"w": [[[-5.0]], [[5]]]}')
    cells = [
        settings("data=parabola", "model.depth=2", f"model.init_weights={given}").cells
        for given in ("{w:[-5,5]}", tmp_path / "start (1).json")
    ]
    assert cells[0] == cells[1]
    assert cells[0][0].model.init_weights == '{"w":[-5.0,5.0]}'


def test_the_slower_engine_gets_one_line_of_notice(tmp_path, capsys):
    arguments = [
        "model.activation=[tanh,torch:atan,torch.cos]",
        "dry_run=true",
        "device=cpu",
        f"out={tmp_path}",
    ]
    assert main(["sweep", *arguments]) == 0
    (notice,) = (line for line in capsys.readouterr().out.splitlines() if "torch engine" in line)
    assert "torch.atan does not: it uses aten.atan" in notice


def test_a_users_own_preset(tmp_path, refused):
    preset = tmp_path / "grid" / "mine.yaml"
    preset.parent.mkdir()
    arguments = [f"hydra.searchpath=['file://{tmp_path}']", "+grid=mine"]
    preset.write_text("# @package _global_\nmodel:\n  alpha: [.5e1]\n")
    assert [cell.model.alpha for cell in settings(*arguments).cells] == [5]
    preset.write_text("# @package _global_\nmodel:\n  alhpa: 1\n")
    assert "did you mean model.alpha?" in refused("sweep", *arguments)
    preset.write_text("# @package _global_\nmodel:\n  alpha: 1\n", encoding="utf-8-sig")
    assert "byte-order mark" in refused("sweep", *arguments)


@pytest.mark.parametrize(
    ("arguments", "engine", "on_gpu"),
    [
        ("seeds=1", "cuda", True),
        ("device=cpu", "simd", False),
        ("train.engine=simd", "simd", False),
        ("model.width=17", "torch", True),
        ("train.engine=torch", "torch", True),
        ("train.engine=torch device=cpu", "torch", False),
        ("device=cuda", "cuda", True),
    ],
)
def test_the_choice_of_engine_beside_a_gpu(arguments, engine, on_gpu, monkeypatch):
    monkeypatch.setattr(machine, "cards", lambda: [H100])
    chosen = settings(*arguments.split())
    assert (chosen.engine_for(chosen.cells[0]), chosen.on_gpu(chosen.cells[0])) == (engine, on_gpu)


def test_a_dry_run_lists_the_cells_and_writes_nothing(tmp_path, capsys):
    assert main(["sweep", "+grid=smoke", "dry_run=true", f"out={tmp_path / 'study'}"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert re.findall(r"\d+|simd", lines[0]) == ["3", "16", "0", "48", "simd"]
    assert [line.split() for line in lines[1:5]] == [
        ["alpha", "missing"],
        ["0.01", "16"],
        ["1", "16"],
        ["100", "16"],
    ]
    assert lines[5].startswith("Expected time")
    assert not list(tmp_path.iterdir())


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert manual.table() in page, "paste what python -m tunnelmap.config.manual prints"
