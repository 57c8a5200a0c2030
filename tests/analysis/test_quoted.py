"""Each interval in the findings and the README is the row of the published tables that its words speak of."""

import re

import numpy as np
import pandas as pd
import pytest
from problems import ROOT

RESULTS = ROOT / "analysis" / "results"
NUMBER = r"([-+]?\d+(?:\.\d+)?)"
QUOTED = re.compile(rf"{NUMBER}(%| points)? \[{NUMBER}, {NUMBER}\]")
SIDES, DECADES, LAWS = ("lower", "upper"), (0.01, 0.1, 1, 10, 100), ("1", "1/√L", "1/L")
NORMS, PAPERS = {True: "with batch norm", False: "without"}, "The paper's"
PATHS = {"δ = 1": [(0.316, 1), (0.1, 1), (0.01, 1)], "ε = 1": [(1, 3.16), (1, 10), (1, 100)]}


def row(table, column="expressivity", **where):
    path = RESULTS / (table if table in ("refined", "tuned") else "tables") / f"{table}.csv"
    rows = pd.read_csv(path)
    for name, value in where.items():
        rows = rows[rows[name] == value]
    (found,) = rows[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return found


def refined(batch_norm):
    return [row("refined", "crossover", batch_norm=batch_norm, side=side) for side in SIDES]


def edges(table, norms=(True, False), **where):
    return [row(table, side, batch_norm=x, **where) for x in norms for side in SIDES]


def by_depth(depth):
    return edges("crossovers", [True] if depth in (2, 40) else [True, False], depth=depth, init_scale=1)


def plane(batch_norm, eps, delta, factors="usual"):
    if batch_norm:
        return row("plane-batch-norm", eps=eps, delta=delta)
    return row("plane", depth=10, eps=eps, delta=delta, factors=factors)


def law(name, batch_norm, factors="usual"):
    return [row("depth-laws", law=name, batch_norm=batch_norm, factors=factors, depth=x) for x in (5, 20, 80)]


def block(name, batch_norm):
    return [row("blocks", block=name.lower(), batch_norm=batch_norm, alpha=x) for x in DECADES]


def scaling(column, batch_norm=True, table="scaling"):
    return row(table, column, batch_norm=batch_norm, init_scale=1)


def failure(alpha, kind):
    return row("failures", "mean", alpha=alpha, batch_norm=True, kind=kind)


def bar(least):
    among = {"bar": least, "batch_norm": True, "counted": "of those that reach it"}
    of_all = edges("accuracy-bars", [True], bar=least, counted="of all")
    return of_all if least == 0.99 else [*of_all, row("accuracy-bars", "upper", **among)]


def by_cell(batch_norm):
    cell = {"depth": 10, "init_scale": 1, "batch_norm": batch_norm}
    return [row("theory-by-cell", "mean", alpha=x, **cell) for x in (0.01, 0.0316, 0.1, 10, 100)]


def theory(among):
    return [row("theory", "mean", condition=x, among=among) for x in ("either theorem", "any")]


def protocol(name, attempts=(1, 1)):
    pairs = zip(("figure17", "figure16"), attempts, strict=True)
    return [row("retries", protocol=name, study=study, attempts=count) for study, count in pairs]


def shortcut(name, count=3):
    groups = ("all", "called closed", "proved closed")[:count]
    return [row("shortcuts", "mean", shortcut=name, among=among) for among in groups]


def findings():
    """By the start of a line, what its intervals are, in their order."""
    return {
        "With the matched factors": [row("bound", factors="matched", alpha=0.01, weight_bound=133)],
        "| on |": refined(True),
        "| off |": refined(False),
        "Narrowness is the cause": [row("xor-crossovers", side) for side in SIDES],
        "**The lower edge": [plane(False, 1, 0.01, "matched")],
        "| tuned |": edges("tuned-crossovers"),
        "| 0.01 | 0.0": by_depth(10),
        "At α = 0.01 the tuned": [row("tuned", alpha=0.01, batch_norm=True)],
        **{
            f"| {path}, {words} |": [plane(norm, *point) for point in points]
            for norm, words in NORMS.items()
            for path, points in PATHS.items()
        },
        "So α alone": [row("eps-rates", alpha=1, batch_norm=True, eps=x) for x in (0.25, 1, 2)],
        **{f"| {x}, {words} |": law(x, norm) for norm, words in NORMS.items() for x in LAWS},
        **{f"| {x}, without, matched |": law(x, False, "matched") for x in LAWS[1:]},
        **{
            f"| {x.replace('outer', PAPERS)}, {words} |": block(x, norm)
            for norm, words in NORMS.items()
            for x in ("outer", "ReZero", "Highway")
        },
        "| Gated, without |": block("gated", False),
        **{f"| {depth} | 0.": by_depth(depth) for depth in (2, 5, 10, 20, 40)},
        "With batch norm the lower crossover": [
            scaling("exponent"),
            scaling("exponent", table="scaling-from-depth-5"),
            scaling("spread_sqrt"),
            scaling("spread_linear"),
            scaling("exponent", batch_norm=False),
        ],
        "The scale of the block weights": [
            *(row(f"scale-{x}-against-1", "difference", batch_norm=y) for y in NORMS for x in (0.01, 10)),
            *(row("scope", "difference", batch_norm=x, init_scale=0.1) for x in NORMS),
        ],
        "Most tunnels belong": [
            row("tunnel-accuracy", "mean", kind=x) for x in ("near chance", "under the bar")
        ],
        **{
            f"| {alpha} | ": [failure(alpha, x) for x in ("closed", "fits and leaks", "did not learn")]
            for alpha in DECADES
        },
        **{f"| {x:.0%} |": bar(x) for x in (0.9, 0.95, 0.99)},
        "A closed network may": [
            row("shapes", "mean", quantity=x) for x in ("proved", "leaks", "enclosed share")
        ],
        "| With batch norm |": by_cell(True),
        "| Without batch norm |": by_cell(False),
        "| At α < 1 |": theory("α < 1"),
        "| At α < 1, of networks that fit |": theory("fits, α < 1"),
        "| At α > 1 |": theory("α > 1"),
        "| At any α, of networks that fit |": theory("fits"),
        "Theorem 4.17 alone": [row("theory", "mean", condition="theorem 4.17", among="α > 1")],
        "| Plain Adam, one run |": protocol("plain"),
        "| Rollback, one run |": protocol("rollback"),
        "| Rollback, with the authors' retries |": protocol("rollback", (5, 10)),
        "Under rollback with one run": [row("protocol", "difference", batch_norm=True)],
        **{
            f"| {x:,} | 0.": [row("epochs-crossovers", side, epochs=x) for side in SIDES]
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
        "1. **Training finds": refined(False),
        "2. **Small α": [plane(False, 1, 0.01, "matched")],
        "3. **Large α": [plane(True, 0.1, 1), plane(True, 1, 10)],
        "4. **The theorems": [theory("α < 1")[0], theory("fits, α < 1")[0]],
        "5. **How one trains": [
            protocol("plain")[0],
            protocol("rollback")[0],
            protocol("rollback", (5, 10))[0],
        ],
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
