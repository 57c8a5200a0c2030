"""The phase diagram, as a table whose cells are links."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from tunnelmap.analysis.figures.study import labels, scales
from tunnelmap.analysis.figures.study.plots import plot_phases
from tunnelmap.analysis.figures.study.rates import rate_figures
from tunnelmap.analysis.report.tables import format_of
from tunnelmap.analysis.stats.estimates import SHARES, rates, values_of
from tunnelmap.analysis.stats.phases import changing, layout, median_barriers
from tunnelmap.errors import InputError
from tunnelmap.explorer.address import AT, Address, Control
from tunnelmap.explorer.snapshot import public, selection, values_in
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.view import View
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store.keys import DIGESTS
from tunnelmap.store.tables import (
    COUNTED_FROM,
    OUTCOMES,
    RATES,
    cell_table,
    goals_in,
    grouped,
    indicators,
    words_of,
)

_MOST_CELLS = 5000


class Square(NamedTuple):
    text: str
    details: str
    colour: str
    link: Address


class Diagram(View):
    name, title = "diagram", "Phase diagram"

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        now, self.metric = self.now, address.chosen("metric", self.now.metrics)
        self.controls = [Control("metric", "show", now.metrics, self.metric)]
        names = {x: labels.short(x) for x in (*sorted(now.axes, key="alpha".__ne__), *changing(now.cells))}
        self.sides, self._facets = list[str](), list[str]()
        if names:
            x, y = address.chosen("x", names), address.query.get("y")
            y, self._facets = layout(now.cells, x, y if y in names and y != x else None)
            self.sides = [*filter(None, [y]), x]
            self.controls.append(Control("x", "along", names, x))
            self.controls += [Control("y", "up", {k: v for k, v in names.items() if k != x}, y)] if y else []
        self._cells, others = now.narrowed(address, AT, self._facets)
        self.controls += others
        self._networks = now.networks_in(self._cells)
        self.words, self.meanings = words_of(self._cells), [x.meaning for x in goals_in(self._cells)]
        self.settings, self.quantity = labels.described(self._cells), labels.quantity(self.metric, self.words)
        self.is_share = self.metric in (*RATES, *SHARES, "accuracy")

    def table(self) -> pd.DataFrame:
        networks, sides, metric = self._networks, self.sides, self.metric
        table, groups = grouped(networks, sides)
        counts = indicators(networks.filter(COUNTED_FROM)).groupby(groups).sum()[[*OUTCOMES, SAMPLED]]
        if metric == "barrier":
            return table.assign(barrier=median_barriers(networks, groups)).join(counts)
        # Without the other columns, this is many times as fast. The digests tell which are arguments.
        needed = networks.filter(sorted({*sides, *DIGESTS, "seed", "outcome"}))
        means = rates(needed, values_of(networks, metric), sides)
        return means.rename(columns={f"mean{x}": metric + x for x in ("", "_low", "_high")}).join(counts)

    def grid(self) -> tuple[list[str], list[tuple[str, list[Square | None]]]]:
        """The heads of the columns, and from the top down each row's head and squares."""
        values = [labels.in_order(self._cells[name]) for name in self.sides]
        ups, acrosses = ([[""], [""], *values])[-2:]
        if len(ups) * len(acrosses) > _MOST_CELLS:
            raise InputError(f"a diagram may have {_MOST_CELLS:,} squares, got {len(ups) * len(acrosses):,}")
        table = self.table()
        owners = self._cells.sort_values(self.sides).index
        colours, norm = scales.colours(self.metric, table[self.metric])
        shades = colours.with_extremes(bad="#DDDDDD")(norm(table[self.metric].to_numpy()))
        written, squares = _percent if self.is_share else format_of(table[self.metric]), {}
        for cell, row, shade in zip(owners, table.to_dict("records"), shades, strict=True):
            link = self.address.to("/cell", self.now.name_of(cell, AT))
            text = written(row[self.metric]) + "*" * bool(row[SAMPLED])
            place = ("", "", *(str(row[name]) for name in self.sides))[-2:]
            squares[place] = Square(text, self._details(row), to_hex(shade), link)
        self.notes += ["A star marks a cell with verdicts that are sampled, not proved."] * bool(
            table[SAMPLED].any()
        )
        rows = [(labels.plain(y), [squares.get((str(y), str(x))) for x in acrosses]) for y in reversed(ups)]
        return list(map(labels.plain, acrosses)), rows

    def _details(self, row: dict[Any, Any]) -> str:
        ends = [row.get(self.metric + end) for end in ("", "_low", "_high")]
        value, low, high = (
            "none" if pd.isna(x) else f"{x:.1%}" if self.is_share else f"{x:.4g}" for x in ends
        )
        counts = ", ".join(f"{row[name]:,} {self.words(name)}" for name in OUTCOMES if row[name])
        return (
            f"{labels.listed(self.sides, (row[name] for name in self.sides)) or 'The only cell'}: "
            f"{self.quantity} {value}{f', 95% interval {low} to {high}' * (low != 'none')}. "
            f"Of {sum(row[name] for name in OUTCOMES):,} networks, {counts}."
        )

    def heads(self) -> list[str]:
        return ["", "", *map(labels.words, self.sides)][-2:]

    def figure(self) -> Figure:
        networks = public(self._networks)
        if not self._has_phases:
            return next(rate_figures(cell_table(networks)))
        return plot_phases(networks, self.metric, *self.sides[:-1], x=self.sides[-1])

    @property
    def _has_phases(self) -> bool:
        return bool(self.sides) and all(self._cells[name].nunique(dropna=False) > 1 for name in self.sides)

    def lines(self) -> list[str]:
        metric, sides = self.metric, self.sides
        arguments = ", ".join([repr(metric), *map(repr, sides[:-1]), *(f"x={x!r}" for x in sides[-1:])])
        return [
            f"chosen = {selection(values_in(self._cells, self._facets))}",
            *[f"table = tm.rates(chosen, {metric!r}, by={sides!r})"] * (metric != "barrier"),
            *[f"figure = tm.plot_phases(chosen, {arguments})"] * self._has_phases,
        ]


def _percent(share: float) -> str:
    """Only none is 0, and only all are 100."""
    return (
        "–"
        if pd.isna(share)
        else "<1"
        if 0 < share < 0.01
        else ">99"
        if 0.99 < share < 1
        else f"{100 * share:.0f}"
    )
