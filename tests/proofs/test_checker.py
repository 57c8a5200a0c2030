"""The separate checker confirms what is true, and refutes forgeries."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from commands import command_here
from flint import arb
from problems import CASES, FIXTURES, rim, well

import tunnelmap as tm
from tunnelmap.checker import balls
from tunnelmap.checker.claims import RefutedError, check
from tunnelmap.cli import main
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder

CLOSED, OPEN = well(2, 0.5), well(2, 1.01 * rim(2.5))
LOOP, PATH = tm.verdict(CLOSED).evidence, tm.verdict(OPEN).evidence


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"impulse"}))
def test_each_functions_balls_hold_its_values_and_its_difference_quotients(name):
    for centre, radius in [
        (0.7, 0.3),
        (2, 1e-3),
        *[(-0.2, 1.5), (-3, 0.1)] * (name not in ("log", "sqrt", "reciprocal")),
    ]:
        found = balls.applied(name, balls.Enclosure(arb(centre), arb(centre, radius), [arb(radius)]))
        points = centre + radius * np.linspace(-0.99, 0.99, 21)
        values = FUNCTIONS[name].value(points)
        assert all(found.range.overlaps(arb(each, 1e-14)) for each in values)
        assert all(
            found.slopes[0].overlaps(arb(each, 1e-9)) for each in radius * np.diff(values) / np.diff(points)
        )
        assert radius > 0.01 or float(found.range.rad()) < 0.01


@pytest.mark.parametrize("net", [CLOSED, OPEN, well(1, 0.5), well(3, 0.5), well(3, 2), well(2, -1)], ids=repr)
def test_only_the_true_outcome_is_confirmed(net):
    found = tm.verdict(net)
    check(net, found.outcome, found.evidence)
    for other in {"closed", "tunnel", "unfitted"} - {found.outcome}:
        with pytest.raises((RefutedError, balls.CannotCheckError)):
            check(net, other, found.evidence)


@pytest.mark.parametrize(
    ("net", "outcome", "evidence", "message"),
    [
        (CLOSED, "tunnel", PATH, "where the logit is"),
        (OPEN, "closed", LOOP, "where the logit is"),
        (OPEN, "tunnel", replace(PATH, path=PATH.path[:-1]), "does not lead"),
        (OPEN, "tunnel", replace(PATH, path=PATH.path[1:] + 1e-3), "does not lead"),
        (CLOSED, "closed", replace(LOOP, loops=(LOOP.loops[0] / 9 + 2,)), "no loop around it"),
        (CLOSED, "closed", replace(LOOP, loops=()), "no loop around it"),
        # Beyond the domain the logit is positive all around, and that must not count.
        (
            OPEN,
            "closed",
            replace(LOOP, loops=(9 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]),)),
            "logit is",
        ),
        (well(3, 0.5), "closed", replace(LOOP, boxes=np.array([[[1, -2, -2], [2, 2, 2]]])), "do not cut"),
        (well(1, 0.5), "closed", replace(LOOP, boxes=np.array([[[0.1], [2]], [[-2], [-1.9]]])), "logit is"),
    ],
)
def test_forged_evidence_is_refuted(net, outcome, evidence, message):
    with pytest.raises(RefutedError, match=message):
        check(net, outcome, evidence)


def test_the_verdicts_of_a_separate_judge_are_confirmed():
    confirmed = 0
    for case in CASES[::4]:
        found = tm.verdict(net := tm.Network.from_dict(case))
        if found.outcome != "tunnel" or found.evidence.path is not None:
            check(net, case["expected"], found.evidence)
            confirmed += 1
    assert confirmed > len(CASES) // 5


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_the_command_names_what_it_could_not_check(name):
    out, _ = command_here("check", FIXTURES / name, "--all")
    *lines, summary = out.splitlines()
    total, confirmed = len(tm.load(FIXTURES / name).networks), int(summary.split(": ")[1].split()[0])
    assert (confirmed > 0, confirmed + len(lines)) == (True, total)
    assert all(line.startswith("not checked: ") and "seed=" in line for line in lines)


def test_a_changed_outcome_is_refuted_with_a_status_that_is_not_zero(tmp_path, capsys):
    folder = Folder(shutil.copytree(FIXTURES / "format-1", tmp_path / "study"))
    rows = shards.read(path := folder.shard_paths()[0]).to_pylist()
    rows[0]["outcome"] = "tunnel" if rows[0]["outcome"] == "closed" else "closed"
    path.unlink()
    folder.add_shard(shards.encode(rows))
    assert main(["check", str(folder.path)]) == 1
    (line,) = (
        line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith(f"refuted: {rows[0]['outcome']} at")
    )
    assert f"seed={rows[0]['seed']}" in line
    assert "2 were taken" in command_here("check", FIXTURES / "format-1", "--sample", 2)[0]
