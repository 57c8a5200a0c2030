"""Line charts of a rate or a measure against α, with few curves each and with intervals."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.proofs.goals.goal import Words
from tunnelmap.store.tables import RATES, curve_axes, words_of

# One of W&B's own charts. It has no logarithmic axis, so it is given log10 α.
KIND = "wandb/lineseries/v0"
FIELDS = {"step": "log10_alpha", "lineKey": "curve", "lineVal": "value"}
# That chart tells curves apart by their dashes, of which there are five kinds.
MAX_CURVES = 5
MAX_CHARTS = 16


class Chart(NamedTuple):
    title: str
    points: pd.DataFrame


def keys(first: str) -> list[str]:
    return [first, *(f"{first}-{number:02}" for number in range(2, MAX_CHARTS + 1))]


def heading(quantity: str, words: Words) -> str:
    name = "closing rate" if quantity == "expressivity" else quantity.replace("_", " ")
    return f"{(words(name) if quantity in RATES else name).capitalize()} with 95% intervals"


def strings(title: str) -> dict[str, str]:
    return {"title": title, "xname": "log10 α"}


def charts(cells: pd.DataFrame, quantity: str) -> list[Chart]:
    """At least one chart and at most `MAX_CHARTS`. Their titles say what is in none of them."""
    others = [name for name in curve_axes(cells) if name != "alpha"]
    drawable = cells[cells["alpha"].between(0, np.inf, inclusive="neither")]
    parts = list(_parts(drawable, others))
    shown = [(shared, part.dropna(subset=quantity)) for shared, part in parts[:MAX_CHARTS]]
    left_out = len(cells) - sum(len(part) for _, part in shown)
    note = f"{left_out:,} of {len(cells):,} cells are in no chart" if left_out else ""
    result = []
    for number, (shared, part) in enumerate(shown, 1):
        place = f"chart {number} of {len(shown)}" if len(shown) > 1 else ""
        title = "; ".join(filter(None, [heading(quantity, words_of(cells)), shared, place, note]))
        result.append(Chart(title, _points(part, quantity)))
    return result


def _parts(cells: pd.DataFrame, others: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The cells of each chart, indexed by their curve's name, and the settings that they share."""
    if _curve_names(cells, others).nunique() <= MAX_CURVES:
        yield "", cells.set_axis(_curve_names(cells, others))
        return
    # One setting varies within a chart: the one that takes the fewest charts.
    counts = {name: cells[name].nunique(dropna=False) for name in others}
    inner = max(others, key=lambda name: counts[name] / ceil(counts[name] / MAX_CURVES))
    outer = [name for name in others if name != inner]
    cells = cells.sort_values([*outer, inner])
    cells = cells.set_axis(_curve_names(cells, [inner, *outer]))
    for shared, group in cells.groupby(np.array(_described(cells, outer)), sort=False):
        names = group.index.unique()
        for some in np.array_split(names.to_numpy(), ceil(len(names) / MAX_CURVES)):
            yield str(shared), group[group.index.isin(some)]


def _described(cells: pd.DataFrame, settings: list[str]) -> list[str]:
    from tunnelmap.analysis.figures.study.labels import plain, short

    return [", ".join(f"{short(x)} {plain(row[x])}" for x in settings) for row in cells.to_dict("records")]


def _curve_names(cells: pd.DataFrame, settings: list[str]) -> "pd.Index[str]":
    marks = ["sampled" if count else "" for count in cells["sampled"]]
    pairs = zip(_described(cells, settings), marks, strict=True)
    return pd.Index([", ".join(filter(None, pair)) or "all" for pair in pairs])


def _points(cells: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """W&B's own charts have no error bars, so at each α the line itself visits both ends of the interval."""
    columns = {"rate": quantity, "low": f"{quantity}_low", "high": f"{quantity}_high"}
    points = pd.DataFrame(
        {"log10_alpha": np.log10(cells["alpha"].to_numpy(float)), "curve": cells.index}
        | {name: cells[column].to_numpy(float) for name, column in columns.items()}
    )
    visits = [points.assign(value=points[x].fillna(points["rate"])) for x in ("rate", "low", "high", "rate")]
    return pd.concat(visits).sort_index(kind="stable").reset_index(drop=True)
