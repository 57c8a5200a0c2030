"""Chooses networks to show. They are typical by rule, so none is picked for its looks."""

from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.panel import add_panel, draw_panel, panel_caption
from tunnelmap.analysis.figures.study import labels
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import CriticalPoints
from tunnelmap.proofs.queries import verdict
from tunnelmap.store.study import Study
from tunnelmap.store.tables import varying


class Example(NamedTuple):
    """`Study.network(**choice)` finds it. By test loss it is the `rank`-th of `among`."""

    network: Network
    choice: dict[str, object]
    rank: int
    among: int


def typical(study: Study, outcome: str, count: int = 1) -> Iterator[Example]:
    """The network of median test loss among those of the outcome, or those at `count` even quantiles."""
    networks = study.networks
    losses = networks["test_loss"][networks["outcome"] == outcome].sort_values(kind="stable")
    names = [*varying(study.cells), "seed"]
    for rank in sorted(
        {(2 * k + 1) * len(losses) // (2 * count) for k in range(count)} if len(losses) else ()
    ):
        row = networks.loc[[losses.index[rank]], names].to_dict("records")[0]
        choice = {name: row[name] for name in names}
        yield Example(study.network(**choice), choice, rank + 1, len(losses))


def example_figure(example: Example) -> Figure:
    """At the width of a column."""
    network, result = example.network, verdict(example.network)
    with style.in_print():
        figure = Figure((style.COLUMN, 3.8), layout="constrained")
        ax, points = add_panel(figure, network), result.evidence.critical_points or CriticalPoints()
        draw_panel(ax, network, result, points, 0.0)
        ax.set_title(style.title(result, network), fontsize="medium", wrap=True)
        if network.dim > 1:
            figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    which = labels.listed(example.choice, example.choice.values())
    return style.captioned(
        figure,
        f"{panel_caption(ax, network, result, points)} It has {which}, and by test loss it is number "
        f"{example.rank:,} of the {example.among:,} with its outcome.",
    )
