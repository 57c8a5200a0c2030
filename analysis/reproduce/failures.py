"""The tables on how the networks of the phase study fail: by theorem, by accuracy, and by shape."""

import pandas as pd

import tunnelmap as tm
from analysis.reproduce.results import Tables, networks

_CONDITIONS = {
    "theorem 3.10": "^theorem_3_10",
    "theorem 4.17": "^theorem_4_17",
    "either theorem": "^theorem",
    "any": "^(theorem|corners)",
}
# Test accuracy below the first is near chance. From the second on, a network fits.
_CHANCE, _FITS = 0.6, 0.9


def tables(phase: pd.DataFrame) -> Tables:
    tunnels = phase.query("outcome == 'tunnel'")
    yield "theory", _theory(tunnels)
    yield "theory-by-cell", tm.rates(tunnels, _certified(tunnels, "either theorem"))
    accuracy = tunnels["test_accuracy"]
    kinds = {"near chance": accuracy < _CHANCE, "under the bar": accuracy < _FITS, "fits": accuracy >= _FITS}
    yield (
        "tunnel-accuracy",
        pd.concat(tm.rates(tunnels, x, []).assign(kind=name) for name, x in kinds.items()),
    )
    usual = phase.query("init_scale == 1 and depth == 10")
    yield "failures", _failures(usual)
    yield "accuracy-bars", pd.concat(part for bar in (0, _FITS, 0.95, 0.99) for part in _barred(usual, bar))
    yield "shapes", _shapes(networks("shapes"))


def _certified(tunnels: pd.DataFrame, condition: str) -> "pd.Series[bool]":
    return tunnels.filter(regex=_CONDITIONS[condition]).eq("certified").any(axis=1)


def _theory(tunnels: pd.DataFrame) -> pd.DataFrame:
    groups = {
        "all": tunnels,
        "α < 1": tunnels.query("alpha < 1"),
        "α > 1": tunnels.query("alpha > 1"),
        "fits": tunnels.query(f"test_accuracy >= {_FITS}"),
        "fits, α < 1": tunnels.query(f"test_accuracy >= {_FITS} and alpha < 1"),
    }
    return pd.concat(
        tm.rates(rows, _certified(rows, condition), []).assign(condition=condition, among=name)
        for condition in _CONDITIONS
        for name, rows in groups.items()
    )


def _failures(usual: pd.DataFrame) -> pd.DataFrame:
    """Each network is of one kind."""
    is_closed, is_tunnel = (usual["outcome"] == name for name in ("closed", "tunnel"))
    leaks = is_tunnel & (usual["test_accuracy"] >= _FITS)
    kinds = {"closed": is_closed, "fits and leaks": leaks, "did not learn": ~is_closed & ~leaks}
    return pd.concat(tm.rates(usual, flags).assign(kind=name) for name, flags in kinds.items())


def _barred(usual: pd.DataFrame, bar: float) -> list[pd.DataFrame]:
    """The crossovers where a success must also reach the bar, and those among the networks that reach it."""
    reaches = usual["test_accuracy"] >= bar
    # A cell with a handful of networks says nothing of a rate.
    is_enough = reaches.groupby([usual["alpha"], usual["batch_norm"]]).transform("sum") >= 10
    both = usual.assign(outcome=usual["outcome"].where(reaches, "tunnel"))
    return [
        tm.crossovers(rows).assign(bar=bar, counted=name)
        for name, rows in (("of all", both), ("of those that reach it", usual[reaches & is_enough]))
    ]


def _shapes(closed: pd.DataFrame) -> pd.DataFrame:
    proved = closed[closed["proved"]]
    leaks, share = proved["leaking"] > 0, proved["enclosed_share"]
    parts = {
        "proved": tm.rates(closed, "proved", []).rename(columns=lambda x: x.replace("proved", "mean")),
        "leaks": tm.rates(proved, leaks, []),
        "leaks, if it fits": tm.rates(
            proved, leaks.astype(float).where(proved["test_accuracy"] >= _FITS), []
        ),
        "enclosed share": tm.rates(proved, share, []),
    }
    return pd.concat(table.assign(quantity=name) for name, table in parts.items())
