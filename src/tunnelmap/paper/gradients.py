"""The slides on vanishing gradients."""

import math
from typing import Any

import numpy as np

from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Experiment, Materials, Result, claim
from tunnelmap.paper.sample_networks import plane, random_network

_ALPHAS = (0.1, 1, 1.25, 1.5, 2, 10, math.inf)
_DEPTHS = (5, 10, 20, 40, 80)
_VANISHED = 1e-3


def gradient_norms(alpha: float, depth: int, networks: int) -> Any:
    """‖∂y/∂h_l‖ / ‖∂y/∂h_L‖ as (networks, 1 + depth), the median over points. Any cost has these ratios."""
    eps, delta, norms = min(1, 1 / alpha), min(1, alpha), []
    for seed in range(networks):
        network = random_network(seed, depth, eps, delta)
        jacobians = network.jacobians(plane(5))
        rows = [np.tile(network.w_out / np.linalg.norm(network.w_out), (len(jacobians), 1))]
        for layer in reversed(range(depth)):
            rows.append(np.einsum("pi,pij->pj", rows[-1], jacobians[:, layer]))
        norms.append(np.median(np.linalg.norm(rows[::-1], axis=-1), axis=1))
    return np.array(norms)


def _result(materials: Materials) -> Result:
    figure, count, first = style.new_figure(11, 4.3), max(4, int(64 * materials.effort)), {}
    by_layer, by_depth = figure.subplots(1, 2, sharey=True)
    for alpha, colour in zip(_ALPHAS, style.colours(len(_ALPHAS)), strict=True):
        norms = [gradient_norms(alpha, depth, count) for depth in _DEPTHS]
        at_input = np.transpose([each[:, 0] for each in norms])
        for ax, x, values in ((by_layer, range(_DEPTHS[-1] + 1), norms[-1]), (by_depth, _DEPTHS, at_input)):
            low, middle, high = np.percentile(values, [25, 50, 75], axis=0)
            ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            ax.plot(x, middle, color=colour, label="plain, ε = 0" if alpha == math.inf else f"α = {alpha}")
        first[alpha] = np.median(at_input[:, -1])
    style.tidy(
        by_layer,
        yscale="log",
        xlabel=f"layer l, at depth {_DEPTHS[-1]}",
        ylabel="gradient's norm, relative to the last layer's",
    )
    style.tidy(by_depth, xlabel="depth, for the first layer")
    by_layer.legend(frameon=False)
    measured = f"after {_DEPTHS[-1]} layers, {first[1]:.2g} is left at α = 1, and {first[0.1]:.2g} at α = 0.1"
    claims = [
        claim(
            "The gradient of a plain network vanishes",
            "Slides, motivation",
            f"{first[math.inf]:.0e} is left after {_DEPTHS[-1]} layers",
            first[math.inf] < _VANISHED,
        ),
        claim(
            "The gradient of a ResNet does not vanish",
            "Slides, ResNet backward",
            measured,
            first[1] > _VANISHED,
            first[0.1] > _VANISHED,
        ),
    ]
    return Result(
        f"Untrained tanh networks of width 2, with the larger of ε and δ at 1: "
        f"the median and quartiles of {count} seeds.",
        figure,
        claims,
    )


EXPERIMENT = Experiment("gradients", "Gradients by layer", _result)
