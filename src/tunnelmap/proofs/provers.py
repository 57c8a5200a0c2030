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
from tunnelmap.proofs.bounds.flow import FlowBounds, can_be_bounded
from tunnelmap.proofs.bounds.high_precision import is_inner
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.certificates.certificate import CERTIFIED, THEOREM_3_9, Certificate
from tunnelmap.proofs.certificates.certify import certify, proof_among
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.goals.goal import Question
from tunnelmap.proofs.outcome import DIVERGED, SAMPLED, Evidence, Outcome, Verdict

_UNKNOWN_ANCHOR = (
    "no bound tells an anchor's class: it lies at the level, or a part of the model is undefined there, "
    "as the unused branch of a torch.where may be"
)
_FLOWS_NEVER_FOLD = Certificate(status=CERTIFIED, reason="Theorem 3.9")


class ContradictionError(FaultError):
    """Two proofs disagree, so one of them has a bug."""


class Prover(NamedTuple):
    """`verdict` takes a network that it `can_take`, its certificates, the level and the tolerance."""

    can_take: Callable[[Network], bool]
    verdict: Callable[[Network, Certificates, float, float], Verdict]


def _has_bounds(network: Network) -> bool:
    if not can_be_bounded(network):
        return not network.reason
    return not goal_named(network.goal).needs_second_derivatives or is_flow_without_critical_points(network)


def by_bounds(
    network: Network,
    certificates: Certificates,
    level: float,
    tolerance: float,
    ready: NetworkBounds | None = None,
) -> Verdict:
    goal = goal_named(network.goal)
    bounds = ready or (FlowBounds(network) if network.is_flow else NetworkBounds(network))
    sign = bounds.is_inner if isinstance(bounds, FlowBounds) else partial(is_inner, network, bounds)
    if is_flow_without_critical_points(network):
        certificates = certificates | {THEOREM_3_9: _FLOWS_NEVER_FOLD}
    certificates = goal.telling(network, certificates)
    question = Question(network, level, tolerance, partial(sign, level=level))
    result = goal.proved(question, bounds, proof_among(certificates))
    if (
        network.is_flow
        and result.outcome is Outcome.UNDECIDED
        and np.isnan(network.logit(network.anchors)).any()
    ):
        return DIVERGED
    if result.outcome is Outcome.UNDECIDED and result.method == "anchor":
        return replace(result, reason=_UNKNOWN_ANCHOR)
    certified = [name for name, each in certificates.items() if each.status == CERTIFIED]
    if result.outcome is Outcome.CLOSED and certified:
        described = network.to_dict() if network.blocks and not network.patches else repr(network)
        raise ContradictionError(
            f"{certified[0]} rules out that the network is {goal.words('closed')}, "
            f"yet that was proved: {described}"
        )
    return (
        replace(result, method=THEOREM_3_9) if network.is_flow and result.method == "certificate" else result
    )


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
    is_by_it = result.outcome is Outcome.TUNNEL and not goal_named(question.network.goal).has_patches
    return replace(result, explain=partial(Evidence, certificate=_FLOWS_NEVER_FOLD)) if is_by_it else result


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
    Prover(_has_bounds, by_bounds),
    Prover(is_flow_without_critical_points, partial(_from_values, _by_theorem_3_9)),
    Prover(lambda _: True, partial(_from_values, _by_raster)),
)
