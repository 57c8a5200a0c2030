"""The distance from the two limits: its bounds, and the order of convergence."""

import numpy as np
import torch
from matplotlib.axes import Axes
from torchdiffeq import odeint

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim, order
from tunnelmap.paper.sample_networks import line_network, random_network
from tunnelmap.rounding import upper

_STEPS = 2 ** np.arange(2, 9)
_SKIPS = 10 ** np.linspace(-4, -1, 7)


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
    return most <= 1, f"the distance is at most {upper(most, 2)} of the bound"


def _result(materials: Materials) -> Result:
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
        claim(text, "Theorem 3.6", f"order {in_delta:.2f}; {measured}", holds and abs(in_delta - 1) < 0.1),
        _higher_order(),
        _missing_factor(_respects(euler, "corollary")[0]),
        _skips(skips, in_eps),
        _sharpness(),
        *_depths(),
    ]
    return Result(
        "The distance of random canonical networks from their two limits, and its bounds.", figure, claims
    )


def _missing_factor(holds_elsewhere: bool) -> Claim:
    w = 10.0
    ode = tm.NeuralODE.from_resnet(line_network(1.0, 0.1, w, 0.0))
    error = abs(ode.logit([0.05]) - ode.to_resnet(10).logit([0.05])).item()
    bound = tm.ode_distance(ode, 10).corollary or 0.0
    measured = (
        f"for h′ = tanh(10h) the error is {error:.3g}, the printed bound {upper(bound / w)}, "
        f"and that times ‖W‖ {upper(bound)}"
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


def _higher_order() -> Claim:
    """For h′ = tanh h, sinh h grows as e^t."""
    steps, start = _STEPS[:4], torch.tensor(0.5, dtype=torch.float64)
    exact = torch.asinh(torch.sinh(start) * np.e)
    times = (torch.linspace(0, 1, count + 1, dtype=torch.float64) for count in steps.tolist())
    errors = [abs(odeint(lambda _, h: h.tanh(), start, each, method="rk4")[-1] - exact) for each in times]
    slope = order(1 / steps, errors)
    return claim("Runge–Kutta methods have smaller errors", "Remark 3.7", f"order {slope:.1f}", slope > 1.5)


def _sharpness() -> Claim:
    """A constant f = 1 has K_f = 0, so that the explicit term of (4.6) is ε (S_λ + δ S_f) = 2ε."""
    single, eps = tm.mlp_distance(line_network(0.01, 1.0, 1.0, 0.0)), 0.9
    large = tm.mlp_distance(line_network(eps, 1.0, [0.0] * 3, 0.0, 0.0, b_tilde=[[1.0]] * 3))
    return claim(
        "(4.6) is sharp to leading order, and (4.7) is a bound at every ε below 1",
        "Remark 4.13",
        f"one block attains {single.measured / single.theorem:.2f} of it. At ε = {eps} three are "
        f"{large.measured:.2f} apart, where (4.6) without its O(ε²) gives {2 * eps:.2f} "
        f"and (4.7) {upper(large.theorem)}",
        single.measured > 0.99 * single.theorem and large.measured <= large.theorem,
    )


def _depths() -> list[Claim]:
    def at_depths(gain: float) -> tuple[tm.Distance, tm.Distance, str]:
        half, full = (tm.mlp_distance(line_network(0.01, 1.0, [gain] * depth, 0.0)) for depth in (20, 40))
        measured = (
            f"at δK = {gain} and depths 20 and 40, the distance is {half.measured:.2g} and "
            f"{full.measured:.2g}, and its bound {upper(half.theorem, 2)} and {upper(full.theorem, 2)}"
        )
        return half, full, measured

    half, full, measured = at_depths(0.5)
    bounded = claim(
        "For δK < 1 the distance stays bounded in depth",
        "Remark 4.14",
        measured,
        full.measured <= full.theorem < 1.01 * half.theorem,
    )
    half, full, measured = at_depths(2)
    grows, bound_grows = (getattr(full, name) > 100 * getattr(half, name) for name in ("measured", "theorem"))
    return [
        bounded,
        claim(
            "For δK > 1 the distance grows exponentially in depth",
            "Remark 4.14",
            measured,
            grows,
            bound_grows,
        ),
    ]


EXPERIMENT = Experiment("limits", "The two limits", _result)
