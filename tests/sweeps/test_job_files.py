"""The commands in `sweeps/` and `docker/` compose."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import yaml
from problems import ROOT

from tunnelmap.commands.parser import parsed
from tunnelmap.config.compose import composed
from tunnelmap.sweeps.planning.settings import checked

LAUNCHER = ["-m", "src.sweep"]


def settings_of(command):
    assert command[:2] == LAUNCHER
    return checked(composed(command[2:]))


def arguments_of(script, folder, **environment):
    """What the batch script passes to Python."""
    python = folder / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True, exist_ok=True)
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    command = ["/bin/bash", ROOT / "sweeps" / script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()


def is_the_full_study(settings):
    return len(settings.cells) * len(settings.seeds) >= 150_000


def test_the_slurm_array_covers_the_study_and_its_merge_finds_every_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, last = re.search(r"--array=(\d+)-(\d+)", (ROOT / "sweeps" / "slurm.sbatch").read_text()).groups()
    parts = [
        settings_of(arguments_of("slurm.sbatch", tmp_path, SLURM_ARRAY_TASK_ID=k)) for k in (first, last)
    ]
    assert [(each.part, each.parts) for each in parts] == [(1, int(last)), (int(last), int(last))]
    assert is_the_full_study(parts[0])
    for each in parts:
        each.out.mkdir(parents=True)
    merge = parsed(arguments_of("slurm-merge.sbatch", tmp_path)[2:])
    assert merge.folders == [each.out for each in parts]


def test_the_rayjob_writes_into_its_volume():
    _, job = yaml.safe_load_all((ROOT / "sweeps" / "rayjob.yaml").read_text())
    settings, cluster = settings_of(shlex.split(job["spec"]["entrypoint"])[1:]), job["spec"]["rayClusterSpec"]
    (mount,) = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    assert is_the_full_study(settings)
    assert (settings.address, settings.out.parent) == ("auto", Path(mount["mountPath"]))
    assert ([x["replicas"] for x in cluster["workerGroupSpecs"]], cluster["enableInTreeAutoscaling"]) == (
        [1],
        True,
    )
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


def test_the_wandb_sweep_hands_out_every_part():
    sweep = yaml.safe_load((ROOT / "sweeps" / "wandb.yaml").read_text())
    values = sweep["parameters"]["shard"]["values"]
    assert values == [f"{k + 1}/{len(values)}" for k in range(len(values))]
    macros = {"${program}": sweep["program"], "${args_no_hyphens}": f"shard={values[2]}"}
    settings = settings_of([macros.get(word, word) for word in sweep["command"]][2:])
    assert is_the_full_study(settings)
    assert (settings.part, settings.wandb_mode) == (3, "online")


def test_the_compose_job_writes_into_its_volume_and_no_port_is_published(monkeypatch):
    dockerfile = dict(
        re.findall(r"^([A-Z]+) (.*)", (ROOT / "docker" / "Dockerfile").read_text(), re.MULTILINE)
    )
    text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", (ROOT / "docker" / "compose.yaml").read_text())
    services = yaml.safe_load(text)["services"]
    monkeypatch.chdir(dockerfile["WORKDIR"])
    settings = settings_of([*json.loads(dockerfile["ENTRYPOINT"])[3:], *services["job"]["command"]])
    assert (settings.address, settings.out) == ("head:6379", Path(dockerfile["VOLUME"], "alpha"))
    assert services["job"]["volumes"][0].endswith(f":{dockerfile['VOLUME']}")
    assert not any({"ports", "network_mode"} & service.keys() for service in services.values())
    assert int(dockerfile["USER"].split(":")[0]) > 0


def test_the_merge_depends_on_the_job_even_where_sbatch_also_prints_its_cluster(tmp_path):
    (sbatch := tmp_path / "sbatch").write_text(
        '#!/bin/sh\n[ "$1" = --parsable ] && echo "77;west" || echo "$1"\n'
    )
    sbatch.chmod(0o755)
    usage = "\n".join(re.findall(r"(?m)^#   (.*)", (ROOT / "sweeps" / "slurm.sbatch").read_text()))
    out = subprocess.check_output(
        ["/bin/sh", "-c", usage], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True
    )
    assert out == "--dependency=afterany:77\n"
