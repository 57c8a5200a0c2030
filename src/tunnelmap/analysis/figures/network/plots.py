"""The figures that users ask for of one network."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.fonts import with_fonts
from tunnelmap.analysis.figures.network.history import draw_history
from tunnelmap.analysis.figures.network.layers import COLUMNS, draw_layers
from tunnelmap.analysis.figures.network.line import draw_panels
from tunnelmap.analysis.figures.network.panel import add_panel, draw_panel, panel_caption
from tunnelmap.analysis.figures.network.rings import draw_separation, separation_caption
from tunnelmap.analysis.figures.network.slices import Slice, checked_window, shows_a_plane, shows_space
from tunnelmap.analysis.figures.network.space import draw_along_path
from tunnelmap.arguments import checked_path, number, numbers_in, of_type, whole
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.layers import layers_of
from tunnelmap.networks.meaning import at_level
from tunnelmap.networks.network import Network
from tunnelmap.networks.place import Box, TrainingData
from tunnelmap.networks.traced import Traced
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.intake import Model, as_network
from tunnelmap.proofs.outcome import CriticalPoints, Verdict
from tunnelmap.proofs.queries import critical_points, verdict

_MOST_BLOCKS = 23
_MOST_FRAMES = 400


def plot(
    subject: Model | pd.DataFrame,
    *,
    ax: Axes | None = None,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
    inner: int | None = None,
    level: float | None = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    dim: int | None = None,
    window: ArrayLike | None = None,
    through: Sequence[float | None] | None = None,
) -> Figure:
    """Draw a network with its verdict's evidence, or draw its history of training.

    One of the paper's networks with one input gives three panels, or only the fit in an `ax` of yours. A
    history in an `ax` shows the verdicts without the losses. Three dimensions are drawn in three, unless
    there is a `window`, a `through` or a flat `ax`. Those, and more dimensions, give a labelled slice. Above
    two, a second panel has the logit along the escape path. A separation shows its patches in space, the
    logit along them and the patches after each layer, or only that logit in an `ax` of yours.

    Args:
        subject: A network, module or function as for `verdict`, or a frame from `Study.history`.
        ax: The axes to draw in. By default a new figure is made.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        inner: The class that is asked about, as for `verdict`.
        level: The region is where the model's own output is below this. By default it is where the logit is
            below 0.
        data: The points (N, dim) to show, and their N targets. A network from a study brings its training
            data.
        dim: The input dimension, for a module that does not tell it. A function's is 2 by default.
        window: The part of the plane to show, as ((left, right), (bottom, top)). The picture is computed
            for it, so a tunnel of any width can be seen. The verdict stays that of the whole domain.
        through: The slice to show, as a point with None for the two coordinates that vary, such as
            `[None, 0.5, None, 0]`. By default the first two vary, and the slice holds the first anchor.

    Returns:
        The new figure, or the one that holds `ax`. Its `get_label()`, or that of `ax`, is a caption.

    Raises:
        InputError: `verdict` refuses the model or an argument, or `data` or `window` has the wrong shape. A
            frame is refused if it is no history, or comes with an argument that would change its verdicts.

    Example:
        >>> tm.plot(tm.witness(alpha=1, depth=2)).savefig("network.png")
    """
    of_type("ax", ax, Axes | None, "Matplotlib axes")
    if isinstance(subject, pd.DataFrame):
        if level or any(each is not None for each in (box, anchors, inner, data, window, through)):
            raise InputError(
                "a history is drawn as it was recorded, without box, level, data or window, "
                "and for its own anchors and class"
            )
        return _plot_history(_checked_history(subject), ax)
    network = _with_data(as_network(subject, dim, box, anchors, inner), data)
    shown_part = None if window is None else checked_window(window, network)
    Slice.of(network, through)
    result, (network, level) = verdict(network, box=box, level=level), at_level(network, level)
    plane = None if through is None else Slice.of(network, through)
    points = drawable_points(network)
    if goal_named(network.goal).has_patches and ax is None:
        return _plot_separation(network, result, level)
    if network.dim == 1 and ax is None and network.computation.view:
        figure = style.new_figure(12, 4.5)
        draw_panels(figure, network, result, points, level)
        figure.axes[0].set_title(f"Fit: {style.title(result, network)}")
        return style.captioned(figure, panel_caption(figure.axes[0], network, result, points))
    has_path = ax is None and shows_a_plane(network) and network.dim > 2 and result.evidence.path is not None
    axes = ax or _new_panel(shows_space(network) and not (shown_part or plane), has_path)
    axes.set_title(style.title(result, network), fontsize=10)
    mesh = draw_panel(axes, network, result, points, level, shown_part, plane)
    caption = (
        panel_caption(axes, network, result, points)
        + " The logit along the escape path is on the right." * has_path
    )
    root = style.captioned(ax or cast(Figure, axes.figure), caption)
    if has_path:
        draw_along_path(root.axes[1], network, result, level)
    if ax is None and mesh:
        root.colorbar(mesh, ax=axes, label=result.units, shrink=0.7)
    if ax is None and shows_a_plane(network):
        style.legend_below(root, 4)
    return with_fonts(root)


def _new_panel(is_in_space: bool, has_second: bool) -> Axes:
    figure = style.new_figure(10 if has_second else 6.2, 6)
    grid = (
        figure.add_gridspec(3, 2, width_ratios=[6, 3.6], height_ratios=[1, 3, 1])
        if has_second
        else figure.add_gridspec()
    )
    ax: Axes = figure.add_subplot(grid[:, 0], projection="3d" if is_in_space else None)
    if has_second:
        figure.add_subplot(grid[1, 1])
    return ax


def _plot_separation(network: Network, result: Verdict, level: float) -> Figure:
    has_layers = network.graph is not None and network.computation.is_finite
    layers = layers_of(network) if has_layers else None
    chosen = _some_layers(network, len(layers.widths)) if layers and layers.widths else []
    figure = style.new_figure(10.5, 4.6 + 2.5 * -(-len(chosen) // COLUMNS))
    draw_separation(figure, network, result, level, layers, chosen)
    style.legend_below(figure, 4)
    return style.captioned(figure, separation_caption(network, result, bool(chosen)))


def _some_layers(network: Network, count: int) -> list[int]:
    """All of them, or as many as a figure has room for."""
    first, last = int(not network.input_layer), count - 1
    return [int(x) for x in np.unique(np.linspace(min(first, last), last, _MOST_BLOCKS).round())]


def _plot_history(history: pd.DataFrame, ax: Axes | None) -> Figure:
    caption = f"verdicts of a network ({history['network'].iloc[0].computation.caption}) in training."
    if ax:
        draw_history(None, ax, history)
        return style.captioned(ax, f"The {caption}")
    figure = style.new_figure(6.5, 5)
    losses, verdicts = figure.subplots(2, sharex=True)
    draw_history(losses, verdicts, history)
    return style.captioned(figure, f"The losses and {caption}")


def plot_layers(
    network: Model,
    blocks: Sequence[int] | None = None,
    *,
    dim: int | None = None,
    ax: Axes | None = None,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
) -> Figure:
    """Draw how each layer deforms the plane, and where it folds it.

    A module is cut into layers where the fewest numbers pass from one activation to the next.

    Args:
        network: A `Network` with two inputs, or such a PyTorch module or method of one that traces.
        blocks: The numbers of the layers to draw, where block 0 is the input layer. By default all are
            drawn, or 23 spread over a deeper network.
        dim: The input dimension, for a module that does not tell it.
        ax: The axes to draw in, where `blocks` has one number.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.

    Returns:
        A new figure, with a panel for the input and each of those layers, or the one that holds `ax`. Its
        `get_label()`, or that of `ax`, is a caption.

    Raises:
        InputError: The model does not run, does not trace or is a neural ODE. It is also refused unless it
            has two inputs, a width of at least 2, finite weights and every layer in `blocks`.

    Example:
        >>> tm.plot_layers(tm.witness(alpha=1, depth=2), blocks=[1, 2]).savefig("layers.png")
    """
    of_type("blocks", blocks, Iterable | None, "a list of numbers")
    of_type("ax", ax, Axes | None, "Matplotlib axes")
    network = as_network(network, dim, box, anchors)
    layers = layers_of(network)
    if network.dim != 2 or min(layers.widths, default=0) < 2 or not network.computation.is_finite:
        raise InputError("plot_layers needs two inputs, a width of at least 2 and finite weights")
    spread, last = _some_layers(network, len(layers.widths)), len(layers.widths) - 1
    chosen = [whole("each of blocks", block, 0, last) for block in (spread if blocks is None else blocks)]
    caption = (
        f"How the layers of a network ({network.computation.caption}) move a grid over the domain. A black "
        "line is where a layer folds the plane."
    )
    if ax:
        if len(chosen) != 1:
            raise InputError(f"ax has room for one layer, and blocks has {len(chosen)}")
        draw_layers([ax], layers, chosen)
        return style.captioned(ax, caption)
    rows, columns = 1 + len(chosen) // COLUMNS, min(COLUMNS, len(chosen) + 1)
    figure = style.new_figure(2.9 * columns, 2.9 * rows + 0.4)
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(chosen) + 1)]
    draw_layers(axes, layers, [None, *chosen])
    style.legend_below(figure, COLUMNS, fontsize="medium", markerscale=2)
    return style.captioned(figure, caption)


def animate(
    history: pd.DataFrame | Sequence[Model],
    path: str | os.PathLike[str],
    *,
    fps: float = 5,
    dim: int | None = None,
    box: Box | None = None,
    anchors: ArrayLike | None = None,
) -> None:
    """Save a GIF that shows how a network and its verdict change in training.

    To film your own training loop, keep `Network.from_torch(module)` after each epoch.

    Args:
        history: A frame from `Study.history`, which is drawn with its curves, or a list of networks or
            modules. Each row or entry makes one picture, and there may be up to 400.
        path: The file to write. It must end in .gif, in a folder that exists.
        fps: The number of pictures a second, from 0.1 to 100.
        dim: The input dimension, for a module that does not tell it. A function's is 2 by default.
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.

    Raises:
        InputError: The history is empty, too long or of another form, `path` or `fps` is not as above, or
            `verdict` refuses one of the models.
        OSError: The file cannot be written.

    Example:
        >>> tm.animate(tm.load("runs/mine").history(depth=2, seed=3), "training.gif")
    """
    has_curves, target = (
        not isinstance(history, list | tuple) or not history,
        checked_path("path", path, "file"),
    )
    if not has_curves:
        history = pd.DataFrame({"epoch": range(len(history)), "network": list(history)})
    history = _checked_history(history)
    if target.suffix.lower() != ".gif" or not target.parent.is_dir():
        raise InputError(
            f"the animation needs a path that ends in .gif, in a folder that exists, got {target}"
        )
    if len(history) > _MOST_FRAMES:
        raise InputError(
            f"an animation has at most {_MOST_FRAMES} frames, got {len(history)}; pass history[::10], say"
        )
    if has_curves and not (box is None and anchors is None):
        raise InputError("a history is drawn as it was recorded; for box or anchors, pass a list of networks")
    networks = [as_network(each, dim, box, anchors) for each in history["network"]]
    with style.for_files():
        _film(history, networks, has_curves, target, number("fps", fps, 0.1, 100), box)


def _film(
    history: pd.DataFrame,
    networks: list[Network],
    has_curves: bool,
    target: Path,
    fps: float,
    box: Box | None,
) -> None:
    figure, cursors = Figure(figsize=(10 if has_curves else 5.4, 4.8)), []
    if has_curves:
        grid = figure.add_gridspec(2, 2, left=0.07, right=0.98, wspace=0.25)
        panel = add_panel(figure, networks[0], grid[:, 0])
        losses, verdicts = (figure.add_subplot(grid[row, 1]) for row in (0, 1))
        draw_history(losses, verdicts, history)
        cursors = [ax.axvline(history["epoch"].iloc[0], color=style.GREEN) for ax in (losses, verdicts)]
    else:
        panel = add_panel(figure, min(networks, key=shows_space))
    writer = PillowWriter(fps=fps)  # type: ignore[arg-type]
    writer.setup(figure, target, dpi=80)
    for epoch, network in zip(history["epoch"], networks, strict=True):
        result = verdict(network, box=box)
        panel.clear()
        points = result.evidence.critical_points or CriticalPoints()
        draw_panel(panel, network, result, points, 0.0)
        panel.set_title(
            f"{'epoch' if has_curves else 'frame'} {epoch}: {style.title(result, network)}", fontsize=10
        )
        for cursor in cursors:
            cursor.set_xdata([epoch, epoch])
        with_fonts(figure)
        writer.grab_frame()
    writer.finish()


def _checked_history(history: object) -> pd.DataFrame:
    if not isinstance(history, pd.DataFrame) or not {"epoch", "network"} <= set(history) or history.empty:
        raise InputError("a history must be rows of the frame that Study.history returns")
    return history


def _with_data(network: Network, data: tuple[ArrayLike, ArrayLike] | None) -> Network:
    if data is None:
        return network
    try:
        points, targets = (numbers_in(np.asarray(part) * 1.0) for part in data)
    except (TypeError, ValueError):
        raise InputError(f"data must be a pair of points and targets, got {shown(data)}") from None
    if points is None or targets is None or points.shape != (targets.size, network.dim):
        raise InputError(f"data must be points of shape (N, {network.dim}) and N targets")
    if isinstance(model := network.computation, Traced) and model.head.scores:
        return replace(network, data=TrainingData.of_a_class(points, targets.ravel(), model.head.inner))
    return replace(network, data=TrainingData(points, targets.ravel()))


def drawable_points(network: Network) -> CriticalPoints:
    """The critical points that a figure marks."""
    return CriticalPoints() if why_unsought(network) else critical_points(network)


def why_unsought(network: Network) -> str:
    """Why a figure marks no critical points. It is empty if it does."""
    computation = network.computation
    reasons = {
        "a weight is not finite": not computation.is_finite,
        "they play no part in a separation": goal_named(network.goal).has_patches,
        "the search takes long above two dimensions": network.dim > 2,
        "the search takes long in a neural ODE": computation.needs_a_solver,
        "the network has kinks": computation.graph is not None and not computation.graph.is_smooth,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
