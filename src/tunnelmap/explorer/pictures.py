"""The explorer's pictures of networks, made to be quick."""

import base64
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from tunnelmap.analysis.figures.fonts import with_fonts
from tunnelmap.analysis.figures.network.panel import draw_panel
from tunnelmap.analysis.figures.network.rings import curves_of
from tunnelmap.analysis.figures.network.slices import Slice
from tunnelmap.analysis.figures.network.space import draw_along_path
from tunnelmap.explorer.sight import Sight
from tunnelmap.networks.network import Network
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints, Verdict

# Left, bottom, width and height of the plane within its picture, by which a drag finds its window.
FRAME = (0.14, 0.19, 0.8, 0.8 * 5.6 / 5.8)
_SIZE, _SPACE = (5.6, 5.8), (0.0, 0.1, 1.0, 0.9)
# A thumbnail's logit is interpolated between this many samples along each side.
_PIXELS, _SAMPLES, _FLOW_SAMPLES = 104, 52, 26
_OUTER, _INNER, _UNKNOWN = (251, 232, 214), (0, 90, 140), (150, 150, 150)


def thumbnail(network: Network) -> Image.Image:
    """Dark where the inner class is predicted. Else the graph of the output, or of the logit on patches."""
    samples = _FLOW_SAMPLES if network.computation.needs_a_solver else _SAMPLES
    with np.errstate(all="ignore"):
        if goal_named(network.goal).has_patches:
            return _along_patches(network)
        if network.dim > 1:
            coarse = Image.fromarray(Slice.of(network).logits(samples)[2][::-1].astype(np.float32))
            logits = np.asarray(coarse.resize((_PIXELS, _PIXELS), Image.Resampling.BILINEAR))
            image = Image.fromarray(np.where(np.isnan(logits), 2, logits < 0).astype(np.uint8))
            image.putpalette([*_OUTER, *_INNER, *_UNKNOWN])
            return image
        values = network.logit(network.domain.points(np.linspace(-1, 1, samples)[:, None]))
        heights = _PIXELS * (0.9 - 0.8 * (values - values.min()) / (np.ptp(values) or 1))
    image = Image.new("RGB", (_PIXELS, _PIXELS), _OUTER if np.isfinite(heights).all() else _UNKNOWN)
    if np.isfinite(heights).all():
        ImageDraw.Draw(image).line(
            list(zip(np.linspace(0, _PIXELS, samples), heights, strict=True)), _INNER, 2
        )
    return image


def _along_patches(network: Network) -> Image.Image:
    """A line for each patch, which should keep to its own half: the lower for an inner one."""
    image = Image.new("RGB", (_PIXELS, _PIXELS), _OUTER)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, _PIXELS // 2, _PIXELS, _PIXELS), fill=(205, 228, 240))
    for curve in curves_of(network, 0.0):
        heights = _PIXELS * (0.5 - 0.45 * np.tanh(np.nan_to_num(curve.logits) / 4))
        places = zip(np.linspace(0, _PIXELS, len(heights)), heights, strict=True)
        pen.line(list(places), _INNER if curve.side == "inner" else (213, 94, 0), 2)
    return image


def prediction(network: Network, result: Verdict, points: CriticalPoints, sight: Sight) -> Image.Image:
    """What `tm.plot` draws, in a fixed layout, which takes a third of the time."""
    figure, is_in_space = Figure(_SIZE), sight.is_in_space(network)
    ax = figure.add_axes(_SPACE if is_in_space else FRAME, projection="3d" if is_in_space else None)
    plane = Slice.of(network, sight.through) if sight.through else None
    if mesh := draw_panel(ax, network, result, points, 0.0, sight.window, plane):
        _as_image(ax, mesh)
    sight.finish(ax, result)
    columns = 4 if max(map(len, ax.get_legend_handles_labels()[1]), default=0) < 19 else 3
    figure.legend(
        loc="lower center", ncols=columns, frameon=False, fontsize=8.5, columnspacing=1, handletextpad=0.4
    )
    return _rendered(figure)


def along_path(network: Network, result: Verdict) -> Image.Image:
    figure = Figure((_SIZE[0], 2.2), layout="constrained")
    draw_along_path(figure.subplots(), network, result, 0.0)
    return _rendered(figure)


def _rendered(figure: Figure) -> Image.Image:
    content, (width, height) = io.BytesIO(), (120 * figure.get_size_inches()).round().astype(int).tolist()
    with_fonts(figure).savefig(content, format="rgba", dpi=120)
    return Image.frombytes("RGBA", (width, height), content.getvalue())


def _as_image(ax: Axes, mesh: QuadMesh) -> None:
    """Matplotlib draws a mesh cell by cell, and an image at once."""
    (left, bottom), (right, top) = np.asarray(mesh.get_coordinates())[[0, -1], [0, -1]]
    colours = mesh.to_rgba(np.ma.asarray(mesh.get_array()), bytes=True)
    ax.imshow(
        colours, aspect="auto", interpolation="nearest", origin="lower", extent=(left, right, bottom, top)
    )
    mesh.remove()


def inline(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
