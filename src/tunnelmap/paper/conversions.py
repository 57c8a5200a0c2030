"""The paper's conversions between ResNets, neural ODEs and MLPs, each against a computation of its own."""

from dataclasses import replace
from typing import Any

import numpy as np

import tunnelmap as tm
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim
from tunnelmap.paper.sample_networks import plane, random_network
from tunnelmap.rounding import upper

_EXACT = 1e-10
_POINTS = plane(9)


def _apart(one: Any, other: Any) -> float:
    return float(abs(one.logit(_POINTS) - other.logit(_POINTS)).max())


def _discretised(network: tm.Network) -> Claim:
    ode = tm.NeuralODE.from_resnet(network)
    fine = ode.to_resnet(250)
    distance = _apart(fine, ode)
    measured = f"{fine.depth:,} blocks are within {upper(distance, 1)} of the flow"
    return claim(
        "Euler's method makes a ResNet of a neural ODE", "Proposition 3.4(a)", measured, distance < 1e-2
    )


def _interpolated(network: tm.Network) -> Claim:
    def euler_error(duration: float) -> float:
        h = np.tanh(_POINTS @ network.w_in.T + network.b_in)
        for w, b in zip(network.w, network.b, strict=True):
            field = (network.eps - 1) * h / network.delta + np.tanh(h @ w.T + b)
            h = h + duration / network.depth * field
        return float(abs(h @ network.w_out + network.b_out - network.logit(_POINTS)).max())

    printed, mended = euler_error(network.depth), euler_error(network.depth * network.delta)
    return claim(
        "A ResNet is Euler's method for (ε − 1)h/δ + f up to the time L",
        "Proposition 3.4(b), (A.4)",
        f"its logits are missed by {printed:.2f}; up to the time Lδ, by {mended:.0e}",
        printed < _EXACT,
        mended < _EXACT,
    )


def _normal_form(network: tm.Network) -> Claim:
    def singular(mlp: tm.MLP) -> int:
        return sum(int(np.linalg.matrix_rank(w)) < min(w.shape) for w in mlp.weights)

    w = network.w.copy()
    w[1::2, 1] = 2 * w[1::2, 0]
    mlp = tm.MLP.from_resnet(replace(network, w=w))
    normal = mlp.normal_form()
    moved, (before, after) = _apart(mlp, normal), (min(each.widths[:-1]) for each in (mlp, normal))
    return claim(
        "An MLP has a form with matrices of full rank, which may show a bottleneck",
        "Theorem 4.7, Remark 4.8",
        f"{singular(mlp)} singular matrices become {singular(normal)}, and the least width {before} "
        f"becomes {after}; the same function to {moved:.0e}",
        not singular(normal) and after < before and moved < _EXACT,
    )


def _skipless(canonical: tm.Network, outer: tm.Network) -> Claim:
    """The way back takes an MLP's hidden layers for blocks, as they are."""
    skipless = replace(canonical, eps=0.0)
    mlp = tm.MLP(
        weights=(outer.w_in, *outer.w, outer.w_out[None]),
        biases=(outer.b_in, *outer.b, np.array([outer.b_out])),
        activated=(*[True] * (1 + outer.depth), False),
    )
    there, back = (
        _apart(tm.MLP.from_resnet(skipless), skipless),
        _apart(mlp, replace(outer, eps=0.0, delta=1.0)),
    )
    return claim(
        "A ResNet with ε = 0 is an MLP, and an MLP of constant width is such a ResNet",
        "Proposition 4.9",
        f"the same function to {there:.0e}, and to {back:.0e}",
        max(there, back) < _EXACT,
    )


def _unrolled(network: tm.Network) -> Claim:
    summed = tm.unrolled(network, _POINTS).sum(axis=1) @ network.w_out + network.b_out
    distance = abs(summed - network.logit(_POINTS)).max()
    return claim(
        "The last state is a sum of the residuals, decayed by ε",
        "Lemma 4.10; slides, ResNet forward",
        f"the same logits to {distance:.0e}",
        distance < _EXACT,
    )


def _result(_: Materials) -> Result:
    canonical, outer = (random_network(0, 4, 0.8, 0.5, inner) for inner in (3, 0))
    claims = [
        _discretised(canonical),
        _interpolated(outer),
        _normal_form(outer),
        _skipless(canonical, outer),
        _unrolled(canonical),
    ]
    return Result("", None, claims)


EXPERIMENT = Experiment("conversions", "Conversions", _result, has_figure=False)
