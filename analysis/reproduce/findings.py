"""The tables behind docs/findings.md, from the published outcomes alone."""

import pandas as pd

import tunnelmap as tm
from analysis.reproduce import failures, remedies
from analysis.reproduce.results import Tables, networks

# The most attempts that the authors' notebooks make for a figure, and the test accuracy that ends them.
_RETRIES = {"figure16": (10, 0.9), "figure17": (5, 0.95)}


def tables() -> Tables:
    phase = networks("phase")
    yield "crossovers", tm.crossovers(phase)
    yield "scaling", tm.scaling(phase)
    yield "scaling-from-depth-5", tm.scaling(phase.query("depth >= 5"))
    yield "expressivity-by-alpha", tm.rates(phase, by=["batch_norm", "alpha"])
    yield "expressivity-by-scale", tm.rates(phase, by=["batch_norm", "init_scale"])
    for scale in (0.01, 10):
        yield f"scale-{scale}-against-1", tm.compare(phase, "init_scale", 1, scale, by=["batch_norm"])
    balanced = phase.query("alpha == 1")
    yield "scale-0.01-tunnels", tm.compare(balanced, "init_scale", 1, 0.01, "tunnel_rate")
    yield "shortcuts", _shortcuts(phase, networks("raster"))
    yield from _smaller_sweeps()
    yield from failures.tables(phase)
    yield from remedies.tables(phase)


def _shortcuts(phase: pd.DataFrame, raster: pd.DataFrame) -> pd.DataFrame:
    """How often a shortcut contradicts the proof: of all networks, and of those that it calls closed."""
    proved = phase.query("outcome in ['closed', 'tunnel']")
    guesses = {"raster": (raster, raster["raster"] == "closed")}
    guesses |= {
        f"accuracy ≥ {least}": (proved, proved["test_accuracy"] >= least) for least in (0.95, 0.99, 1)
    }
    parts = []
    for name, (rows, says_closed) in guesses.items():
        is_closed = rows["outcome"] == "closed"
        is_wrong = (says_closed != is_closed).astype(float)
        for among, chosen in (
            ("all", rows["seed"] >= 0),
            ("called closed", says_closed),
            ("proved closed", is_closed),
        ):
            wrong = is_wrong.where(chosen)
            parts.append(tm.rates(rows, wrong, []).assign(shortcut=name, among=among, wrong=int(wrong.sum())))
    table = pd.concat(parts, ignore_index=True)
    return table[["shortcut", "among", "wrong", *table.columns[:4]]]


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


def _smaller_sweeps() -> Tables:
    for study in ("protocol", "scope", "eps", "epochs", "box", "xor", "width"):
        yield f"{study}-crossovers", tm.crossovers(networks(study))
    by_norm = ["batch_norm"]
    yield "protocol", tm.compare(networks("protocol"), "protocol", "plain", "rollback", by=by_norm)
    yield "protocol-by-alpha", tm.compare(networks("protocol"), "protocol", "plain", "rollback")
    yield "retries", pd.concat(_retries(name, *rule) for name, rule in _RETRIES.items())
    yield "scope", tm.compare(networks("scope"), "init_scope", "blocks", "all", by=[*by_norm, "init_scale"])
    eps = networks("eps")
    yield "eps", pd.concat(tm.compare(eps, "eps", 1, value).assign(eps=value) for value in (0.25, 0.5, 2))
    yield "eps-rates", tm.rates(eps)
    yield "epochs", tm.compare(networks("epochs"), "epochs", 300, 1000)
    box = networks("box")
    yield (
        "box",
        pd.concat(tm.compare(box, "box", 2.5, value, by=by_norm).assign(box=value) for value in (2, 5, 10)),
    )
    yield "width-rates", tm.rates(networks("width"))
    yield "width", tm.compare(networks("width"), "width", 2, 3)
    yield "xor", tm.rates(networks("xor"))
