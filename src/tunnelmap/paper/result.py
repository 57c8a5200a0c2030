"""What each experiment hands to the page, and what it gets to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from tunnelmap.analysis.figures import style

HOLDS, CORRECTED, NOT_REPRODUCED = "holds", "holds with correction", "not reproduced"


class Claim(NamedTuple):
    claim: str
    source: str
    measured: str
    status: str


def claim(text: str, source: str, measured: str, holds: object, corrected: object = False) -> Claim:
    """`holds` is the test of the claim as it is printed, and `corrected` that of its mended form."""
    return Claim(text, source, measured, HOLDS if holds else CORRECTED if corrected else NOT_REPRODUCED)


class Result(NamedTuple):
    caption: str
    figure: Figure | None
    claims: list[Claim]


@dataclass(frozen=True)
class Materials:
    """The `rows` of the experiment's sweeps. With an `effort` below 1, as in tests, it may cut corners."""

    rows: dict[str, pd.DataFrame]
    study: tm.Study | None
    effort: float

    def network(self, row: "pd.Series[Any]") -> tm.Network:
        assert self.study is not None
        return self.study.network(**{str(name): value for name, value in row[:"seed"].items()})

    def under(self, protocol: str) -> "Materials":
        return replace(self, rows={name: x[x["protocol"] == protocol] for name, x in self.rows.items()})

    def typical(self, rows: pd.DataFrame) -> tm.Network:
        """Of the commonest outcome, the network with the median test loss."""
        alike = rows[rows["outcome"] == rows["outcome"].mode()[0]].sort_values("test_loss", kind="stable")
        return self.network(alike.iloc[len(alike) // 2])


@dataclass(frozen=True)
class Experiment:
    """`sweeps` names the settings of those that it needs."""

    name: str
    title: str
    run: Callable[[Materials], Result]
    sweeps: dict[str, str] = field(default_factory=dict)
    seeds: int = 256
    has_figure: bool = True


def percent(table: pd.DataFrame, name: str = "mean", unit: str = "%") -> str:
    """The first row's estimate and interval."""
    estimate, low, high = (100 * table[name + end].iloc[0] for end in ("", "_low", "_high"))
    return f"{estimate:z.0f}{unit} [{low:z.0f}, {high:z.0f}]".replace("-", "−")


def order(sizes: Any, errors: Any) -> float:
    """The slope of a line through the logarithms."""
    return float(np.polyfit(np.log(sizes), np.log(errors), 1)[0])


def side_by_side(networks: dict[str, tm.Network]) -> Figure:
    """With one legend. Each key is a title above its network's own."""
    is_plane = all(network.dim > 1 for network in networks.values())
    figure, captions = style.new_figure(11, 5.5 if is_plane else 4.6), []
    for ax, (title, network) in zip(figure.subplots(1, len(networks)), networks.items(), strict=True):
        tm.plot(network, ax=ax)
        ax.set_title(f"{title}\n{ax.get_title()}", fontsize=10)
        if is_plane:
            figure.colorbar(ax.collections[0], ax=ax, label="logit", shrink=0.7)
        captions.append(f"{title[0].upper()}{title[1:]}: {ax.get_label()}")
    style.legend_below(figure, 7)
    return style.captioned(figure, " ".join(captions))
