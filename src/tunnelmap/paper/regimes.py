"""Where one block εx + δW̃ tanh(Wx + b) has a critical point in (−1, 1): Figure 2 and section 5.1."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.paper.line import line_claims
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim
from tunnelmap.paper.sample_networks import line_network

_KINDS = {
    "none, by Theorem 3.10": style.ORANGE,
    "none, by Theorem 4.17": style.VERMILION,
    "none, by neither theorem": "#DDDDDD",
    "a critical point": style.BLUE,
}
_BIAS, _PIXELS = 0.5, 400


def kinds(alpha: Any, w: Any, w_tilde: Any, b: Any) -> Any:
    """Indices into the kinds. The derivative is 1 + αW̃W s, for s from the least slope to the greatest."""
    gain = alpha * w * w_tilde
    least, greatest = (np.cosh(z) ** -2 for z in (abs(w) + abs(b), np.maximum(abs(b) - abs(w), 0)))
    return np.select([abs(gain) * greatest < 1, abs(gain) * least > 1, gain > 0], [0, 1, 2], 3)


def _draw(ax: Axes, x: Any, y: Any, found: Any, **labels: Any) -> None:
    ax.pcolormesh(
        x, y, found, cmap=ListedColormap(list(_KINDS.values())), vmin=-0.5, vmax=3.5, rasterized=True
    )
    for index, (name, colour) in enumerate(_KINDS.items()):
        if (found == index).any():
            ax.fill([], [], color=colour, label=name)
    ax.set(**labels)


def _ratios(materials: Materials) -> Result:
    figure, alpha, w = style.new_figure(9, 4.4), np.logspace(-2, 2, _PIXELS), np.linspace(0.02, 4, _PIXELS)
    labels = {
        "xscale": "log",
        "xlabel": "channel ratio α = δ/ε",
        "ylabel": "W",
        "title": f"W̃ = −1, b = {_BIAS}",
    }
    _draw(figure.subplots(), alpha, w, kinds(alpha, w[:, None], -1, _BIAS), **labels)
    caption = "One block on (−1, 1) has a critical point only for 1/K_f ≤ α ≤ 1/k_f, its Lipschitz constants."
    style.legend_below(figure, 4)
    return Result(caption, figure, [_sampled_regions(materials)])


def _sampled_regions(materials: Materials) -> Claim:
    """The drawn regions against proved counts of critical points."""
    random, count, wrong = np.random.default_rng(0), int(500 * materials.effort), 0
    for alpha, (w, w_tilde, b) in zip(
        10 ** random.uniform(-1, 1, count), random.uniform(-2, 2, (count, 3)), strict=True
    ):
        points = tm.critical_points(line_network(1.0, alpha, w, b, w_tilde))
        wrong += bool(points) != (kinds(alpha, w, w_tilde, b) == 3)
    text = "One block has no critical point for small α, for large α, and for W̃W > −1/α"
    return claim(
        text, "Figure 2, (5.5)", f"{wrong} of {count} random blocks differ from the drawn regions", not wrong
    )


def _regions(_: Materials) -> Result:
    figure, axis = style.new_figure(11, 4.3), np.linspace(-4, 4, _PIXELS)
    for ax, alpha in zip(figure.subplots(1, 3), (0.2, 1, 20), strict=True):
        found = kinds(alpha, axis, axis[:, None], _BIAS)
        _draw(ax, axis, axis, found, xlabel="W", ylabel="W̃", title=f"α = {alpha}, b = {_BIAS}", aspect=1)
    caption = "The parameter regions of section 5.1, with the least slope taken as sech²(|W| + |b|)."
    style.legend_below(figure, 4)
    return Result(caption, figure, line_claims())


EXPERIMENTS = [
    Experiment("2", "Figure 2", _ratios),
    Experiment("regions", "The regions of section 5.1", _regions),
]
