"""`tunnelmap check`: the prover draws up each verdict's evidence again, and the checker verifies it."""

import argparse
from collections import Counter
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tunnelmap.arguments import whole
from tunnelmap.checker.balls import CannotCheckError
from tunnelmap.checker.claims import RefutedError, check
from tunnelmap.commands.arguments import folder_path
from tunnelmap.errors import FaultError, InputError
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import SAMPLED, Outcome
from tunnelmap.proofs.queries import verdict
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import UNSET, setting_columns
from tunnelmap.store.study import load, networks_of
from tunnelmap.store.tables import varying


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_path, metavar="DIR")
    parser.add_argument(
        "--sample", default="100", metavar="N", help="how many to take at random (default: 100)"
    )
    parser.add_argument("--seed", default="0", help="of that choice (default: 0)")
    parser.add_argument("--all", action="store_true", help="take every verdict")


def run(arguments: argparse.Namespace) -> None:

    sample, seed = (
        whole("--sample", arguments.sample, 1, 2**53),
        whole("--seed", arguments.seed, 0, 2**32 - 1),
    )
    _check_study(arguments.folder, None if arguments.all else sample, seed)


def _check_study(path: Path, sample: int | None, seed: int) -> None:
    """Prints each verdict that is not confirmed. Raises a `FaultError` if one is refuted."""
    study, folder, counts = load(path), Folder(path), Counter[str]()
    if study.networks.empty:
        raise InputError(f"{path} holds no networks yet")
    chosen, names = _chosen(study._table, sample, seed), [*varying(study.cells), "seed"]
    with tqdm(total=len(chosen), unit=" verdicts", leave=False, disable=None) as progress:
        for shard, part in chosen.groupby("shard", observed=True):
            rows = shards.read(folder.shards / str(shard)).take(part["row"].tolist()).to_pylist()
            for row, which in zip(rows, part[names].to_dict("records"), strict=True):
                result, cause = _checked(folder, row)
                counts[result] += 1
                if cause:
                    place = ", ".join(f"{name}={value!r}" for name, value in which.items())
                    progress.write(f"{result}: {row['outcome']} at {place}: {cause}")
                progress.update()
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("confirmed", "not checked", "refuted"))
    if "inner" in setting_columns(chosen):
        asked = " or ".join(sorted({*chosen["inner"]} - {UNSET}))
        print(f"Among several classes, the verdicts are about the class {asked}.")
    print(f"Of {len(study.networks):,} verdicts, {len(chosen):,} were taken: {tally}.")
    if counts["refuted"]:
        raise FaultError(f"the checker refuted {counts['refuted']:,} of the verdicts")


def _chosen(table: pd.DataFrame, sample: int | None, seed: int) -> pd.DataFrame:
    """At random, but taking the outcomes in turn, so that a rare one is checked too."""
    if sample is None:
        return table
    shuffled = table.sample(frac=1, random_state=seed)
    return shuffled.iloc[shuffled.groupby("outcome").cumcount().argsort(kind="stable")[:sample]].sort_index()


def _checked(folder: Folder, row: shards.Row) -> tuple[str, str]:
    try:
        if row["outcome"] == Outcome.UNDECIDED or row["method"] == SAMPLED:
            raise CannotCheckError("it claims no proof")
        _verify(networks_of(folder, [row])[0], row["outcome"])
    except (CannotCheckError, InputError) as error:
        return "not checked", str(error)
    except RefutedError as error:
        return "refuted", str(error)
    return "confirmed", ""


def _verify(network: Network, stored: str) -> None:
    if stored == Outcome.DIVERGED:
        return check(network, stored, None)
    found = verdict(network)
    if found.outcome is Outcome.UNDECIDED:
        raise CannotCheckError("this release's prover finds no evidence")
    if found.outcome == stored:
        return check(network, stored, found.evidence)
    try:
        check(network, found.outcome, found.evidence)
    except CannotCheckError:
        raise RefutedError(f"the prover now finds {found.outcome}") from None
    raise RefutedError(f"it is verified to be {found.outcome}")
