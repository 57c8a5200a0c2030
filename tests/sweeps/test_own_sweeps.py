"""Sweeps of a user's own block or model: their settings, their columns, and their life in a study."""

import json
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from commands import command_here, finish, start, sweep_here
from problems import FIXTURES, ROOT

import tunnelmap as tm
from tunnelmap.store.folder import Folder
from tunnelmap.sweeps.executors.identity import Identity, difference

SMALL = "train.epochs=3 seeds=3"
GATE = f"{SMALL} model.depth=2 model.block=own_models.Gate"


def swept(out, arguments):
    return command_here("sweep", *arguments.split(), "wandb.mode=disabled", f"out={out}")[0]


@pytest.mark.slow
def test_a_block_is_swept_with_its_arguments_as_axes_and_columns(tmp_path):
    printed = swept(tmp_path, f"{GATE} model.alpha=[0.5,2] model.args.hidden=1,3 +model.args.squash=sin")
    study = tm.load(tmp_path)
    assert "on simd (CPU)" in printed
    assert "note" not in printed
    assert study.cells[["alpha", "hidden"]].to_numpy().tolist() == [[0.5, 1], [0.5, 3], [2, 1], [2, 3]]
    assert study.cells.iloc[0][["block", "squash", "batch_norm"]].tolist() == [
        "own_models.Gate",
        "sin",
        False,
    ]
    assert list(tm.rates(study.networks))[:3] == ["alpha", "hidden", "networks"]
    assert len(tm.compare(study.networks, "hidden", 1, 3)) == 2
    assert not study.cells["sampled"].any()

    for row in study.networks.itertuples():
        net = study.network(alpha=row.alpha, hidden=row.hidden, seed=row.seed)
        logits, targets = net.logit(net.data.points), net.data.targets
        assert np.mean(np.logaddexp(0, logits) - logits * targets) == pytest.approx(row.train_loss, rel=1e-5)
        assert (tm.verdict(net).outcome, tm.certificates(net)["waists"].status) == (row.outcome, row.waists)
    command_here("report", tmp_path)
    assert "own_models.Gate" in next(tmp_path.glob("report/*.html")).read_text()


@pytest.mark.slow
def test_a_whole_models_arguments_stand_for_the_settings_of_their_names(tmp_path):
    swept(
        tmp_path,
        f"{SMALL} model._target_=own_models.Net model.args.delta=[0.1,1] model.args.depth=3 model.args.dim=2",
    )
    cells = tm.load(tmp_path).cells
    assert cells[["alpha", "depth", "args_dim"]].to_numpy().tolist() == [[0.1, 3, 2], [1, 3, 2]]
    assert list(tm.rates(tm.load(tmp_path).networks))[:2] == ["alpha", "networks"]
    command_here("report", tmp_path)


@pytest.mark.usefixtures("undrawn")
def test_a_renamed_class_resumes_and_an_edited_one_makes_new_cells(tmp_path):
    sweep_here(tmp_path, GATE)
    work, study = sweep_here(tmp_path, GATE.replace("Gate", "Renamed") + " seeds=4")
    assert (work.missing.total(), study.cells["block"].tolist()) == (1, ["own_models.Renamed"])
    work, study = sweep_here(tmp_path, GATE.replace("Gate", "Edited"))
    assert (work.missing.total(), study.cells["graph"].nunique()) == (3, 2)


@pytest.mark.usefixtures("undrawn")
def test_two_versions_of_one_class_are_never_pooled(tmp_path):
    for name in ("Gate", "Edited"):
        sweep_here(tmp_path, GATE.replace("Gate", name))
    manifest = json.loads((tmp_path / "study.json").read_text())
    Folder(tmp_path).write_manifest(None, models=dict.fromkeys(manifest["models"], "mine.Gate"))
    assert tm.rates(tm.load(tmp_path).networks).columns[0] == "graph"


