"""One panel with a network's verdict, in the form that its goal and its dimension call for."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.line import draw_fit
from tunnelmap.analysis.figures.network.map import draw_map
from tunnelmap.analysis.figures.network.rings import draw_along, separation_caption
from tunnelmap.analysis.figures.network.slices import Slice, Window, shows_a_plane, shows_space
from tunnelmap.analysis.figures.network.space import draw_space
from tunnelmap.errors import InputError
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict


def add_panel(figure: Figure, network: Network, *place: Any) -> Axes:
    """Axes of the kind that shows all of the network's domain, if any can."""
    ax: Axes = figure.add_subplot(*place, projection="3d" if shows_space(network) else None)
    return ax


def draw_panel(
    ax: Axes,
    network: Network,
    result: Verdict,
    points: CriticalPoints,
    level: float,
    window: Window | None = None,
    plane: Slice | None = None,
) -> QuadMesh | None:
    """Returns the colours of the plane, if it shows one."""
    if ax.name == "3d":
        if not shows_space(network) or window or plane:
            raise InputError("axes in three dimensions are for a region with three inputs, and for no slice")
        draw_space(ax, network, result, level)
    elif shows_a_plane(network):
        return draw_map(ax, plane or Slice.of(network), result, points, level, window)
    elif goal_named(network.goal).has_patches:
        draw_along(ax, network, result, level)
    else:
        draw_fit(ax, network, result, points, level)
    return None


def panel_caption(ax: Axes, network: Network, result: Verdict, points: CriticalPoints) -> str:
    if goal_named(network.goal).has_patches:
        return separation_caption(network, result, has_layers=False)
    is_in_space = ax.name == "3d"
    subject = "decision surface" if is_in_space else "output" if network.dim == 1 else result.units
    sentences = [
        f"The {subject} of a network ({network.computation.caption}).",
        f"Its verdict is {style.summary(result, network)} ({style.scope(result, network)}).",
        "It may have more critical points than are marked." * (bool(points) and not points.complete),
        "The surface is drawn by its cuts with planes, from samples that may miss a thin tunnel."
        * is_in_space,
        "This is one slice of the domain, and what lies off it is projected on it, dashed or hollow."
        * (network.dim > 2 and not is_in_space),
    ]
    return " ".join(filter(None, sentences))
