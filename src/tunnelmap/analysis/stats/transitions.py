"""The crossovers in α between tunnels and closed regions, and how the lower one moves with depth."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunnelmap.analysis.stats.crossing import crossings
from tunnelmap.analysis.stats.frames import axes_of, curve_axes_of, has_curves, on_log_axis, require
from tunnelmap.analysis.stats.resampling import Sums, resampled, summarised
from tunnelmap.arguments import number
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.store.tables import grouped

# The exponents of the two rescalings, α√L and αL, and the levels at which curves are compared.
RESCALINGS = {"sqrt": 0.5, "linear": 1.0}
_LEVELS = (0.25, 0.5, 0.75)


class _Curves:
    """The closing rate against log10 α. `table` has a row for each combination of the other settings."""

    def __init__(self, networks: pd.DataFrame) -> None:
        require(networks, "alpha")
        if not has_curves(networks):
            raise InputError("crossovers need at least two values of alpha between 0 and inf, as an axis")
        networks = on_log_axis(networks)
        axes, self.free = axes_of(networks), [name for name in curve_axes_of(networks) if name != "alpha"]
        # A setting that follows α would cut the curves into points.
        curves = grouped(networks, self.free)[1]
        others = [
            x for x in axes if x != "alpha" and (networks[x].groupby(curves).nunique(dropna=False) == 1).all()
        ]
        cells, groups = grouped(networks, [*others, "alpha"])
        self.table, owners = grouped(cells, others)
        self._rows = np.split(np.arange(len(cells)), np.flatnonzero(np.diff(owners)) + 1)
        self._x = np.log10(cells["alpha"].to_numpy())
        self._sums: Sums = resampled(groups, networks["seed"], networks["outcome"] == "closed")

    def crossings(self, level: float) -> Floats:
        """(2, curves, 1 + draws): the lower and the upper."""
        parts = [(self._x[rows], Sums(*(each[rows] for each in self._sums))) for rows in self._rows]
        return np.stack([crossings(x, sums, level, curve) for curve, (x, sums) in enumerate(parts)], axis=1)

    def peaks(self) -> list[float]:
        means = self._sums.values[:, 0] / self._sums.counts[:, 0]
        return [means[rows].max() for rows in self._rows]


def crossovers(networks: pd.DataFrame, level: float = 0.5) -> pd.DataFrame:
    """Find the values of α at which the share of closed networks rises and falls through a level.

    Args:
        networks: A frame with one row a network, such as `study.networks`, in which α varies.
        level: The share, from 0.01 to 0.99.

    Returns:
        A row for each combination of the other settings, with the `lower` and the `upper` crossover and
        their 95% intervals in `_low` and `_high`. One that the data does not show is empty, and an interval
        that ends at 0 or inf leaves it open whether there is one. `crossovers` is "two", "one" or "none",
        and `peak` is the greatest share.

    Raises:
        InputError: The frame has under two values of α between 0 and inf, or the level is out of range.

    Example:
        >>> networks = pd.read_parquet("runs/phase/networks.parquet")
        >>> table = tm.crossovers(networks)[["depth", "lower", "lower_low", "lower_high"]]
    """
    level = number("level", level, 0.01, 0.99)
    curves = _Curves(networks)
    both = curves.crossings(level)
    found = np.isfinite(both[..., 0])
    table = curves.table.assign(crossovers=np.array(["none", "one", "two"])[found.sum(axis=0)])
    for side, draws, is_found in zip(("lower", "upper"), both, found, strict=True):
        for name, values in summarised(side, 10**draws).items():
            table[name] = np.where(is_found, values, np.nan)
    return table.assign(peak=curves.peaks())


def scaling(networks: pd.DataFrame) -> pd.DataFrame:
    """Fit how the lower crossover moves with depth, as crossover ∝ depth^−`exponent`.

    Args:
        networks: A frame with one row a network, such as `study.networks`, in which α and depth vary.

    Returns:
        A row for each combination of the other settings. `depths` are those with a bounded interval, and
        with under two the rest is empty. `misfit` is the root mean square distance from the power law.
        `spread_sqrt` and `spread_linear` are that between the rising parts of the curves against α√L and
        against αL. All three are in decades of α. `collapse` names the rescaling whose spread is smaller at
        the 95% level, or is "unclear".

    Raises:
        InputError: The frame has under two depths, or under two values of α between 0 and inf.

    Example:
        >>> networks = pd.read_parquet("runs/phase/networks.parquet")
        >>> laws = tm.scaling(networks)
    """
    require(networks, "depth")
    if networks["depth"].nunique() < 2:
        raise InputError("the scaling with depth needs at least two depths")
    curves = _Curves(networks)
    lower = np.stack([curves.crossings(level)[0] for level in _LEVELS])
    is_bounded = np.asarray(np.isfinite(list(summarised("", lower).values())).all(axis=0))
    lower[~np.isfinite(lower)] = np.nan
    table, families = grouped(curves.table, [name for name in curves.free if name != "depth"])
    rows = []
    for family in range(len(table)):
        chosen = (families == family) & is_bounded[_LEVELS.index(0.5)]
        depths = curves.table["depth"].to_numpy()[chosen]
        fit = _fit(np.log10(depths), lower[:, chosen], is_bounded[:, chosen]) if len(depths) > 1 else {}
        rows.append({"depths": " ".join(map(str, depths))} | fit)
    return table.join(pd.DataFrame(rows, columns=["depths", *_FIT_COLUMNS]))


_FIT_COLUMNS = [
    *(
        f"{name}{end}"
        for name in ("exponent", "spread_sqrt", "spread_linear")
        for end in ("", "_low", "_high")
    ),
    "misfit",
    "collapse",
]


def _fit(x: Floats, lower: Floats, is_bounded: NDArray[np.bool_]) -> dict[str, object]:
    """`lower` is (levels, depths, 1 + draws), and x the logarithms of the depths."""
    centred, middle = x - x.mean(), lower[_LEVELS.index(0.5)]
    exponent = -centred @ middle / (centred @ centred)
    shared = lower[is_bounded.all(axis=1)]
    spreads = {
        f"spread_{name}": np.sqrt((shared + power * x[:, None]).var(axis=1).mean(axis=0))
        for name, power in RESCALINGS.items()
    }
    _, least, most = summarised("", spreads["spread_sqrt"] - spreads["spread_linear"]).values()
    columns = {"exponent": exponent} | spreads
    return {
        **{
            key: float(value)
            for name, draws in columns.items()
            for key, value in summarised(name, draws).items()
        },
        "misfit": float((middle[:, 0] + exponent[0] * x).std()) if len(x) > 2 else np.nan,
        "collapse": "sqrt" if most < 0 else "linear" if least > 0 else "unclear",
    }
