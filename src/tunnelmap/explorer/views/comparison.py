"""Two cells side by side, seed for seed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.panel import add_panel
from tunnelmap.analysis.figures.study import labels
from tunnelmap.arguments import whole
from tunnelmap.errors import InputError
from tunnelmap.explorer.address import AT, VERSUS, Address, Control
from tunnelmap.explorer.pictures import inline, prediction
from tunnelmap.explorer.sight import Sight
from tunnelmap.explorer.snapshot import public, selection, values_in
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.view import View
from tunnelmap.proofs.outcome import CriticalPoints
from tunnelmap.store.tables import goals_in

_SIDES = {"first": AT, "second": VERSUS}
_MOST_LISTED = 12


class Side(NamedTuple):
    name: str
    controls: list[Control]
    rows: pd.DataFrame
    link: Address


class Comparison(View):
    name, title, names = "comparison", "Two cells, seed for seed", ("metric", "seed", AT, VERSUS)

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        now, cells, self.sides, named = self.now, list[pd.DataFrame](), list[Side](), dict[str, str]()
        for name, prefix in _SIDES.items():
            if cells and not address.under(prefix):
                address = address.but(now.named(self._neighbour(cells[0]), prefix))
            cell, controls, notes = now.narrowed(address, prefix, sorted(now.axes, key="alpha".__ne__))
            self.sides.append(
                Side(name, controls, now.networks_in(cell), address.to("/network", now.named(cell, AT)))
            )
            cells, named, self.notes = [*cells, cell], named | now.named(cell, prefix), self.notes + notes
        self.cells = pd.concat(cells)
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
        self.lasting = address.to("/compare", named, metric=self.metric.value, seed=self.seed)

    def _neighbour(self, cell: pd.DataFrame) -> pd.DataFrame:
        """The cell that differs in the fewest other axes than α, and then has the nearest α."""
        others = self.now.cells.drop(index=cell.index)
        if others.empty:
            return cell
        axes, own = [name for name in self.now.axes if name != "alpha"], cell.iloc[0]
        differing = ((others[axes] != own[axes]) & (others[axes].notna() | own[axes].notna())).sum(axis=1)
        ranks = self.now.cells["alpha"].rank(method="dense")
        # Of two that are equally near, the greater α goes first.
        distances = (ranks[others.index] - ranks[cell.index[0]] - 0.1).abs()
        return others.iloc[[np.lexsort((distances, differing))[0]]]

    @property
    def subject(self) -> list[str]:
        differing = [name for name in self.now.axes if self.cells[name].nunique(dropna=False) > 1]
        pairs = (f"{name}-{'-vs-'.join(map(labels.plain, self.cells[name]))}" for name in differing)
        return [self.metric.value, *pairs, f"seed-{self.seed}"]

    def _difference(self) -> pd.DataFrame:
        if self.obstacle:
            raise InputError(self.obstacle[0].lower() + self.obstacle[1:-1])
        both = pd.concat(public(side.rows).assign(side=side.name) for side in self.sides)
        return tm.compare(both, "side", "first", "second", self.metric.value, by=[])

    def table(self) -> pd.DataFrame:
        differing = [name for name in self.now.settings if self.cells[name].nunique(dropna=False) > 1]
        own = {f"{name}_{side.name}": side.rows[name].iloc[0] for name in differing for side in self.sides}
        return self._difference().assign(metric=self.metric.value, **own)

    def sentence(self) -> str:
        row, quantity = self._difference().iloc[0], self.metric.options[self.metric.value]
        start = f"Over {row['pairs']:,.0f} pairs with the same seed, the {quantity}"
        if pd.isna(row["difference"]):
            return f"The {quantity} cannot be compared, as no seed has a value for it in both cells."
        ends = row["difference_low"], row["difference_high"]
        interval = "and too few seeds have a value for an interval"
        if not pd.isna(ends[0]):
            interval = "with a 95% interval of {:+z.3f} to {:+z.3f}".format(*ends)
        return (
            f"{start} goes from {row['first']:.3f} to {row['second']:.3f}. The paired difference is "
            f"{row['difference']:+z.3f}, {interval}."
        )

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
                    inline(prediction(network, result, CriticalPoints(), Sight())),
                )
        return found

    def figure(self) -> Figure:
        figure = Figure((10, 5.4), layout="constrained")
        for place, side in enumerate(self.sides, 1):
            for network in self.drawable(side.rows[side.rows["seed"] == self.seed]).networks:
                ax = add_panel(figure, network, 1, 2, place)
                tm.plot(network, ax=ax)
                ax.set_title(f"{style.literal(self.now.described(side.rows))}\n{ax.get_title()}", fontsize=10)
        style.legend_below(figure, 7)
        return style.captioned(figure, f"Two networks with the seed {self.seed}. {self.sentence()}")

    def lines(self) -> list[str]:
        choices = [values_in(side.rows, self.now.axes) for side in self.sides]
        sides = list(zip(self.sides, choices, strict=True))
        lines = [
            *(f"{side.name} = {selection(choice)}.assign(side={side.name!r})" for side, choice in sides),
            "both = pd.concat([first, second])",
            f"table = tm.compare(both, 'side', 'first', 'second', {self.metric.value!r}, by=[])",
            "print(table)",
            "figure = pyplot.figure(figsize=(10, 5.4), layout='constrained')",
        ]
        for place, (side, choice) in enumerate(sides, 1):
            is_in_space = side.rows["dim"].iloc[0] == 3 and not goals_in(side.rows.iloc[:1])[0].has_patches
            projection = ", projection='3d'" * bool(is_in_space)
            lines += [
                f"net = {self.source.getting(side.rows, choice, str(self.seed))}",
                f"print({side.name + ':'!r}, tm.verdict(net))",
                f"tm.plot(net, ax=figure.add_subplot(1, 2, {place}{projection}))",
            ] * bool((side.rows["seed"] == self.seed).any())
        return lines
