"""Each interval in the findings and the README is the row of the published tables that its words speak of."""

import re

import numpy as np
import pandas as pd
import pytest
from problems import ROOT

RESULTS = ROOT / "analysis" / "results"
NUMBER = r"([-+]?\d+(?:\.\d+)?)"
QUOTED = re.compile(rf"{NUMBER}(%| points)? \[{NUMBER}, {NUMBER}\]")
SIDES = ("lower", "upper")


def row(table, column, **where):
    path = RESULTS / ("refined" if table == "refined" else "tables") / f"{table}.csv"
    rows = pd.read_csv(path)
    for name, value in where.items():
        rows = rows[rows[name] == value]
    (found,) = rows[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return found


def refined(batch_norm):
    return [row("refined", "crossover", batch_norm=batch_norm, side=side) for side in SIDES]


def theory(condition, *sides, batch_norm="both"):
    return [row("theory", "mean", condition=condition, batch_norm=batch_norm, side=side) for side in sides]


def scaling(column, batch_norm=True, table="scaling"):
    return row(table, column, batch_norm=batch_norm, init_scale=1)


def by_depth(depth):
    norms = [True] if depth in (2, 40) else [True, False]
    return [row("crossovers", side, depth=depth, batch_norm=x, init_scale=1) for x in norms for side in SIDES]


def by_eps(alpha, batch_norm):
    return [
        row("eps-rates", "expressivity", alpha=alpha, batch_norm=batch_norm, eps=x) for x in (0.25, 0.5, 1, 2)
    ]


def shortcut(name, count=3):
    groups = ("all", "called closed", "proved closed")[:count]
    return [row("shortcuts", "mean", shortcut=name, among=among) for among in groups]


def findings():
    """By the start of a line, what its intervals are, in their order."""
    return {
        "| on |": refined(True),
        "| off |": refined(False),
        "No network of the study closes": [
            row("expressivity-by-alpha", "expressivity", batch_norm=True, alpha=0.01),
            *(row("xor-crossovers", side) for side in SIDES),
        ],
        **{f"| {depth} |": by_depth(depth) for depth in (2, 5, 10, 20, 40)},
        "With batch norm the lower crossover": [
            scaling("exponent"),
            scaling("exponent", table="scaling-from-depth-5"),
            scaling("spread_sqrt"),
            scaling("spread_linear"),
            scaling("exponent", batch_norm=False),
        ],
        "The scale of the block weights": [
            *(
                row(f"scale-{x}-against-1", "difference", batch_norm=y)
                for y in (True, False)
                for x in (0.01, 10)
            ),
            *(row("scope", "difference", batch_norm=x, init_scale=0.1) for x in (True, False)),
        ],
        "| α = 1, batch norm |": by_eps(1, True),
        "| α = 10, batch norm |": by_eps(10, True),
        "| α = 1, none |": by_eps(1, False),
        "| Theorem 3.10 |": theory("theorem 3.10", "all", "below 1", "above 1"),
        "| Theorem 4.17 |": theory("theorem 4.17", "all", "above 1"),
        "| Those, or": theory("any", "all", "below 1", "above 1"),
        "Theorem 3.10 explains": [
            *theory("theorem 3.10", "below 1", batch_norm="False"),
            *theory("theorem 3.10", "below 1", batch_norm="True"),
            *theory("corners", "above 1", batch_norm="True"),
        ],
        "Most of the window": [
            row("protocol", "difference", batch_norm=True),
            row("protocol-by-alpha", "difference", alpha=1, batch_norm=True),
            row("figure16", "difference"),
        ],
        **{
            f"| {x:,} |": [row("epochs-crossovers", side, epochs=x) for side in SIDES]
            for x in (30, 100, 300, 1000)
        },
        "The domain hardly matters": [row("box", "difference", batch_norm=True, box=10)],
        "| Flood fill": shortcut("raster", 2),
        "| Test accuracy ≥ 95%": shortcut("accuracy ≥ 0.95"),
        "| Test accuracy ≥ 99%": shortcut("accuracy ≥ 0.99"),
        "| Test accuracy 100%": shortcut("accuracy ≥ 1"),
        "| Starting nearer to 0": [
            row("scale-0.01-tunnels", "difference", depth=x, batch_norm=False) for x in (10, 20)
        ],
    }


def readme():
    return {
        "1. **There is a window": refined(True),
        "2. **The theorems explain": theory("either theorem", "below 1", "above 1"),
    }


@pytest.mark.parametrize(("page", "sources"), [("docs/findings.md", findings), ("README.md", readme)])
def test_every_interval_is_the_one_that_its_line_speaks_of(page, sources):
    lines = [x for x in (ROOT / page).read_text().replace("−", "-").splitlines() if QUOTED.search(x)]
    for line, (start, rows) in zip(lines, sources().items(), strict=True):
        assert line.startswith(start)
        for (estimate, unit, *ends), expected in zip(QUOTED.findall(line), rows, strict=True):
            slack = [0.51 * 10.0 ** -len(x.partition(".")[2]) for x in (estimate, *ends)]
            error = abs(np.array([estimate, *ends], float) - expected * (100 if unit else 1))
            assert (error <= slack).all(), (start, estimate)
