"""What section 5.1 says of networks with one input and one unit, whatever their training."""

import numpy as np

import tunnelmap as tm
from tunnelmap.paper.result import Claim, claim
from tunnelmap.paper.sample_networks import line_network
from tunnelmap.rounding import lower, upper

_X = np.linspace(-1, 1, 401)[:, None]


def line_claims() -> list[Claim]:
    return [_affine(), _least_slope(), _no_large_regime(), _lemma(), _converse(), _pairs(), _multiplied()]


def _affine() -> Claim:
    bend = abs(np.diff(line_network(0.7, 0.0, -3.0, 0.5, 2.0).logit(_X), 2)).max()
    measured = f"its second differences are at most {upper(bend, 1)}"
    return claim("At α = 0 the map is affine", "Section 5.1.1", measured, bend < 1e-12)


def _least_slope() -> Claim:
    w, b, w_tilde = 2.0, -1.0, -1.5
    points = tm.critical_points(line_network(1.0, 1.0, w, b, w_tilde))
    printed, mended = (abs(w * w_tilde) * np.cosh(z) ** -2 > 1 for z in (abs(w) + b, abs(w) + abs(b)))
    measured = (
        f"W = 2, b = −1, W̃ = −1.5 {'passes' if printed else 'fails'} with it and has {len(points)} critical "
        f"point; with |b| it {'passes' if mended else 'fails'}"
    )
    text = "The least slope on (−1, 1) is tanh′(|W| + b)"
    return claim(text, "Section 5.1.1", measured, not (printed and points), not (mended and points))


def _no_large_regime() -> Claim:
    w = np.linspace(0, 20, 20_001)
    most = (w * np.cosh(w) ** -2).max()
    text = "At α = 1 with W̃ = 1, Theorem 4.17 never applies"
    return claim(text, "(5.10)", f"W tanh′(W) is at most {upper(most)}", most < 1)


def _lemma() -> Claim:
    random, slopes = np.random.default_rng(0), []
    for alpha, x, first, sign in zip(
        *random.uniform([0.1, -1, -2, -1], [5, 1, 2, 1], (200, 4)).T, strict=True
    ):
        w, state = -(1 + 3 * abs(sign)) / alpha, x + alpha * np.tanh(first * x)
        b = np.sign(sign) * np.arccosh(np.sqrt(-alpha * w)) - w * state
        slopes.append(abs(line_network(1.0, alpha, [first, w], [0, b]).gradient([x]).item()))
    text = "x is critical when some W ≤ −1/α and b = ±arccosh √(−αW) − W h(x)"
    measured = f"the derivative is at most {upper(max(slopes), 1)} at 200 points made so"
    return claim(text, "Lemma 5.1", measured, max(slopes) < 1e-9)


def _converse() -> Claim:
    random, least = np.random.default_rng(0), np.inf
    for alpha in 10 ** random.uniform(-1, 1, 200):
        w, b = random.exponential(1, 3) - 1 / alpha, random.normal(0, 1, 3)
        least = min(least, line_network(1.0, alpha, w, b).gradient(_X).min())
    measured = f"the derivative is at least {lower(least, 1)} in 200 networks of three blocks"
    return claim("No x is critical if every W > −1/α", "Lemma 5.1", measured, least > 0)


def _pairs() -> Claim:
    paired = 0
    for w, b in np.random.default_rng(0).uniform([-6, -2], [-1.1, 2], (20, 2)):
        zeros = [each.position[0] for each in tm.critical_points(line_network(1.0, 1.0, w, b, box=10.0))]
        paired += len(zeros) == 2 and bool(np.isclose(np.mean(zeros), -b / w))
    measured = f"{paired} of 20 blocks with W < −1/α have two, around −b/W"
    return claim("The zeros of a layer's derivative come in pairs", "Remark 5.2", measured, paired == 20)


def _multiplied() -> Claim:
    counts = [len(tm.critical_points(line_network(20.0, 20.0, [first, -2.0], 0.0))) for first in (-2.0, -3.0)]
    measured = f"{counts[0]} proved for W₁ = W₂ = −2, and {counts[1]} for W₁ = −3"
    return claim(
        "Two layers at ε = δ = 20 can have eight critical points", "Figure 12", measured, counts[0] == 8
    )
