"""The published results agree with each other and with the docs, and the notebooks run on them."""

import io
import re

import nbformat
import pandas as pd
import pytest
from commands import command_here, sweep_here
from nbclient import NotebookClient
from problems import CASES, ROOT

import tunnelmap as tm
from analysis.reproduce import findings, possible, results, sweeps
from analysis.reproduce.raster import raster_outcome
from tunnelmap.config.compose import composed
from tunnelmap.sweeps.planning.settings import checked

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((ROOT / "analysis").glob("*.ipynb"))


@pytest.mark.parametrize("name", sweeps.STUDIES)
def test_a_published_study_holds_every_network_of_its_sweep_and_passes_the_check(name):
    cells, (command, *_) = pd.read_csv(results.RESULTS / name / "cells.csv"), sweeps.STUDIES[name][1]
    if command.startswith("sweep") and "refine" not in command:
        settings = checked(composed(command.split()[1:]))
        assert cells["networks"].tolist() == [len(settings.seeds)] * len(settings.cells)
    out, _ = command_here("check", results.RESULTS / name, "--sample", 2)
    assert name in sweeps.WHOLE or "2 came out as listed, bit for bit" in out


def test_each_possible_cell_has_a_stored_network_that_is_closed_and_robust():
    data, networks = possible.circle(), possible.stored()
    assert {(tm.verdict(x).outcome, x.depth, x.width, possible.is_robust(x, data)) for x in networks} == {
        ("closed", 10, 2, True)
    }
    assert not possible.is_robust(tm.witness(alpha=100, depth=10), data)


def test_the_tables_follow_from_the_outcomes():
    for name, table in findings.tables():
        again = pd.read_csv(io.StringIO(table.to_csv(index=False)))
        stored = pd.read_csv(results.RESULTS / "tables" / f"{name}.csv")
        pd.testing.assert_frame_equal(again, stored, rtol=1e-3, check_dtype=False, obj=name)


def test_the_raster_is_right_unless_a_tunnel_is_thin():
    cases = [case for case in CASES if case["expected"] in ("closed", "tunnel")]
    pairs = {(case["expected"], raster_outcome(tm.Network.from_dict(case))) for case in cases}
    assert {("closed", "closed"), ("tunnel", "tunnel"), ("tunnel", "closed")} <= pairs


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_shows_small_pictures_and_no_path_of_a_machine(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} <= {"display_data", "execute_result"}
    assert any("image/png" in output.data for output in outputs)
    texts = [text for output in outputs for kind, text in output.data.items() if kind != "image/png"]
    assert not re.search(r"(?<![\w<])/\w+/|[A-Z]:\\", " ".join(texts))
    assert path.stat().st_size < 600_000


@pytest.fixture(scope="module")
def other_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    _, study = sweep_here(folder, "model.alpha=[0.01,1] model.depth=[2,3] train.epochs=10 seeds=4")
    study.networks.to_parquet(folder / "networks.parquet")
    return folder


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_on_the_published_results_and_on_another_study(path, other_study):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    changed = [
        re.subn(r'(?m)^STUDY = "results/\w+"', f"STUDY = {str(other_study)!r}", cell.source) for cell in code
    ]
    assert sum(count for _, count in changed) == 1
    notebook.cells += [nbformat.v4.new_code_cell(source) for source, _ in [("%reset -f", 0), *changed]]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    for cells in (code, notebook.cells[-len(code) :]):
        outputs = [output for cell in cells for output in cell.outputs]
        assert any("image/png" in output.get("data", {}) for output in outputs)
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
