"""Each interval in the findings and the README is the row of the published tables that its words speak of."""

import re

import numpy as np
import pandas as pd
import pytest
from problems import ROOT

RESULTS = ROOT / "analysis" / "results"
NUMBER = r"([-+]?\d+(?:\.\d+)?)"
QUOTED = re.compile(rf"{NUMBER}(%| points)? \[{NUMBER}, {NUMBER}\]")
SIDES, TRAININGS = ("lower", "upper"), ("Adam", "SGD", "SGD with momentum")
NORMS = {True: "with", False: "without"}
MATCHED = "ε = 1, matched factors"


def table(name):
    return pd.read_csv(RESULTS / (name if name == "refined" else "tables") / f"{name}.csv")


def row(name, column="expressivity", **where):
    rows = table(name)
    for setting, value in where.items():
        rows = rows[rows[setting] == value]
    (found,) = rows[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return found


def share(name, quantity, **where):
    return row(name, "mean", quantity=quantity, **where)


def time(quantity, training, batch_norm, alpha):
    return share("time", quantity, training=training, batch_norm=batch_norm, alpha=alpha)


def bound(panel, alpha, weight_bound):
    return row("bound", panel=panel, alpha=alpha, weight_bound=weight_bound)


def plane(batch_norm, eps, delta):
    return row("plane", batch_norm=batch_norm, eps=eps, delta=delta)


def link(alpha, width=3):
    return row("link", alpha=alpha, depth=10, width=width)


def refined(batch_norm):
    return [row("refined", "crossover", batch_norm=batch_norm, side=side) for side in SIDES]


def protocol(name, attempts=(1, 1)):
    pairs = zip(("figure17", "figure16"), attempts, strict=True)
    return [row("retries", protocol=name, study=study, attempts=count) for study, count in pairs]


def findings():
    """By the start of a line, what its intervals are, in their order."""
    root = "model.delta=1/sqrt(depth)"
    return {
        **{
            f"| {x}, {words} |": [time("stays certified", x, norm, alpha) for alpha in (0.01, 0.1, 0.316)]
            for norm, words in reversed(NORMS.items())
            for x in TRAININGS
        },
        "**Losing the certificate": [
            share("time-pooled", "folds when it loses its certificate"),
            share("time-pooled", "block 1 folds first"),
        ],
        "**A fold comes first": [
            share("time-pooled", "closes, if it folds"),
            share("time-pooled", "stays closed"),
            time("folds at the start", "Adam", False, 1),
            time("folds", "Adam", False, 10),
            time("closed", "Adam", False, 10),
        ],
        "**The optimiser moves": [time("closed", x, True, 0.1) for x in TRAININGS],
        "**Within a cell": [row("time-start", "mean", batch_norm=x) for x in NORMS],
        "**Signs do change": [time("changed_in_the_end", x, True, 1) for x in TRAININGS],
        "**At α < 1": [bound("ε = 1", 0.01, 133), bound(MATCHED, 0.01, 133)],
        "**At α > 1": [
            bound("δ = 1", 3.16, np.inf),
            bound("ε = 1", 3.16, np.inf),
            bound("ε = 1", 10, np.inf),
            bound("ε = 1", 10, 0.422),
        ],
        "| With batch norm |": [plane(True, *x) for x in ((0.1, 1), (1, 10), (3.16, 31.6))],
        "| Without batch norm |": [plane(False, *x) for x in ((0.1, 1), (1, 10), (3.16, 31.6))],
        "So a large α": [plane(True, eps, 0.01) for eps in (1, 0.562)],
        "| on |": refined(True),
        "| off |": refined(False),
        "At width 3 and depth 10": [link(1), link(0.1), link(10), link(0.1, 4)],
        "Under a weight bound": [
            row("link-bound", alpha=alpha, weight_bound=weight_bound, factors=factors)
            for alpha, weight_bound, factors in ((1, 1.33, "usual"), (0.1, 13.3, "matched"))
        ],
        "Accuracy would have misled": [share("link-accuracy", x) for x in ("95%", "99%", "100%")],
        "These are [flows": [share("ode", "closed", width=3, protocol=x) for x in ("plain", "rollback")],
        "- **Depth.**": [
            row("scaling", "exponent", batch_norm=True, init_scale=1),
            *(
                row("depth-laws", batch_norm=True, depth=80, formulas=x)
                for x in ("none", root, "model.delta=1/depth")
            ),
        ],
        "- **Length": [row("epochs-crossovers", side, epochs=x) for x in (30, 1000) for side in SIDES],
        "- **Other blocks": [
            *(row("blocks", block=x, batch_norm=True, alpha=0.01) for x in ("rezero", "highway")),
            row("blocks", block="highway", batch_norm=True, alpha=100),
            row("blocks", block="gated", alpha=1),
        ],
        "- **Shortcuts": [share("shortcuts", x) for x in ("raster", "95%", "100%")],
        "| Plain Adam, one run |": protocol("plain"),
        "| Rollback, one run |": protocol("rollback"),
        "| Rollback, with the authors' retries |": protocol("rollback", (5, 10)),
        "| The theorems explain": [
            share("theory", "either theorem", among=x) for x in ("α < 1", "α < 1, fits")
        ],
        "| The failures at large α": [share("theory", "4.17", among="α > 1")],
        "| Starting nearer to 0": [
            row("scale-0.01-tunnels", "difference", depth=x, batch_norm=True) for x in (10, 20)
        ],
    }


def readme():
    return {
        "1. **": [bound("ε = 1", 0.01, 133), bound(MATCHED, 0.01, 133)],
        "2. **": [time("stays certified", "Adam", x, 0.1) for x in (False, True)],
        "3. **": [plane(True, 0.1, 1), plane(True, 1, 10)],
        "4. **": [share("link-accuracy", "99%")],
    }


def test_the_counts_are_those_of_the_tables():
    page, counts = (ROOT / "docs" / "findings.md").read_text(), table("counts")
    for text in (page, (ROOT / "README.md").read_text()):
        assert f"{counts['new'].sum():,} distinct networks" in text
    assert f"{counts['rows'].sum():,} rows" in page
    assert (f"but {counts['undecided'].sum()} that" in page, counts["sampled"].sum()) == (True, 0)
    verdicts = table("time-verdicts").query("outcome == 'closed'")
    assert verdicts["has_fold"].all()
    assert f"all {verdicts['size'].sum():,} closed verdicts" in page
    regions = table("bound-regions")
    assert regions.query("region != 'possible'")["some"].sum() == 0
    for (side, panel), part in regions.query("side != 'α = 1'").groupby(["side", "panel"]):
        cells = part.set_index("region")["cells"].reindex(
            ["impossible", "not ruled out", "possible"], fill_value=0
        )
        assert f"| {side} | {panel} | {' | '.join(map(str, cells))} | {part['most'].sum()} |" in page


@pytest.mark.parametrize(("page", "sources"), [("docs/findings.md", findings), ("README.md", readme)])
def test_every_interval_is_the_one_that_its_line_speaks_of(page, sources):
    lines = [x for x in (ROOT / page).read_text().replace("−", "-").splitlines() if QUOTED.search(x)]
    for line, (start, rows) in zip(lines, sources().items(), strict=True):
        assert line.startswith(start)
        for (estimate, unit, *ends), expected in zip(QUOTED.findall(line), rows, strict=True):
            slack = [0.51 * 10.0 ** -len(x.partition(".")[2]) for x in (estimate, *ends)]
            error = abs(np.array([estimate, *ends], float) - expected * (100 if unit else 1))
            assert (error <= slack).all(), (start, estimate)
