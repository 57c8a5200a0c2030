"""A separation: the patches in space, the logit along them, and what each layer makes of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.arrays import Flags, Floats
from tunnelmap.networks.layers import Layers
from tunnelmap.networks.network import Network, patches_of
from tunnelmap.proofs.outcome import Evidence, Verdict

COLUMNS = 4
_POINTS, _CANDIDATES, _MOST_CURVES = 721, 2048, 8
_COLOURS = {"inner": style.BLUE, "outer": style.VERMILION}
_DASHES = {"inner": "-", "outer": "--"}


class Curve(NamedTuple):
    """The points of a patch as its last parameter runs through its range, with their logits."""

    side: str
    number: int
    points: Floats
    logits: Floats
    is_wrong: Flags


def curves_of(network: Network, level: float, evidence: Evidence | None = None) -> list[Curve]:
    """A patch of more parameters is cut through its wrong point, or else the worst of some samples."""
    found = []
    for side, index, patch in patches_of(network).each():
        sign, through = -1 if side == "inner" else 1, patch.domain.centre
        if evidence and evidence.patch == (side, index) and evidence.parameters is not None:
            through = evidence.parameters
        elif len(patch.ranges) > 1:
            tried = patch.domain.probes(_CANDIDATES)
            through = tried[(sign * network.logit(patch.points(tried))).argmin()]
        parameters = np.tile(through, (_POINTS, 1))
        parameters[:, -1] = np.linspace(*patch.ranges[-1], _POINTS)
        logits = network.logit(points := patch.points(parameters))
        found.append(Curve(side, index, points, logits, (logits < level) != (side == "inner")))
    is_named = [evidence is not None and evidence.patch == each[:2] for each in found]
    kept = sorted(sorted(range(len(found)), key=lambda k: (not is_named[k], found[k].number))[:_MOST_CURVES])
    return [found[k] for k in kept]


def draw_along(ax: Axes, network: Network, result: Verdict, level: float) -> None:
    """The logit along each curve."""
    shares, evidence = np.linspace(0, 1, _POINTS), result.evidence
    ax.axhline(level, color=style.GREY, linewidth=0.8)
    for curve in curves_of(network, level, evidence):
        _draw_curve(ax, curve, np.column_stack([shares, curve.logits]))
    if evidence.patch and evidence.parameters is not None and evidence.point is not None:
        side, index = evidence.patch
        low, high = getattr(patches_of(network), side)[index].ranges[-1]
        place = (evidence.parameters[-1] - low) / (high - low), float(network.logit(evidence.point))
        _mark(ax, result, place)
    style.tidy(ax, xlabel="share of the way along the patch", ylabel=result.units, xlim=(0, 1))


def draw_separation(
    figure: Figure,
    network: Network,
    result: Verdict,
    level: float,
    layers: Layers | None,
    chosen: Sequence[int],
) -> None:
    """The patches and the logit along them in the first row, and the `chosen` layers below."""
    grid = figure.add_gridspec(
        1 + -(-len(chosen) // COLUMNS), COLUMNS, height_ratios=[1.6, *[1] * -(-len(chosen) // COLUMNS)]
    )
    curves = curves_of(network, level, result.evidence)
    space: Any = figure.add_subplot(grid[0, :2], projection="3d")
    view = _view(np.vstack([each.points for each in curves]), keeps_axes=network.dim <= 3)
    for curve in curves:
        _draw_curve(space, curve, view(curve.points))
    if result.evidence.point is not None:
        _mark(space, result, view(result.evidence.point[None])[0])
    names = [style.axis_name(network, k) if k < network.dim else "" for k in range(3)]
    names = names if network.dim <= 3 else [f"principal axis {k + 1}" for k in range(3)]
    space.set(
        xlabel=names[0],
        ylabel=names[1],
        zlabel=names[2],
        title="input" + _linking(network, [each.points for each in curves]),
    )
    space.set_aspect("equal" if network.dim == 3 else "auto")
    space.locator_params(nbins=4)
    draw_along(figure.add_subplot(grid[0, 2:]), network, result, level)
    for place, layer in enumerate(chosen):
        assert layers is not None
        ax = figure.add_subplot(grid[1 + place // COLUMNS, place % COLUMNS], projection="3d")
        states = [layers.state(layer, each.points) for each in curves]
        view = _view(np.vstack(states), keeps_axes=False)
        for curve, state in zip(curves, states, strict=True):
            _draw_curve(ax, curve, view(state))
        ax.set(xticks=[], yticks=[], zticks=[])
        ax.set_title(layers.name(layer) + _linking(network, states), fontsize="medium")
    figure.suptitle(style.title(result, network), fontsize="medium")


def separation_caption(network: Network, result: Verdict, has_layers: bool) -> str:
    patches = patches_of(network).each()
    sentences = [
        f"A network ({network.computation.caption}) on the patches of its two classes.",
        f"Its verdict is {style.summary(result, network)} ({style.scope(result, network)}).",
        f"The curves, with their wrong stretches and their linking, are sampled at {_POINTS} points.",
        "A patch of several parameters is shown by one curve through its worst known point."
        * any(len(patch.ranges) > 1 for *_, patch in patches),
        f"These are {_MOST_CURVES} of the {len(patches)} patches." * (len(patches) > _MOST_CURVES),
        "After each layer, they are drawn along their first three principal axes, "
        "each scaled to the same spread." * has_layers,
    ]
    return " ".join(filter(None, sentences))


def _draw_curve(ax: Any, curve: Curve, positions: Floats) -> None:
    names = ax.get_legend_handles_labels()[1]
    label = None if curve.side in names else curve.side
    ax.plot(*positions.T, _DASHES[curve.side], color=_COLOURS[curve.side], linewidth=1.5, label=label)
    if curve.is_wrong.any():
        wrong, label = np.where(curve.is_wrong[:, None], positions, np.nan), "wrong stretch"
        ax.plot(*wrong.T, color="black", linewidth=4, alpha=0.45, label=None if label in names else label)


def _mark(ax: Any, result: Verdict, position: Any) -> None:
    label = "wrong point" + ", proved" * (not result.reason)
    ax.plot(
        *np.reshape(position, (-1, 1)),
        "X",
        color=style.GREEN,
        markeredgecolor="black",
        markersize=9,
        zorder=5,
        label=label,
    )


def _view(points: Floats, keeps_axes: bool) -> Any:
    """Maps points to three coordinates: their own, or the first principal ones of these, each of spread 1."""
    centre, basis = 0.0, np.eye(points.shape[1])
    if not keeps_axes and np.isfinite(points).all():
        centre = points.mean(axis=0)
        _, spreads, axes = np.linalg.svd(points - centre, full_matrices=False)
        basis = axes.T / np.maximum(spreads, 1e-12 * spreads.max() + 1e-300) * np.sqrt(len(points))
    return lambda x: np.pad((x - centre) @ basis[:, :3], [(0, 0), (0, max(0, 3 - len(basis)))])


def _linking(network: Network, states: Sequence[Floats]) -> str:
    """Words for a title, where these are the two circles of the link in three dimensions."""
    if network.patches or network.dim != 3 or states[0].shape[1] != 3 or not np.isfinite(states).all():
        return ""
    view = _view(np.vstack(states), keeps_axes=False)
    return f", linking number {abs(linking_number(*(view(each[:-1]) for each in states)))}"


@np.errstate(all="ignore")
def linking_number(first: Floats, second: Floats) -> int:
    """Of two closed polygons in space: the signed count of where the first passes over the second."""
    # A slanted view, so that no circle is seen edge on.
    turn = np.linalg.qr(np.array([[3.0, 1, 2], [-1, 4, 1], [2, -3, 5]]))[0]
    a, b = (first @ turn)[:, None], (second @ turn)[None]
    along_a, along_b, gap = np.roll(a, -1, axis=0) - a, np.roll(b, -1, axis=1) - b, b - a

    def cross(u: Floats, v: Floats) -> Floats:
        return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]

    area = cross(along_a, along_b)
    s, t = cross(gap, along_b) / area, cross(gap, along_a) / area
    is_over = (
        (s >= 0) & (s < 1) & (t >= 0) & (t < 1) & (s * along_a[..., 2] - t * along_b[..., 2] > gap[..., 2])
    )
    return int(np.sign(area[is_over]).sum())
