"""Parts of a sweep, and their merging."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from commands import command_here, planned, sweep_here, wandb_records
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.cli import main
from tunnelmap.config.compose import composed

pytestmark = pytest.mark.slow

QUICK = "model.alpha=[0.1,1,10] model.depth=3 train.epochs=5 data.train_size=100 seeds=7"


def networks_of(out, arguments):
    jobs = planned(out, arguments)[1].jobs
    return [(cell, int(seed)) for job in jobs for cell, seeds in job.parts for seed in seeds]


def merged(capsys, *arguments):
    capsys.readouterr()
    assert main(["merge", *map(str, arguments), "--wandb", "disabled"]) == 0
    return capsys.readouterr()


@pytest.fixture
def parts(tmp_path):
    for part in (1, 2, 3):
        sweep_here(tmp_path / str(part), f"{QUICK} shard={part}/3")
    return [tmp_path / str(part) for part in (1, 2, 3)]


@pytest.mark.parametrize(("seeds", "count"), [(1, 2), (7, 3), (8, 4), (2, 7)])
def test_the_parts_hold_each_network_once_and_differ_by_one_at_most(tmp_path, seeds, count):
    arguments = f"seeds={seeds} first_seed=5"
    # Nor does the order of an axis matter.
    axes = ["model.alpha=[0.1,1,10]", "model.alpha=[10,0.1,1]"]
    shares = [networks_of(tmp_path, f"{arguments} {axes[k % 2]} shard={k + 1}/{count}") for k in range(count)]
    assert sum(map(Counter, shares), Counter()) == Counter(networks_of(tmp_path, f"{arguments} {axes[0]}"))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_parts_have_folders_of_their_own_by_default():
    assert composed(["+grid=alpha", "shard=3/8"]).values["out"] == "runs/alpha-3of8"


def test_merged_parts_are_the_whole_sweep_with_one_wandb_run(parts, tmp_path):
    out = tmp_path / "all"
    printed, _ = command_here("merge", *parts, parts[0], "--out", out)
    assert printed.startswith("21 networks in 3 cells\nNothing is missing.")
    _, whole = sweep_here(tmp_path / "whole", QUICK)
    pd.testing.assert_frame_equal(pd.read_parquet(out / "networks.parquet"), whole.networks, check_exact=True)
    assert len(list(out.glob("wandb/offline-run-*"))) == 1
    *steps, _ = (record["history"]["item"] for record in wandb_records(out) if record["type"] == "history")
    assert [(step["alpha"], step["networks"]) for step in steps] == [(0.1, 7), (1, 7), (10, 7)]
    assert planned(out, QUICK)[1].jobs == []


def test_a_merge_names_what_is_missing_and_can_be_completed(parts, tmp_path, capsys):
    (shard, *_) = (parts[0] / "shards").iterdir()
    lost = len(pd.read_parquet(shard))
    shard.write_bytes(shard.read_bytes()[:-1])
    out, err = merged(capsys, parts[0], parts[2], "--out", tmp_path / "all")
    assert f"{shard} is damaged" in err
    assert shard.exists()
    assert f"Missing: {7 + lost} networks in 3 cells\n  {lost} of shard=1/3\n  7 of shard=2/3\n" in out
    assert f"Missing: {lost} networks" in merged(capsys, parts[1], "--out", tmp_path / "all").out
    assert sweep_here(tmp_path / "all", QUICK)[0].missing.total() == lost


def test_an_empty_part_is_a_study_too(tmp_path, capsys):
    assert main(["sweep", "seeds=1", "shard=2/2", "wandb.mode=disabled", f"out={tmp_path / 'part'}"]) == 0
    assert "1 of shard=1/2" in merged(capsys, tmp_path / "part", "--out", tmp_path / "all").out


def test_studies_of_both_formats_merge_whole(tmp_path, capsys):
    studies = [FIXTURES / "format-1", FIXTURES / "format-2"]
    spoilt = shutil.copytree(studies[1], tmp_path / "spoilt")
    next(spoilt.glob("data/*")).write_bytes(b"cut")
    assert "is left out" in merged(capsys, spoilt, *studies, "--out", tmp_path).err
    assert len(tm.load(tmp_path).networks) == sum(len(tm.load(each).networks) for each in studies)
    assert tm.load(tmp_path).network(data="file", seed=0).data.points.size


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"box": 1.0}, "has verdict.box=null and"),
        ({"format": 99}, "has format 99"),
        ({"activations": {"mine.swish": [2.0]}}, "used another mine.swish"),
    ],
)
def test_folders_that_do_not_belong_together_are_refused(tmp_path, refused, manifest, message):
    for name, changes in (("a", {}), ("b", manifest)):
        folder = shutil.copytree(FIXTURES / "format-2", tmp_path / name)
        usual = {"format": 2, "box": None, "activations": {"mine.swish": [1.0]}}
        (folder / "study.json").write_text(json.dumps(usual | changes))
    assert message in refused("merge", "a", "b", "--out", "all")
    assert "is not a study" in refused("merge", "a", "absent", "--out", "all")
    assert not (tmp_path / "all").exists()


def test_a_part_with_a_damaged_data_file_leaves_the_target_untouched(tmp_path, refused):
    def contents():
        return {path: path.read_bytes() for path in (tmp_path / "target").rglob("*") if path.is_file()}

    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    np.savetxt(tmp_path / "points.txt", np.column_stack([points, np.hypot(*points.T) > 0.5]))
    small, data = "model.depth=2 train.epochs=1 seeds=2", f"data=file data.path={tmp_path / 'points.txt'}"
    for name, more in {"target": "", "part": data, "other": f"{data} first_seed=2"}.items():
        sweep_here(tmp_path / name, f"{small} {more}")
    next(tmp_path.glob("part/data/*")).write_text("spoilt")
    before = contents()
    assert "is missing or damaged, so nothing was merged" in refused("merge", "part", "--out", "target")
    assert contents() == before
    command_here("merge", "part", "other", "--out", "target", "--wandb", "disabled")
    assert len(tm.load(tmp_path / "target").networks) == 6
