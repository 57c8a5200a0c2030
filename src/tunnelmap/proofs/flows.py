"""Verdicts on neural ODEs. They rest on a numerical solver, so all are marked as sampled."""

from functools import partial
from typing import Any

import numpy as np

from tunnelmap.models.network import Network, domain_of
from tunnelmap.proofs import sampling
from tunnelmap.proofs.certify import certify
from tunnelmap.proofs.goals import stationary
from tunnelmap.proofs.outcome import DIVERGED, SAMPLED, Evidence, Outcome, Verdict
from tunnelmap.proofs.theorems.certificate import CERTIFIED, Certificate


def has_no_critical_point(network: Network) -> bool:
    """Theorem 3.9: a flow never folds, so assumption C1 is all that is left to prove."""
    blocks = {"w": np.zeros((1, network.width, network.width)), "b": np.zeros((1, network.width))}
    identity: dict[str, Any] = {
        "eps": 1.0,
        "delta": 0.0,
        "block": "outer",
        "w_tilde": None,
        "b_tilde": None,
    } | blocks
    return certify([Network(**vars(network) | identity)])[0]["corners"].status == CERTIFIED


def verdict(network: Network, level: float, tolerance: float) -> Verdict:
    """With the theorem, only the anchors' signs are sampled: a raster would miss a thin tunnel."""
    domain = domain_of(network)
    if not has_no_critical_point(network):
        return sampling.verdict(network.logit, network.goal, domain, network.anchors, level, tolerance)
    logits = network.logit(network.anchors)
    if not np.isfinite(logits).all():
        return DIVERGED
    is_enclosure = network.goal == "enclosure"
    if is_enclosure:
        is_unfitted = bool((logits >= level).any())
    else:
        is_unfitted = bool(stationary.misfit(network.goal, domain, lambda x: bool(network.logit(x) < level)))
    if is_unfitted:
        return Verdict(outcome=Outcome.UNFITTED, method=SAMPLED)
    return Verdict(
        outcome=Outcome.TUNNEL,
        method=SAMPLED,
        barrier=(float(logits.min()),) * 2 if is_enclosure else None,
        explain=partial(Evidence, certificate=Certificate(status=CERTIFIED, reason="Theorem 3.9")),
    )