@pytest.mark.slow
def test_built_in_and_own_blocks_share_an_axis_and_parts_merge(tmp_path):
    axis = f"{SMALL} model.depth=2 model.alpha=[0.5,2] model.block=[outer,canonical,rezero,own_models.Gate]"
    for part in (1, 2):
        sweep_here(tmp_path / str(part), f"{axis} shard={part}/2")
    command_here("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "all", "--wandb", "disabled")
    study = tm.load(tmp_path / "all")
    assert {"alpha", "block"} <= set(tm.rates(study.networks))
    assert study.cells["networks"].tolist() == [3] * 8
    assert tm.verdict(study.network(block="own_models.Gate", alpha=2, seed=1)).method != "sampled"


def test_a_data_file_is_judged_in_its_own_coordinates(tmp_path):
    points = np.random.default_rng(0).normal(size=(200, 2))
    frame = pd.DataFrame(points * [1000, 0.01] + [5000, -3]).assign(label=np.hypot(*points.T) > 1)
    frame.to_csv(tmp_path / "points.csv", index=False, header=["a", "b", "label"])
    for name in ("Step", "Unknown"):
        arguments = (
            f"{SMALL} model.depth=1 model.block=own_models.{name} data=file data.path={tmp_path}/points.csv"
        )
        _, study = sweep_here(tmp_path / name, arguments)
        net = study.network(seed=0)
        logits = net.logit(net.data.points)
        loss = np.mean(np.logaddexp(0, logits) - logits * net.data.targets)
        assert loss == pytest.approx(study.networks["train_loss"][0], rel=1e-4)


@pytest.mark.usefixtures("undrawn")
def test_a_model_that_does_not_trace_trains_on_torch_and_the_sweep_says_why(tmp_path):
    printed = swept(tmp_path, f"{SMALL} model._target_=own_models.UnknownNet")
    assert re.search(r"note: .*torch engine.*traces", printed)
    assert "sampled and not proved, since it uses aten.atan" in printed
    study = tm.load(tmp_path)
    assert set(study.networks["method"]) == {"sampled"}
    assert tm.verdict(study.network(seed=1)).outcome == study.networks["outcome"][1]


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("kind", ["spectral_norm", "orthogonal"])
def test_a_parametrised_model_is_proved_in_a_sweep(tmp_path, kind):
    printed = swept(tmp_path, f"{SMALL} model._target_=own_models.Parametrised model.args.kind={kind}")
    study = tm.load(tmp_path)
    assert "sampled" not in printed.lower()
    assert not study.cells["sampled"].any()
    assert tm.verdict(study.network(seed=1)).method == study.networks["method"][1]


@pytest.mark.usefixtures("undrawn")
def test_a_sweep_confirms_each_networks_evidence_on_its_own_code(tmp_path):
    _, study = sweep_here(tmp_path, f"{SMALL} model._target_=own_models.TwoFaced")
    assert set(study.networks["method"]) == {"sampled"}
    assert "differed from those of its trace" in tm.verdict(study.network(seed=0)).reason


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_refining_traces_the_block_at_each_new_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr("tunnelmap.analysis.stats.refinement._SEARCH_ROUNDS", 1)
    monkeypatch.setattr("tunnelmap.analysis.stats.refinement.MAX_FRESH_SEEDS", 64)
    swept(
        tmp_path,
        f"{GATE} model.depth=3 model.args.hidden=16 model.alpha=[0.001,5] train.epochs=200 seeds=16 "
        "refine=alpha refine_width=1",
    )
    assert len(pd.read_csv(tmp_path / "refined.csv")) == 1
    assert len(list(tmp_path.glob("graphs/*"))) == len(tm.load(tmp_path).cells) > 2


def test_a_node_with_another_class_is_noticed(tmp_path):
    work, _ = sweep_here(tmp_path, GATE)
    sources, activations, ((dim, *settings),), *_ = Identity.of([work.jobs[0].parts[0][0]])

    def on_a_node_with(name):
        return difference(sources, activations, ((dim, *(dict(settings) | {"path": name}).items()),))

    assert on_a_node_with("own_models.Gate") == ""
    assert "is not the driver's" in on_a_node_with("own_models.Edited")
    assert "cannot import" in on_a_node_with("absent.Gate")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.block=absent.Gate", "cannot import absent.Gate: ModuleNotFoundError"),
        ("model.block=own_models.Gait", "has no attribute 'Gait'"),
        ("model.block=hiway", "did you mean highway"),
        ("model.block=own_models.Widening", "must return h's shape (N, 2), got shape (11, 4)"),
        ("model.block=own_models.Shuffling", "register_buffer"),
        ("model.block=own_models.Gate model.args.hiden=3", "unexpected keyword argument 'hiden'"),
        ("model.block=own_models.Gate model.args.eps=3", "model.args.eps cannot be given"),
        ("model.block=own_models.Gate model.batch_norm=true", "does not name batch_norm"),
        ("model.block=own_models.Gate model.activation=relu", "does not name activation"),
        ("model.block=own_models.Step model.alpha=0.5", "does not name delta"),
        ("model.block=own_models.Gate model=ode", "model=ode needs"),
        ("model.block=rezero model.init_weights={w:1}", "model.init_weights needs"),
        ("model.block=own_models.Unknown train.engine=simd", "aten.atan"),
        ("model.block=own_models.Mixed train.batch_size=1", "at least 2"),
        ("model.block=own_models.Adapted", "changes its weights with its mode"),
        ("model.args.hidden=3", "needs a class of your own"),
        ("model._target_=own_models.Net model.depth=10", "give model.args.depth"),
        ("model._target_=own_models.Net data=ball", "must map points of shape (N, 3)"),
        (
            "model._target_=own_models.Net model.args.scores=3 model.args.hidden=3",
            "has 3 scores for each point",
        ),
        ("model._target_=own_models.Rescaled", "seems to return probabilities"),
        ("model._target_=own_models.Voting", "seems to return probabilities"),
        ("model._target_=own_models.Tied", "up.weight and down.weight, which share their storage"),
        ("model._target_=own_models.huge", "too large"),
        ("model._target_=torch.nn.Identity", "no parameter to train"),
        ("model._target_=builtins.dict", "must make a torch.nn.Module"),
    ],
)
def test_a_class_that_cannot_be_swept_is_refused_before_any_work(refused, tmp_path, arguments, message):
    assert message in refused("sweep", *arguments.split(), "out=study")
    assert not (tmp_path / "study").exists()


