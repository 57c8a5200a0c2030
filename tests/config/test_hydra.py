"""What Hydra's users type without thinking, and the same settings as keywords."""

from pathlib import Path

import hydra
import numpy as np
import pytest
import yaml
from commands import cells, command_here

from tunnelmap import InputError
from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import composed
from tunnelmap.schema import SETTINGS


def job(*arguments):
    return yaml.safe_load(command_here("sweep", "--cfg", "job", *arguments)[0])


@pytest.fixture
def own_folder(tmp_path):
    files = {
        "grid/mine.yaml": "# @package _global_\nmodel:\n  depth: [2, 3]\n  delta: 1/sqrt(depth)\n",
        "train/fast.yaml": "epochs: 7\n",
        "start.yaml": "defaults: [config, _self_]\nseeds: 5\nhydra:\n  sweeper:\n    params:\n"
        "      model.depth: range(2,4)\n",
        "bare.yaml": "seeds: 5\n",
    }
    for name, text in files.items():
        (path := tmp_path / "my conf" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "my conf"


@pytest.mark.parametrize("place", range(3))
def test_multirun_makes_the_axes_of_a_list(place):
    arguments = ["model.alpha=0.1,1", "model.depth=range(2,4)"]
    arguments.insert(place, "-m")
    assert job(*arguments) == job("model.alpha=[0.1,1]", "model.depth=[2,3]")


def test_cfg_prints_the_settings_and_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "+grid=smoke", "train.epochs=2*depth", "train.lr=alpha"
    assert job(*arguments)["train"]["epochs"] == "2*depth"
    train = job(*arguments, "--resolve", "-p", "train")
    assert (train["epochs"], train["lr"]) == (10, "alpha")
    assert not list(tmp_path.iterdir())


def test_a_config_dir_adds_presets_groups_and_files_to_start_from(own_folder, refused):
    config = job("--config-dir", own_folder, "+grid=mine", "+train=fast")
    assert (config["model"]["depth"], config["train"]["epochs"]) == ([2, 3], 7)
    assert config["out"] == "runs/mine"
    config = job("-cd", own_folder, "-cn", "start", "data=xor")
    assert (config["seeds"], config["model"]["depth"], config["data"]["train_size"]) == (5, [2, 3], 1600)
    assert "did you mean mine?" in refused("sweep", "-cd", own_folder, "+grid=mien")
    assert "defaults: [config, _self_]" in refused("sweep", "-cd", own_folder, "-cn", "bare")
    assert "must be a folder" in refused("sweep", "-cd", own_folder / "absent")
    assert "unrecognized arguments: --frob" in refused("sweep", "seeds=1", "--frob")


def test_the_help_has_every_setting_and_the_users_presets(own_folder):
    out, _ = command_here("sweep", "--help", "--config-dir", own_folder)
    assert [name for name in SETTINGS if f"\n  {name}=" not in out] == []
    assert "matched, mine, phase" in out


def test_keywords_are_the_commands_settings():
    model = {"alpha": np.logspace(-1, 0, 2), "depth": range(2, 4), "width": np.int64(3), "eps": "1/depth"}
    config = composed(["seeds=1"], {"data": {"name": "xor"}, "model": model, "seeds": 2, "out": Path("a b")})
    typed = "data=xor model.alpha=[0.1,1] model.depth=[2,3] model.width=3 model.eps=1/depth"
    assert cells_of(config) == cells(*typed.split())
    assert (config.values["seeds"], config.values["out"]) == (2, "a b")
    assert cells_of(composed([], {"grid": "smoke", "model": "ode"})) == cells("+grid=smoke", "model=ode")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": {"dept": 3}}, "did you mean model.depth"),
        ({"depth": 3}, "did you mean model.depth"),
        ({"model": {"depth": {2, 3}}}, "must be made of numbers"),
        ({"model": {"depth": range(10**9)}}, "at most 10,000 values"),
        ({"train": {"schedule": "Cosine"}}, "did you mean cosine"),
        ({"train": 3}, "unknown setting 'train'"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(InputError, match=message):
        cells_of(composed([], keywords))


def test_a_hydra_application_of_the_users_is_left_as_it_was(own_folder):
    with hydra.initialize_config_dir(str(own_folder), version_base="1.3"):
        assert cells("model.depth=3")[0].model.depth == 3
        assert hydra.compose("bare") == {"seeds": 5}
