"""The tables behind docs/findings.md, from the published outcomes alone."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import tunnelmap as tm

RESULTS = Path(__file__).parents[1] / "results"
Tables = Iterator[tuple[str, pd.DataFrame]]


def networks(study: str) -> pd.DataFrame:
    return pd.read_parquet(RESULTS / study / "networks.parquet")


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
    yield "theory", _theory(phase)
    yield "shortcuts", _shortcuts(phase, networks("raster"))
    yield from _smaller_sweeps()


def _theory(phase: pd.DataFrame) -> pd.DataFrame:
    """The share of tunnels that each kind of condition certifies, by the side of α = 1."""
    tunnels = phase.query("outcome == 'tunnel'")
    sides = pd.cut(tunnels["alpha"], [0, 0.99, 1, 100], labels=["below 1", "1", "above 1"]).astype(str)
    tunnels = tunnels.assign(side=sides)
    kinds = {"theorem 3.10": "^theorem_3_10", "theorem 4.17": "^theorem_4_17", "either theorem": "^theorem"}
    kinds |= {"corners": "^corners", "any": "^(theorem|corners)"}
    parts = [
        tm.rates(tunnels, tunnels.filter(regex=pattern).eq("certified").any(axis=1), by).assign(
            condition=kind
        )
        for kind, pattern in kinds.items()
        for by in ([], ["side"], ["batch_norm", "side"])
    ]
    table = pd.concat(parts, ignore_index=True)
    leading = ["condition", "batch_norm", "side"]
    return table[[*leading, *table.columns.drop(leading)]].fillna({"batch_norm": "both", "side": "all"})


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


def _smaller_sweeps() -> Tables:
    for study in ("protocol", "scope", "eps", "epochs", "box", "xor", "width"):
        yield f"{study}-crossovers", tm.crossovers(networks(study))
    by_norm = ["batch_norm"]
    yield "protocol", tm.compare(networks("protocol"), "protocol", "plain", "rollback", by=by_norm)
    yield "protocol-by-alpha", tm.compare(networks("protocol"), "protocol", "plain", "rollback")
    yield "figure16", tm.compare(networks("figure16"), "protocol", "plain", "rollback")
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
