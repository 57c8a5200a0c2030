"""Finds out whether the regions around the anchors stay off the boundary, from bounds on the logit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tunnelmap.models.domain import Domain
from tunnelmap.models.network import Floats
from tunnelmap.proofs import barrier, evidence
from tunnelmap.proofs.bounds.network import LogitBounds
from tunnelmap.proofs.budgets import CROSS_CHECK_BOXES
from tunnelmap.proofs.outcome import Evidence, Outcome, Verdict
from tunnelmap.proofs.quadtree import Generation, Quadtree, search
from tunnelmap.proofs.theorems.certificate import Certificate

_PATH_BOXES = 100_000
_PRECEDENCE = (Outcome.UNFITTED, Outcome.TUNNEL, Outcome.UNDECIDED, Outcome.CLOSED)


@dataclass(frozen=True, eq=False, kw_only=True)
class Regions:
    """The parts of {logit < level} that hold the anchors. The budgets are boxes for each anchor."""

    bounds: LogitBounds
    domain: Domain
    anchors: Floats
    level: float
    budget: int
    barrier_budget: int
    tolerance: float

    def verdict(self, is_inner: Callable[[Floats], bool | None], certificate: Certificate | None) -> Verdict:
        """With a certificate, the search is only a cross-check; `closed` is then a contradiction."""
        verdicts = [self._one(anchor, is_inner(anchor), certificate) for anchor in self.anchors]
        decisive = min(verdicts, key=lambda each: _PRECEDENCE.index(each.outcome))
        if certificate:
            decisive = next((each for each in verdicts if each.outcome is Outcome.CLOSED), decisive)
        barriers = [each.barrier for each in verdicts if each.barrier]
        lows, highs = zip(*barriers or [(0.0, 0.0)], strict=True)
        explained = self.anchors[[each.outcome is decisive.outcome for each in verdicts]]
        return replace(
            decisive,
            boxes=sum(each.boxes for each in verdicts),
            barrier=(min(lows), min(highs)) if len(barriers) == len(verdicts) else None,
            explain=partial(self._evidence, decisive.outcome, explained, certificate),
        )

    def _tree(self, anchor: Floats, budget: int) -> Quadtree:
        return Quadtree(self.bounds, self.domain, anchor, budget)

    def _one(self, anchor: Floats, inner: bool | None, certificate: Certificate | None) -> Verdict:
        if not inner:
            return Verdict(outcome=Outcome.UNDECIDED if inner is None else Outcome.UNFITTED, method="anchor")
        tree = self._tree(anchor, CROSS_CHECK_BOXES if certificate else self.budget)
        outcome = search(tree, self.level)
        low, high = (float(side[0]) for side in self.bounds.logits(anchor[None], 0.0))
        if certificate and outcome is not Outcome.CLOSED:
            # Without a minimum, every level above the anchor's own has a tunnel.
            bounds = (low, min(high, self.level))
            return Verdict(outcome=Outcome.TUNNEL, method="certificate", boxes=tree.boxes, barrier=bounds)
        low = self.level if outcome is Outcome.CLOSED else low
        high = self.level if outcome is Outcome.TUNNEL else np.inf
        bounds = barrier.narrowed(
            self._tree(anchor, max(self.barrier_budget, tree.boxes)), low, high, self.tolerance
        )
        return Verdict(outcome=outcome, method="quadtree", boxes=tree.boxes, barrier=bounds)

    def _evidence(self, outcome: Outcome, anchors: Floats, certificate: Certificate | None) -> Evidence:
        if outcome is Outcome.TUNNEL:
            found, boxes, home = self._recorded(
                anchors[0], min(self.budget, _PATH_BOXES) if certificate else self.budget
            )
            # A certified tunnel may be too thin to trace.
            path = evidence.escape_path(boxes, home, self.domain, anchors[0]) if found is outcome else None
            return Evidence(path=path, certificate=certificate)
        if outcome is not Outcome.CLOSED:
            return Evidence()
        walls, loops = [], []
        for anchor in anchors:
            _, boxes, home = self._recorded(anchor, self.budget)
            walls.append(evidence.walls(boxes, self.domain))
            if len(anchor) == 2:
                loops.append(evidence.enclosing_loop(boxes, home, self.domain, anchor))
        return Evidence(boxes=np.concatenate(walls), loops=tuple(loops))

    def _recorded(self, anchor: Floats, budget: int) -> tuple[Outcome, evidence.Boxes, int]:
        tree = self._tree(anchor, budget)
        record: list[Generation] = []
        return search(tree, self.level, record), evidence.boxes_of(record, self.level), tree.home
