"""Finds out whether the regions around the anchors stay off the boundary, from bounds on the logit."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np

from tunnelmap import progress
from tunnelmap.arrays import Floats
from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.budgets import CROSS_CHECK_BOXES
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.outcome import Evidence, Outcome, Verdict
from tunnelmap.proofs.regions import evidence
from tunnelmap.proofs.regions.raster import Raster, SampledSubdivision
from tunnelmap.proofs.regions.subdivision import FloodedSubdivision

_PATH_BOXES = 100_000
_PRECEDENCE = (Outcome.UNFITTED, Outcome.TUNNEL, Outcome.UNDECIDED, Outcome.CLOSED)


class _Finding(NamedTuple):
    """What the fields of a verdict are for one anchor."""

    outcome: Outcome
    method: str
    boxes: int = 0
    barrier: tuple[float, float] | None = None


class Regions(NamedTuple):
    """The parts of {logit < level} that hold the anchors. The budgets are boxes for each anchor."""

    bounds: LogitBounds | Raster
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
        explained = [each.outcome is decisive.outcome for each in verdicts]
        return Verdict(
            outcome=decisive.outcome,
            method=decisive.method,
            boxes=sum(each.boxes for each in verdicts),
            barrier=(min(lows), min(highs)) if len(barriers) == len(verdicts) else None,
            explain=partial(self._evidence, decisive.outcome, explained, certificate),
        )

    def _searched(self, anchor: Floats, budget: int) -> tuple[FloodedSubdivision, Outcome, float]:
        if isinstance(self.bounds, Raster):
            tree: FloodedSubdivision = SampledSubdivision(self.bounds, self.domain, anchor)
        else:
            tree = FloodedSubdivision(self.bounds, self.domain, anchor)
        with _shown(tree, budget):
            return tree, *tree.ask(self.level, self.level, budget)

    def _one(self, anchor: Floats, inner: bool | None, certificate: Certificate | None) -> _Finding:
        if not inner:
            return _Finding(Outcome.UNDECIDED if inner is None else Outcome.UNFITTED, "anchor")
        tree, outcome, height = self._searched(anchor, CROSS_CHECK_BOXES if certificate else self.budget)
        boxes, low, high = len(tree), height, np.inf
        if outcome is not Outcome.CLOSED:
            low, at_anchor = (float(side[0]) for side in self.bounds.logits(anchor[None], 0.0))
            if certificate:
                # Without a minimum, every level above the anchor's own has a tunnel.
                bounds = (low, min(at_anchor, self.level))
                return _Finding(Outcome.TUNNEL, "certificate", boxes, bounds)
            high = max(low, height) if outcome is Outcome.TUNNEL else np.inf
        with _shown(tree, boxes + self.barrier_budget):
            bounds = tree.narrowed(low, high, self.tolerance, boxes + self.barrier_budget)
        return _Finding(outcome, "quadtree", boxes, bounds)

    def _evidence(self, outcome: Outcome, explained: list[bool], certificate: Certificate | None) -> Evidence:
        anchors = self.anchors[explained]
        if outcome is Outcome.TUNNEL:
            budget = min(self.budget, _PATH_BOXES) if certificate else self.budget
            tree, found, _ = self._searched(anchors[0], budget)
            if found is not outcome:
                # A certified tunnel may be too thin to trace.
                return Evidence(certificate=certificate)
            path = evidence.escape_path(tree.boxes(), self.level, self.domain, anchors[0])
            return Evidence(path=path, certificate=certificate)
        if outcome is not Outcome.CLOSED:
            return Evidence()
        walls, loops = [], []
        for anchor in anchors:
            tree, _, _ = self._searched(anchor, self.budget)
            limit = len(tree) + self.barrier_budget
            with _shown(tree, limit):
                tree.outline(self.level, limit)
            boxes = tree.boxes()
            region = evidence.region_of(boxes, self.level, self.domain, anchor)
            if not region.any():
                # A sampled model that depends on its batch may put the anchor in either class.
                return Evidence()
            walls.append(evidence.walls(boxes, region, self.domain))
            if len(anchor) == 2:
                loops.append(evidence.enclosing_loop(boxes, region, self.domain, anchor))
        return Evidence(boxes=np.concatenate(walls), loops=tuple(loops))


def _shown(tree: FloodedSubdivision, limit: int) -> AbstractContextManager[None]:
    return progress.stage(lambda: f"searching: {len(tree):,} of at most {limit:,} boxes")
