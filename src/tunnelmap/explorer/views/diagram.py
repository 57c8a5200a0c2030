"""The phase diagram, as a table whose cells are links."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from tunnelmap.analysis.figures.study import labels, scales
from tunnelmap.analysis.figures.study.plots import plot_phases, plot_rates
from tunnelmap.analysis.report.tables import format_of
from tunnelmap.analysis.stats.estimates import rates, values_of
from tunnelmap.analysis.stats.phases import changing, contoured, layout, median_barriers
from tunnelmap.errors import InputError
from tunnelmap.explorer.address import AT, Address, Control
from tunnelmap.explorer.snapshot import public, selection
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.view import View
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store.keys import DIGESTS, EPOCH
from tunnelmap.store.shards import FIRST_EPOCHS
from tunnelmap.store.tables import (
    COUNTED_FROM,
    OUTCOMES,
    free_axes,
    goals_in,
    grouped,
    indicators,
    varying,
    words_of,
)

_MOST_CELLS = 5000
_NOTHING = "none"


class Square(NamedTuple):
    text: str
    details: str
    colour: str
    link: Address


class Diagram(View):
    """The `sides` are the setting that runs up, if there is one, and the one that runs along."""

    name, title, names = "diagram", "Phase diagram", ("metric", "x", "y", AT)

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        now, self.metric = self.now, address.chosen("metric", self.now.metrics)
        wanted = now.wanted(address, AT)
        self.sides, facets, menus = self._layout(wanted)
        if unused := [name for name in self.sides if name in wanted]:
            self.notes.append(
                f"All values of {' and '.join(map(labels.short, unused))} are shown, on a side."
            )
        self.cells, others, notes = now.narrowed(address.but({AT + x: None for x in unused}), AT, facets)
        self.notes += notes
        self.controls = [Control("metric", "show", now.metrics, self.metric), *menus, *others]
        self._networks = now.networks_in(self.cells)
        self.held = [x for x in changing(now.cells) if x in (*facets, *wanted) and x not in self.sides]
        self._moving = [name for name in self.sides if self.cells[name].nunique(dropna=False) > 1]
        self.words, self.meanings = words_of(self.cells), [x.meaning for x in goals_in(self.cells)]
        self.settings, self.quantity = labels.described(self.cells), labels.quantity(self.metric, self.words)
        self.is_share = labels.is_share(self.metric) or self.metric == "accuracy"
        named = {
            x: text
            for x, text in now.named(self.cells, AT, self.held).items()
            if x[len(AT) :] not in self.sides
        }
        sides = {control.name: control.value for control in menus}
        self.lasting = address.to("/", {"metric": self.metric} | sides | named)

    def _layout(self, held: Collection[str]) -> tuple[list[str], list[str], list[Control]]:
        """The sides, the settings that need a menu each, and the menus for the sides."""
        cells, address = self.now.cells, self.address
        names = [*sorted(self.now.axes, key="alpha".__ne__), *changing(cells)]
        options = {name: labels.short(name) for name in [*names, *[EPOCH] * self.source.is_tracked]}
        if not options:
            if sides := address.only(("x", "y")):
                raise InputError(f"{min(sides)} must be a setting that varies, and none does yet")
            return [], [], []
        usual_x, usual_y = _usual_sides(cells, [*held, address.query.get("y", "")])
        alongs = options | {_NOTHING: "nothing"}
        x = address.chosen("x", alongs) if "x" in address.query else usual_x or _NOTHING
        if x == _NOTHING:
            if address.query.get("y", _NOTHING) == _NOTHING:
                return [], self.now.axes, [Control("x", "along", alongs, x)]
            x = address.chosen("y", options)
        ups = {name: text for name, text in options.items() if name != x} | {_NOTHING: "nothing"}
        y = usual_y if x == usual_x else None
        if address.query.get("y") == x:
            self.notes.append(f"As {labels.short(x)} runs along, it cannot run up as well.")
        elif "y" in address.query:
            y = address.chosen("y", ups)
        free, facets = layout(cells, x, None if y == _NOTHING else y)
        if y in (None, _NOTHING):
            others = [*filter(None, [free]), *facets]
            y = None if y else next((name for name in others if name not in held), None)
            facets = [name for name in others if name != y]
        if "alpha" in (x, y) and len(weights := {"eps", "delta"} & {*held}) == 1:
            # With α, either weight gives the other, so the one that the address holds is the one with a menu.
            facets = [min(weights) if name in ("eps", "delta") else name for name in facets]
        menus = [Control("x", "along", alongs, x), Control("y", "up", ups, y or _NOTHING)]
        return [*filter(None, [y]), x], facets, menus

    @property
    def subject(self) -> list[str]:
        return [self.metric, *["by"] * bool(self.sides), *self.sides]

    def table(self) -> pd.DataFrame:
        """With the numbers behind the line and the dots of the figure."""
        table = self._estimates()
        if len(self._moving) == 2:
            rate, groups = contoured(self.metric), grouped(self._networks, self.sides)[1]
            extra = rates(self._networks, rate, self.sides).filter(like=rate)
            extra["certified"] = values_of(self._networks, "certified").groupby(groups).mean()
            table = table.join(extra.drop(columns=table.columns, errors="ignore"))
        return table

    def _estimates(self) -> pd.DataFrame:
        """`networks` is the number of those that the metric is of."""
        networks, sides, metric = self._networks, self.sides, self.metric
        table, groups = grouped(networks, sides)
        counts = indicators(networks.filter(COUNTED_FROM)).groupby(groups).sum()[[*OUTCOMES, SAMPLED]]
        if metric == "barrier":
            table["networks"] = networks["barrier_low"].groupby(groups).count()
            return table.assign(barrier=median_barriers(networks, groups)).join(counts)
        # Without the other columns, this is many times as fast. The digests tell which are arguments.
        needed = networks.filter(sorted({*sides, *DIGESTS, "seed", "outcome"}))
        if metric in FIRST_EPOCHS:
            return rates(networks, metric, sides).join(counts)
        means = rates(needed, values_of(networks, metric), sides)
        return means.rename(columns={f"mean{x}": metric + x for x in ("", "_low", "_high")}).join(counts)

    def grid(self) -> tuple[list[str], list[tuple[str, list[Square | None]]]]:
        """The heads of the columns, and from the top down each row's head and squares."""
        values = [labels.in_order(self.cells[name]) for name in self.sides]
        ups, acrosses = ([[""], [""], *values])[-2:]
        if len(ups) * len(acrosses) > _MOST_CELLS:
            raise InputError(f"a diagram may have {_MOST_CELLS:,} squares, got {len(ups) * len(acrosses):,}")
        table, names = self._estimates(), self.now.names_of(AT)
        owners = self.cells.sort_values(self.sides).index
        colours, norm = scales.colours(self.metric, table[self.metric])
        shades = colours.with_extremes(bad="#DDDDDD")(norm(table[self.metric].to_numpy()))
        written, squares = _percent if self.is_share else format_of(table[self.metric]), {}
        for cell, row, shade in zip(owners, table.to_dict("records"), shades, strict=True):
            link = self.address.to("/cell", names[cell])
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
        total = sum(row[name] for name in OUTCOMES)
        among = f" over {row['networks']:,} networks" * (row["networks"] < total)
        never = f" It never happened to {row.get('never', 0):,}, which count with all their epochs."
        return (
            f"{labels.listed(self.sides, (row[name] for name in self.sides)) or 'The only cell'}: "
            f"{self.quantity} {value}{among}{f', 95% interval {low} to {high}' * (low != 'none')}. "
            f"Of {total:,} networks, {counts}.{never * bool(row.get('never'))}"
        )

    def heads(self) -> list[str]:
        return ["", "", *map(labels.words, self.sides)][-2:]

    @property
    def _drawing(self) -> tuple[Callable[..., Figure], dict[str, str]]:
        """The function that draws the view, and its arguments beside the networks."""
        if len(self._moving) == 2:
            return plot_phases, {"metric": self.metric, "x": self.sides[1], "y": self.sides[0]}
        return plot_rates, {"metric": self.metric, "x": (self._moving or self.sides or ["alpha"])[-1]}

    def figure(self) -> Figure:
        draw, arguments = self._drawing
        return draw(public(self._networks), **arguments)

    def lines(self) -> list[str]:
        (draw, arguments), sides = self._drawing, self.sides
        table = f"tm.rates(chosen, {self.metric!r}, by={sides!r})"
        if self.metric == "barrier":
            groups = f".groupby({sides!r}, dropna=False)" * bool(sides)
            table = f"chosen.eval('barrier = (barrier_low + barrier_high) / 2'){groups}['barrier'].median()"
        held = {name: x for name, x in self.now.shared(self.cells).items() if name in self.held}
        return [
            f"chosen = {selection(held)}",
            f"table = {table}",
            f"figure = tm.{draw.__name__}(chosen, {', '.join(f'{k}={x!r}' for k, x in arguments.items())})",
        ]


def _usual_sides(cells: pd.DataFrame, taken: list[str]) -> tuple[str | None, str | None]:
    """Those of the study's own grid: α, or δ and ε where they fill their square better, or the longest."""
    free = [name for name in free_axes(cells) if name not in taken]
    if "alpha" not in free:
        spare = free or [name for name in varying(cells) if name not in taken]
        return max(spare, key=lambda name: cells[name].nunique(dropna=False), default=None), None
    weights = {"eps", "delta"} & {*free}
    if weights and _filled(cells, ["delta", "eps"]) > _filled(cells, ["alpha", min(weights)]):
        return ("delta", "eps") if not {"eps", "delta"} & {*taken} else ("alpha", None)
    return "alpha", None


def _filled(cells: pd.DataFrame, sides: list[str]) -> float:
    """The share of a diagram's squares that would have a cell."""
    return len(cells.drop_duplicates(sides)) / math.prod(cells[sides].nunique().tolist())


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
