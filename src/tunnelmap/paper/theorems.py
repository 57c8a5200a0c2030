"""The paper's theorems on critical points and level sets, tried on random networks by other means."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

import tunnelmap as tm
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim
from tunnelmap.paper.sample_networks import line_network, plane, random_network
from tunnelmap.rounding import lower, upper


def _networks(count: int, eps: float, delta: float) -> Iterator[tm.Network]:
    return (random_network(seed, 1 + seed % 3, eps, delta, inner=2 * (seed % 2)) for seed in range(count))


def _folds(network: tm.Network) -> bool:
    determinants = np.linalg.det(network.jacobians(plane()))
    return bool(((determinants.min(axis=0) < 0) & (determinants.max(axis=0) > 0)).any())


def _gradient(count: int) -> Claim:
    points, worst = torch.tensor(plane(9), requires_grad=True), 0.0
    for network in _networks(count, 0.7, 1.3):
        (expected,) = torch.autograd.grad(network.to_torch()(points).sum(), points)
        worst = max(worst, abs(network.gradient(plane(9)) - expected.numpy()).max())
    text = "The input gradient is the product of the blocks' Jacobians"
    return claim(
        text, "Proposition 2.11", f"within {upper(worst, 1)} of autograd on {count} networks", worst < 1e-10
    )


def _condition(count: int, name: str, pairs: list[tuple[float, float]], text: str, source: str) -> Claim:
    networks = [network for pair in pairs for network in _networks(count, *pair)]
    meets = np.array([tm.certificates(network)[name].status == "certified" for network in networks])
    folds = np.array(list(map(_folds, networks)))
    measured = (
        f"a Jacobian changes sign in {folds[meets].sum()} of {meets.sum()} networks that meet the condition, "
        f"and in {folds[~meets].sum()} of {(~meets).sum()} others"
    )
    return claim(text, source, measured, meets.any() and not folds[meets].any())


def _mlp(count: int) -> Claim:
    folds = sum(map(_folds, _networks(count, 0.0, 1.0)))
    text = "A narrow MLP of full rank has no critical point"
    return claim(text, "Theorem 4.16", f"a Jacobian changes sign in {folds} of {count} networks", not folds)


def _approximation(count: int) -> Claim:
    x, errors = np.linspace(-1, 1, 201)[:, None], []
    for w, b in np.random.default_rng(0).normal(0, 2, (count, 2, 3)):
        network = line_network(0.0, 1.0, w, b)
        if not tm.critical_points(network):
            values = network.logit(x) - network.logit(x).mean()
            scales = np.linspace(-2, 2, 81)[:, None] / max(np.ptp(values), 1e-12)
            errors.append(np.ptp(scales * values - x.T**2, axis=1).min() / 2)
    measured = (
        f"the best output layer leaves an error of {lower(min(errors))} or more, over {len(errors)} networks"
    )
    text = "Without a critical point, x² cannot be approximated"
    return claim(text, "Theorem 2.3", measured, min(errors) >= 0.5 - 1e-9)


def _eigenvalue(count: int) -> Claim:
    def flatness(network: tm.Network, eps: float, delta: float) -> float:
        greatest, least = np.linalg.svd(replace(network, eps=eps, delta=delta).jacobians([0, 0])[0])[1]
        return float(least / greatest)

    at, beside = [], []
    for network in _networks(count, 0.0, 1.0):
        value = np.linalg.eigvals(network.jacobians([0, 0])[0]).min()
        if np.isreal(value) and value.real < 0:
            at += [flatness(network, eps, -eps / value.real) for eps in (0.1, 1.0, 10.0)]
            beside.append(flatness(network, 1.0, -1.1 / value.real))
    return claim(
        "A Jacobian is singular exactly where −1/α is an eigenvalue of ∂f",
        "Lemma 2.12",
        f"in {len(beside)} blocks its singular values have a ratio of at most {upper(max(at), 1)} there, "
        f"for ε from 0.1 to 10, and of at least {lower(min(beside), 1)} at 1.1 α",
        max(at) < 1e-12 < min(beside),
    )


def _level_sets(count: int, width: int, source: str, text: str) -> Claim:
    """A small steep fold along each axis gives critical points, and stays near the network without it."""
    networks = [
        replace(each, w=each.w - 20 * np.eye(width))
        for each in (random_network(seed, 1, 1.0, 0.1, width=width) for seed in range(count))
    ]
    results = [tm.level_sets(each, replace(each, delta=0.0)) for each in networks if tm.critical_points(each)]
    with_levels = [each for each in results if each.levels]
    reached = sum(each.holds for each in with_levels)
    measured = (
        f"proved for {reached} of the {len(with_levels)} networks that have critical points, "
        "and levels in (a + μ, b − μ)"
    )
    return claim(
        f"Within μ of a map without critical points, {text}",
        source,
        measured,
        0 < reached == len(with_levels),
    )


def _result(materials: Materials) -> Result:
    count = int(100 * materials.effort)
    claims = [
        _approximation(count),
        _gradient(count),
        _eigenvalue(count),
        _level_sets(count // 3, 1, "Theorem 2.17", "the sets above and below a level hold an end"),
        _level_sets(count // 3, 2, "Lemma 2.15, Theorem 2.18", "level sets reach the boundary"),
        _condition(
            count,
            "theorem_3_10",
            [(1.0, 0.3), (1.0, 1.0)],
            "A small α rules out critical points",
            "Proposition 2.13, Theorem 3.10",
        ),
        _condition(
            count,
            "theorem_3_10",
            [(1.0, -0.3), (1.0, -1.0)],
            "A small negative α rules out critical points",
            "Remark 2.5",
        ),
        _mlp(count),
        _condition(
            count,
            "theorem_4_17",
            [(0.01, 1.0), (0.3, 1.0)],
            "A large α rules out critical points",
            "Proposition 2.13, Theorem 4.17",
        ),
    ]
    return Result("", None, claims)


EXPERIMENT = Experiment("theorems", "Theorems on critical points", _result, has_figure=False)
