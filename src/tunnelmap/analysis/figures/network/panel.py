"""One panel with a network's verdict, in the form that its goal and its dimension call for."""

from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from tunnelmap.analysis.figures.network.line import draw_fit
from tunnelmap.analysis.figures.network.map import Window, draw_map, map_caption
from tunnelmap.analysis.figures.network.rings import draw_along, separation_caption
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict


def shows_a_plane(network: Network) -> bool:
    return network.dim > 1 and not goal_named(network.goal).has_patches


def draw_panel(
    ax: Axes,
    network: Network,
    result: Verdict,
    points: CriticalPoints,
    level: float,
    window: Window | None = None,
) -> QuadMesh | None:
    """Returns the colours of the plane, if it shows one."""
    if shows_a_plane(network):
        return draw_map(ax, network, result, points, level, window)
    if goal_named(network.goal).has_patches:
        draw_along(ax, network, result, level)
    else:
        draw_fit(ax, network, result, points, level)
    return None


def panel_caption(network: Network, result: Verdict, points: CriticalPoints) -> str:
    if goal_named(network.goal).has_patches:
        return separation_caption(network, result, has_layers=False)
    return map_caption(network, result, points)
