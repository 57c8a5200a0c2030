"""`tunnelmap check` verifies a study's tables, and a sample of its networks."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tunnelmap.arguments import whole
from tunnelmap.audit.rows import CONFIRMED, NOT_CHECKED, REFUTED, OfAStudy, OfOutcomes
from tunnelmap.audit.tables import faults_of_a_study, faults_of_outcomes
from tunnelmap.commands.arguments import folder_path
from tunnelmap.errors import FaultError, InputError
from tunnelmap.store.keys import UNSET, setting_columns
from tunnelmap.store.outcomes import NETWORKS, has_outcomes_alone, read_outcomes
from tunnelmap.store.study import load
from tunnelmap.store.tables import grouped, varying


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_path, metavar="DIR")
    parser.add_argument(
        "--sample", default="100", metavar="N", help="how many to take at random (default: 100)"
    )
    parser.add_argument("--seed", default="0", help="of that choice (default: 0)")
    parser.add_argument("--all", action="store_true", help="take every verdict")
    parser.add_argument(
        "--retrain", action="store_true", help="also train them again from their seeds, which runs your code"
    )


def run(arguments: argparse.Namespace) -> None:
    sample = whole("--sample", arguments.sample, 1, 2**53)
    seed = whole("--seed", arguments.seed, 0, 2**32 - 1)
    _check_study(arguments.folder, None if arguments.all else sample, seed, arguments.retrain)


def _check_study(path: Path, sample: int | None, seed: int, retrains: bool) -> None:
    """Prints all that is not confirmed. Raises a `FaultError` if anything is refuted."""
    audit: OfAStudy | OfOutcomes
    if has_outcomes_alone(path):
        table, audit, retrains = read_outcomes(path / NETWORKS), OfOutcomes(path), True
        faults = faults_of_outcomes(path, table)
    else:
        study = load(path)
        table, audit, faults = study._table, OfAStudy(path, retrains), faults_of_a_study(path, study)
    if table.empty:
        raise InputError(f"{path} holds no networks yet")
    found = list(faults)
    for fault in found:
        print(f"{REFUTED}: {fault}", flush=True)
    chosen = _chosen(table, sample, seed)
    counts = _checked(chosen, audit, [*varying(grouped(table, setting_columns(table))[0]), "seed"])
    if "inner" in setting_columns(chosen):
        asked = " or ".join(sorted({*chosen["inner"]} - {UNSET}))
        print(f"Among several classes, the verdicts are about the class {asked}.")
    if retrains:
        print(f"Trained again from their seeds, {counts['retrained']:,} came out as listed, bit for bit.")
    elif chosen["track_every"].any():
        print("note: earlier epochs and first times are checked only with --retrain", file=sys.stderr)
    tally = ", ".join(f"{counts[name]:,} {name}" for name in (CONFIRMED, NOT_CHECKED, REFUTED))
    print(f"Of {len(table):,} verdicts, {len(chosen):,} were taken: {tally}.")
    if counts[REFUTED]:
        raise FaultError(f"the checker refuted {counts[REFUTED]:,} of the verdicts")
    if found:
        raise FaultError(found[0])
    if has_outcomes_alone(path) and not counts["retrained"]:
        raise FaultError("these results have no weights, and none of the chosen could be trained again")


def _chosen(table: pd.DataFrame, sample: int | None, seed: int) -> pd.DataFrame:
    """At random, but taking the outcomes and methods in turn, so that a rare one is checked too."""
    if sample is None:
        return table
    shuffled = table.sample(frac=1, random_state=seed)
    turns = shuffled.groupby(["outcome", "method"], dropna=False).cumcount()
    return shuffled.iloc[turns.argsort(kind="stable")[:sample]].sort_index()


def _checked(chosen: pd.DataFrame, audit: OfAStudy | OfOutcomes, names: list[str]) -> Counter[str]:
    counts = Counter[str]()
    with tqdm(total=len(chosen), unit=" verdicts", leave=False, disable=None) as progress:
        for _, part in chosen.groupby(grouped(chosen, setting_columns(chosen))[1]):
            for row, finding in zip(part.to_dict("records"), audit.findings(part), strict=True):
                counts.update({finding.result: 1, "retrained": finding.is_retrained})
                if finding.cause:
                    place = ", ".join(f"{name}={row[name]!r}" for name in names)
                    progress.write(f"{finding.result}: {row['outcome']} at {place}: {finding.cause}")
                progress.update()
    return counts
