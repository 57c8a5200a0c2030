"""The networks of one cell."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.report.tables import format_of
from tunnelmap.arguments import whole
from tunnelmap.explorer.address import AT, Address, Control
from tunnelmap.explorer.pictures import inline, thumbnail
from tunnelmap.explorer.snapshot import public, selection, values_in
from tunnelmap.explorer.sources import Drawable, Source
from tunnelmap.explorer.views.view import View
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.store.tables import COUNTED_FROM, OUTCOMES, goals_in, indicators, with_rates, words_of

_A_PAGE, _A_ROW = 64, 8
# The names that choose and order the networks. The page of a network keeps them for the way back.
LISTING = ("outcome", "sort", "order", "page")


class Tile(NamedTuple):
    seed: int
    outcome: str
    value: str
    image: str
    link: Address


class Gallery(View):
    name, names = "gallery", (*LISTING, AT)

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        now = self.now
        self.cells, notes = now.cell_at(address, AT)
        self.notes += notes
        self.title, self.settings = now.described(self.cells) or "The networks", labels.described(self.cells)
        every, self.words = now.networks_in(self.cells), words_of(self.cells)
        self.has_patches = any(goal.has_patches for goal in goals_in(self.cells))
        counts = indicators(every.filter(COUNTED_FROM)).sum().to_frame().T
        (self.rates,) = with_rates(counts).to_dict("records")
        is_a_slice = not self.has_patches and bool((self.cells.filter(["dim"]) > 2).any(axis=None))
        self.slice = "Each is one slice through the anchor, and a tunnel may lie off it. " * is_a_slice
        outcomes = {"all": f"all ({len(every):,})"} | {
            x: f"{self.words(x)} ({self.rates[x]:,})" for x in OUTCOMES
        }
        menus = {
            "outcome": ("outcome", outcomes),
            "sort": ("sort by", {name: labels.short(name) for name in ("seed", *now.results)}),
            "order": ("order", {"up": "rising", "down": "falling"}),
        }
        self.controls = [
            Control(x, label, each, address.chosen(x, each)) for x, (label, each) in menus.items()
        ]
        self._outcome, self._sort, self._order = (control.value for control in self.controls)
        chosen = every if self._outcome == "all" else every[every["outcome"] == self._outcome]
        self._rows = chosen.sort_values(self._sort, ascending=self._order == "up", kind="stable")
        self.pages = max(1, -(-len(chosen) // _A_PAGE))
        asked = whole("page", address.query.get("page", 1), 1, 10**9)
        self.page = min(asked, self.pages)
        self.notes += [f"There is no page {asked:,}, so this is the last."] * (asked > self.pages)
        self._shown = self._rows.iloc[(self.page - 1) * _A_PAGE : self.page * _A_PAGE]
        self._named = now.named(self.cells, AT)
        self.lasting = address.to(address.path, self._named | address.only(LISTING))
        self.kept = address.to("", self._named).query
        self.comparison = address.to("/compare", self._named) if now.axes else None

    @property
    def subject(self) -> list[str]:
        return [self._outcome, f"page-{self.page}"]

    def tiles(self) -> list[Tile]:
        column = "test_accuracy" if self._sort in ("seed", "outcome") else self._sort
        written = format_of(self._rows[column])
        return [
            Tile(
                row["seed"],
                outcome,
                "" if pd.isna(row[column]) else f"{labels.short(column)} {written(row[column])}",
                inline(thumbnail(network)) if network else "",
                self.address.to("/network", self._named | self.address.only(LISTING), seed=row["seed"]),
            )
            for row, outcome, network in self._labelled(self.drawable(self._shown))
        ]

    def _labelled(self, found: Drawable) -> Iterator[tuple[dict[Any, Any], str, Network | None]]:
        for row, here, network in zip_longest(self._shown.to_dict("records"), found.outcomes, found.networks):
            changed = f", but here {here}" * (here not in (None, row["outcome"]))
            yield (
                row,
                self.words(row["outcome"] + " (sampled)" * (row["method"] == SAMPLED) + changed),
                network,
            )

    def table(self) -> pd.DataFrame:
        return public(self._rows)

    @property
    def _height(self) -> int:
        return max(1, -(-len(self._shown) // _A_ROW))

    def figure(self) -> Figure:
        rows = self._height
        figure = Figure((_A_ROW, 1.2 * rows), layout="constrained")
        for place, (row, outcome, network) in enumerate(self._labelled(self.drawable(self._shown)), 1):
            ax = figure.add_subplot(rows, _A_ROW, place, xticks=[], yticks=[])
            ax.set_title(textwrap.fill(f"{row['seed']}: {outcome}", 16), fontsize=7)
            if network:
                ax.imshow(thumbnail(network).convert("RGB"))
        caption = f"The predictions of networks by seed. {self.slice}{self.settings}"
        return style.captioned(figure, caption)

    def lines(self) -> list[str]:
        choice = values_in(self.cells, self.now.axes)
        outcome = {} if self._outcome == "all" else {"outcome": self._outcome}
        start = (self.page - 1) * _A_PAGE
        return [
            f"chosen = {selection(choice | outcome)}",
            f"table = chosen.sort_values({self._sort!r}, ascending={self._order == 'up'}, kind='stable')",
            f"seeds = table['seed'].tolist()[{start}:{start + _A_PAGE}]",
            f"figure = pyplot.figure(figsize=({3 * _A_ROW}, {3.3 * self._height:g}), layout='constrained')",
            "for place, seed in enumerate(seeds, 1):",
            f"    net = {self.source.getting(self.cells, choice, 'seed')}",
            f"    tm.plot(net, ax=figure.add_subplot({self._height}, {_A_ROW}, place))",
        ]
