"""How each layer deforms the plane."""

from collections.abc import Sequence

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.map import draw_data
from tunnelmap.arrays import Floats
from tunnelmap.networks.layers import Layers

COLUMNS = 4
_LINES = 21
_POINTS = 241


def draw_layers(axes: Sequence[Axes], layers: Layers, blocks: Sequence[int | None]) -> None:
    """The state after each of the blocks, of which 0 is the input layer and None the input."""
    x, y = layers.network.domain.points(np.linspace(-1, 1, _POINTS)[:, None]).T
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    every = (_POINTS - 1) // (_LINES - 1)
    lines = np.concatenate([grid[::every], grid[:, ::every].swapaxes(0, 1)])
    # A block folds the plane where its Jacobian is singular. A wider network has room to pass instead.
    determinants = layers.determinants([block for block in blocks if block is not None], grid)
    for ax, block in zip(axes, blocks, strict=True):
        folds = contour_generator(x, y, determinants[block]).lines(0.0) if block in determinants else []
        _draw_state(ax, layers, block, lines, list(map(np.asarray, folds)))


def _draw_state(ax: Axes, layers: Layers, block: int | None, lines: Floats, folds: list[Floats]) -> None:
    def state(points: Floats) -> Floats:
        return points if block is None else layers.state(block, points)

    network, moved = layers.network, state(lines)
    is_projected, basis = moved.shape[-1] > 2, np.eye(2)
    if is_projected:
        basis = np.linalg.eigh(np.cov(moved.reshape(-1, moved.shape[-1]).T))[1][:, :-3:-1]
    ax.add_collection(LineCollection(list(moved @ basis), colors=style.GREY, linewidths=0.35))
    if network.data:
        draw_data(ax, network, state(network.data.points) @ basis)
    if folds:
        ax.add_collection(
            LineCollection(
                [state(fold) for fold in folds], colors="black", linewidths=1.8, label="fold: det J = 0"
            )
        )
    names = ("principal axis 1", "principal axis 2") if is_projected else ("$h_1$", "$h_2$")
    if block is None:
        names = style.axis_name(network, 0), style.axis_name(network, 1)
    title = "input" if block is None else layers.name(block)
    ax.autoscale_view()
    ax.set(title=title, xlabel=names[0], ylabel=names[1])
    ax.set_box_aspect(1)
    ax.tick_params(labelsize=7)
