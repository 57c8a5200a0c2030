"""The ways to reach a verdict. Each says which networks it can take, and the first that can does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.checks import FaultError
from tunnelmap.models.graphs import why_sampled
from tunnelmap.models.network import Network
from tunnelmap.proofs import sampling
from tunnelmap.proofs.bounds.high_precision import is_inner
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.certify import certify, proof_among
from tunnelmap.proofs.goals import Question, goal_named
from tunnelmap.proofs.outcome import DIVERGED, SAMPLED, Evidence, Outcome, Verdict
from tunnelmap.proofs.theorems.certificate import CERTIFIED, Certificate
from tunnelmap.proofs.theorems.conditions import Certificates


class ContradictionError(FaultError):
    """Two proofs disagree, so one of them has a bug."""


class Prover(NamedTuple):
    """`verdict` takes a network that it `can_take`, its certificates, the level and the tolerance."""

    can_take: Callable[[Network], bool]
    verdict: Callable[[Network, Certificates, float, float], Verdict]


def _has_a_graph(network: Network) -> bool:
    return not why_sampled(network)


def _by_bounds(network: Network, certificates: Certificates, level: float, tolerance: float) -> Verdict:
    bounds = NetworkBounds(network)
    question = Question(network, level, tolerance, partial(is_inner, network, bounds, level=level))
    result = goal_named(network.goal).proved(question, bounds, proof_among(certificates))
    if result.outcome is Outcome.CLOSED:
        for name in (name for name, each in certificates.items() if each.status == CERTIFIED):
            described = repr(network) if network.is_general else network.to_dict()
            raise ContradictionError(f"{name} rules out critical points, yet one was proved: {described}")
    return result


def is_flow_without_critical_points(network: Network) -> bool:
    """Theorem 3.9: a flow never folds, so assumption C1 is all that is left to prove."""
    if not network.is_flow:
        return False
    identity: dict[str, Any] = {"eps": 1.0, "delta": 0.0, "block": "outer", "w_tilde": None, "b_tilde": None}
    identity |= {"w": np.zeros((1, network.width, network.width)), "b": np.zeros((1, network.width))}
    return certify([Network(**vars(network) | identity)])[0]["corners"].status == CERTIFIED


def _by_theorem_3_9(question: Question) -> Verdict:
    """Only the signs at a few points are sampled, since a raster would miss a thin tunnel."""
    sampling.finite(question.network.logit, question.network.anchors)
    result = goal_named(question.network.goal).without_critical_points(question)
    theorem = partial(Evidence, certificate=Certificate(status=CERTIFIED, reason="Theorem 3.9"))
    return replace(result, explain=theorem) if result.outcome is Outcome.TUNNEL else result


def _by_raster(question: Question) -> Verdict:
    return goal_named(question.network.goal).sampled(question)


def _from_values(
    answer: Callable[[Question], Verdict], network: Network, _: Certificates, level: float, tolerance: float
) -> Verdict:
    question = Question(
        network, level, tolerance, lambda x: bool(sampling.finite(network.logit, x[None]) < level)
    )
    try:
        result = replace(answer(question), method=SAMPLED)
    except sampling.NotFiniteError:
        result = DIVERGED
    return replace(result, reason=why_sampled(network))


PROVERS = (
    Prover(_has_a_graph, _by_bounds),
    Prover(is_flow_without_critical_points, partial(_from_values, _by_theorem_3_9)),
    Prover(lambda _: True, partial(_from_values, _by_raster)),
)
