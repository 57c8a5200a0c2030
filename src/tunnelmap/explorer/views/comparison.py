"""Two cells side by side, seed for seed."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.arguments import whole
from tunnelmap.explorer.address import AT, VERSUS, Address, Control
from tunnelmap.explorer.pictures import inline, prediction
from tunnelmap.explorer.snapshot import public, selection, values_in
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.view import View
from tunnelmap.proofs.outcome import CriticalPoints

_SIDES = {"first": AT, "second": VERSUS}
_MOST_LISTED = 12


class Side(NamedTuple):
    name: str
    controls: list[Control]
    rows: pd.DataFrame
    link: Address


class Comparison(View):
    name, title = "comparison", "Two cells, seed for seed"

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        now, cell, self.sides = self.now, self.now.cells, list[Side]()
        for name, prefix in _SIDES.items():
            if self.sides and not address.under(prefix):
                address = address.but(now.name_of((cell.index[0] + 1) % len(now.cells), prefix))
            cell, controls = now.narrowed(address, prefix, sorted(now.axes, key="alpha".__eq__))
            link = address.to("/network", now.name_of(cell.index[0], AT))
            self.sides.append(Side(name, controls, now.networks_in(cell), link))
        metrics = {name: text for name, text in now.metrics.items() if name != "barrier"}
        self.metric = Control("metric", "compare the", metrics, address.chosen("metric", metrics))
        first, second = (side.rows[["seed", "outcome"]] for side in self.sides)
        self._pairs = first.merge(second, on="seed", suffixes=("_first", "_second"))
        self.seed = whole("seed", address.query.get("seed", min(self._pairs["seed"], default=0)), 0, 2**53)
        self.obstacle = (
            "Choose two different cells."
            if first.index.equals(second.index)
            else "These cells share no seed, so there are no pairs." * self._pairs.empty
        )

    def table(self) -> pd.DataFrame:
        both = pd.concat(public(side.rows).assign(side=side.name) for side in self.sides)
        return tm.compare(both, "side", "first", "second", self.metric.value, by=[])

    def changes(self) -> list[tuple[str, str, int, list[int]]]:
        """For each pair of outcomes, how many seeds have it, and the first of them."""
        groups = self._pairs.groupby(["outcome_first", "outcome_second"])["seed"]
        words: Any = self.now.words
        return [(words(a), words(b), len(seeds), seeds.tolist()[:_MOST_LISTED]) for (a, b), seeds in groups]

    def pictures(self) -> list[tuple[str, str]]:
        """For each side, the verdict and the image of the seed's network."""
        found = []
        for side in self.sides:
            networks = self.drawable(side.rows[side.rows["seed"] == self.seed]).networks
            found.append((f"There is no picture for the seed {self.seed}.", ""))
            for network in networks:
                result = tm.verdict(network)
                found[-1] = (
                    style.summary(result, network),
                    inline(prediction(network, result, CriticalPoints(), None)),
                )
        return found

    def figure(self) -> Figure:
        figure = Figure((10, 5.4), layout="constrained")
        for ax, side in zip(figure.subplots(1, 2), self.sides, strict=True):
            for network in self.drawable(side.rows[side.rows["seed"] == self.seed]).networks:
                tm.plot(network, ax=ax)
                ax.set_title(f"{style.literal(self.now.described(side.rows))}\n{ax.get_title()}", fontsize=10)
        style.legend_below(figure, 7)
        return style.captioned(figure, f"Two networks with the seed {self.seed}.")

    def lines(self) -> list[str]:
        choices = [values_in(side.rows, self.now.axes) for side in self.sides]
        sides = list(zip(self.sides, choices, strict=True))
        return [
            *(f"{side.name} = {selection(choice)}.assign(side={side.name!r})" for side, choice in sides),
            "both = pd.concat([first, second])",
            f"table = tm.compare(both, 'side', 'first', 'second', {self.metric.value!r})",
            *(
                f"figure = tm.plot({self.source.getting(x.rows, choice, str(self.seed))})"
                for x, choice in sides
            ),
        ]
