"""The tables behind docs/findings.md, from the published outcomes alone."""

from typing import Any

import pandas as pd

import tunnelmap as tm
from analysis.reproduce import bounds, folding, sweeps
from analysis.reproduce.results import Tables, networks, shares

# The most attempts that the authors' notebooks make for a figure, and the test accuracy that ends them.
_RETRIES = {"figure16": (10, 0.9), "figure17": (5, 0.95)}
# From this test accuracy on, a network fits.
_FITS = 0.9


def tables() -> Tables:
    phase = networks("phase")
    yield "counts", _counts()
    yield from folding.tables()
    yield from bounds.tables()
    yield (
        "plane",
        pd.concat(
            tm.rates(networks(name), by=["batch_norm", "eps", "delta"])
            for name in ("plane", "plane-batch-norm")
        ),
    )
    yield from _links()
    yield "ode", _flows(networks("ode"))
    yield "crossovers", tm.crossovers(phase)
    yield "scaling", tm.scaling(phase)
    yield "scale-0.01-tunnels", tm.compare(phase.query("alpha == 1"), "init_scale", 1, 0.01, "tunnel_rate")
    yield "theory", _theory(phase.query("outcome == 'tunnel'"))
    yield "shortcuts", _shortcuts(phase, networks("phase", "rasters"))
    yield "retries", pd.concat(_retries(name, *rule) for name, rule in _RETRIES.items())
    yield "epochs-crossovers", tm.crossovers(networks("epochs"))
    yield "width", tm.rates(networks("width"))
    yield "depth-laws", tm.rates(networks("depth-laws"), by=["batch_norm", "formulas", "depth"])
    blocks = [networks("blocks"), networks("gated").assign(block="gated")]
    yield "blocks", pd.concat(tm.rates(rows, by=["block", "batch_norm", "alpha"]) for rows in blocks)


def _counts() -> pd.DataFrame:
    """A network is `new` if no row before it has its weights, as under a bound that never binds some do."""
    every = pd.concat(
        networks(x)[["weights_digest", "outcome", "method"]].assign(study=x) for x in sweeps.STUDIES
    )
    is_new = ~every.duplicated("weights_digest")
    flags: dict[str, Any] = {"rows": 1, "new": is_new, "sampled": is_new & (every["method"] == "sampled")}
    flags |= {"undecided": is_new & (every["outcome"] == "undecided")}
    return every.assign(**flags).groupby("study", sort=False, as_index=False)[list(flags)].sum()


def _links() -> Tables:
    link = networks("link")
    yield "link", tm.rates(link).assign(accuracy=tm.rates(link, "accuracy")["accuracy"])
    narrow = link.query("width == 3 and outcome in ['closed', 'tunnel']")
    is_wrong = (narrow["outcome"] == "tunnel").astype(float)
    bars = {f"{bar:.0%}": is_wrong.where(narrow["test_accuracy"] >= bar) for bar in (0.95, 0.99, 1)}
    yield "link-accuracy", shares(narrow, bars)
    bounded = {"usual": networks("link-bound"), "matched": networks("link-bound-matched")}
    yield (
        "link-bound",
        pd.concat(
            tm.rates(rows, by=["alpha", "weight_bound"]).assign(factors=name)
            for name, rows in bounded.items()
        ),
    )


def _flows(ode: pd.DataFrame) -> pd.DataFrame:
    outcomes = {name: ode["outcome"] == name for name in ("closed", "tunnel", "undecided")}
    return shares(ode, outcomes | {"accuracy": ode["test_accuracy"]}, ["width", "protocol"])


def _theory(tunnels: pd.DataFrame) -> pd.DataFrame:
    groups = {
        "α < 1": tunnels.query("alpha < 1"),
        "α < 1, fits": tunnels.query(f"test_accuracy >= {_FITS} and alpha < 1"),
        "α > 1": tunnels.query("alpha > 1"),
    }
    conditions = {"4.17": "^theorem_4_17", "either theorem": "^theorem", "any": "^(theorem|corners)"}
    return pd.concat(
        shares(
            rows, {name: rows.filter(regex=x).eq("certified").any(axis=1) for name, x in conditions.items()}
        ).assign(among=among)
        for among, rows in groups.items()
    )


def _shortcuts(phase: pd.DataFrame, rasters: pd.DataFrame) -> pd.DataFrame:
    """The share of proved tunnels among the networks that a shortcut calls closed."""
    proved = phase.query("outcome in ['closed', 'tunnel']")
    guesses = {"raster": (rasters, rasters["raster"] == "closed")}
    guesses |= {f"{bar:.0%}": (proved, proved["test_accuracy"] >= bar) for bar in (0.95, 0.99, 1)}
    return pd.concat(
        shares(rows, {name: (rows["outcome"] == "tunnel").astype(float).where(says_closed)})
        for name, (rows, says_closed) in guesses.items()
    )


def _retries(study: str, attempts: int, enough: float) -> pd.DataFrame:
    """The closing rate of single runs, and of what is kept from so many seeds in a row."""
    every = networks(study).sort_values("seed")
    every = every.assign(run=every["seed"] // attempts)
    is_final = (every["test_accuracy"] >= enough) | (every["seed"] % attempts == attempts - 1)
    kept = every[is_final].drop_duplicates(["protocol", "run"]).assign(seed=lambda x: x["run"])
    return pd.concat(
        tm.rates(rows, by=["protocol"]).assign(study=study, attempts=count)
        for count, rows in ((1, every), (attempts, kept))
    )
