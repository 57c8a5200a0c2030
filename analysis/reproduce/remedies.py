"""The tables on what lets training close the region: weights, factors, tuning, laws of depth, and blocks."""

import numpy as np
import pandas as pd

import tunnelmap as tm
from analysis.reproduce.results import Tables, matched_plane, networks


def tables(phase: pd.DataFrame) -> Tables:
    bounded = {"usual": networks("bound"), "matched": networks("bound-matched")}
    yield "bound-regions", pd.concat(_regions(rows).assign(factors=name) for name, rows in bounded.items())
    yield "bound", _rates(bounded, ["alpha", "weight_bound"])
    yield "plane", _rates({"usual": networks("plane"), "matched": matched_plane()}, ["depth", "eps", "delta"])
    yield "plane-batch-norm", tm.rates(networks("plane-batch-norm"), by=["eps", "delta"])
    yield "tuned-crossovers", tm.crossovers(networks("tuned"))
    laws = {"usual": networks("depth-laws"), "matched": networks("depth-laws-matched")}
    yield (
        "depth-laws",
        _rates({name: _with_law(x) for name, x in laws.items()}, ["batch_norm", "law", "depth"]),
    )
    outer = phase.query("init_scale == 1 and depth == 10")
    blocks = [outer, networks("blocks"), networks("gated").assign(block="gated")]
    yield "blocks", pd.concat(tm.rates(rows, by=["block", "batch_norm", "alpha"]) for rows in blocks)


def _rates(studies: dict[str, pd.DataFrame], by: list[str]) -> pd.DataFrame:
    return pd.concat(tm.rates(rows, by=by).assign(factors=name) for name, rows in studies.items())


def _regions(rows: pd.DataFrame) -> pd.DataFrame:
    cells = rows.assign(closed=rows["outcome"] == "closed").groupby(["alpha", "weight_bound"], as_index=False)
    counts = cells.agg(networks=("closed", "size"), closed=("closed", "sum"))
    is_impossible = counts["alpha"] * counts["weight_bound"] < 1
    region = np.select([is_impossible, counts["closed"] == 0], ["impossible", "not found"], "found")
    totals = counts.assign(cells=1, region=region).groupby("region", as_index=False)
    return totals[["cells", "networks", "closed"]].sum()


def _with_law(rows: pd.DataFrame) -> pd.DataFrame:
    power = (-np.log(rows["delta"]) / np.log(rows["depth"])).round(1)
    return rows.assign(law=power.map({0: "1", 0.5: "1/√L", 1: "1/L"}))