def test_a_study_of_format_3_opens_is_judged_and_drawn_without_the_users_code(tmp_path):
    code = """
import sys, pandas as pd, tunnelmap as tm
study, stored = tm.load("study"), pd.read_parquet("study/networks.parquet")
# That release wrote an argument as text if some cells lacked it.
stored["hidden"] = pd.to_numeric(stored["hidden"], errors="coerce")
pd.testing.assert_frame_equal(study.networks[stored.columns], stored)
for row in stored.itertuples():
    net = study.network(block=row.block, seed=row.seed)
    assert (tm.verdict(net).outcome, tm.verdict(net).reason) == (row.outcome, "")
tm.plot(net), tm.plot_layers(study.network(block="mine.Gate", seed=0))
print(*sorted(set(stored["block"])), *{"torch", "ray", "mine"} & set(sys.modules))
"""
    shutil.copytree(FIXTURES / "format-3", tmp_path / "study")
    out, _ = finish(start([sys.executable, "-c", code], cwd=tmp_path, MPLBACKEND="Agg"))
    assert out.split() == ["highway", "mine.Gate", "mine.Net", "outer"]


@pytest.mark.usefixtures("undrawn")
def test_another_box_judges_stored_networks_again_without_training(tmp_path):
    sweep_here(tmp_path, GATE)
    work, study = sweep_here(tmp_path, f"{GATE} verdict.box=1")
    assert (work.missing.total(), work.stale.total()) == (0, 3)
    assert study.networks["initial_waists"].notna().all()


@pytest.mark.usefixtures("undrawn")
def test_a_damaged_graph_is_named_and_a_sweep_restores_it(tmp_path):
    sweep_here(tmp_path, GATE)
    (path,) = tmp_path.glob("graphs/*")
    path.write_text(path.read_text().replace('"tanh"', '"relu"', 1))
    with pytest.raises(tm.InputError, match="missing or damaged; remove it"):
        tm.load(tmp_path)
    path.unlink()
    assert "3 stored, 0 to train" in swept(tmp_path, GATE)


@pytest.mark.slow
def test_the_example_runs_as_a_new_user_would_run_it(tmp_path):
    shutil.copy(ROOT / "examples" / "own_block" / "mine.py", tmp_path)
    command = (ROOT / "examples" / "own_block" / "sweep.sh").read_text().splitlines()[-1].split()
    smaller = ["seeds=16", "wandb.mode=disabled", "executor=local"]
    arguments = [each.strip("'") for each in command[1:]]
    finish(start([sys.executable, "-P", "-m", "tunnelmap", *arguments, *smaller], cwd=tmp_path))
    cells = tm.load(tmp_path / "runs" / "gate").cells.query("depth == 10").set_index("alpha")
    assert not cells["sampled"].any()
    assert cells["expressivity"][0.01] == 0 < cells["expressivity"][1]
    assert (tmp_path / "runs" / "gate" / "figures" / "phases-expressivity.png").exists()
