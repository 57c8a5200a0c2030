"""What each experiment hands to the page, and what it gets to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from tunnelmap.analysis import style

HOLDS, CORRECTED, NOT_REPRODUCED = "holds", "holds with correction", "not reproduced"


class Claim(NamedTuple):
    claim: str
    source: str
    measured: str
    status: str


def claim(text: str, source: str, measured: str, holds: object, corrected: object = False) -> Claim:
    """`holds` is the test of the claim as it is printed, and `corrected` that of its mended form."""
    return Claim(text, source, measured, HOLDS if holds else CORRECTED if corrected else NOT_REPRODUCED)


class Exhibit(NamedTuple):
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
    run: Callable[[Materials], Exhibit]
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


def random_network(
    seed: int, depth: int, eps: float, delta: float, inner: int = 0, width: int = 2
) -> tm.Network:
    """Xavier normal weights and small biases, with as many inputs as units. `inner` makes it canonical."""
    draw, units = np.random.default_rng(seed).normal, inner or width
    spread = (2 / (width + units)) ** 0.5
    record = {"w_in": draw(0, width**-0.5, (width, width)), "b_in": draw(0, 0.3, width), "b_out": 0.0}
    record |= {
        "w_out": draw(0, 1, width),
        "w": draw(0, spread, (depth, units, width)),
        "b": draw(0, 0.3, (depth, units)),
    }
    if inner:
        record |= {"w_tilde": draw(0, spread, (depth, width, units)), "b_tilde": draw(0, 0.3, (depth, width))}
    return tm.Network.from_dict(
        record | {"eps": eps, "delta": delta, "block": "canonical" if inner else "outer"}
    )


def line_network(eps: float, delta: float, w: Any, b: Any, w_tilde: Any = 1.0, **fields: Any) -> tm.Network:
    """The model of the paper's section 5.1, on (−1, 1), with one entry of each weight a block."""
    w, b, w_tilde = np.broadcast_arrays(*np.atleast_1d(w, b, w_tilde))
    weights = {
        "w": w[:, None, None],
        "b": b[:, None],
        "w_tilde": w_tilde[:, None, None],
        "b_tilde": 0 * b[:, None],
    }
    plain = {"block": "canonical", "input_layer": False, "w_out": [1.0], "b_out": 0.0, "box": 1.0}
    return tm.Network.from_dict({"eps": eps, "delta": delta} | weights | plain | fields)


def plane(count: int = 33) -> Any:
    """A grid of points on the domain of Circle."""
    return np.stack(np.meshgrid(*[np.linspace(-2.5, 2.5, count)] * 2), axis=-1).reshape(-1, 2)


def side_by_side(networks: dict[str, tm.Network]) -> Figure:
    """With one legend. Each key is a title above its network's own."""
    is_plane = all(network.dim > 1 for network in networks.values())
    figure = style.new_figure(11, 5.7 if is_plane else 4.8)
    for ax, (title, network) in zip(figure.subplots(1, len(networks)), networks.items(), strict=True):
        tm.plot(network, ax=ax)
        ax.set_title(f"{title}\n{ax.get_title()}", fontsize=10)
        if is_plane:
            figure.colorbar(ax.collections[0], ax=ax, label="logit", shrink=0.7)
    style.legend_below(figure, 7)
    return figure
