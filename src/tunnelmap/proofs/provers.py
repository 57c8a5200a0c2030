"""The ways to reach a verdict. Each says which networks it can take, and the first that can does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.errors import FaultError
from tunnelmap.networks.flow import NeuralODE
from tunnelmap.networks.network import Network
from tunnelmap.proofs import sampling
from tunnelmap.proofs.bounds.high_precision import is_inner
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.certificates.certificate import CERTIFIED, Certificate
from tunnelmap.proofs.certificates.certify import certify, proof_among
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.goals.goal import Question
from tunnelmap.proofs.outcome import DIVERGED, SAMPLED, Evidence, Outcome, Verdict


class ContradictionError(FaultError):
    """Two proofs disagree, so one of them has a bug."""


class Prover(NamedTuple):
    """`verdict` takes a network that it `can_take`, its certificates, the level and the tolerance."""

    can_take: Callable[[Network], bool]
    verdict: Callable[[Network, Certificates, float, float], Verdict]


def _has_a_graph(network: Network) -> bool:
    return not network.reason


def _by_bounds(network: Network, certificates: Certificates, level: float, tolerance: float) -> Verdict:
    bounds = NetworkBounds(network)
    question = Question(network, level, tolerance, partial(is_inner, network, bounds, level=level))
    result = goal_named(network.goal).proved(question, bounds, proof_among(certificates))
    certified = [name for name, each in certificates.items() if each.status == CERTIFIED]
    if result.outcome is Outcome.CLOSED and certified:
        described = network.to_dict() if network.blocks else repr(network)
        raise ContradictionError(f"{certified[0]} rules out critical points, yet one was proved: {described}")
    return result


def is_flow_without_critical_points(network: Network) -> bool:
    """Theorem 3.9: a flow never folds, so assumption C1 is all that is left to prove."""
    if not isinstance(network, NeuralODE):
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
    return replace(result, reason=network.reason)


PROVERS = (
    Prover(_has_a_graph, _by_bounds),
    Prover(is_flow_without_critical_points, partial(_from_values, _by_theorem_3_9)),
    Prover(lambda _: True, partial(_from_values, _by_raster)),
)
