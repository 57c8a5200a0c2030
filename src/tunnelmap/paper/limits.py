"""The two limits: conversions, error bounds, and the order of convergence."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

import tunnelmap as tm
from tunnelmap.analysis import style
from tunnelmap.paper.exhibit import (
    Claim,
    Exhibit,
    Experiment,
    Materials,
    claim,
    line_network,
    order,
    plane,
    random_network,
)

_STEPS = 2 ** np.arange(2, 9)
_SKIPS = 10 ** np.linspace(-4, -1, 7)
_EXACT = 1e-10


def _draw(
    ax: Axes, x: np.ndarray, rows: list[list[tm.Distance]], names: tuple[str, str], label: str
) -> float:
    """Returns the median order."""
    series = zip(
        ("measured", "theorem", "corollary"), ("measured", *names), style.colours(3), "os^", strict=True
    )
    for field, name, colour, marker in series:
        low, middle, high = np.percentile(
            [[getattr(each, field) for each in row] for row in rows], [10, 50, 90], axis=0
        )
        ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        ax.plot(x, middle, color=colour, marker=marker, markersize=4, label=name)
    slope = float(np.median([order(x, [each.measured for each in row]) for row in rows]))
    title = f"order {slope:.2f}; median and 10% to 90% of {len(rows)} networks"
    style.tidy(
        ax, xscale="log", yscale="log", xlabel=label, ylabel="greatest difference of the logits", title=title
    )
    ax.legend(frameon=False)
    return slope


def _respects(rows: list[list[tm.Distance]], bound: str) -> tuple[bool, str]:
    most = max(each.measured / getattr(each, bound) for row in rows for each in row)
    return most <= 1, f"the distance is at most {most:.2f} of the bound"


def _exhibit(materials: Materials) -> Exhibit:
    seeds, figure = range(max(2, int(20 * materials.effort))), style.new_figure(11, 4.2)
    odes = [tm.NeuralODE.from_resnet(random_network(seed, 1, 1.0, 1.0, inner=3)) for seed in seeds]
    euler = [[tm.ode_distance(ode, steps) for steps in _STEPS.tolist()] for ode in odes]
    skips = [
        [tm.mlp_distance(random_network(seed, 3, eps, 1.0, inner=3)) for eps in _SKIPS] for seed in seeds
    ]
    left, right = figure.subplots(1, 2)
    in_delta = _draw(
        left, 1 / _STEPS, euler, ("Theorem 3.6", "Corollary 3.8, corrected"), "step δ, for T = 1"
    )
    in_eps = _draw(
        right, _SKIPS, skips, ("Theorem 4.12, as (4.7)", "Corollary 4.15, as (4.7)"), "skip ε, at depth 3"
    )
    holds, measured = _respects(euler, "theorem")
    text = "A ResNet is within O(δ) of its neural ODE"
    claims = [
        *_conversions(),
        claim(text, "Theorem 3.6", f"order {in_delta:.2f}; {measured}", holds and abs(in_delta - 1) < 0.1),
        _missing_factor(_respects(euler, "corollary")[0]),
        _skips(skips, in_eps),
        _leading_term(),
    ]
    return Exhibit(
        "The distance of random canonical networks from their two limits, and its bounds.", figure, claims
    )


def _missing_factor(holds_elsewhere: bool) -> Claim:
    w = 10.0
    ode = tm.NeuralODE.from_resnet(line_network(1.0, 0.1, w, 0.0))
    error = abs(ode.logit([0.05]) - ode.to_resnet(10).logit([0.05])).item()
    bound = tm.ode_distance(ode, 10).corollary or 0.0
    measured = (
        f"for h′ = tanh(10h) the error is {error:.2e}, the printed bound {bound / w:.2e}, "
        f"and that times ‖W‖ {bound:.2e}"
    )
    text = "The bound for canonical networks has ‖W‖ in its denominator"
    return claim(text, "Corollary 3.8", measured, error <= bound / w, error <= bound and holds_elsewhere)


def _skips(rows: list[list[tm.Distance]], slope: float) -> Claim:
    (holds, measured), (uniform_holds, _) = (_respects(rows, bound) for bound in ("theorem", "corollary"))
    return claim(
        "A ResNet is within O(ε) of its MLP",
        "Theorem 4.12, Corollary 4.15",
        f"order {slope:.2f}; {measured} (4.7)",
        holds and uniform_holds and abs(slope - 1) < 0.1,
    )


def _leading_term() -> Claim:
    """A constant f = 1 has K_f = 0, so that the leading term of (4.6) is ε (S_λ + δ S_f) = 2ε."""
    eps = 0.9
    found = tm.mlp_distance(line_network(eps, 1.0, [0.0] * 3, 0.0, 0.0, b_tilde=[[1.0]] * 3))
    return claim(
        "The explicit term of (4.6) bounds the distance, if its O(ε²) is dropped",
        "Theorem 4.12",
        f"with f = 1 and ε = {eps} the distance is {found.measured:.2f}, that term {2 * eps:.2f}, "
        f"and (4.7) {found.theorem:.2f}",
        found.measured <= 2 * eps,
        found.measured <= found.theorem,
    )


def _conversions() -> list[Claim]:
    points, network = plane(9), random_network(0, 4, 0.8, 0.5, inner=3)
    ode, logits = tm.NeuralODE.from_resnet(network), network.logit(points)
    fine = abs(ode.to_resnet(250).logit(points) - ode.logit(points)).max()
    back = abs(ode.to_resnet().logit(points) - logits).max()
    skipless = replace(network, eps=0.0)
    mlp = tm.MLP.from_resnet(skipless)
    same = abs(mlp.logit(points) - skipless.logit(points)).max()
    normal = mlp.normal_form()
    moved = abs(normal.logit(points) - mlp.logit(points)).max()
    is_full = all(np.linalg.matrix_rank(w) == min(w.shape) for w in normal.weights)
    summed = abs(tm.unrolled(network, points).sum(axis=1) @ network.w_out + network.b_out - logits).max()
    return [
        claim(
            "Euler's method makes a ResNet of a neural ODE",
            "Proposition 3.4(a)",
            f"1,000 blocks are within {fine:.0e} of the flow",
            fine < 1e-2,
        ),
        claim(
            "A ResNet is Euler's method for a neural ODE on [0, L]",
            "Proposition 3.4(b)",
            f"the field (ε − 1)h/δ + f gives it back to {back:.1g}, but on [0, Lδ]: "
            f"[0, {ode.duration:g}] at L = 4",
            back < _EXACT and ode.duration == network.depth,
            back < _EXACT,
        ),
        claim(
            "An MLP has a form with matrices of full rank",
            "Theorem 4.7",
            f"the same function to {moved:.0e}",
            is_full and moved < _EXACT,
        ),
        claim(
            "A ResNet with ε = 0 is an MLP",
            "Proposition 4.9",
            f"the same function to {same:.0e}",
            same < _EXACT,
        ),
        claim(
            "The last state is a sum of the residuals, decayed by ε",
            "Lemma 4.10; slides, ResNet forward",
            f"the same logits to {summed:.0e}",
            summed < _EXACT,
        ),
    ]


EXPERIMENT = Experiment("limits", "The two limits", _exhibit)
