"""The report's figures: pages at the width of a column, which serve the PDF files and the web page alike."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.figures.study.curves import curves, draw_curves
from tunnelmap.analysis.figures.study.phases import draw_phases, phase_caption, phase_size
from tunnelmap.analysis.figures.study.plots import MAX_FAMILIES, families
from tunnelmap.analysis.figures.study.rates import rate_figures
from tunnelmap.analysis.figures.study.scaling import draw_scaling, scaling_caption
from tunnelmap.analysis.stats.frames import axes_of, has_curves
from tunnelmap.analysis.stats.phases import MAX_PANELS, METRICS, Phases, phases
from tunnelmap.store.keys import EPOCH
from tunnelmap.store.tables import words_of

_PANELS_A_PAGE = 3


class Drawing(NamedTuple):
    """Each of the `pages` is a column wide."""

    name: str
    title: str
    pages: list[Figure]
    caption: str
    note: str = ""


def rate_drawing(cells: pd.DataFrame) -> Drawing:
    pages = list(islice(rate_figures(cells, narrow=True), MAX_PANELS + 1))
    return Drawing(
        "rates", "Rates", pages[:MAX_PANELS], str(pages[0].get_label()), _left_out(len(pages), MAX_PANELS)
    )


def phase_drawings(diagram: Phases, measures: list[str], cells: pd.DataFrame) -> Iterator[Drawing]:
    count = min(len(diagram.panels), MAX_PANELS)
    for metric in (name for name in (*METRICS, *measures) if diagram.table[name].notna().any()):
        pages = []
        for start in range(0, count, _PANELS_A_PAGE):
            end = min(start + _PANELS_A_PAGE, count)
            pages.append(Figure(phase_size(diagram, end - start, 1), layout="constrained"))
            draw_phases(pages[-1], diagram, metric, slice(start, end), 1)
        name, quantity = f"phases-{labels.in_file_name(metric)}", labels.quantity(metric, diagram.words)
        caption, note = phase_caption(diagram, metric, cells), _left_out(len(diagram.panels), MAX_PANELS)
        yield Drawing(name, quantity[0].upper() + quantity[1:], pages, caption, note)


def scaling_drawing(networks: pd.DataFrame) -> Drawing:
    pages, results, parts = [], [], families(networks)
    for title, part in parts[: 2 * MAX_FAMILIES]:
        pages.append(Figure((style.COLUMN, 6), layout="constrained"))
        results.append(draw_scaling(list(pages[-1].subplots(3)), part, title))
    caption, note = scaling_caption(networks, results), _left_out(len(parts), 2 * MAX_FAMILIES)
    return Drawing("scaling", "The lower crossover against depth", pages, caption, note)


def time_drawing(histories: pd.DataFrame) -> Drawing:
    """The closing rate against the epoch: a diagram over α where that varies, and else a page a cell."""
    if has_curves(histories):
        drawing = next(phase_drawings(phases(histories, EPOCH), [], histories))
        return drawing._replace(name="epochs", title="")
    axes = [name for name in axes_of(histories) if name != EPOCH]
    parts, pages = list(histories.groupby(axes, dropna=False)) if axes else [((), histories)], []
    for values, part in parts[:MAX_PANELS]:
        pages.append(Figure((style.COLUMN, 2.4), layout="constrained"))
        draw_curves(ax := pages[-1].subplots(), curves(part, "expressivity", EPOCH))
        ax.set_title(f"{labels.settings(axes, values)}\n{ax.get_title()}".strip(), fontsize="medium")
    quantity = labels.quantity("expressivity", words_of(histories))
    caption = f"The {quantity} against the epoch, with 95% intervals. {labels.described(histories)}".strip()
    return Drawing("epochs", "", pages, caption, _left_out(len(parts), MAX_PANELS))


def _left_out(count: int, most: int) -> str:
    return f"Only the first {most} combinations of settings are drawn; the tables have all." * (count > most)
