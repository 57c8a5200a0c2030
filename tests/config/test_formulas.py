"""Settings that are worked out for each cell."""

import json
import math

import pytest
from commands import cells, swept
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.config.compose import composed
from tunnelmap.store.keys import cell_key, settings_frame
from tunnelmap.store.tables import free_axes
from tunnelmap.sweeps.planning.settings import checked

RELEASED = json.loads((FIXTURES / "released-keys.json").read_text())


def columns(arguments, *names):
    return settings_frame(cells(*arguments.split()))[list(names)].to_numpy().tolist()


@pytest.mark.parametrize("arguments", RELEASED)
def test_a_command_has_the_keys_that_commit_3a6a1a6_gave_it(arguments):
    assert list(map(cell_key, cells(*arguments.split()))) == RELEASED[arguments]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("train.epochs=${model.depth}", [4, 16]),
        ("train.epochs=${oc.select:model.depth}", [4, 16]),
        ("train.epochs=${..model.depth}", [4, 16]),
        ("train.epochs=1${model.depth}", [14, 116]),
        ("train.epochs=0.1*30*depth", [12, 48]),
        ("train.epochs=max(5,depth)+width", [7, 18]),
        ("train.lr=1/sqrt(${model.depth})", [0.5, 0.25]),
        ("train.lr=2**-depth*exp(log(model.depth))", [0.25, 2**-12]),
        ("model.delta=1/sqrt(depth)", [0.5, 0.25]),
        ("model.delta=(1+depth)/(2*eps)", [2.5, 8.5]),
        ("model.delta=[1/depth,1/sqrt(depth),3]", [0.25, 0.0625, 0.5, 0.25, 3, 3]),
        ("model.delta=1/depth,1/sqrt(depth)", [0.25, 0.0625, 0.5, 0.25]),
        ("data.train_size=100*depth", [400, 1600]),
    ],
)
def test_a_formula_follows_its_cell_and_is_no_axis(setting, expected):
    name = setting.partition("=")[0].partition(".")[2]
    assert [x for (x,) in columns(f"model.depth=[4,16] {setting}", name)] == expected


def test_a_formula_is_the_cell_of_its_number():
    assert cells("model.depth=3", "model.delta=1/sqrt(depth)") == cells(
        "model.depth=3", f"model.delta={1 / math.sqrt(3)}"
    )


def test_formulas_read_each_other_and_what_is_unset():
    assert columns("model.width=depth+1 train.lr=1/${model.width} model.depth=3", "lr") == [[0.25]]
    assert columns("model.alpha=[0.1,10] train.lr=eps/delta", "lr") == [[10], [0.1]]
    assert columns("model.delta=0.5 train.lr=alpha", "lr") == [[0.5]]
    assert columns("data=ball data.dim=[3,4] model.width=dim+1 train.epochs=width", "epochs") == [[4], [5]]


def test_a_setting_may_name_one_that_follows_it_while_both_are_unset():
    assert cells("model.width=${model.inner_width}") == cells()


@pytest.mark.slow
def test_statistics_follow_the_formulas_and_pool_nothing_else(tmp_path):
    small = "train.epochs=2", "seeds=3"
    grid = "model.depth=[2,4]", "model.delta=[1/depth,1/sqrt(depth)]"
    networks = swept(*small, *grid, out=tmp_path / "a").networks
    formulas = ["model.delta=1/depth", "model.delta=1/sqrt(depth)"]
    assert tm.compare(networks, "depth", 2, 4)[["formulas", "pairs"]].to_numpy().tolist() == [
        [x, 3] for x in formulas
    ]
    assert tm.crossovers(networks)["depth"].tolist() == [2, 4]
    with pytest.raises(tm.InputError, match="as an axis"):
        tm.crossovers(networks[networks["formulas"] == formulas[0]])
    assert tm.compare(networks, "formulas", *formulas)["depth"].tolist() == [2, 4]
    networks = swept(*small, "model.alpha=[0.1,1,10]", "train.lr=0.01/alpha", out=tmp_path / "b").networks
    assert len(tm.crossovers(networks)) == 1
    swept(*small, "model.alpha=[0.1,1,10]", out=tmp_path / "c")
    networks = swept(*small, "model.alpha=0.3", "model.depth=4", out=tmp_path / "c").networks
    assert tm.crossovers(networks)["depth"].tolist() == [4, 10]


