"""The published figures, from the published outcomes alone."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import tunnelmap as tm
from analysis.reproduce import bounds, folding
from analysis.reproduce.results import RESULTS, networks
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.panel import draw_panel, panel_caption
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.figures.study.curves import draw_curve
from tunnelmap.proofs.outcome import CriticalPoints

_IN_PLAIN_WORDS = {
    "logit = 0": "edge of the predicted region",
    "class 0": "inner points",
    "class 1": "outer points",
    "anchor": "centre",
    "enclosing loop": "proof: a loop around it, or a path out",
    "escape path": "proof: a loop around it, or a path out",
}


def draw_all(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with style.for_files(), style.in_print():
        for name, figure in _figures():
            for file, content in style.files_of(name, figure, 170).items():
                (folder / file).write_bytes(content)
            pyplot.close(figure)


def _figures() -> Iterator[tuple[str, Figure]]:
    yield "closed-and-tunnel", _closed_and_tunnel()
    yield "time", folding.figure()
    yield "main", bounds.figure()
    planes = pd.concat([networks("plane"), networks("plane-batch-norm")], ignore_index=True)
    yield "plane", tm.plot_phases(planes, x="delta", y="eps")
    yield "link", _link()
    yield "ode", tm.plot_rates(networks("ode"), x="protocol")
    yield "depth", tm.plot_phases(networks("phase").query("init_scale == 1"))


def _closed_and_tunnel() -> Figure:
    """For a reader who knows no term yet."""
    study, figure, captions = tm.load(RESULTS / "examples"), style.new_figure(7, 4.2), []
    best = study.networks.sort_values("test_loss").drop_duplicates("outcome").set_index("outcome")
    for ax, outcome in zip(figure.subplots(1, 2), ("closed", "tunnel"), strict=True):
        network = study.network(alpha=best["alpha"][outcome], seed=best["seed"][outcome])
        draw_panel(ax, network, result := tm.verdict(network), CriticalPoints(), 0.0)
        ax.set_title(f"{outcome}, at α = {best['alpha'][outcome]:g}", fontsize="large")
        for artist, label in zip(*ax.get_legend_handles_labels(), strict=True):
            artist.set_label(_IN_PLAIN_WORDS[label])
        captions.append(panel_caption(ax, network, result, CriticalPoints()))
    style.legend_below(figure, 3, fontsize=8)
    which = f"Each has the least test loss for its verdict among {len(study.networks)} examples."
    return style.captioned(figure, "Left: {} Right: {} {}".format(*captions, which))


def _link() -> Figure:
    figure = style.new_figure(2 * style.COLUMN + 0.6, 3.2)
    free, bounded = figure.subplots(1, 2)
    tm.plot_rates(networks("link").query("width == 3"), ax=free)
    free.set_title("no bound", fontsize="medium")
    looks = {"link-bound": ("", "o", "-"), "link-bound-matched": (", matched factors", "s", "--")}
    for study, (words, marker, line) in looks.items():
        table = tm.rates(networks(study).query("weight_bound < inf"), by=["alpha", "weight_bound"])
        for (alpha, part), colour in zip(table.groupby("alpha"), style.colours(3), strict=False):
            places = dict(zip(part["weight_bound"], part["weight_bound"] * part["alpha"], strict=True))
            label = f"α {labels.plain(alpha)}{words}"
            draw_curve(
                bounded,
                part,
                "expressivity",
                "weight_bound",
                places,
                color=colour,
                marker=marker,
                label=label,
            )
            bounded.lines[-1].set_linestyle(line)
    bounded.axvspan(0.05, 1, color="#DDDDDD", zorder=0, label="impossible")
    style.tidy(
        bounded, xscale="log", xlabel="αB", ylabel=free.get_ylabel(), xlim=(0.05, 60), ylim=free.get_ylim()
    )
    bounded.set_title("weight bound B, at depth 10", fontsize="medium")
    bounded.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2, frameon=False, fontsize="small")
    return style.captioned(
        figure,
        f"Left: {free.get_label()} Right: the same at depth 10, with each block's weights held to a norm B.",
    )
