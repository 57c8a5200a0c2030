"""The report's figures: pages at the width of a column, which serve the PDF files and the web page alike."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import labels, style
from tunnelmap.analysis.figures.phase_figure import draw_phases, phase_size
from tunnelmap.analysis.figures.rates_figure import rate_figures
from tunnelmap.analysis.figures.scaling_figure import draw_scaling
from tunnelmap.analysis.figures.study_plots import MAX_FAMILIES, families
from tunnelmap.analysis.stats.phases import MAX_PANELS, METRICS, Phases

_PANELS_A_PAGE = 3


class Drawing(NamedTuple):
    """Each of the `pages` is a column wide."""

    name: str
    title: str
    pages: list[Figure]
    note: str = ""


def rate_drawing(cells: pd.DataFrame) -> Drawing:
    pages = list(islice(rate_figures(cells, narrow=True), MAX_PANELS + 1))
    return Drawing("rates", "Rates", pages[:MAX_PANELS], _left_out(len(pages), MAX_PANELS))


def phase_drawings(diagram: Phases, measures: list[str], caption: str) -> Iterator[Drawing]:
    count = min(len(diagram.panels), MAX_PANELS)
    for metric in (name for name in (*METRICS, *measures) if diagram.table[name].notna().any()):
        pages = []
        for start in range(0, count, _PANELS_A_PAGE):
            end = min(start + _PANELS_A_PAGE, count)
            pages.append(Figure(phase_size(diagram, end - start, 1), layout="constrained"))
            draw_phases(pages[-1], diagram, metric, slice(start, end), 1, caption)
        note = _left_out(len(diagram.panels), MAX_PANELS)
        title = (
            f"Mean {metric}" if metric in measures else labels.title(metric).partition(":")[0].capitalize()
        )
        yield Drawing(f"phases-{labels.in_file_name(metric)}", title, pages, note)


def scaling_drawing(networks: pd.DataFrame) -> Drawing:
    pages, parts = [], families(networks)
    for title, part in parts[: 2 * MAX_FAMILIES]:
        pages.append(Figure((style.COLUMN, 6.6), layout="constrained"))
        draw_scaling(list(pages[-1].subplots(3)), part, title)
        sampled = labels.sampled(part["method"].eq("sampled").sum())
        pages[-1].suptitle(labels.fixed_settings(networks) + sampled, size="small", wrap=True)
    return Drawing(
        "scaling", "The lower crossover against depth", pages, _left_out(len(parts), 2 * MAX_FAMILIES)
    )


def _left_out(count: int, most: int) -> str:
    return f"Only the first {most} combinations of settings are drawn; the tables have all." * (count > most)
