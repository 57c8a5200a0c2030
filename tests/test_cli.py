import json
import subprocess
import sys

import pytest
from problems import CASES, FIXTURES, changed, rim, well

from tunnelmap.cli import main


def judged(capsys, *arguments):
    assert main(["verdict", *map(str, arguments)]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")],
)
def test_verdict_prints_one_object_a_network(tmp_path, capsys, encoding, newline):
    path = tmp_path / "networks.jsonl"
    path.write_bytes(
        newline.join(json.dumps(case | {"note": "café"}, ensure_ascii=False) for case in CASES).encode(
            encoding
        )
    )
    assert [row["outcome"] for row in judged(capsys, path, "--box", 2.5)] == [
        case["expected"] for case in CASES
    ]


def test_the_box_option_overrides_a_networks_own(tmp_path, capsys):
    path = tmp_path / "well.jsonl"
    path.write_text(json.dumps(changed(well(2, rim(1.5)), box=1).to_dict()))
    rows = judged(capsys, path) + judged(capsys, path, "--box", 2)
    assert [(row["outcome"], row["box"]) for row in rows] == [("tunnel", 1), ("closed", 2)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{", "line 2: not one JSON object"),
        ("[1]", "line 2: a network must be"),
        ("{}", "line 2: the key w_in is missing"),
    ],
)
def test_a_bad_line_is_named_before_any_verdict(tmp_path, refused, second, message):
    (tmp_path / "bad.jsonl").write_text(f"{json.dumps(CASES[0])}\n{second}\n")
    assert message in refused("verdict", "bad.jsonl")


def test_the_level_option_and_the_barrier(tmp_path, capsys):
    path = tmp_path / "well.jsonl"
    path.write_text(json.dumps(well(2, 1).to_dict()))
    rows = [judged(capsys, path, "--level", level)[0] for level in (-2, 0, 2)]
    assert [row["outcome"] for row in rows] == ["unfitted", "closed", "tunnel"]
    assert rows[0]["barrier"] is None
    assert rows[1]["barrier"][0] <= rim() - 1 <= rows[1]["barrier"][1]


def test_bad_arguments(tmp_path, refused):
    (tmp_path / "empty.jsonl").touch()
    assert "holds no networks" in refused("verdict", "empty.jsonl")
    assert "cannot read absent.jsonl" in refused("verdict", "absent.jsonl")
    assert "--box must be a number" in refused("verdict", "empty.jsonl", "--box", "nan")
    assert "invalid choice" in refused("swep")


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stderr.split()
    )


def test_reading_results_needs_none_of_the_training_stack():
    modules = imported_by(
        f"""
import contextlib, tunnelmap as tm
from tunnelmap.cli import main
tm.verdict(tm.load({str(FIXTURES / "format-1")!r}).network(alpha=1, batch_norm=True, seed=0))
main(["verdict", {str(FIXTURES / "verdicts.jsonl")!r}])
with contextlib.suppress(SystemExit):
    main(["sweep", "--help"])"""
    )
    assert "llvmlite" in modules
    assert not modules & {"ray", "pytorch_lightning", "torch", "hydra", "wandb", "matplotlib"}


@pytest.mark.slow
def test_engines_import_without_ray_hydra_and_wandb():
    modules = imported_by(
        "import tunnelmap.training.engines.batched, tunnelmap.training.engines.simd, tunnelmap.bench.report"
    )
    assert "torch" in modules
    assert not modules & {"ray", "hydra", "wandb"}
