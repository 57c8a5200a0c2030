"""Runs what `runs/published/` still lacks, then writes the results anew."""

import argparse
from pathlib import Path

from analysis.reproduce import figures, findings
from analysis.reproduce.publishing import publish_all
from analysis.reproduce.results import RESULTS
from analysis.reproduce.sweeps import run_all

parser = argparse.ArgumentParser(prog="python -m analysis.reproduce", description=__doc__)
parser.add_argument("--runs", type=Path, default=Path("runs/published"), help="where the studies are kept")
parser.add_argument("--no-sweeps", action="store_true", help="only derive the tables and figures again")
arguments = parser.parse_args()
if not arguments.no_sweeps:
    run_all(arguments.runs)
    publish_all(arguments.runs)
for name, table in findings.tables():
    (RESULTS / "tables").mkdir(exist_ok=True)
    table.to_csv(RESULTS / "tables" / f"{name}.csv", index=False, float_format="%.4g")
figures.draw_all(RESULTS / "figures")
