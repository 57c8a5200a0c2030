"""What the figures share: a palette that is safe for colour-blind readers, and how a network is captioned."""

import io
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.style import context

from tunnelmap.analysis.figures.fonts import drawable, with_fonts
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates.certificate import THEOREM_3_9
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import SAMPLED, Outcome, Verdict
from tunnelmap.rounding import lower, upper

BLUE, VERMILION, GREEN, ORANGE, PURPLE, GREY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#777777",
)
OUTCOME_COLOURS = dict(zip(Outcome, (BLUE, VERMILION, GREY, PURPLE, ORANGE), strict=True))
MARKERS = "os^Dv<>P"
# In inches: a column of a two-column paper.
COLUMN = 3.35
# Type for that size, embedded as journals ask.
_PRINT: Any = {"font.size": 8, "pdf.fonttype": 42}
_METHODS = {SAMPLED: "sampled, not proved", "certificate": "no critical point", THEOREM_3_9: "by Theorem 3.9"}
POINT_MARKERS = {"minimum": "v", "maximum": "^", "saddle": "X"}


def new_figure(width: float, height: float) -> Figure:
    """Through pyplot, so that notebooks and `plt.show()` display it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def for_files() -> AbstractContextManager[None]:
    """What the product writes looks the same under any matplotlibrc."""
    return context("default")


def in_print() -> AbstractContextManager[None]:
    """Small type for figures of a column's width, except where the user has chosen otherwise."""
    return rc_context({name: x for name, x in _PRINT.items() if rcParams[name] == rcParamsDefault[name]})


def png(figure: Figure, dpi: int) -> bytes:
    content = io.BytesIO()
    with_fonts(figure).savefig(content, format="png", dpi=dpi)
    return content.getvalue()


def captioned(part: Figure | Axes, caption: str) -> Figure:
    """The whole figure, once the part that was drawn has its caption as its label, which is not drawn."""
    part.set_label(caption)
    root = part.get_figure(root=True)
    assert root is not None
    return with_fonts(root)


def files_of(name: str, figure: Figure, dpi: int) -> dict[str, bytes]:
    """The image, and its caption beside it."""
    return {
        f"{name}.png": png(figure, dpi),
        caption_file(name): f"{figure.get_label()}\n".encode(errors="replace"),
    }


def caption_file(name: str) -> str:
    return f"{name}-caption.txt"


def legend_below(figure: Figure, most_columns: int, **options: Any) -> None:
    """One legend for all panels, in rows of about the same length."""
    keys = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if keys:
        columns = math.ceil(len(keys) / math.ceil(len(keys) / most_columns))
        options = {"frameon": False, "fontsize": 9} | options
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, **options)


def colours(count: int) -> list[Any]:
    return (
        [BLUE, VERMILION, GREEN][:count]
        if count <= 3
        else list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    )


def colour_map(steps: list[Any]) -> Colormap:
    return LinearSegmentedColormap.from_list("steps", steps)


def literal(text: str) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return drawable(text).replace("$", r"\$")


def axis_name(network: Network, axis: int) -> str:
    names = network.data.axis_names if network.data else ()
    return literal(names[axis]) if names and names[axis] else "x" if network.dim == 1 else f"$x_{axis + 1}$"


def summary(result: Verdict, network: Network) -> str:
    words = goal_named(network.goal).words
    how = _METHODS.get(result.method)
    text = f"{result.outcome.value} ({how})" if how else result.outcome.value
    if result.barrier:
        low, high = lower(result.barrier[0]), upper(result.barrier[1])
        text += f", barrier {low}" if low == high else f", barrier {low} to {high}"
    return words(text)


def scope(result: Verdict, network: Network) -> str:
    """What the verdict is about, as in "box 2.5, logit below 0"."""
    if goal_named(network.goal).has_patches:
        side = f"inner means {result.units} below {result.level:.12g}"
        return ", ".join(filter(None, [network.computation.question, side]))
    goal, sides = goal_named(network.goal), result.box
    if not isinstance(sides, tuple) and (network.centre.any() or (network.scale != 1).any()):
        # The network's own `box` is only a factor on the half-sides of its data.
        ends = network.centre + np.array([[-1], [1]]) * (sides or network.box) * network.scale
        box = rectangle(ends.T.tolist(), 4)
    elif isinstance(sides, tuple):
        box = rectangle(sides, 12)
    else:
        box = f"{sides:g}" if float(f"{sides:g}") == sides else f"about {sides:.4g}"
    asked = f"{result.units} below {result.level:.12g}" if goal.has_anchors else f"closed if {goal.meaning}"
    return ", ".join(filter(None, [network.computation.question, f"box {box}", asked]))


def rectangle(sides: Iterable[Sequence[float]], digits: int) -> str:
    """Each end has at least so many digits of its side's length."""
    written = []
    for low, high in sides:
        more = max(0, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
        written.append(
            "[{:z.{n}g}, {:z.{n}g}]".format(low, high, n=min(digits + more, 15) if digits < 12 else digits)
        )
    return " × ".join(written)


def title(result: Verdict, network: Network) -> str:
    return f"{summary(result, network)}\n{literal(scope(result, network))}"


def mark_points(ax: Axes, kind: str, x: Any, y: Any) -> None:
    if len(x):
        ax.scatter(
            x, y, marker=POINT_MARKERS[kind], s=55, color="white", edgecolors="black", zorder=6, label=kind
        )


def mark_decisive(ax: Axes, kind: str, x: Any, y: Any) -> None:
    """The critical point on which the verdict rests."""
    look: Any = {"s": 210, "facecolors": "none", "edgecolors": GREEN, "linewidths": 2, "zorder": 6.5}
    ax.scatter(x, y, label=f"the {kind} that decides", **look)


def tidy(ax: Axes, **labels: Any) -> None:
    ax.set(**labels)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
