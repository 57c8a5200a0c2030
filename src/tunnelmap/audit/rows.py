"""Takes the chosen rows of a study through their checks, a cell at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.audit.verdicts import barrier_of, compare, compare_barriers, verify
from tunnelmap.checker.balls import CannotCheckError
from tunnelmap.checker.pieces import RefutedError
from tunnelmap.errors import InputError
from tunnelmap.models.resolving import completed
from tunnelmap.proofs.certificates.certificate import CONDITIONS, WAISTS
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import EPOCH, setting_columns
from tunnelmap.store.outcomes import HISTORIES, read_outcomes
from tunnelmap.store.shards import DIGEST, FIRST_TIMES, FOLDS, INITIAL, NEVER, Row
from tunnelmap.store.study import networks_of, stored_rows
from tunnelmap.sweeps.retraining import settings_of, sweep_with, trained_here
from tunnelmap.sweeps.trial.judging import add_metrics, add_verdicts
from tunnelmap.training.engines.choice import arithmetic_of
from tunnelmap.training.ensemble import starts_alike
from tunnelmap.training.settings import Cell

CONFIRMED, NOT_CHECKED, REFUTED = "confirmed", "not checked", "refuted"
_CONDITIONS = (*CONDITIONS, WAISTS)
# What must come out again. The boxes and barriers may differ with the last digits of the bounds.
_OF_A_STEP = (DIGEST, "outcome", "method", "test_accuracy", "train_loss", "test_loss", *_CONDITIONS)
_OF_A_ROW = (*_OF_A_STEP, *FIRST_TIMES, *(INITIAL + name for name in (*_CONDITIONS, "corners_margin")))


class Finding(NamedTuple):
    """`is_retrained` says that the seed gave the listed weights again."""

    result: str
    cause: str = ""
    is_retrained: bool = False


class OfAStudy:
    """Rows that have their weights. Only retraining imports the user's code."""

    def __init__(self, path: Path, retrains: bool) -> None:
        self._folder, self._retrains = Folder(path), retrains

    def findings(self, part: pd.DataFrame) -> Iterator[Finding]:
        rows, again, obstacle = stored_rows(self._folder, part), dict[int, Row](), ""
        cell = self._folder.cell(rows[0]["cell"])
        if self._retrains:
            try:
                again = _trained_again(cell, rows, rows[0]["box"])
            except InputError as error:
                obstacle = str(error)
        for row in rows:
            found = _finding(partial(self._check, row, cell, again.get(row["seed"])), row["seed"] in again)
            if self._retrains and found.result == CONFIRMED and not found.is_retrained:
                found = Finding(NOT_CHECKED, f"its proof holds, but {obstacle or _why_not_again(row)}")
            yield found

    def _check(self, row: Row, cell: Cell, again: Row | None) -> None:
        if again:
            if cell.stores_its_start and not starts_alike(cell, row):
                raise RefutedError("its seed gives other starting weights")
            _compare_runs(row, row["history"] or [], again)
        (network,) = networks_of(self._folder, [row | {"method": ""}])
        _check_snapshots(row)
        verify(row, cell, network, again is not None)


class OfOutcomes:
    """Rows of a table without weights, which their seeds give again."""

    def __init__(self, path: Path) -> None:
        self._histories = read_outcomes(path / HISTORIES) if (path / HISTORIES).exists() else None

    def findings(self, part: pd.DataFrame) -> Iterator[Finding]:
        rows: list[Row] = part.rename(columns=str).to_dict("records")  # type: ignore[assignment]
        try:
            sweep = sweep_with(settings_of(rows[0]))
            again = _trained_again(sweep.cells[0], rows, sweep.box)
        except InputError as error:
            yield from [Finding(NOT_CHECKED, str(error))] * len(rows)
            return
        steps = part[:0] if self._histories is None else self._histories
        steps = steps.merge(part[setting_columns(part)].iloc[:1])
        for row in rows:
            if row["seed"] in again:
                own = steps[steps["seed"] == row["seed"]].to_dict("records")
                found = _finding(partial(self._check, row, own, sweep.cells[0], again[row["seed"]]), True)
                if found.result == CONFIRMED and row["track_every"] and not own:
                    found = Finding(
                        NOT_CHECKED, f"its row holds, but its history is not in {HISTORIES}", True
                    )
                yield found
            else:
                yield Finding(NOT_CHECKED, _why_not_again(row))

    def _check(self, row: Row, steps: list[Row], cell: Cell, again: Row) -> None:
        never = {name: None for name in FIRST_TIMES if again.get(name) == NEVER}
        _compare_runs(row, steps, again | never)
        verify(again, cell, shards.network_of(again, cell, again["box"]), True)


def _finding(check: Callable[[], None], is_retrained: bool) -> Finding:
    try:
        check()
    except (CannotCheckError, InputError) as error:
        return Finding(NOT_CHECKED, str(error), is_retrained)
    except RefutedError as error:
        return Finding(REFUTED, str(error))
    return Finding(CONFIRMED, "", is_retrained)


def _why_not_again(row: Row) -> str:
    """Empty if the row's seed stands for its network on this machine."""
    if arithmetic_of("simd") is None:
        return "only an x86-64 processor with fused multiply-adds trains the same networks"
    if row.get("arithmetic") != arithmetic_of("simd") or not isinstance(row.get(DIGEST), str):
        return "it was not trained by simd with this release's arithmetic, so its seed gives other weights"
    return ""


def _trained_again(cell: Cell, rows: list[Row], box: float | None) -> dict[int, Row]:
    """By their seeds, and judged. A stored start is used, as PyTorch's initialisers may round otherwise."""
    model = cell.model
    if model.graph and completed(model, cell.data.dim).graph != (model.known_by or model.graph):
        raise InputError(f"{model.path} has changed since it was swept")
    again, able = dict[int, Row](), [row for row in rows if not _why_not_again(row)]
    for every in {row["track_every"] for row in able}:
        own = [row for row in able if row["track_every"] == every]
        starts = {
            (cell, row["seed"]): np.asarray(row["initial_weights"], np.float32)
            for row in own
            if row.get("initial_weights") is not None
        }
        work = trained_here(cell, [row["seed"] for row in own], "simd", every, box, starts)
        add_metrics(work)
        add_verdicts(work)
        again |= {row["seed"]: row for row in work.rows}
    return again


def _compare_runs(row: Row, steps: list[Row], again: Row) -> None:
    compare(row, {name: again.get(name) for name in _OF_A_ROW if name in row})
    compare_barriers(row, barrier_of(again))
    by_epoch = {step[EPOCH]: step for step in again["history"] or ()}
    if steps and [step[EPOCH] for step in steps] != list(by_epoch):
        raise RefutedError("its history has other epochs than were tracked")
    for step in steps:
        true, when = by_epoch[step[EPOCH]], f" at epoch {step[EPOCH]}"
        compare(step, {name: true.get(name) for name in (*_OF_A_STEP, FOLDS) if name in step}, when)
        compare_barriers(step, barrier_of(true), when)


def _check_snapshots(row: Row) -> None:
    """Histories of earlier releases have no digests."""
    steps = [step for step in row["history"] or () if step.get(DIGEST)]
    for step in steps:
        compare(step, {DIGEST: shards.weights_digest(step["weights"])}, f" at epoch {step[EPOCH]}")
    if steps:
        compare(steps[-1], {name: row[name] for name in _OF_A_STEP}, " at its last tracked epoch")
