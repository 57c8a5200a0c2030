"""The published figures, from the published outcomes alone."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import Figure

import tunnelmap as tm
from analysis.reproduce.main_diagram import main_diagram
from analysis.reproduce.results import RESULTS, matched_plane, networks
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.map import draw_map, map_caption
from tunnelmap.analysis.figures.study.phases import colour_bar, draw_panel, key, phase_caption
from tunnelmap.analysis.stats.phases import phases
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
            for file, content in style.files_of(name, figure, 200 if name == "main" else 140).items():
                (folder / file).write_bytes(content)
            pyplot.close(figure)


def _figures() -> Iterator[tuple[str, Figure]]:
    yield "closed-and-tunnel", _closed_and_tunnel()
    yield "main", main_diagram()
    yield "plane", _plane()
    yield "plane-batch-norm", tm.plot_phases(networks("plane-batch-norm"), x="delta", y="eps")
    phase = networks("phase")
    usual = phase.query("init_scale == 1")
    yield "depth", tm.plot_phases(usual)
    yield "scale", tm.plot_phases(phase, y="init_scale")
    yield "barrier", tm.plot_phases(usual, "barrier")
    yield "scaling", tm.plot_scaling(usual)
    for name in ("protocol", "eps", "epochs", "box", "width"):
        yield name, tm.plot_phases(networks(name), y=name)
    yield "scope", tm.plot_phases(networks("scope"), y="init_scope")
    yield "xor", tm.plot_phases(networks("xor"))


def _closed_and_tunnel() -> Figure:
    """For a reader who knows no term yet."""
    study, figure, captions = tm.load(RESULTS / "examples"), style.new_figure(7, 4.2), []
    best = study.networks.sort_values("test_loss").drop_duplicates("outcome").set_index("outcome")
    for ax, outcome in zip(figure.subplots(1, 2), ("closed", "tunnel"), strict=True):
        network = study.network(alpha=best["alpha"][outcome], seed=best["seed"][outcome])
        draw_map(ax, network, result := tm.verdict(network), CriticalPoints(), 0.0)
        ax.set_title(f"{outcome}, at α = {best['alpha'][outcome]:g}", fontsize="large")
        for artist, label in zip(*ax.get_legend_handles_labels(), strict=True):
            artist.set_label(_IN_PLAIN_WORDS[label])
        captions.append(map_caption(network, result, CriticalPoints()))
    style.legend_below(figure, 3, fontsize=8)
    which = f"Each has the least test loss for its verdict among {len(study.networks)} examples."
    return style.captioned(figure, "Left: {} Right: {} {}".format(*captions, which))


def _plane() -> Figure:
    usual, figure = networks("plane"), style.new_figure(3 * style.COLUMN, 5.3)
    rows = figure.subplots(2, usual["depth"].nunique(), sharex=True, sharey=True)
    for axes, (name, each) in zip(rows, {"usual": usual, "matched": matched_plane()}.items(), strict=True):
        diagram = phases(each, "eps", x="delta")
        for ax, ((depth,), part) in zip(axes, diagram.panels, strict=True):
            mesh = draw_panel(ax, diagram, part, "expressivity")
            ax.set_title(f"{name}, depth {depth}", fontsize="medium")
            ax.label_outer()
    colour_bar(list(rows.ravel()), mesh, diagram, "expressivity", shrink=0.3)
    figure.legend(loc="outside lower center", ncols=4, **key(diagram, "expressivity"))
    caption = phase_caption(phases(usual, "eps", x="delta"), "expressivity", usual)
    return style.captioned(
        figure, f"{caption} Those counts are of the top row; the bottom row has the matched factors."
    )
