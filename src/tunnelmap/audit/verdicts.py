"""Checks one stored network: the prover draws up its evidence again, and the checker verifies it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tunnelmap.checker.balls import CannotCheckError
from tunnelmap.checker.claims import check
from tunnelmap.checker.pieces import RefutedError
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates.certify import certify
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import SAMPLED, Outcome
from tunnelmap.proofs.queries import verdict
from tunnelmap.store.shards import DIGEST, Row
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.settings import Cell

# A loss beyond this may have overflowed in float32, in which the first release computed it.
_HUGE = 1e30


def verify(row: Row, cell: Cell, network: Network, is_retrained: bool) -> None:
    """Returns if the row is confirmed, and raises a `RefutedError` or a `CannotCheckError` if not.

    The network has its cell's graph, even if the row says that it was sampled. A row that `is_retrained`
    has come out the same with the user's own code.
    """
    stored, claims_a_proof = row["outcome"], row["outcome"] != Outcome.UNDECIDED and row["method"] != SAMPLED
    if stored == Outcome.DIVERGED and not network.computation.is_finite:
        return check(network, stored, None)
    needs_its_code = network.reason and not network.is_flow
    if needs_its_code or (is_retrained and not claims_a_proof):
        raise CannotCheckError("the model has no graph" if claims_a_proof else "it claims no proof")
    scores = _scores(row, cell)
    if stored == Outcome.DIVERGED and not (
        abs(scores.get("train_loss", 0) + scores.get("test_loss", 0)) < _HUGE
    ):
        raise CannotCheckError("its weights are finite, and it was its loss that was not")
    found = verdict(network)
    if row[DIGEST]:
        _compare_columns(row, scores, network)
    if found.outcome is Outcome.UNDECIDED or found.method == SAMPLED:
        raise CannotCheckError(
            "this release's prover finds no evidence" if claims_a_proof else "it claims no proof"
        )
    if found.outcome == stored and claims_a_proof:
        if row[DIGEST]:
            compare_barriers(row, found.barrier or (None, None))
        return check(network, stored, found.evidence)
    # Rows without a digest come from weaker provers.
    if found.outcome == stored or (stored == Outcome.UNDECIDED and not row[DIGEST]):
        raise CannotCheckError(f"it claims no proof, and the prover now finds {found.outcome}")
    doubt = " on its stored graph; --retrain tests whether the model differs from that"
    doubt *= bool(cell.model.graph) and row["method"] == SAMPLED
    try:
        check(network, found.outcome, found.evidence)
    except CannotCheckError:
        raise RefutedError(f"the prover now finds {found.outcome}{doubt}") from None
    raise RefutedError(f"it is verified to be {found.outcome}{doubt}")


def _scores(row: Row, cell: Cell) -> dict[str, float]:
    """Without the losses, if those would take the user's code."""
    plain = replace(cell, train=replace(cell.train, recipe=""))
    points = np.concatenate(cell.task.draw(row["seed"])).astype(float)
    (scores,) = metrics_of([np.asarray(row["weights"], np.float32)], plain, row["seed"], points)
    return {name: x for name, x in scores.items() if not (cell.train.recipe and name.endswith("loss"))}


def _compare_columns(row: Row, scores: dict[str, float], network: Network) -> None:
    if row["method"] == SAMPLED or row["outcome"] == Outcome.DIVERGED:
        return
    certificates = goal_named(network.goal).telling(network, certify([network])[0])
    compare(row, scores | {name: each.status for name, each in certificates.items()})


def compare(listed: Row, true: Row, when: str = "") -> None:
    """In the columns of the second. The last digits of a loss depend on the processor."""
    for name, value in true.items():
        if not _is_same(listed[name], value):
            raise RefutedError(f"its {name}{when} is listed as {listed[name]}, but is {value}")


def compare_barriers(listed: Row, true: Sequence[float | None], when: str = "") -> None:
    """Two true pairs of bounds overlap, though they may differ with the processor and the release."""
    low, high = np.array([barrier_of(listed), true], float).T
    if low.max() > high.min() or np.isnan(low[0]) != np.isnan(low[1]):
        raise RefutedError(f"its barrier{when} lies outside the listed bounds")


def barrier_of(row: Row) -> Sequence[float | None]:
    return row.get("barrier_low"), row.get("barrier_high")


def _is_same(listed: Any, true: Any) -> bool:
    listed, true = (np.nan if each is None else each for each in (listed, true))
    if isinstance(listed, str) or isinstance(true, str):
        return bool(listed == true)
    return bool(np.isclose(listed, true, rtol=1e-5, atol=1e-9, equal_nan=True))
