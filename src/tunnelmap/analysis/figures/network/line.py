"""A network with one input, in three panels: its fit, its parameters, and its layers' derivatives."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tunnelmap.analysis.figures import style
from tunnelmap.arrays import Floats
from tunnelmap.graph.activations import activation_named
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict

_POINTS = 2001
_NAMED_BLOCKS = 6


def draw_panels(
    figure: Figure, network: Network, result: Verdict, points: CriticalPoints, level: float
) -> None:
    fit, parameters, derivatives = figure.subplots(1, 3)
    draw_fit(fit, network, result, points, level)
    _draw_parameters(parameters, network)
    _draw_derivatives(derivatives, network, points)
    for ax in figure.axes:
        if ax.get_legend_handles_labels()[0]:
            # Below the panel, as a legend inside would hide some network's parameters.
            ax.legend(fontsize=8, frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.17))


def _inputs(network: Network) -> Floats:
    return network.domain.points(np.linspace(-1, 1, _POINTS)[:, None])


def draw_fit(ax: Axes, network: Network, result: Verdict, points: CriticalPoints, level: float) -> None:
    x, is_regression = _inputs(network), goal_named(network.goal).is_regression
    if network.data and is_regression:
        ax.scatter(
            network.data.points, network.data.targets, s=8, color=style.ORANGE, linewidths=0, label="data"
        )
    elif network.data:
        colours = np.where(network.data.targets > 0.5, style.VERMILION, style.BLUE)
        ax.scatter(network.data.points, np.full(len(colours), level), marker="|", c=colours, label="data")
    ax.plot(x, network.logit(x), color="black", linewidth=1.3, label="network")
    if (path := result.evidence.path) is not None:
        along = np.linspace(path[0], path[-1], _POINTS)
        ax.plot(along, network.logit(along), color=style.GREEN, linewidth=2.5, label="escape path")
    for kind in style.POINT_MARKERS:
        chosen = [point for point in points if point.kind == kind]
        style.mark_points(
            ax, kind, [point.position[0] for point in chosen], [point.logit for point in chosen]
        )
    if decisive := goal_named(network.goal).decisive(result):
        style.mark_decisive(ax, decisive.kind, decisive.position[0], decisive.logit)
    style.tidy(ax, xlabel=style.axis_name(network, 0), ylabel="output" if is_regression else "logit")


def _draw_parameters(ax: Axes, network: Network) -> None:
    """A block of width 1 can fold only where ε + δ W̃σ'W can vanish (Lemma 5.1)."""
    gains = network.w if network.w_tilde is None else network.w * network.w_tilde.mT
    is_scalar = network.w.shape[1:] == (1, 1)
    name = "W" if network.w_tilde is None else r"$\tilde{W}W$"
    for values, label, marker, colour in ((gains, name, "o", style.BLUE), (network.b, "b", "s", style.GREY)):
        blocks = np.indices(values.shape)[0] + 1
        ax.scatter(
            blocks, values, marker=marker, color=colour, s=30 if label == name else 14, label=label, zorder=3
        )
    if is_scalar and network.eps and network.delta and network.depth and np.isfinite(gains).all():
        slopes = activation_named(network.activation).slope(np.linspace(-30, 30, _POINTS))
        edges = [
            -network.eps / (network.delta * s) for s in (max(slopes.max(), 0), min(slopes.min(), 0)) if s
        ]
        low, high = (
            min([*ax.get_ylim(), *np.multiply(edges, 1.3)]),
            max([*ax.get_ylim(), *np.multiply(edges, 1.3)]),
        )
        for index, edge in enumerate(edges):
            label = f"{name} admits a critical point" * (index == 0)
            ax.axhspan(
                edge, low if edge < 0 else high, color=style.GREEN, alpha=0.18, linewidth=0, label=label
            )
        ax.set_ylim(low, high)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.tidy(
        ax, title="Parameters", xlabel="block", ylabel="folded value", xlim=(0.5, max(network.depth, 1) + 0.5)
    )


def _draw_derivatives(ax: Axes, network: Network, points: CriticalPoints) -> None:
    x = _inputs(network)
    with np.errstate(all="ignore"):
        determinants = np.linalg.det(network.jacobians(x))
    for block, colour in enumerate(colormaps["viridis"](np.linspace(0, 0.85, network.depth))):
        is_named = network.depth <= _NAMED_BLOCKS or block in (0, network.depth - 1)
        ax.plot(x, determinants[:, block], color=colour, label=f"block {block + 1}" if is_named else None)
    ax.axhline(0, color="black", linewidth=0.8)
    if points and network.width == 1:
        zeros = [point.position[0] for point in points]
        ax.scatter(
            zeros,
            [0] * len(zeros),
            facecolors="none",
            edgecolors=style.VERMILION,
            zorder=3,
            label="critical point",
        )
    derivative = r"\partial h_l\,/\,\partial h_{l-1}"
    label = f"${derivative}$" if network.width == 1 else rf"$\det\,{derivative}$"
    style.tidy(ax, title="Layer derivatives", xlabel=style.axis_name(network, 0), ylabel=label)