def test_an_argument_is_a_formula_only_if_it_does_arithmetic_on_settings():
    arguments = "model.block=own_models.Noted model.depth=[1,2] model.args.note=[2*depth,depth,a-b,2024-12]"
    notes = [json.loads(cell.model.args)["note"] for cell in cells(*arguments.split())]
    assert notes == [2, "depth", "a-b", "2024-12", 4, "depth", "a-b", "2024-12"]


def test_hydras_resolvers(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPTHS", "[2,3]")
    arguments = "model.depth=${oc.decode:${oc.env:DEPTHS}} train.epochs=${model.depth} seeds=2*${first_seed}"
    out = "out=${hydra:runtime.cwd}/${hydra:runtime.choices.data}-${now:%Y}-${model.width}"
    settings = checked(composed([*arguments.split(), "first_seed=4", "model.width=3", out]))
    assert [cell.train.epochs for cell in settings.cells] == [2, 3]
    assert settings.seeds == range(4, 12)
    assert settings.out.parent == tmp_path
    assert settings.out.match("circle-20??-3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "model.depth=epochs train.epochs=depth",
            "circular: model.depth needs train.epochs needs model.depth",
        ),
        ("model.depth=${train.epochs} train.epochs=2*depth", "circular"),
        ("model.delta=delta/2", "circular"),
        ("model.delta=1/alpha", "circular"),
        ("model.delta=1/sqrt(dept)", "did you mean model.depth?"),
        ("model.delta=1/(depth-10)", "cannot be worked out at depth=10"),
        ("model.delta=sqrt(-depth)", "cannot be worked out"),
        ("model.delta=(-depth)**0.5", "cannot be worked out"),
        ("model.delta=9**9**9**9", "cannot be worked out"),
        ("model.delta=inf-inf", "cannot be worked out"),
        ("model.delta=depth^2", "formula of"),
        ("model.delta=sin(depth)", "formula of"),
        ("model.delta=batch_norm", "no numeric setting"),
        ("model.depth=epochs/7", "model.depth must be a whole number"),
        ("model.delta=\"open('made','w')\"", "formula of"),
        ("model.depth=[2,3] seeds=8*depth", "cannot follow the axis model.depth"),
        ("+grid=alpha train.lr=0.01/alpha refine=alpha", "another setting follows α"),
    ],
)
def test_a_bad_formula_is_refused(arguments, message, refused, tmp_path):
    assert message in refused("sweep", *arguments.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "axes"),
    [
        ("model.depth=[2,4,8] model.delta=1/sqrt(depth)", ["depth"]),
        ("model.depth=[2,4] model.alpha=[0.1,1] train.epochs=10*depth", ["alpha", "depth"]),
        ("model.depth=[2,4] model.delta=[1/depth,1/sqrt(depth)]", ["depth", "formulas"]),
        ("model.depth=[2,4] model.eps=[0.5,1] model.delta=1/depth", ["eps", "depth"]),
        ("model.width=[2,4] train.lr=0.1/width", ["width"]),
        ("model.alpha=[0.1,1] train.lr=[0.1,0.2,alpha/7]", ["alpha", "lr", "formulas"]),
        ("+grid=alpha train.lr=0.01/delta", ["alpha", "batch_norm"]),
        ("model.alpha=[0.1,1] train.lr=[0.1,1]", ["alpha", "lr"]),
    ],
)
def test_figures_and_curves_take_no_formula_for_an_axis(arguments, axes):
    assert free_axes(settings_frame(cells(*arguments.split()))) == axes
